//! The rules for ending a delivery: ack, reject, cancel and expiry. The first ending wins.

use xfer_proto::{
    HandoffId, Name,
    v1::{Kind, LostLease, State},
};

use super::{
    consumer::InstanceId,
    error::{Denial, Error},
    model::Usage,
    people::Actor,
    record::{Record, Task},
    working_set::{Key, WorkingSet},
};

/// How a recipient ends a handoff.
pub(crate) enum Ending {
    Ack,
    /// An ack that also says that the work is done.
    Done,
    /// With `by`, only where that instance has the lease.
    Reject {
        reason: String,
        by: Option<InstanceId>,
    },
}

impl WorkingSet<'_> {
    /// Returns the state that the handoff is left in.
    pub(crate) fn ack(
        &mut self,
        name: Name,
        id: HandoffId,
        ending: &Ending,
        actor: Actor,
    ) -> State {
        let is_in_reach = |&key: &Key| !(actor.is_session && self.record(key).waits_for_consent());
        let Some(key) = self.find_for(name, id).filter(is_in_reach) else {
            return State::Unspecified;
        };
        self.expire_if_due(key);
        if matches!(ending, Ending::Done) {
            self.note_success(key);
        }
        match ending {
            Ending::Ack | Ending::Done => self.finish(key, State::Acked),
            Ending::Reject { reason, by } => {
                let is_unfinished = !self.record(key).state.is_final();
                if is_unfinished && (by.is_none() || *by == self.lessee_of(key)) {
                    if by.is_none() && !actor.is_session {
                        self.tell_session_of_ending(key);
                    }
                    self.reason_by.insert(id, actor.person);
                    self.reject(key, reason);
                }
            }
        }
        let state = self.record(key).state;
        if matches!(ending, Ending::Done) && state == State::Acked {
            self.complete_task(key);
        }
        state
    }

    /// Returns whether the recipient may have seen the handoff.
    pub(crate) fn cancel(&mut self, id: HandoffId, even_if_working: bool) -> Result<bool, Error> {
        let key = self.find(id).ok_or(Denial::NoSuchHandoff(id))?;
        self.expire_if_due(key);
        let record = self.record(key);
        let (state, task, parent) = (record.state, record.task, record.reply_to);
        let was_delivered = record.was_delivered();
        let is_withdrawal = even_if_working && matches!(task, Task::Open | Task::Cancelled);
        if matches!(state, State::Acked | State::Rejected) && !is_withdrawal {
            return Err(Denial::AlreadyFinished(id, state).into());
        }
        if is_withdrawal && was_delivered && task == Task::Open {
            self.withdraw_task(key);
        }
        if !state.is_final() {
            self.finish(key, State::Cancelled);
            if let Some(parent) =
                parent.and_then(|parent| self.find_for(self.record(key).sender, parent))
            {
                self.review_answers(parent)?;
            }
        }
        Ok(was_delivered)
    }

    pub(super) fn reject(&mut self, key: Key, reason: &str) {
        if !self.record(key).state.is_final() {
            reason.clone_into(&mut self.record_mut(key).reject_reason);
            self.finish(key, State::Rejected);
        }
    }

    /// Rules call this before they look at a state, so that no result depends on when the engine
    /// last looked for expired mail.
    pub(super) fn expire_if_due(&mut self, key: Key) {
        if let Some(expiry) = self.record(key).overdue(self.context.now.wall) {
            self.finish(key, State::Expired);
            self.record_mut(key).changed_at = expiry;
        }
    }

    /// Does nothing to a handoff that is finished.
    pub(super) fn finish(&mut self, key: Key, state: State) {
        if self.record(key).state.is_final() {
            return;
        }
        let now = self.context.now.wall;
        let record = self.record_mut(key);
        (record.state, record.changed_at) = (state, now);
        let Record { id, position, account, bytes, .. } = *record;
        self.charge(account, Usage::bytes(bytes).negated().plus(Usage::finished(bytes)));
        self.settle_task(key);
        if state == State::Acked && self.record(key).kind == Kind::Task {
            self.note_success(key);
        }

        let Some((record, mailbox)) = self.with_mailbox(key) else { return };
        mailbox.count_out(record);
        mailbox.put_off.retain(|job| job.position != position);
        if let Some(consumer) = mailbox.end_lease(position)
            && consumer.stream().is_some()
            && matches!(state, State::Cancelled | State::Expired)
        {
            consumer.lost.push(LostLease { id: id.to_string(), state: state.into() });
        }
    }
}
