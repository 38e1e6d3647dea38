//! The questions that each runtime answers in its own way.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde_json::{Map, Value, json};
use xfer_proto::HandoffId;

use super::{
    event::{Event, Input, WAKE_UP},
    process::Process,
    settings::{Plan, Request},
};

pub(crate) const NOT_FOR_SUBAGENTS: &str =
    "A subagent takes no mail: that goes to its parent. `status` and `read` can follow a task.";

/// What finds a session's keeper. It stays the same for as long as the session lives.
#[derive(Clone)]
pub(crate) enum SessionKey {
    /// The runtime's process has one session at a time, under ids that change with `/clear`.
    Process(u32),
    /// The runtime's process is shared, so only the session's id tells.
    Id(String),
}

impl SessionKey {
    /// One for each process above this one, nearest first.
    pub(crate) fn of_ancestors() -> Vec<Self> {
        Process::ancestors().map(|process| Self::Process(process.id)).collect()
    }
}

/// How an idle session is woken.
#[derive(Clone, Copy)]
pub(crate) enum Waking {
    /// `xfer hook --wake` waits in the background, and exits.
    Waiter,
    /// A command puts a prompt in the session's queue.
    Queue(fn(&str) -> std::process::Command),
    Never,
}

/// A turn that has had no event for a while.
pub(crate) struct Turn<'a> {
    pub(crate) process: u32,
    pub(crate) session_id: Option<&'a str>,
    pub(crate) transcript: Option<&'a Path>,
    pub(crate) quiet: Duration,
    /// Set while it is known to wait for its user.
    pub(crate) blocked_for: Option<Duration>,
}

pub(crate) trait Runtime: Sync {
    /// Also the name of its program.
    fn name(&self) -> &'static str;

    /// Where it keeps its settings.
    fn folder(&self) -> anyhow::Result<PathBuf>;

    /// The first version that xfer's settings work with, where an older one is known to fail.
    fn least_version(&self) -> Option<[u32; 3]> {
        None
    }

    /// The edits to its settings that `request` takes.
    fn plan(&self, request: &Request) -> anyhow::Result<Plan>;

    /// None for an event that says nothing of the session's own agent.
    fn event(&self, input: &Input) -> Option<Event>;

    /// Whether the run ends after one prompt.
    fn is_one_shot(&self, input: &Input, runtime: &Process) -> bool;

    /// Variables that it sets in its agent's shell, and never in its user's terminal.
    fn shell_variables(&self) -> &'static [&'static str];

    /// The sessions whose shell this process may be in, likeliest first.
    fn keys_in_shell(&self) -> Vec<SessionKey>;

    fn waking(&self) -> Waking;

    /// Whether this process is in the shell of a subagent.
    fn is_subagents_shell(&self) -> bool {
        false
    }

    /// The session that an MCP call's `meta` names, and whether a subagent made the call.
    fn session_of_call(&self, _meta: &Map<String, Value>) -> Option<(SessionKey, bool)> {
        None
    }

    /// The directory that it was started in, if it tells its hooks and MCP servers.
    fn start_dir(&self) -> Option<PathBuf> {
        None
    }

    /// What has happened to `turn` that no hook tells of. It is asked every second.
    fn unreported(&self, _turn: &Turn<'_>) -> Option<Event> {
        None
    }

    /// When the usage limit ends that has just failed a turn, if its transcript says.
    fn end_of_limit(&self, _transcript: &Path) -> Option<SystemTime> {
        None
    }

    /// Those of the handoffs in `shown` that its transcript says never reached the model.
    fn unseen(&self, _transcript: Option<&Path>, _shown: Vec<HandoffId>) -> Vec<HandoffId> {
        Vec::new()
    }

    /// The runtime's process, as its hook sees it. None if another program runs the hook.
    fn process(&self, _input: &Input) -> Option<Process> {
        Process::starter()
    }

    fn key(&self, _input: &Input, runtime: &Process) -> SessionKey {
        SessionKey::Process(runtime.id)
    }

    /// The process whose exit ends the session in `dir`. None if nothing will tell of its end.
    fn session_process(&self, runtime: &Process, _dir: &Path) -> Option<u32> {
        Some(runtime.id)
    }

    /// Whether all the sessions of a process get the environment of the one that started it.
    fn shares_environment(&self) -> bool {
        false
    }

    /// The session that this one may continue, under a new id and in another directory.
    fn forked_from(&self, _input: &Input) -> Option<String> {
        None
    }

    /// The answer that refuses a tool which is not for a subagent, if `input` is such a call.
    fn refusal(&self, _input: &Input) -> Option<Value> {
        None
    }

    /// The answer to a start which has it send [`Kind::Alert`](super::Kind::Alert) whenever `file`
    /// changes. None if it runs no hook while it is idle.
    fn watch(&self, _file: &Path) -> Option<Value> {
        None
    }

    /// The answer that puts `text` before the model.
    fn show(&self, input: &Input, text: &str, is_stop: bool) -> Value {
        if !is_stop {
            return context(input, text);
        }
        // It may come back as a prompt, which must not pass for the user's.
        json!({ "decision": "block", "reason": format!("{WAKE_UP}\n\n{text}") })
    }
}

pub(super) fn context(input: &Input, text: &str) -> Value {
    let output = json!({ "hookEventName": input.hook_event_name, "additionalContext": text });
    json!({ "hookSpecificOutput": output })
}
