//! The envelope policy: one pure function of a handoff, its thread, its reader and the time.

/// `write!` to a `String`, which cannot fail.
macro_rules! append {
    ($text:expr, $($format:tt)*) => {{
        let _: std::fmt::Result = std::fmt::Write::write_fmt(&mut $text, format_args!($($format)*));
    }};
}

mod attachments;
mod audience;
mod changes;
mod closing;
mod markdown;
mod notice;
mod place;
mod reading;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytesize::ByteSize;
use xfer_proto::{
    limits, path,
    text::{age, shorten},
    v1::{Envelope, Handoff, Kind, handoff::Origin},
};

pub(crate) use self::audience::Audience;
use self::{
    markdown::{Code, Prose},
    reading::Reading,
};
use crate::{mailbox::ThreadContext, moment::Moment};

const WORTH_AN_AGE: Duration = Duration::from_secs(5 * 60);
const URL_CHARS: usize = 300;
/// Leaves a client room to add a warning.
const TEXT_CHARS: usize = limits::ENVELOPE_CHARS - 300;
const REQUEST_LABEL: &str = "\n\n**Request**: ";
const TYPICAL_BYTES: usize = 1536;

/// `handoff` has passed its check, and has its kind and edit target decided.
pub(crate) fn render(
    mut handoff: Handoff,
    thread: &ThreadContext,
    accepted_at: Moment,
    attempt: u32,
    audience: Audience<'_>,
    now: Moment,
) -> Envelope {
    let mut envelope = Envelope {
        text: String::with_capacity(TYPICAL_BYTES),
        accepted_at: Some(accepted_at.into()),
        attempt,
        open_task: thread.open_task.as_deref().unwrap_or_default().to_owned(),
        ..Envelope::default()
    };
    header(&mut envelope.text, &handoff);
    about(&mut envelope.text, &handoff, now.since(accepted_at), attempt);
    let may_quote = audience.may_quote(&handoff);
    if handoff.other_person && !handoff.is_notice() {
        person(&mut envelope.text, &handoff, audience.person);
    }
    let request_at = envelope.text.len();
    if let Some(Origin::Notice(notice)) = &handoff.origin {
        notice::describe(&mut envelope.text, &handoff, notice, may_quote);
    } else {
        body(&mut envelope, Reading { handoff: &handoff, thread, audience });
    }
    if !may_quote && !handoff.is_notice() {
        let request =
            format!("{REQUEST_LABEL}in the doc. `xfer show {}` has the other details.", handoff.id);
        envelope.text.insert_str(request_at, &request);
    } else if may_quote && !handoff.summary.is_empty() {
        // Escaping at most doubles a text.
        let summary = shorten(&handoff.summary, room(&envelope.text) / 2);
        let mut request = String::with_capacity(REQUEST_LABEL.len() + 2 * summary.len());
        append!(request, "{REQUEST_LABEL}{}", Prose(&summary));
        envelope.text.insert_str(request_at, &request);
    }
    if envelope.document_omitted {
        handoff.document = String::new();
    }
    envelope.handoff = Some(handoff);
    envelope
}

/// What is left for the paragraphs that can be shortened: attachments, note and request.
fn room(text: &str) -> usize {
    TEXT_CHARS.saturating_sub(text.chars().count() + REQUEST_LABEL.len())
}

/// Everything after the request, with the fields that repeat it for programs.
fn body(envelope: &mut Envelope, reading: Reading<'_>) {
    let Reading { handoff, audience, .. } = reading;
    document(envelope, handoff, audience);
    let attachments_at = envelope.text.len();
    if let Some(Origin::Web(web)) = &handoff.origin
        && audience.may_quote(handoff)
    {
        append!(envelope.text, "\n\n**Page**: {}", Code(&shorten(&web.url, URL_CHARS)));
    }
    let place = place::describe(&mut envelope.text, reading);
    closing::describe(&mut envelope.text, reading, &place, !envelope.doc_path.is_empty());
    envelope.edit_dir = place.dir.unwrap_or_default();

    let text = &mut envelope.text;
    if !handoff.attachments.is_empty() {
        text.insert_str(attachments_at, &attachments::paragraph(handoff, audience, room(text) / 2));
    }
    if !audience.operator_note.is_empty() {
        let note = shorten(audience.operator_note, room(text) / 2);
        append!(*text, "\n\n{note}");
    }
}

fn header(text: &mut String, handoff: &Handoff) {
    let mark = match handoff.origin {
        Some(Origin::Notice(_)) => return text.push_str(notice::HEADER),
        Some(Origin::Web(_)) => " (web)",
        Some(Origin::Service(_)) => " (service)",
        _ => "",
    };
    text.extend(["📨 [Xfer from ", &handoff.sender, "]", mark]);
}

fn about(text: &mut String, handoff: &Handoff, waited: Duration, attempt: u32) {
    let kind = if handoff.kind() == Kind::Notification { "notification" } else { "task" };
    text.extend(["\n\n**Handoff**: `", &handoff.id, "` (", kind, ")"]);
    if !handoff.on_behalf_of.is_empty() {
        let Handoff { reply_to, on_behalf_of, .. } = handoff;
        append!(*text, ", passing on `{reply_to}` on behalf of `{on_behalf_of}`");
    } else if !handoff.reply_to.is_empty() && !handoff.is_notice() {
        append!(*text, ", in reply to `{}`", handoff.reply_to);
    }
    if handoff.failed {
        text.push_str(", which failed");
    }
    if waited > WORTH_AN_AGE {
        append!(*text, ", sent {} ago", age(waited));
    }
    if attempt > 1 {
        append!(
            *text,
            ", a repeat delivery (attempt {attempt}): check whether you have handled it"
        );
    }
}

fn person(text: &mut String, Handoff { person, passed_on_by, .. }: &Handoff, reader: &str) {
    append!(*text, "\n\n**Person**: ");
    match passed_on_by.as_str() {
        "" => append!(*text, "`{person}`, who is not your user."),
        by if by == reader => {
            append!(*text, "`{person}`, who is not your user, by way of an agent of yours.")
        }
        by => append!(*text, "`{by}`, who is not your user, passing on work of `{person}`."),
    }
}

fn document(envelope: &mut Envelope, handoff: &Handoff, audience: Audience<'_>) {
    let (size, limit) = (handoff.document.len() as u64, audience.options.max_document_bytes);
    if limit > 0 && size > limit.into() {
        envelope.document_omitted = true;
        append!(
            envelope.text,
            "\n\n**Doc**: too large to come with this ({}). Use your xfer `read` tool, or run \
             `xfer show {} --doc`.",
            ByteSize(size),
            handoff.id
        );
    } else if audience.doc_dir.is_empty() && !audience.may_quote(handoff) {
        envelope.document_omitted = true;
        let id = &handoff.id;
        append!(
            envelope.text,
            "\n\n**Doc**: use your xfer `read` tool, or run `xfer show {id} --doc`."
        );
    } else if audience.doc_dir.is_empty() {
        envelope.text.push_str("\n\n**Doc**: follows inline, after this envelope.");
    } else {
        envelope.doc_path = path::document(audience.doc_dir, &handoff.id);
        append!(envelope.text, "\n\n**Doc**: {}", Code(&envelope.doc_path));
    }
}
