//! Gemini CLI's hook events, and what can be seen of it.

mod settings;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::termios::{LocalModes, tcgetattr};

use super::{
    Event, Input, Kind, Plan, Process, Request, Runtime, SessionKey, Waking, settings::folder_in,
};

/// Esc fires no event, so only time tells that a turn is over.
const LONGEST_QUIET: Duration = Duration::from_secs(15 * 60);

pub(super) struct Gemini;

impl Runtime for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        settings::folder()
    }

    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        settings::plan(request)
    }

    fn event(&self, input: &Input) -> Option<Event> {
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
        // `AfterAgent` is no proof, because it also follows a call that failed.
        Some(Event { is_proof: kind == Kind::ModelAnswered, ..kind.into() })
    }

    fn is_one_shot(&self, _input: &Input, runtime: &Process) -> bool {
        let is_redirected =
            |stream| match fs::read_link(format!("/proc/{}/fd/{stream}", runtime.id)) {
                Ok(to) => !to.starts_with("/dev") || to == Path::new("/dev/null"),
                // A Mac has no /proc. A session takes its terminal's keys one by one, not in lines.
                Err(_) => !File::open("/dev/tty").is_ok_and(|tty| {
                    tcgetattr(tty).is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON))
                }),
            };
        runtime.has_option(&["-p", "--prompt"]) || is_redirected(0) || is_redirected(1)
    }

    fn shell_variables(&self) -> &'static [&'static str] {
        &["GEMINI_CLI"]
    }

    fn keys_in_shell(&self) -> Vec<SessionKey> {
        env::var_os("GEMINI_CLI").map(|_| SessionKey::of_ancestors()).unwrap_or_default()
    }

    fn start_dir(&self) -> Option<PathBuf> {
        folder_in("GEMINI_PROJECT_DIR")
    }

    fn waking(&self) -> Waking {
        Waking::Never
    }

    fn has_gone_idle(&self, _process: u32, _transcript: Option<&Path>, quiet: Duration) -> bool {
        quiet > LONGEST_QUIET
    }
}
