//! The rules for how long a lease lasts: its time, its consumer's going, an extension, a release.

use std::time::Duration;

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{LostLease, State},
};

use super::{
    consumer::{Consumer, Eviction, InstanceId, Role, StreamId, Until},
    error::StoreError,
    register::SEEN_PRECISION,
    working_set::{Key, WorkingSet},
};
use crate::moment::Moment;

/// A job that takes its worker down must not go on to take down every other.
const LOSSES: u32 = 5;

impl WorkingSet<'_> {
    /// Runs as mailboxes are locked, so that no rule sees a consumer that has gone.
    pub(super) fn end_lapsed_consumers(&mut self, names: &[Name]) -> Result<(), StoreError> {
        let context = self.context;
        let mailboxes = names.iter().filter_map(|&name| self.mailbox(name));
        let streams = mailboxes.flat_map(|mailbox| {
            let evicted = mailbox.evicted.iter().map(|&(stream, _)| stream);
            mailbox.consumers.iter().filter_map(Consumer::stream).chain(evicted)
        });
        let others =
            streams.map(|stream| stream.replica).filter(|&id| id != context.replica).collect();
        let dead = self.store.dead_among(others, context.now.wall)?;
        let is_closed = |stream: StreamId| match stream.replica == context.replica {
            true => !(context.is_open)(stream.number),
            false => dead.contains(&stream.replica),
        };

        for &name in names {
            let Some(mailbox) = self.mailbox_mut(name) else { continue };
            let was_online = mailbox.subscribers().next().is_some();
            let had_keeper = mailbox.has_keeper();
            mailbox.evicted.retain(|&(stream, _)| !is_closed(stream));
            mailbox.end_pauses(context.now.steady);
            for consumer in &mut mailbox.consumers {
                let may_resume = consumer.role.keeps_leases() && consumer.is_worth_keeping();
                if may_resume && consumer.stream().is_some_and(is_closed) {
                    consumer.until = Until::Time(context.now.steady.plus(limits::RESUME_WITHIN));
                    consumer.lost.clear();
                }
            }
            let ended = mailbox.end_consumers(|consumer| {
                consumer.stream().is_some_and(is_closed)
                    || deadline(consumer, context.started)
                        .is_some_and(|at| at <= context.now.steady)
            });
            if had_keeper && !mailbox.has_keeper() {
                mailbox.cut_off(context.now.steady);
            }
            if was_online {
                self.see(name, SEEN_PRECISION);
            }
            for member in ended.iter().filter(|consumer| consumer.role == Role::PoolMember) {
                self.count_losses(name, member)?;
            }
        }
        Ok(())
    }

    fn count_losses(&mut self, name: Name, member: &Consumer) -> Result<(), StoreError> {
        let (Some(&first), Some(&last)) = (member.leases.first(), member.leases.last()) else {
            return Ok(());
        };
        for key in self.unfinished(name, first..last + 1, usize::MAX, |record| {
            member.has_lease(record.position)
        })? {
            let record = self.record_mut(key);
            record.losses += 1;
            if record.losses >= LOSSES {
                self.reject(key, &format!("{LOSSES} workers in turn were lost while they had it"));
            }
        }
        Ok(())
    }

    /// When, in steady time, the next consumer of `name` lapses, or may have more mail.
    pub(crate) fn next_lapse(&self, name: Name) -> Option<Moment> {
        let mailbox = self.mailbox(name)?;
        let lapses = mailbox.consumers.iter().filter_map(|c| deadline(c, self.context.started));
        lapses.chain(mailbox.resumptions(self.context.now.steady)).min()
    }

    /// The instance that has the lease on an unfinished handoff.
    pub(super) fn lessee_of(&self, key: Key) -> Option<InstanceId> {
        let record = Some(self.record(key)).filter(|record| !record.state.is_final())?;
        Some(self.mailbox(record.recipient)?.lessee(record.position)?.instance)
    }

    /// Returns those of `ids` that `instance` no longer has.
    pub(crate) fn extend_leases(
        &mut self,
        name: Name,
        instance: InstanceId,
        ids: &[HandoffId],
        length: Duration,
    ) -> Vec<LostLease> {
        let (mut positions, mut lost) = (Vec::new(), Vec::new());
        for &id in ids {
            match self.own_lease(name, instance, id) {
                Some(position) => positions.push(position),
                None => lost.push(self.lost_lease(name, id)),
            }
        }
        let until = Until::Time(self.context.now.steady.plus(length));
        let mut extended = Consumer::new(instance, Role::Poll, until);
        let Some(mailbox) = self.mailbox_mut(name) else { return lost };
        for position in positions {
            if mailbox.lessee(position).is_some_and(|lessee| lessee.role == Role::Poll) {
                mailbox.end_lease(position);
                extended.add_lease(position);
            }
        }
        mailbox.add_poll(extended);
        lost
    }

    /// No `ids` means all. A release does not count as a loss.
    pub(crate) fn release_leases(&mut self, name: Name, instance: InstanceId, ids: &[HandoffId]) {
        let mut positions: Vec<i64> =
            ids.iter().filter_map(|&id| self.own_lease(name, instance, id)).collect();
        let Some(mailbox) = self.mailbox_mut(name) else { return };
        if ids.is_empty() {
            let own = mailbox.consumers.iter().filter(|consumer| consumer.instance == instance);
            positions.extend(own.flat_map(|consumer| &consumer.leases));
        }
        for position in positions {
            mailbox.end_lease(position);
            mailbox.offer_again(position);
        }
    }

    /// Ends the subscription of `instance`, and all its leases.
    pub(crate) fn leave(&mut self, name: Name, instance: InstanceId) -> Result<(), StoreError> {
        let Some(mailbox) = self.mailbox_mut(name) else { return Ok(()) };
        let had_keeper = mailbox.has_keeper();
        mailbox.evict(Eviction::Left, |consumer| consumer.instance == instance);
        if had_keeper && !mailbox.has_keeper() {
            self.end_session(name)?;
        }
        self.see(name, SEEN_PRECISION);
        Ok(())
    }

    /// The position of `id`, if `instance` has its lease.
    fn own_lease(&mut self, name: Name, instance: InstanceId, id: HandoffId) -> Option<i64> {
        let key = self.find_for(name, id)?;
        self.expire_if_due(key);
        (self.lessee_of(key) == Some(instance)).then(|| self.record(key).position)
    }

    pub(super) fn lost_lease(&self, name: Name, id: HandoffId) -> LostLease {
        let state =
            self.find_for(name, id).map_or(State::Unspecified, |key| self.record(key).state);
        LostLease { id: id.to_string(), state: state.into() }
    }
}

/// A subscriber cannot come back while the receiver is down, so that time does not count.
fn deadline(consumer: &Consumer, receiver_started: Moment) -> Option<Moment> {
    match consumer.until {
        Until::StreamEnds(_) => None,
        Until::Time(at) if consumer.role == Role::Poll => Some(at),
        Until::Time(at) => Some(at.max(receiver_started.plus(limits::RESUME_WITHIN))),
    }
}
