//! Codex's record of a session, with one JSON object a line. Its format is not documented.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use serde_json::Value;
use xfer_proto::HandoffId;

use super::Input;

/// Holds the line that ends a turn, which repeats the model's last message.
const TAIL_BYTES: u64 = 64 << 10;
/// Marks a line as part of what the model is sent. Inside a string, its quotes would be escaped.
const FOR_MODEL: &str = r#""type":"response_item""#;

/// The lines in the last `bytes` of `file`. The first may be cut.
fn lines(file: &Path, bytes: u64) -> Option<impl Iterator<Item = String>> {
    let mut file = File::open(file).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(bytes))).ok()?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    Some(lines.filter_map(|line| String::from_utf8(line).ok()))
}

fn payload(line: &str) -> Option<Value> {
    serde_json::from_str::<Value>(line).ok()?.get_mut("payload").map(Value::take)
}

/// The first line describes the session.
pub(super) fn head(input: &Input) -> Option<Value> {
    payload(&lines(input.transcript_path.as_ref()?, u64::MAX)?.next()?)
}

pub(super) fn has_turn_ended(file: &Path) -> bool {
    let edges = lines(file, TAIL_BYTES).into_iter().flatten().filter(|line| {
        [FOR_MODEL, r#""type":"task_started""#, r#""type":"task_complete""#]
            .iter()
            .any(|mark| line.contains(mark))
    });
    edges.last().and_then(|line| payload(&line)).is_some_and(|it| it["type"] == "task_complete")
}

/// Those of `ids` that nothing sent to the model names as an envelope does. None if the file does
/// not say what was sent.
pub(super) fn lacks(file: &Path, mut ids: Vec<HandoffId>) -> Option<Vec<HandoffId>> {
    let mut sent = lines(file, u64::MAX)?.filter(|line| line.contains(FOR_MODEL)).peekable();
    sent.peek()?;
    sent.for_each(|line| ids.retain(|id| !line.contains(&format!("`{id}`"))));
    Some(ids)
}
