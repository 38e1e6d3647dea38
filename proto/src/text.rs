//! Keeps a user's text on one harmless line.

use std::{borrow::Cow, time::Duration};

use crate::Invalid;

/// Whether `c` can start a line, steer a terminal or reorder the text around it.
pub fn is_disruptive(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}')
}

/// Whether `test` holds for every byte. It never stops early, which lets it take many at once.
pub fn all_bytes(text: &str, test: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(true, |all, byte| all & test(byte))
}

fn is_printable_ascii(text: &str) -> bool {
    all_bytes(text, |byte| matches!(byte, b' '..=b'~'))
}

/// Checks a value that has to arrive exactly as given, such as a path or a branch.
pub fn check_exact(field: &str, value: &str, limit: usize) -> Result<(), Invalid> {
    Invalid::check_size(field, value.len(), limit, "bytes")?;
    if is_printable_ascii(value) {
        return Ok(());
    }
    match value.chars().find(|&c| is_disruptive(c)) {
        None => Ok(()),
        Some(c) => Err(Invalid::new(
            field,
            format!(
                "must hold no control character, line separator or bidi control; it has U+{:04X}",
                u32::from(c)
            ),
        )),
    }
}

/// Folds prose to one line: each run of whitespace or disruptive characters becomes a space.
pub fn fold(text: &str) -> String {
    if is_printable_ascii(text) && !text.contains("  ") {
        return text.trim_ascii().to_owned();
    }
    let mut line = String::with_capacity(text.len());
    let words = text.split(|c: char| c.is_whitespace() || is_disruptive(c));
    for word in words.filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}

/// At most `limit` characters, the last being an ellipsis where any were cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit || text.chars().nth(limit).is_none() {
        return text.into();
    }
    let mut short: String = text.chars().take(limit.saturating_sub(1)).collect();
    short.push('…');
    short.into()
}

/// The number of the line that holds the byte at `offset`, from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// A span of time in its largest fitting unit, such as `7 hours`.
pub fn age(span: Duration) -> String {
    let (count, unit) = match span.as_secs() {
        seconds @ ..60 => (seconds, "second"),
        seconds @ ..3600 => (seconds / 60, "minute"),
        seconds @ ..172_800 => (seconds / 3600, "hour"),
        seconds => (seconds / 86_400, "day"),
    };
    counted(count, unit)
}

/// Such as `1 file` or `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_leaves_one_clean_line() {
        assert_eq!(fold(" a\r\n\tb\u{2028}c\u{202e}d\x1b[0m "), "a b c d [0m");
    }
}
