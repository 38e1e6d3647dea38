//! Gemini CLI's hook events, and what can be seen of it.

use std::{env, fs, time::Duration};

use crate::runtimes::{
    dialect::{Anchor, Dialect, Waking},
    event::{Event, Input, Kind},
    process::Process,
};

/// Esc fires no event, so only time tells that a turn is over.
const LONGEST_QUIET: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Gemini;

impl Dialect for Gemini {
    fn event(&self, input: &Input, has_old_hooks: bool) -> Option<Event> {
        let is_subagent = input.tool_name.as_deref() == Some("invoke_agent");
        let kind = match &*input.hook_event_name {
            "SessionStart" => input.start(),
            "BeforeAgent" if input.is_wake_up() => Kind::Woken,
            "BeforeAgent" => Kind::Prompt,
            "BeforeTool" if is_subagent => Kind::SubagentStart,
            "AfterTool" if is_subagent => Kind::SubagentEnd,
            "AfterTool" => Kind::AfterTools,
            "AfterModel" => Kind::ModelAnswered,
            "AfterAgent" => Kind::Stop,
            _ => return None,
        };
        // `AfterAgent` also follows a call that failed, so it is proof only without `AfterModel`.
        let is_proof = kind == Kind::ModelAnswered || (has_old_hooks && kind == Kind::Stop);
        Some(Event { kind, turn: None, is_proof })
    }

    fn is_one_shot(&self, _input: &Input, runtime: &Process) -> bool {
        let is_redirected = |stream| {
            fs::read_link(format!("/proc/{}/fd/{stream}", runtime.id))
                .is_ok_and(|to| !to.starts_with("/dev") || to == std::path::Path::new("/dev/null"))
        };
        runtime.has_option(&["-p", "--prompt"]) || is_redirected(0) || is_redirected(1)
    }

    fn anchors_in_shell(&self) -> Vec<Anchor> {
        let ancestors = env::var_os("GEMINI_CLI").into_iter().flat_map(|_| Process::ancestors());
        ancestors.map(|process| Anchor::Process(process.id)).collect()
    }

    fn waking(&self) -> Waking {
        Waking::Never
    }

    fn has_gone_idle(&self, _process: u32, quiet: Duration, _has_old_hooks: bool) -> bool {
        quiet > LONGEST_QUIET
    }
}
