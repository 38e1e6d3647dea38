//! The events that xfer's extension for pi reports.

use std::{env, time::Duration};

use serde_json::{Value, json};

use crate::runtimes::{
    dialect::{Anchor, Dialect, Waking},
    event::{Event, Input, Kind},
    process::Process,
};

pub(crate) struct Pi;

impl Dialect for Pi {
    fn event(&self, input: &Input, _has_old_hooks: bool) -> Option<Event> {
        let kind = match &*input.hook_event_name {
            "start" => Kind::Start,
            "compacted" => Kind::Compacted,
            "prompt" => Kind::Prompt,
            "woken" => Kind::Woken,
            "after_tools" => Kind::AfterTools,
            "stop" => Kind::Stop,
            // After a stop this changes nothing. After Esc or an error it is the only event.
            "settled" => Kind::Halt,
            _ => return None,
        };
        Some(Event { kind, turn: None, is_proof: matches!(kind, Kind::AfterTools | Kind::Stop) })
    }

    fn is_one_shot(&self, input: &Input, _runtime: &Process) -> bool {
        input.source.as_deref() == Some("one-shot")
    }

    fn anchors_in_shell(&self) -> Vec<Anchor> {
        let ancestors = env::var_os("PI_SESSION_ID").into_iter().flat_map(|_| Process::ancestors());
        ancestors.map(|process| Anchor::Process(process.id)).collect()
    }

    fn waking(&self) -> Waking {
        Waking::Waiter
    }

    /// The end of every turn is reported.
    fn has_gone_idle(&self, _process: u32, _quiet: Duration, _has_old_hooks: bool) -> bool {
        false
    }

    fn show(&self, _input: &Input, text: &str, _is_stop: bool) -> Value {
        json!({ "forModel": text })
    }
}
