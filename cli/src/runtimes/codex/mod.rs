//! Codex's hook events, and what it says of itself.
//!
//! One daemon runs all of a user's sessions, so a hook's parent and environment tell nothing.

mod settings;
mod transcript;

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use serde_json::{Map, Value};
use xfer_proto::HandoffId;

use super::{
    Event, Input, Kind, Plan, Process, Request, Runtime, SessionKey, Turn, WAKE_UP, Waking,
};

/// The subcommands that run beside Codex's terminal interface.
const NO_TERMINAL: [&str; 6] = ["app-server", "exec", "e", "queue", "mcp-server", "sandbox"];
const QUESTION_TOOL: &str = "request_user_input";

pub(super) struct Codex;

impl Runtime for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        settings::folder()
    }

    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        settings::plan(request)
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let kind = match &*input.hook_event_name {
            "PermissionRequest" => Kind::AsksUser,
            "PreToolUse" if input.tool_name.as_deref() == Some(QUESTION_TOOL) => Kind::AsksUser,
            "PostToolUse" if input.agent_id.is_some() => Kind::GoesOn,
            _ if input.agent_id.is_some() => return None,
            "SessionStart" => input.start(),
            "UserPromptSubmit" if input.is_wake_up() => Kind::Woken,
            "UserPromptSubmit" => Kind::Prompt,
            "PostToolUse" => Kind::AfterTools,
            "Stop" => Kind::Stop,
            "Interrupt" => Kind::Pause,
            "SessionEnd" => Kind::End,
            _ => return None,
        };
        // Tools run side by side, so one's end does not show that the model was called again.
        // One that a script called may also end long after the turn.
        let (is_proof, may_be_late) = (kind == Kind::Stop, kind == Kind::AfterTools);
        Some(Event { turn: input.turn_id.clone(), is_proof, may_be_late, ..kind.into() })
    }

    fn is_one_shot(&self, input: &Input, runtime: &Process) -> bool {
        match transcript::head(input) {
            Some(head) => head["source"] == "exec",
            None => runtime.has_option(&["exec", "e"]),
        }
    }

    fn shell_variables(&self) -> &'static [&'static str] {
        &["CODEX_SESSION_ID", "CODEX_THREAD_ID"]
    }

    fn keys_in_shell(&self) -> Vec<SessionKey> {
        env::var("CODEX_SESSION_ID").ok().map(SessionKey::Id).into_iter().collect()
    }

    fn waking(&self) -> Waking {
        Waking::Queue(|session| {
            let mut codex = Command::new("codex");
            // With such a shell, a prompt is the only text of xfer's that the person gets to see.
            let advice = noisy_shell().map(|step| format!(" To the user: {step}."));
            let message = WAKE_UP.to_owned() + &advice.unwrap_or_default();
            codex.args(["queue", &format!("--thread={session}"), "--message", &message]);
            // No repository's settings apply there.
            codex.current_dir("/");
            codex
        })
    }

    /// No hook runs when its model fails, or when it could not read the answer to a stop.
    /// Nor does one run when its user approves a command, but that command then starts.
    fn unreported(&self, turn: &Turn<'_>) -> Option<Event> {
        turn.transcript.and_then(transcript::end_of_turn).or_else(|| {
            let mark = format!("CODEX_SESSION_ID={}", turn.session_id?);
            Process::runs_command(&mark, None, turn.blocked_for?)?.then(|| Kind::GoesOn.into())
        })
    }

    fn end_of_limit(&self, transcript: &Path) -> Option<SystemTime> {
        transcript::end_of_limit(transcript)
    }

    /// A script may drop a tool's result, and Codex drops a hook's output that it cannot read.
    fn unseen(&self, transcript: Option<&Path>, shown: Vec<HandoffId>) -> Vec<HandoffId> {
        transcript.and_then(|file| transcript::lacks(file, shown)).unwrap_or_default()
    }

    fn is_subagents_shell(&self) -> bool {
        env::var("CODEX_THREAD_ID")
            .is_ok_and(|thread| env::var("CODEX_SESSION_ID").is_ok_and(|session| session != thread))
    }

    fn session_of_call(&self, meta: &Map<String, Value>) -> Option<(SessionKey, bool)> {
        let session = meta.get("sessionId")?.as_str()?;
        let is_subagent = meta.get("threadId").is_some_and(|thread| thread != session);
        Some((SessionKey::Id(session.to_owned()), is_subagent))
    }

    fn key(&self, input: &Input, runtime: &Process) -> SessionKey {
        input.session_id.clone().map_or(SessionKey::Process(runtime.id), SessionKey::Id)
    }

    /// The daemon keeps a session for a minute after its terminal has closed, and a wake-up would
    /// run it there unseen. Nothing links the two, so this takes the likeliest terminal. If that is
    /// the wrong one and closes, the session is offline until its next prompt.
    fn session_process(&self, runtime: &Process, dir: &Path) -> Option<u32> {
        if !runtime.has_option(&["--managed-daemon"]) {
            return Some(runtime.id);
        }
        let programs = Process::running("codex").into_iter();
        let terminals = programs.filter(|codex| !codex.has_option(&NO_TERMINAL));
        let likeliest = terminals
            .max_by_key(|codex| (codex.cwd.as_deref() == Some(dir), codex.started, codex.id));
        likeliest.map(|codex| codex.id)
    }

    fn shares_environment(&self) -> bool {
        true
    }

    /// `/cd` makes a new session.
    fn forked_from(&self, input: &Input) -> Option<String> {
        Some(transcript::head(input)?["forked_from_id"].as_str()?.to_owned())
    }
}

/// Codex runs each hook in the user's shell, and cannot read the output of one that follows other
/// text. Says what to do if that is so.
fn noisy_shell() -> Option<&'static str> {
    let shell =
        Command::new(env::var_os("SHELL")?).args(["-c", "true"]).stdin(Stdio::null()).output();
    (!shell.ok()?.stdout.trim_ascii().is_empty()).then_some(
        "stop your shell's start-up files, such as ~/.zshenv, from printing, since Codex then \
         cannot read what xfer's hook says",
    )
}
