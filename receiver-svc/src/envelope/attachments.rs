//! The paragraph that lists a handoff's files.

use bytesize::ByteSize;
use xfer_proto::{path, v1::Handoff};

use super::{audience::Audience, markdown::Code};

/// Room for the words after the list.
const ENDING_CHARS: usize = 200;

/// Names as many files as fit in `room` characters, and counts the rest.
pub(super) fn paragraph(handoff: &Handoff, audience: Audience<'_>, room: usize) -> String {
    let Handoff { id, attachments, changes, .. } = handoff;
    let pack = changes.as_ref().map(|changes| &changes.attachment);
    let files: Vec<_> = attachments.iter().filter(|file| Some(&file.name) != pack).collect();
    if files.is_empty() {
        return String::new();
    }
    let are_saved = audience.options.saves_attachments && !audience.doc_dir.is_empty();
    let mut text = String::from("\n\n**Attachments**: ");
    let mut listed = 0;
    for file in files.iter().filter(|_| audience.may_quote(handoff)) {
        let saved = are_saved.then(|| path::attachment(audience.doc_dir, id, &file.name));
        let comma = if listed == 0 { "" } else { ", " };
        let place = Code(saved.as_ref().unwrap_or(&file.name));
        let entry = format!("{comma}{place} ({})", ByteSize(file.size));
        if text.len() + entry.len() + ENDING_CHARS > room {
            break;
        }
        text.push_str(&entry);
        listed += 1;
    }
    match (listed, files.len() - listed) {
        (_, 0) => {}
        (0, all) => append!(text, "{all} in all"),
        (_, rest) => append!(text, " and {rest} more"),
    }
    text.push('.');
    if !are_saved {
        append!(
            text,
            " To fetch them, use your xfer `attachments` tool, or run `xfer show {id} --attachments`."
        );
    } else if listed < files.len() {
        append!(text, " `xfer show {id} --attachments` prints every path.");
    }
    text
}
