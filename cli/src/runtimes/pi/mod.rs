//! pi, whose events and MCP server come from the extension in this crate's `pi` folder.

mod settings;

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{Event, Input, Kind, Plan, Process, Request, Runtime, SessionKey, Waking};

pub(super) struct Pi;

impl Runtime for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        settings::folder()
    }

    fn least_version(&self) -> Option<[u32; 3]> {
        Some([1, 2, 0])
    }

    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        settings::plan(request)
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let kind = match &*input.hook_event_name {
            "start" => Kind::Start,
            "compacted" => Kind::Compacted,
            "prompt" => Kind::Prompt,
            "woken" => Kind::Woken,
            "after_tools" => Kind::AfterTools,
            "stop" => Kind::Stop,
            // After a stop this changes nothing. After Esc or an error it is the only event.
            "settled" | "failed" => Kind::Halt,
            "asks_user" => Kind::AsksUser,
            "goes_on" => Kind::GoesOn,
            "alert" => Kind::Alert,
            _ => return None,
        };
        let failure = (input.hook_event_name == "failed").then(String::new);
        Some(Event {
            is_proof: matches!(kind, Kind::AfterTools | Kind::Stop),
            failure,
            ..kind.into()
        })
    }

    fn is_one_shot(&self, input: &Input, _runtime: &Process) -> bool {
        input.source.as_deref() == Some("one-shot")
    }

    fn shell_variables(&self) -> &'static [&'static str] {
        &["PI_SESSION_ID"]
    }

    fn keys_in_shell(&self) -> Vec<SessionKey> {
        env::var_os("PI_SESSION_ID").map(|_| SessionKey::of_ancestors()).unwrap_or_default()
    }

    fn waking(&self) -> Waking {
        Waking::Waiter
    }

    fn watch(&self, file: &Path) -> Option<Value> {
        Some(json!({ "watch": file.to_str()? }))
    }

    fn show(&self, _input: &Input, text: &str, _is_stop: bool) -> Value {
        json!({ "forModel": text })
    }
}
