//! What is particular to each agent runtime that joins through hooks and MCP.

pub(crate) mod claude;
pub(crate) mod codex;
mod dialect;
mod event;
pub(crate) mod gemini;
pub(crate) mod pi;
pub(crate) mod process;
pub(crate) mod settings;
pub(crate) mod setup;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    dialect::{Anchor, Dialect, NOT_FOR_SUBAGENTS, Waking},
    event::{Event, Input, Kind, WAKE_UP},
};

/// The MCP tools that may run without a prompt. They read and write none of the user's files, and
/// run no program that a repository configures.
pub(crate) const APPROVED_TOOLS: [&str; 10] = [
    "send",
    "reply",
    "receive",
    "read",
    "attachments",
    "status",
    "tasks",
    "wait",
    "cancel",
    "agents",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Claude,
    Codex,
    Gemini,
    Pi,
}

impl Runtime {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// Also the name of its program.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Pi => "pi",
        }
    }

    /// For a hook whose settings do not say. Any other runtime is taken to be like Codex.
    pub(crate) fn guess(input: &Input) -> Self {
        let is_set = |variable| std::env::var_os(variable).is_some();
        if is_set("GEMINI_PROJECT_DIR") || input.hook_event_name.ends_with("Agent") {
            Self::Gemini
        } else if is_set("CLAUDE_PROJECT_DIR") {
            Self::Claude
        } else {
            Self::Codex
        }
    }

    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Claude => &claude::events::Claude,
            Self::Codex => &codex::events::Codex,
            Self::Gemini => &gemini::events::Gemini,
            Self::Pi => &pi::events::Pi,
        }
    }
}
