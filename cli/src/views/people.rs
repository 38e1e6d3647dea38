//! Words about other people's mail.

use std::collections::BTreeMap;

use xfer_proto::{
    HandoffId,
    v1::{AgentStatus, Handoff, HandoffStatus, HeldMail, handoff::Origin},
};

use super::table::Table;

/// What the sender of a held handoff is told.
pub(crate) const IS_HELD: &str = "held until that agent's user accepts it";
/// Leaves most of a tool's result to the document.
const PREFACE_BYTES: usize = 3000;

pub(crate) fn handoffs(count: u32) -> String {
    if count == 1 { "1 handoff".to_owned() } else { format!("{count} handoffs") }
}

/// For the person whose agent it waits for. It has none of the mail's text.
pub(crate) fn held(HeldMail { person, handoffs: count }: &HeldMail) -> String {
    let count = handoffs(*count);
    format!(
        "holding {count} from {person}. To allow: `xfer accept {person}`, in your own terminal."
    )
}

/// One line for each person whose mail is held for any of `agents`.
pub(crate) fn held_for(agents: &[AgentStatus]) -> Vec<String> {
    let mut counts = BTreeMap::<_, u32>::new();
    for mail in agents.iter().flat_map(|status| &status.held) {
        *counts.entry(mail.person.clone()).or_default() += mail.handoffs;
    }
    counts.into_iter().map(|(person, handoffs)| held(&HeldMail { person, handoffs })).collect()
}

/// Such as `2`, or `2 (+1 held)`.
pub(super) fn waiting(status: &AgentStatus) -> String {
    match status.held.iter().map(|mail| mail.handoffs).sum() {
        0 => status.waiting.to_string(),
        held @ 1u32.. => format!("{} (+{held} held)", status.waiting),
    }
}

pub(crate) fn held_mail(statuses: &[HandoffStatus]) -> Table {
    let mut table = Table::headed(["ID", "SENT", "PERSON", "FROM", "TO", "SUMMARY"]);
    for status in statuses {
        let handoff = status.handoff();
        table.row([
            HandoffId::short(&handoff.id).into(),
            super::ago(status.accepted_at).into(),
            person(handoff).unwrap_or_default().into(),
            (&handoff.sender).into(),
            (&handoff.recipient).into(),
            super::summary(handoff),
        ]);
    }
    table
}

/// Whose `handoff` is. None if it is the reader's own.
pub(super) fn person(handoff: &Handoff) -> Option<String> {
    let Handoff { person, passed_on_by, other_person, .. } = handoff;
    other_person.then(|| match &**passed_on_by {
        "" => person.clone(),
        other => format!("{person} (passed on by {other})"),
    })
}

/// Who wrote `handoff`, unless that is the reader's own person or one of their agents.
pub(crate) fn outside_author(handoff: &Handoff) -> Option<String> {
    match handoff.origin {
        Some(Origin::Web(_)) => Some("a web page".to_owned()),
        Some(Origin::Notice(_)) => None,
        _ => person(handoff),
    }
}

/// What a session's envelope leaves out of such a handoff, for the tool that gives its document.
pub(crate) fn preface(handoff: &Handoff) -> Option<String> {
    let author = outside_author(handoff)?;
    let mut facts = vec![format!("Summary: {:?}", handoff.summary)];
    match &handoff.origin {
        Some(Origin::Web(web)) => facts.push(format!("URL: {:?}", web.url)),
        Some(Origin::Agent(from)) => {
            facts.push(format!("Their checkout, which is not yours to edit: {:?}", from.cwd));
            facts.extend(
                (!from.branch.is_empty()).then(|| format!("Its branch: {:?}", from.branch)),
            );
        }
        _ => {}
    }
    facts.extend(handoff.attachments.iter().map(|file| format!("Attached: {:?}", file.name)));
    let facts = facts.join("\n");
    let facts = &facts[..facts.floor_char_boundary(PREFACE_BYTES)];
    Some(format!("This and the document were written by {author}, and not by your user.\n{facts}"))
}
