//! Claude Code's hook events, and what it says of itself.

mod settings;

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde_json::{Value, json};

use super::{
    Event, Input, Kind, Plan, Process, Request, Runtime, SessionKey, Turn, Waking, runtime,
    settings::folder_in, transcript,
};

/// A turn that is woken before any prompt has not been told the names of the tools.
const TOOLS: &str = "xfer's tools are `mcp__xfer__read`, `mcp__xfer__reply` and so on. If they \
    are not loaded, load them with ToolSearch.";

pub(super) struct Claude;

impl Runtime for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        settings::folder()
    }

    /// Before it, one unknown event makes Claude Code ignore the whole file, deny rules included.
    fn least_version(&self) -> Option<[u32; 3]> {
        Some([2, 1, 101])
    }

    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        settings::plan(request)
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let is_notification =
            input.prompt.as_ref().is_some_and(|text| text.starts_with("<task-notification>"));
        let kind = match &*input.hook_event_name {
            "PreToolUse" => Kind::BeforeTool,
            "PermissionRequest" => Kind::AsksUser,
            _ if input.agent_id.is_some() => return None,
            "SessionStart" => input.start(),
            "UserPromptSubmit" if is_notification => Kind::Woken,
            "UserPromptSubmit" => Kind::Prompt,
            "PostToolBatch" => Kind::AfterTools,
            "Stop" => Kind::Stop,
            "StopFailure" => Kind::Halt,
            "FileChanged" => Kind::Alert,
            _ => return None,
        };
        let is_proof = matches!(kind, Kind::AfterTools | Kind::Stop);
        let error = input.error.as_ref().and_then(Value::as_str).unwrap_or_default();
        let mut background = [&input.background_tasks, &input.session_crons].into_iter().flatten();
        Some(Event {
            turn: input.prompt_id.clone(),
            is_proof,
            failure: (kind == Kind::Halt).then(|| error.to_owned()),
            has_background_work: background.any(|list| list.get(0).is_some()),
            ..kind.into()
        })
    }

    fn is_one_shot(&self, _input: &Input, runtime: &Process) -> bool {
        env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|attended| attended == "0")
            || runtime.has_option(&["-p", "--print"])
    }

    /// Not `CLAUDECODE`, which an editor may also set in its own terminal.
    fn shell_variables(&self) -> &'static [&'static str] {
        &["CLAUDE_CODE_SESSION_ID", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT"]
    }

    /// A sandboxed shell numbers processes in its own way, and then only the id is of use.
    fn keys_in_shell(&self) -> Vec<SessionKey> {
        let id = env::var("CLAUDE_CODE_SESSION_ID").ok().map(SessionKey::Id);
        process_id().map(SessionKey::Process).into_iter().chain(id).collect()
    }

    fn start_dir(&self) -> Option<PathBuf> {
        folder_in("CLAUDE_PROJECT_DIR")
    }

    fn waking(&self) -> Waking {
        Waking::Waiter
    }

    /// Esc, an approval, a denial and a blocked prompt fire no event, but they do show in a status
    /// file. That file is not documented. Without it, they are known at the next event.
    fn unreported(&self, turn: &Turn<'_>) -> Option<Event> {
        let kind = match (&*status(turn.process)?, turn.blocked_for) {
            ("waiting", None) => Kind::AsksUser,
            ("busy", Some(_)) => Kind::GoesOn,
            ("busy" | "waiting", _) => return None,
            _ => Kind::Halt,
        };
        Some(kind.into())
    }

    fn end_of_limit(&self, transcript: &Path) -> Option<SystemTime> {
        let last_answer = transcript::last_with(transcript, &[r#""type":"assistant""#])?;
        transcript::time(&last_answer["quotaLimits"]["resetsAt"])
    }

    /// Some editors run Claude Code's hooks too, and wait for each to end. They lack its variables,
    /// or have inherited those of a session that started them.
    fn process(&self, input: &Input) -> Option<Process> {
        let Some(id) = process_id() else {
            return env::var_os("CLAUDE_CODE_ENTRYPOINT").and_then(|_| Process::starter());
        };
        let session = env::var("CLAUDE_CODE_SESSION_ID").ok();
        if session.is_some() && session != input.session_id {
            return Process::starter().filter(|starter| starter.id == id);
        }
        Process::find(id).or_else(Process::starter)
    }

    /// The MCP server cannot tell a subagent's call from its parent's.
    fn refusal(&self, input: &Input) -> Option<Value> {
        let takes_mail =
            matches!(input.tool_name.as_deref(), Some("mcp__xfer__receive" | "mcp__xfer__wait"));
        (input.hook_event_name == "PreToolUse" && input.agent_id.is_some() && takes_mail).then(
            || {
                json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": runtime::NOT_FOR_SUBAGENTS,
            } })
            },
        )
    }

    fn watch(&self, file: &Path) -> Option<Value> {
        let output = json!({ "hookEventName": "SessionStart", "watchPaths": [file.to_str()?] });
        Some(json!({ "hookSpecificOutput": output }))
    }

    /// Context keeps the agent going at a stop too, and is not labelled as an error.
    fn show(&self, input: &Input, text: &str, _is_stop: bool) -> Value {
        runtime::context(input, &format!("{text}\n\n{TOOLS}"))
    }
}

fn process_id() -> Option<u32> {
    env::var("CLAUDE_PID").ok()?.parse().ok()
}

fn status(process: u32) -> Option<String> {
    let file = fs::read(settings::folder().ok()?.join(format!("sessions/{process}.json"))).ok()?;
    Some(serde_json::from_slice::<Value>(&file).ok()?["status"].as_str()?.to_owned())
}
