//! The rules for taking a handoff in.

use std::{mem, sync::Arc};

use xfer_proto::{
    Invalid, Route, stamp, summarize,
    v1::{
        Agent, EditTarget, Handoff, Kind, Receipt, Refusal, RefusalReason, State, handoff::Origin,
    },
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Content, Ledger, Needs, Record, Room, StoreError};
use crate::moment::Moment;

/// Few, so that a full store gives up little more than it must.
const EVICTION_STEP: usize = 16;

/// A handoff that is valid in itself.
pub(crate) struct Incoming {
    pub(crate) route: Route,
    kind: Kind,
    edit_target: EditTarget,
    takes_replies: bool,
    fingerprint: [u8; 16],
    pub(crate) bytes: u64,
    content: Arc<Content>,
}

impl Incoming {
    /// `route` is what checking `handoff` gave.
    pub(crate) fn new(route: Route, mut handoff: Handoff) -> Result<Self, Invalid> {
        let document = mem::take(&mut handoff.document);
        let stamp = handoff.workspace().map(stamp::line).unwrap_or_default();
        let Some(body) = document.strip_prefix(&stamp).filter(|body| !stamp::begins(body)) else {
            let rule = "must begin with the one stamp of its agent, and with none for a web or \
                        service origin; send it to sender-svc, which sees to that";
            return Err(Invalid::new("document", rule));
        };
        let fingerprint = fingerprint(&handoff, body);
        if handoff.summary.is_empty() {
            handoff.summary = summarize(body);
        }
        let content = Arc::new(Content::new(&handoff, document));
        Ok(Self {
            route,
            kind: handoff.kind(),
            edit_target: handoff.edit_target(),
            takes_replies: handoff.takes_replies(),
            fingerprint,
            bytes: content.bytes(),
            content,
        })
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
    xxh3_128_with_seed(body.as_bytes(), xxh3_64(&fields)).to_le_bytes()
}

/// Where a handoff stands in its conversation.
#[derive(Default)]
struct Thread {
    depth: u32,
    /// It goes back to the sender of `reply_to`, rather than on to someone else.
    is_answer: bool,
}

impl Ledger<'_> {
    pub(crate) fn accept(
        &mut self,
        incoming: &Incoming,
    ) -> Result<Result<Receipt, Refusal>, StoreError> {
        if let Some(key) = self.find(incoming.route.id) {
            return Ok(repeat(self.record(key), incoming));
        }
        let thread = match self.check_mailbox(incoming).and_then(|()| self.follow(incoming.route)) {
            Ok(thread) => thread,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Err(cause) = self.make_room(incoming.bytes)? {
            let message = format!("{cause}; send again when there is room");
            return Ok(Err(Refusal::new(RefusalReason::Full, message)));
        }
        Ok(Ok(self.enqueue(incoming, thread)))
    }

    fn check_mailbox(&mut self, incoming: &Incoming) -> Result<(), Refusal> {
        let (recipient, limits) = (incoming.route.recipient, self.limits);
        let Some(mailbox) = self.mailbox(recipient) else {
            let message = format!("`recipient` names no mailbox: `{recipient}`");
            return Err(Refusal::new(RefusalReason::UnknownRecipient, message));
        };
        let limit = if mailbox.waiting >= limits.mailbox_handoffs {
            format!("{} unfinished handoffs", limits.mailbox_handoffs)
        } else if mailbox.waiting_bytes + incoming.bytes > limits.mailbox_bytes {
            format!("{} bytes of unfinished mail", limits.mailbox_bytes)
        } else {
            return Ok(());
        };
        let message = format!("`{recipient}` has reached its limit of {limit}; send again later");
        Err(Refusal::new(RefusalReason::Full, message))
    }

    fn follow(&self, route: Route) -> Result<Thread, Refusal> {
        let Some(id) = route.reply_to else { return Ok(Thread::default()) };
        let parent = self.find(id).map(|key| self.record(key));
        // One message for both causes, so that nobody learns of another's mail.
        let Some(parent) = parent.filter(|parent| parent.recipient == route.sender) else {
            let message =
                format!("`reply_to` names no handoff that was sent to `{}`", route.sender);
            return Err(Refusal::new(RefusalReason::Forbidden, message));
        };
        if parent.depth >= self.limits.reply_depth {
            let message = format!(
                "`reply_to` would make a chain more than {} replies deep, which looks like a \
                 loop; stop, or start a new task without `reply_to`",
                self.limits.reply_depth
            );
            return Err(Refusal::new(RefusalReason::ReplyChainTooDeep, message));
        }
        Ok(Thread { depth: parent.depth + 1, is_answer: parent.sender == route.recipient })
    }

    /// Finished documents give way to new mail. Unfinished ones never do.
    fn make_room(&mut self, bytes: u64) -> Result<Result<(), &'static str>, StoreError> {
        let mut room = self.room.map_or_else(|| self.store.room(), Ok)?;
        let outcome = loop {
            let Room::Bytes(free) = room else { break Err("the store's disk is full") };
            if free >= bytes {
                room = Room::Bytes(free - bytes);
                break Ok(());
            }
            let before = self.store.room()?;
            if self.store.drop_documents(Moment(i64::MAX), EVICTION_STEP)? == 0 {
                break Err("the store is full of unfinished mail");
            }
            room = match (before, self.store.room()?) {
                (Room::Bytes(before), Room::Bytes(after)) => {
                    Room::Bytes(free + after.saturating_sub(before))
                }
                _ => Room::DiskFull,
            };
        };
        self.room = Some(room);
        Ok(outcome)
    }

    fn enqueue(&mut self, incoming: &Incoming, thread: Thread) -> Receipt {
        let (Incoming { route, content, .. }, now) = (incoming, self.now);
        let kind = match incoming.kind {
            Kind::Unspecified if thread.is_answer => Kind::Notification,
            Kind::Unspecified => Kind::Task,
            given => given,
        };
        let edit_target = match incoming.edit_target {
            EditTarget::Unspecified if thread.is_answer => EditTarget::Recipient,
            EditTarget::Unspecified => EditTarget::Sender,
            given => given,
        };
        if kind == Kind::Task && incoming.takes_replies {
            self.await_reply(incoming);
        }

        let mailbox = self.mailbox(route.recipient).expect("the mailbox was checked");
        mailbox.waiting += 1;
        mailbox.waiting_bytes += incoming.bytes;
        mailbox.last_position += 1;
        let record = Record {
            seq: 0,
            id: route.id,
            sender: route.sender,
            recipient: route.recipient,
            reply_to: route.reply_to,
            position: mailbox.last_position,
            depth: thread.depth,
            bytes: incoming.bytes,
            fingerprint: incoming.fingerprint,
            kind,
            edit_target,
            recipient_online: mailbox.hold.is_some(),
            accepted_at: now,
            expires_at: route.ttl.map(|ttl| now.plus(ttl)),
            state: State::Queued,
            changed_at: now,
            attempts: 0,
            leased_until: Moment::default(),
            reject_reason: String::new(),
        };
        let receipt = receipt(&record, false);
        self.insert(record, Arc::clone(content));
        receipt
    }

    /// Gives the reply somewhere to wait, in the project that the task came from.
    fn await_reply(&mut self, incoming: &Incoming) {
        let (sender, now) = (incoming.route.sender, self.now);
        if let Some(mailbox) = self.mailbox(sender) {
            return mailbox.see(now);
        }
        let workspace = incoming.content.header().workspace().cloned();
        let agent = Agent { name: sender.to_string(), workspace, ..Agent::default() };
        self.set_agent(sender, Arc::new(agent));
    }
}

fn repeat(first: &Record, incoming: &Incoming) -> Result<Receipt, Refusal> {
    if first.fingerprint == incoming.fingerprint {
        return Ok(receipt(first, true));
    }
    let message = format!("`id` belongs to a different handoff: `{}`; use a new id", first.id);
    Err(Refusal::new(RefusalReason::IdConflict, message))
}

fn receipt(record: &Record, duplicate: bool) -> Receipt {
    Receipt {
        accepted_at: Some(record.accepted_at.into()),
        duplicate,
        recipient_online: record.recipient_online,
        ..Default::default()
    }
}
