//! The rules for handing mail out, to a subscription or to a poll.

use std::sync::Arc;

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Agent, EditTarget, Envelope, Kind, State},
};

use super::{Content, Denial, Error, Ledger, Record, StoreError, ledger::Key, register::updated};
use crate::{
    envelope::{self, Audience},
    moment::Moment,
};

const PAGE: usize = 1024;
/// The most that an envelope adds to the size of its handoff.
const ENVELOPE_BYTES: u64 = 4 * (limits::ENVELOPE_CHARS + limits::PATH_BYTES) as u64;

/// One delivery of a handoff.
pub(crate) struct Mail {
    content: Arc<Content>,
    kind: Kind,
    edit_target: EditTarget,
    pub(crate) accepted_at: Moment,
    pub(crate) attempt: u32,
    pub(crate) bytes: u64,
}

impl Mail {
    fn new(record: &Record, content: Arc<Content>) -> Self {
        let Record { kind, edit_target, accepted_at, attempts: attempt, bytes, .. } = *record;
        Self { content, kind, edit_target, accepted_at, attempt, bytes }
    }

    pub(crate) fn render(self, reader: Audience<'_>, now: Moment) -> Envelope {
        let handoff = Arc::unwrap_or_clone(self.content).into_handoff(self.kind, self.edit_target);
        envelope::render(handoff, self.accepted_at, self.attempt, reader, now)
    }
}

/// How much a subscription can take now.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) max_unacked: u32,
    /// The handoff that crosses this is the last to go.
    pub(crate) bytes: u64,
}

/// A checked `Receive` request.
pub(crate) struct Poll {
    pub(crate) name: Name,
    pub(crate) agent: Agent,
    pub(crate) doc_dir: String,
    pub(crate) operator_note: Arc<str>,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) max_envelopes: usize,
    pub(crate) max_text_bytes: usize,
}

impl Ledger<'_> {
    /// The next mail for the holder of `name`.
    pub(crate) fn deliver(&mut self, name: Name, window: Window) -> Result<Vec<Mail>, StoreError> {
        let Some(&mut mailbox) = self.mailbox(name) else { return Ok(Vec::new()) };
        let Some(mut hold) = mailbox.hold else { return Ok(Vec::new()) };
        let (credit, mut bytes) = (window.max_unacked.saturating_sub(hold.unacked), 0);
        let limit = if window.bytes == 0 { 0 } else { credit as usize };
        let mut keys =
            self.unfinished(name, hold.cursor, mailbox.undelivered(), limit, |_| true)?;
        keys.retain(|&key| {
            let fits = bytes < window.bytes;
            bytes += self.record(key).bytes;
            fits
        });
        for &key in &keys {
            hold.cursor = self.count_attempt(key).position;
            hold.unacked += 1;
        }
        if let Some(mailbox) = self.mailbox(name) {
            mailbox.hold = Some(hold);
        }
        let contents = self.contents(&keys)?;
        Ok(keys.iter().zip(contents).map(|(&key, c)| Mail::new(self.record(key), c)).collect())
    }

    pub(crate) fn receive(&mut self, poll: &Poll, take_over: bool) -> Result<Vec<Envelope>, Error> {
        let (name, now) = (poll.name, self.now);
        let agent = match (self.mailbox(name).copied(), poll.reply_to) {
            (Some(_), Some(_)) => Arc::new(updated(Some(&*self.agent(name)?), &poll.agent)),
            (Some(mailbox), None) if mailbox.hold.is_some() => {
                return Err(Denial::Held(name).into());
            }
            _ => self.register(name, &poll.agent, take_over)?,
        };
        let keys = match poll.reply_to {
            Some(id) => self.answers(name, id, poll.max_envelopes)?,
            None => {
                let waiting = self.mailbox(name).map_or(0, |mailbox| mailbox.waiting);
                let is_free = |record: &Record| record.leased_until <= now;
                self.unfinished(name, 0, waiting, poll.max_envelopes, is_free)?
            }
        };
        let reader = Audience {
            agent: &agent,
            doc_dir: &poll.doc_dir,
            operator_note: &poll.operator_note,
            options: Default::default(),
        };
        Ok(self.lease(keys, reader, poll.max_text_bytes)?)
    }

    /// Renders and leases as many of `keys` as fit one response. The first always does.
    fn lease(
        &mut self,
        mut keys: Vec<Key>,
        reader: Audience<'_>,
        max_text_bytes: usize,
    ) -> Result<Vec<Envelope>, StoreError> {
        let (mut bytes, mut text_bytes) = (0, 0);
        keys.retain(|&key| {
            bytes += self.record(key).bytes + ENVELOPE_BYTES;
            bytes <= limits::RESPONSE_BYTES as u64
        });
        let mut envelopes = Vec::new();
        for (&key, content) in keys.iter().zip(self.contents(&keys)?) {
            let is_unfinished = self.is_unfinished(key);
            let mut mail = Mail::new(self.record(key), content);
            mail.attempt = (mail.attempt + u32::from(is_unfinished)).max(1);
            let envelope = mail.render(reader, self.now);
            text_bytes += envelope.text.len();
            if text_bytes > max_text_bytes && !envelopes.is_empty() {
                break;
            }
            if is_unfinished {
                self.count_attempt(key).leased_until = self.now.plus(limits::DEFAULT_LEASE);
            }
            envelopes.push(envelope);
        }
        Ok(envelopes)
    }

    fn count_attempt(&mut self, key: Key) -> &mut Record {
        let record = self.record_mut(key);
        record.state = State::Delivered;
        record.attempts = record.attempts.saturating_add(1);
        record
    }

    /// Up to `limit` of the `count` unfinished handoffs past the position `after`, in order.
    pub(super) fn unfinished(
        &mut self,
        name: Name,
        mut after: i64,
        count: u32,
        limit: usize,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Key>, StoreError> {
        let mut accepted = self.accepted(name);
        accepted.retain(|&key| !self.record(key).state.is_final());
        let mut keys = Vec::new();
        // A subscriber that keeps up is served without a read.
        let mut is_stored = count as usize > accepted.len();
        let mut page = limit.min(PAGE);
        while is_stored && keys.len() < limit {
            let records = self.store.unfinished(name, after, page)?;
            is_stored = records.len() == page;
            page = (2 * page).min(PAGE);
            for record in records {
                after = record.position;
                let key = self.adopt(record);
                if self.is_unfinished(key) && is_wanted(self.record(key)) {
                    keys.push(key);
                }
            }
        }
        accepted.retain(|&key| self.is_unfinished(key) && is_wanted(self.record(key)));
        keys.extend(accepted);
        keys.truncate(limit);
        Ok(keys)
    }

    fn answers(&mut self, name: Name, id: HandoffId, limit: usize) -> Result<Vec<Key>, StoreError> {
        let stored = self.store.answers(name, id, limit)?;
        let mut keys: Vec<Key> = stored.into_iter().map(|record| self.adopt(record)).collect();
        let accepted = self.accepted(name).into_iter();
        keys.extend(accepted.filter(|&key| self.record(key).reply_to == Some(id)));
        keys.truncate(limit);
        Ok(keys)
    }
}
