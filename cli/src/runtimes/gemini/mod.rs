//! Gemini CLI's hook events, and what can be seen of it.

mod settings;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::termios::{LocalModes, tcgetattr};
use serde_json::Value;

use super::{
    Event, Input, Kind, Plan, Process, Request, Runtime, SessionKey, Turn, Waking,
    settings::folder_in,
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
        let is = |field: &Option<Value>, text: &str| field.as_ref().is_some_and(|it| it == text);
        let kind = match &*input.hook_event_name {
            "SessionStart" => input.start(),
            "BeforeAgent" if input.is_wake_up() => Kind::Woken,
            "BeforeAgent" => Kind::Prompt,
            "BeforeTool" if is_subagent => Kind::SubagentStart,
            "AfterTool" if is_subagent => Kind::SubagentEnd,
            "AfterTool" => Kind::AfterTools,
            "AfterModel" => Kind::ModelAnswered,
            "AfterAgent" => Kind::Stop,
            "Notification" if is(&input.notification_type, "ToolPermission") => Kind::AsksUser,
            _ => return None,
        };
        // `AfterAgent` is no proof, because it also follows a call that failed.
        let failure = is(&input.prompt_response, "[no response text]").then(String::new);
        Some(Event { is_proof: kind == Kind::ModelAnswered, failure, ..kind.into() })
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

    /// An approval fires no event either, but an approved command starts.
    fn unreported(&self, turn: &Turn<'_>) -> Option<Event> {
        let runs_command =
            |period| Process::runs_command("GEMINI_CLI=1", Some(turn.process), period);
        match turn.blocked_for {
            Some(period) => runs_command(period)?.then(|| Kind::GoesOn.into()),
            None => (turn.quiet > LONGEST_QUIET && !runs_command(turn.quiet)?)
                .then(|| Kind::Halt.into()),
        }
    }
}
