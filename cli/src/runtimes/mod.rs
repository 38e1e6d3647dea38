//! What is particular to each agent runtime that joins through hooks and MCP.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod gemini;
pub(crate) mod pi;

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Claude,
    Codex,
    Gemini,
}
