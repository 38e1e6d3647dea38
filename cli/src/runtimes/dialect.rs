//! The questions about a session that each runtime answers in its own way.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{
    event::{Event, Input, WAKE_UP},
    process::Process,
};

pub(crate) const NOT_FOR_SUBAGENTS: &str =
    "A subagent takes no mail: that goes to its parent. `status` and `read` can follow a task.";

/// What stays the same for as long as a session lives.
pub(crate) enum Anchor {
    /// The runtime's process has one session at a time, under ids that change with `/clear`.
    Process(u32),
    /// The runtime's process is shared, so only the session's id tells.
    Id(String),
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

pub(crate) trait Dialect: Sync {
    /// None for an event that says nothing of the session's own agent. `has_old_hooks` is
    /// for the settings of xfer 0.1.0, which have only the start, the prompt and the stop.
    fn event(&self, input: &Input, has_old_hooks: bool) -> Option<Event>;

    /// Whether the run ends after one prompt.
    fn is_one_shot(&self, input: &Input, runtime: &Process) -> bool;

    /// The sessions whose shell this process may be in, likeliest first.
    fn anchors_in_shell(&self) -> Vec<Anchor>;

    fn waking(&self) -> Waking;

    /// Whether a turn that has been `quiet` for so long has ended without an event.
    fn has_gone_idle(&self, process: u32, quiet: Duration, has_old_hooks: bool) -> bool;

    /// The runtime's process, as its hook sees it.
    fn process(&self) -> Option<Process> {
        Process::caller()
    }

    fn anchor(&self, _input: &Input, runtime: &Process) -> Anchor {
        Anchor::Process(runtime.id)
    }

    /// The process whose exit ends the session in `dir`. None if nothing will tell of its end.
    fn lifeline(&self, runtime: &Process, _dir: &Path, _has_old_hooks: bool) -> Option<u32> {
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
