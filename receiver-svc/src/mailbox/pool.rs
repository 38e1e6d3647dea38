//! The rules for which of a pool's free handoffs a member may have, and in what order.

use foldhash::HashSet;
use xfer_proto::{Name, v1::Kind};

use super::{
    consumer::{Consumer, Role},
    deliver::Window,
    error::StoreError,
    model::Mailbox,
    record::Record,
    working_set::{Key, WorkingSet},
};

/// The most threads in which one member waits for an answer. Any member serves the older ones.
const ASKED_IN: usize = 64;

impl Mailbox {
    /// Whether some free mail may not be for `member`, or not yet.
    pub(super) fn is_choosy_for(&self, member: &Consumer) -> bool {
        member.role == Role::PoolMember
            && (!self.put_off.is_empty() || self.consumers.iter().any(|c| !c.asked_in.is_empty()))
    }
}

impl WorkingSet<'_> {
    /// The free handoffs that `member` may have, in their turn.
    pub(super) fn keys_for_member(
        &mut self,
        name: Name,
        member: &Consumer,
        window: Window,
    ) -> Result<Vec<Key>, StoreError> {
        let (now, mailbox) = (self.context.now.steady, self.mailbox(name).expect("it has members"));
        let limit = window.handoffs.min(mailbox.leases_left());
        let others = mailbox.consumers.iter().filter(|other| other.instance != member.instance);
        let theirs: HashSet<_> = others.flat_map(|other| other.asked_in.iter().copied()).collect();
        let put_off: HashSet<_> = mailbox.put_off.iter().map(|job| job.position).collect();
        let due = mailbox.put_off.iter().filter(|job| {
            let may_have = !job.tried_by.contains(&member.instance)
                || (job.retry_at <= now && !mailbox.has_untried(job));
            may_have && mailbox.lessee(job.position).is_none()
        });
        let due: Vec<_> = due.map(|job| (job.position, job.behind)).collect();

        let fresh = self.free_keys(name, window, |record| {
            let is_theirs = record.kind == Kind::Notification && theirs.contains(&record.thread);
            !is_theirs && !put_off.contains(&record.position)
        })?;
        let mut turns: Vec<_> = fresh.iter().map(|&key| (self.record(key).position, key)).collect();
        for (position, behind) in due {
            if turns.len() == fresh.len() + limit {
                break;
            }
            let found = self.unfinished(name, position..position + 1, 1, |job| !job.is_held)?;
            turns.extend(found.into_iter().map(|key| (behind, key)));
        }
        // A member in trouble tries new work first, so that a few bad jobs cannot keep it paused.
        if member.trouble.is_none() {
            turns.sort_by_key(|&(turn, _)| turn);
        }
        Ok(turns.into_iter().map(|(_, key)| key).take(limit).collect())
    }

    /// `sent` replies to `parent`. If a member asks something about its job, the answer is for it.
    pub(super) fn note_question(&mut self, parent: Key, sent: &Record) {
        if sent.kind != Kind::Task || sent.sender == sent.recipient {
            return;
        }
        let (position, thread) = (self.record(parent).position, sent.thread);
        let members = self.mailbox_mut(sent.sender).into_iter().flat_map(|m| &mut m.consumers);
        for member in members.filter(|member| member.role == Role::PoolMember) {
            if member.has_lease(position) && !member.asked_in.contains(&thread) {
                member.asked_in.push(thread);
                member.asked_in.drain(..member.asked_in.len().saturating_sub(ASKED_IN));
            }
        }
    }

    /// The task `key` has ended, so no member waits for an answer about it.
    pub(super) fn forget_questions(&mut self, key: Key) {
        let (name, thread) = (self.record(key).recipient, self.record(key).thread);
        for member in self.mailbox_mut(name).into_iter().flat_map(|m| &mut m.consumers) {
            member.asked_in.retain(|&asked| asked != thread);
        }
    }
}
