//! A handoff that is valid in itself, and ready for the rules.

use std::{mem, sync::Arc};

use xfer_proto::{
    Invalid, Name, Route, limits, stamp, summarize,
    v1::{Attachment, EditTarget, Handoff, Kind, handoff::Origin},
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{content::Content, model::Account, needs::Needs};

pub(crate) struct Incoming {
    pub(crate) route: Route,
    pub(crate) account: Account,
    /// Whose token sent it.
    pub(super) person: Name,
    pub(super) kind: Kind,
    pub(super) edit_target: EditTarget,
    pub(super) takes_replies: bool,
    pub(super) failed: bool,
    pub(super) by_hand: bool,
    has_own_summary: bool,
    pub(super) fingerprint: [u8; 16],
    pub(super) attached_bytes: u64,
    pub(super) content: Arc<Content>,
}

impl Incoming {
    /// `route` is what checking `handoff` gave.
    pub(crate) fn new(
        route: Route,
        mut handoff: Handoff,
        account: Account,
        person: Name,
    ) -> Result<Self, Invalid> {
        let document = mem::take(&mut handoff.document);
        let stamp = handoff.workspace().map(stamp::line).unwrap_or_default();
        let Some(body) = document.strip_prefix(&stamp).filter(|body| !stamp::begins(body)) else {
            let rule = "must begin with the one stamp of its agent, and with none for a web or \
                        service origin; send it to sender-svc, which sees to that";
            return Err(Invalid::new("document", rule));
        };
        // The contract's check leaves out byte-order marks, since sender-svc drops them.
        Invalid::check_size("document", body.len(), limits::DOCUMENT_BYTES, "bytes")?;
        let fingerprint = fingerprint(&handoff, body);
        let has_own_summary = !handoff.summary.is_empty();
        if !has_own_summary {
            handoff.summary = summarize(body);
        }
        Ok(Self {
            route,
            account,
            person,
            kind: handoff.kind(),
            edit_target: handoff.edit_target(),
            takes_replies: handoff.takes_replies(),
            failed: handoff.failed,
            by_hand: handoff.by_hand,
            has_own_summary,
            fingerprint,
            attached_bytes: Attachment::total_size(&handoff.attachments),
            content: Arc::new(Content::new(&handoff, document)),
        })
    }

    /// The fingerprints that it would have with `kind` and `edit_target` each given or left out.
    pub(super) fn fingerprints_as(&self, kind: Kind, edit_target: EditTarget) -> Vec<[u8; 16]> {
        let (mut header, document) = (self.content.header(), self.content.document());
        if !self.has_own_summary {
            header.summary.clear();
        }
        let body = &document[header.workspace().map_or(0, |sender| stamp::line(sender).len())..];
        let mut fingerprints = Vec::new();
        for kind in [Kind::Unspecified, kind] {
            for edit_target in [EditTarget::Unspecified, edit_target] {
                (header.kind, header.edit_target) = (kind.into(), edit_target.into());
                fingerprints.push(fingerprint(&header, body));
            }
        }
        fingerprints
    }

    /// Its size without the attachments.
    pub(crate) fn message_bytes(&self) -> u64 {
        self.content.bytes()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.message_bytes() + self.attached_bytes
    }

    pub(crate) fn declare(&self, needs: &mut Needs) {
        needs.names.extend([self.route.recipient, self.route.sender]);
        needs.ids.push(self.route.id);
        needs.ids.extend(self.route.reply_to);
    }
}

/// Leaves out the stamp and the git facts, which may change between a send and its retry.
/// Fingerprints are stored, so this layout is part of the store's format.
fn fingerprint(handoff: &Handoff, body: &str) -> [u8; 16] {
    let (origin, place) = match &handoff.origin {
        Some(Origin::Agent(workspace)) => ("agent", &*workspace.cwd),
        Some(Origin::Web(web)) => ("web", &*web.url),
        _ => ("service", ""),
    };
    let Handoff { sender, recipient, summary, reply_to, kind, edit_target, ttl, .. } = handoff;
    let mut fields = [sender, recipient, summary, reply_to, origin, place].join("\0").into_bytes();
    let ttl = ttl.unwrap_or_default();
    for number in [i64::from(*kind), i64::from(*edit_target), ttl.seconds, i64::from(ttl.nanos)] {
        fields.extend(number.to_le_bytes());
    }
    if handoff.failed {
        fields.push(1);
    }
    fields.extend(handoff.retry_of.bytes());
    for attachment in &handoff.attachments {
        fields.extend(["", &attachment.name, &attachment.sha256].join("\0").bytes());
    }
    xxh3_128_with_seed(body.as_bytes(), xxh3_64(&fields)).to_le_bytes()
}
