//! Derives a summary for a handoff that has none.

use anstream::adapter::strip_str;

use crate::{
    stamp,
    text::{fold, shorten},
};

const DERIVED_SUMMARY_CHARS: usize = 120;
const SUMMARY_SEARCH_BYTES: usize = 16 << 10;

/// The summary of a handoff that has none: the document's first line of text.
pub fn summarize(document: &str) -> String {
    let body = stamp::strip(document);
    let body = &body[..body.floor_char_boundary(SUMMARY_SEARCH_BYTES)];
    let first_line = |text: &str| {
        let lines = text.split('\n').flat_map(|line| line.split('\r'));
        // A build log that is piped in may keep its colours.
        let mut lines = lines.map(|line| fold(&strip_str(line).to_string()));
        let line = lines.find(|l| !l.starts_with("<!--") && l.contains(char::is_alphanumeric))?;
        let heading = line.trim_start_matches('#').strip_prefix(' ').unwrap_or(&line);
        Some(shorten(heading, DERIVED_SUMMARY_CHARS).into_owned())
    };
    after_front_matter(body).and_then(first_line).or_else(|| first_line(body)).unwrap_or_default()
}

fn after_front_matter(body: &str) -> Option<&str> {
    Some(body.strip_prefix("---")?.split_once("\n---")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_is_the_first_line_of_text() {
        for (document, summary) in [
            ("\r\n# Fix the login\r\nDetails", "Fix the login"),
            ("---\nowner: a\n---\n\n## Plan\n", "Plan"),
            ("---\nonly: front matter\n---\n", "only: front matter"),
            ("<!-- note -->\n***\n#12 is back", "#12 is back"),
            ("#\u{a0}Pasted\u{a0}title", "Pasted title"),
            ("\x1b[0m\n\x1b[1;31merror\x1b[0m: it failed", "error: it failed"),
            ("???", ""),
        ] {
            assert_eq!(summarize(document), summary);
        }
        assert_eq!(summarize(&"é".repeat(5000)), format!("{}…", "é".repeat(119)));
    }
}
