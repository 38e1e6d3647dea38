//! Codex's record of a session, with one JSON object a line. Its format is not documented.

use std::{path::Path, time::SystemTime};

use serde_json::Value;
use xfer_proto::HandoffId;

use super::{Event, Input, Kind};
use crate::runtimes::transcript::{last_with, lines, time};

/// Marks a line as part of what the model is sent. Inside a string, its quotes would be escaped.
const FOR_MODEL: &str = r#""type":"response_item""#;

fn payload(line: &str) -> Option<Value> {
    serde_json::from_str::<Value>(line).ok()?.get_mut("payload").map(Value::take)
}

/// The first line describes the session.
pub(super) fn head(input: &Input) -> Option<Value> {
    payload(&lines(input.transcript_path.as_ref()?, u64::MAX)?.next()?)
}

/// The line that ends the last turn. None while that goes on.
fn completion(file: &Path) -> Option<Value> {
    let marks = [FOR_MODEL, r#""type":"task_started""#, r#""type":"task_complete""#];
    let payload = last_with(file, &marks)?.get_mut("payload")?.take();
    (payload["type"] == "task_complete").then_some(payload)
}

/// How the last turn ended. None while it goes on.
pub(super) fn end_of_turn(file: &Path) -> Option<Event> {
    let completion = completion(file)?;
    let failure = completion.get("error").filter(|error| !error.is_null()).map(|error| {
        // It is a word, or else an object whose one key is that word.
        let info = &error["codex_error_info"];
        let key = || Some(info.as_object()?.keys().next()?.as_str());
        info.as_str().or_else(key).unwrap_or_default().to_owned()
    });
    Some(Event { failure, ..Kind::Halt.into() })
}

/// Every turn notes when the limits end, so that counts only if the last one met a limit.
pub(super) fn end_of_limit(file: &Path) -> Option<SystemTime> {
    end_of_turn(file)?.failure.filter(|failure| failure.starts_with("usage_limit"))?;
    let line = last_with(file, &[r#""rate_limits":{"#])?;
    let limits = ["primary", "secondary"].map(|window| &line["payload"]["rate_limits"][window]);
    let is_used_up = |limit: &&Value| limit["used_percent"].as_f64() >= Some(100.0);
    time(&limits.into_iter().rfind(is_used_up).unwrap_or(limits[0])["resets_at"])
}

/// Those of `ids` that nothing sent to the model names as an envelope does. None if the file does
/// not say what was sent.
pub(super) fn lacks(file: &Path, mut ids: Vec<HandoffId>) -> Option<Vec<HandoffId>> {
    let mut sent = lines(file, u64::MAX)?.filter(|line| line.contains(FOR_MODEL)).peekable();
    sent.peek()?;
    sent.for_each(|line| ids.retain(|id| !line.contains(&format!("`{id}`"))));
    Some(ids)
}
