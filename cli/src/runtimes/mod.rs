//! All that is particular to an agent runtime. Each has a folder here, and a place in [`ALL`].

mod claude;
mod codex;
mod event;
mod gemini;
mod pi;
mod process;
mod runtime;
mod settings;
mod transcript;

pub(crate) use self::{
    event::{Event, Input, Kind, WAKE_UP},
    process::{Process, exit_of},
    runtime::{NOT_FOR_SUBAGENTS, Runtime, SessionKey, Turn, Waking},
    settings::{Plan, Request, SetupRecord, text_of, user_home},
};

pub(crate) const ALL: &[&dyn Runtime] = &[&claude::Claude, &codex::Codex, &gemini::Gemini, &pi::Pi];

/// The MCP tools that may run without a prompt. They read and write none of the user's files, and
/// run no program that a repository configures.
const APPROVED_TOOLS: [&str; 11] = [
    "send",
    "reply",
    "receive",
    "read",
    "attachments",
    "status",
    "tasks",
    "wait",
    "cancel",
    "retry",
    "agents",
];

pub(crate) fn named(name: &str) -> Option<&'static dyn Runtime> {
    ALL.iter().copied().find(|runtime| runtime.name() == name)
}
