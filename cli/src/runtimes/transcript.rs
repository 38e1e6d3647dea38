//! Reads a runtime's record of a session, which has one JSON object a line.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::Value;

/// Holds the lines that end a turn, which may repeat the model's last message.
pub(super) const TAIL_BYTES: u64 = 64 << 10;

/// The lines in the last `bytes` of `file`. The first may be cut.
pub(super) fn lines(file: &Path, bytes: u64) -> Option<impl Iterator<Item = String>> {
    let mut file = File::open(file).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(bytes))).ok()?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    Some(lines.filter_map(|line| String::from_utf8(line).ok()))
}

/// The last line near the end of `file` that has one of `marks`.
pub(super) fn last_with(file: &Path, marks: &[&str]) -> Option<Value> {
    let marked = lines(file, TAIL_BYTES)?.filter(|line| marks.iter().any(|it| line.contains(it)));
    serde_json::from_str(&marked.last()?).ok()
}

/// A time in seconds since the Unix epoch.
pub(super) fn time(seconds: &Value) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.as_u64()?))
}
