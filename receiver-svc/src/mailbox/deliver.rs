//! The rules for finding free handoffs and leasing them.

use std::{mem, ops::Range, sync::Arc};

use foldhash::HashSet;
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Handoff, LostLease, StallCause, State},
};

use super::{
    consumer::{Consumer, StreamId},
    content::{Content, Marks},
    error::StoreError,
    record::Record,
    threads::ThreadContext,
    working_set::{Key, WorkingSet},
};
use crate::moment::Moment;

const PAGE: usize = 1024;
/// The most that an envelope adds to the size of its handoff.
pub(super) const ENVELOPE_BYTES: u64 = 4 * (limits::ENVELOPE_CHARS + limits::PATH_BYTES) as u64;
const DAMAGED: &str = "its document is damaged in xfer's store; send it again";

/// One delivery of a handoff.
#[derive(Clone)]
pub(crate) struct Mail {
    pub(crate) id: HandoffId,
    content: Arc<Content>,
    marks: Marks,
    pub(crate) context: ThreadContext,
    /// Its consumer is a session, whether or not its call says so.
    pub(crate) is_for_session: bool,
    pub(crate) accepted_at: Moment,
    pub(crate) attempt: u32,
    pub(crate) bytes: u64,
}

impl Mail {
    pub(crate) fn into_handoff(self) -> Handoff {
        Arc::unwrap_or_clone(self.content).into_handoff(self.marks)
    }
}

/// How much a consumer can take now.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) handoffs: usize,
    /// The first handoff comes whatever its size.
    pub(crate) bytes: u64,
    /// What each handoff counts for beside its own size.
    pub(crate) overhead: u64,
    pub(crate) takes_notices: bool,
}

impl WorkingSet<'_> {
    /// Leases the next mail to the subscriber on `stream`.
    pub(crate) fn deliver(
        &mut self,
        name: Name,
        stream: StreamId,
        window: Window,
    ) -> Result<Vec<Mail>, StoreError> {
        let subscriber = self.mailbox(name).and_then(|m| Some((m, m.subscriber(stream)?)));
        let member = match subscriber {
            Some((_, own)) if own.pause().is_some() => return Ok(Vec::new()),
            Some((mailbox, own)) if window.handoffs > 0 && mailbox.is_choosy_for(own) => {
                Some(own.clone())
            }
            _ => None,
        };
        let found = self.next_free(name, member.as_ref(), window)?;
        let positions: Vec<i64> = found.iter().map(|&(key, _)| self.count_attempt(key)).collect();
        if member.is_none() {
            self.skip_past(name, positions.last().copied());
        }
        if let Some(subscriber) = self.mailbox_mut(name).and_then(|m| m.subscriber_mut(stream)) {
            positions.into_iter().for_each(|position| subscriber.add_lease(position));
        }
        Ok(found.into_iter().map(|(_, mail)| mail).collect())
    }

    /// The leases that the subscriber on `stream` has lost since it was last told.
    pub(crate) fn take_lost(&mut self, name: Name, stream: StreamId) -> Vec<LostLease> {
        let subscriber = self.mailbox_mut(name).and_then(|mailbox| mailbox.subscriber_mut(stream));
        subscriber.map(|subscriber| mem::take(&mut subscriber.lost)).unwrap_or_default()
    }

    /// Returns the handoff's position.
    pub(super) fn count_attempt(&mut self, key: Key) -> i64 {
        if self.record(key).stall().is_some_and(|stall| stall.cause == StallCause::Gone) {
            self.end_stall(key);
        }
        let now = self.context.now.wall;
        let record = self.record_mut(key);
        (record.state, record.changed_at) = (State::Delivered, now);
        record.attempts = record.attempts.saturating_add(1);
        record.position
    }

    /// All that [`Self::next_free`] gave, up to `position`, is being leased.
    pub(super) fn skip_past(&mut self, name: Name, position: Option<i64>) {
        if let (Some(mailbox), Some(position)) = (self.mailbox_mut(name), position) {
            mailbox.leased_up_to = mailbox.leased_up_to.max(position);
        }
    }

    /// The oldest handoffs that have no lease, notices first. A pool's `member` may have to pass
    /// over some.
    pub(super) fn next_free(
        &mut self,
        name: Name,
        member: Option<&Consumer>,
        window: Window,
    ) -> Result<Vec<(Key, Mail)>, StoreError> {
        loop {
            let keys = match member {
                Some(member) => self.keys_for_member(name, member, window)?,
                None => self.free_keys(name, window, |_| true)?,
            };
            let is_empty = keys.is_empty();
            let found = self.read_mail(keys, window)?;
            // If all were damaged, they have been rejected, and there may be more behind them.
            if is_empty || !found.is_empty() {
                return Ok(found);
            }
        }
    }

    pub(super) fn free_keys(
        &mut self,
        name: Name,
        window: Window,
        filter: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Key>, StoreError> {
        let Some(mailbox) = self.mailbox(name) else { return Ok(Vec::new()) };
        let limit = window.handoffs.min(mailbox.leases_left());
        let notices = if window.takes_notices { mailbox.free_notices() as usize } else { 0 };
        let (notices, mail) = (notices.min(limit), mailbox.free_mail() as usize);
        let start = mailbox.leased_up_to + 1;
        let leases = mailbox.consumers.iter().flat_map(|consumer| consumer.leases.iter().copied());
        let leased: HashSet<i64> = leases.filter(|&at| at < 0 || at >= start).collect();
        let is_free = |record: &Record| {
            !record.is_held && !leased.contains(&record.position) && filter(record)
        };

        let mut keys = self.unfinished(name, i64::MIN..0, notices, is_free)?;
        let mut accepted = self.accepted(name);
        accepted.retain(|&key| self.is_wanted(key, &(start..i64::MAX), is_free));
        // A subscriber that keeps up is served without a read.
        if accepted.len() == mail {
            keys.extend(accepted);
            keys.truncate(limit);
        } else {
            keys.extend(self.unfinished(
                name,
                start..i64::MAX,
                mail.min(limit - keys.len()),
                is_free,
            )?);
        }
        Ok(keys)
    }

    /// Reads as many of `keys` as fit `window`. One that cannot be delivered is rejected, so that
    /// it does not block the mail behind it.
    pub(super) fn read_mail(
        &mut self,
        mut keys: Vec<Key>,
        window: Window,
    ) -> Result<Vec<(Key, Mail)>, StoreError> {
        let mut bytes = 0;
        let fitting = keys.iter().take_while(|&&key| {
            bytes += self.record(key).message_bytes() + window.overhead;
            bytes <= window.bytes
        });
        keys.truncate(fitting.count().max(1));

        let mut found = Vec::with_capacity(keys.len());
        for (&key, content) in keys.iter().zip(self.contents(&keys)?) {
            let record = self.record(key);
            let bytes = record.message_bytes();
            // 0.1.0 accepted some documents that are too large for any client.
            let Some(content) =
                content.filter(|_| bytes + ENVELOPE_BYTES <= limits::RESPONSE_BYTES as u64)
            else {
                tracing::error!(id = &*record.id, "a handoff cannot be read from the store");
                self.reject(key, DAMAGED);
                continue;
            };
            let (id, marks) = (record.id, record.marks());
            let (accepted_at, attempt) = (record.accepted_at, record.attempts.saturating_add(1));
            let (context, is_for_session) = (self.thread_context(key)?, false);
            found.push((
                key,
                Mail { id, content, marks, context, is_for_session, accepted_at, attempt, bytes },
            ));
        }
        Ok(found)
    }

    /// Up to `limit` unfinished handoffs among `positions` that `filter` passes, in order. Those
    /// that are due to expire do so.
    pub(super) fn unfinished(
        &mut self,
        name: Name,
        positions: Range<i64>,
        limit: usize,
        filter: impl Fn(&Record) -> bool + Copy,
    ) -> Result<Vec<Key>, StoreError> {
        let (mut keys, mut unread) = (Vec::new(), Some(positions.clone()));
        let mut page = limit.min(PAGE);
        while let Some(rest) = unread.take().filter(|_| keys.len() < limit) {
            let records = self.store.unfinished(name, rest.clone(), page)?;
            unread = records.get(page - 1).map(|last| last.position + 1..rest.end);
            page = (2 * page).min(PAGE);
            for record in records {
                let key = self.adopt(record);
                self.expire_if_due(key);
                keys.extend(self.is_wanted(key, &positions, filter).then_some(key));
            }
        }
        if keys.len() < limit {
            let accepted = self.accepted(name).into_iter();
            keys.extend(accepted.filter(|&key| self.is_wanted(key, &positions, filter)));
        }
        keys.truncate(limit);
        Ok(keys)
    }

    fn is_wanted(
        &self,
        key: Key,
        positions: &Range<i64>,
        filter: impl Fn(&Record) -> bool,
    ) -> bool {
        let record = self.record(key);
        !record.state.is_final() && positions.contains(&record.position) && filter(record)
    }
}
