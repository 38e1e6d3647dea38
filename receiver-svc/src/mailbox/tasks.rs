//! The rules for a task's outcome. The first ending wins, unless it was an answer that is cancelled.

use xfer_proto::{
    HandoffId, Name,
    v1::{Kind, NoticeKind, Outcome, ReplyEffect, State},
};

use super::{
    error::{Denial, Error, StoreError},
    incoming::Incoming,
    record::{EXPIRED, Record, Task},
    working_set::{Key, WorkingSet},
};

const REMOVED: &str = "its mailbox was removed";

impl WorkingSet<'_> {
    fn set_task(&mut self, key: Key, task: Task, notice: Option<NoticeKind>) {
        self.end_stall(key);
        self.record_mut(key).task = task;
        self.outcomes.push((key, notice));
        if !task.is_open() {
            self.forget_questions(key);
        }
    }

    /// Ends an open task whose delivery has ended in a way that leaves nothing to wait for.
    pub(super) fn settle_task(&mut self, key: Key) {
        let record = self.record(key);
        match (record.task, record.state) {
            (Task::OpenUntilAck, State::Acked) => self.set_task(key, Task::Done, None),
            (task, State::Rejected) if task.is_open() => {
                self.set_task(key, Task::Failed, Some(NoticeKind::Failed));
            }
            (_, State::Expired) => self.fail(key, EXPIRED),
            (task, State::Cancelled) if task.is_open() => self.set_task(key, Task::Cancelled, None),
            _ => {}
        }
    }

    /// Only an answer ends a task. It acks the task too, so that no consumer gets it again.
    pub(super) fn take_reply(&mut self, key: Key, reply: &Record, given: &Incoming) -> ReplyEffect {
        self.expire_if_due(key);
        let parent = self.record(key);
        let (kind, task) = (parent.kind, parent.task);
        if kind != Kind::Task {
            let is_task = reply.kind == Kind::Task;
            return if is_task { ReplyEffect::Unspecified } else { ReplyEffect::NoTask };
        }
        if reply.answers(parent) {
            if given.by_hand {
                self.tell_session_of_ending(key);
            }
            if task == Task::Open {
                let ending = if given.failed { Task::AnsweredAsFailed } else { Task::Answered };
                self.set_task(key, ending, None);
            }
            self.finish(key, State::Acked);
        }
        match self.record(key).outcome() {
            _ if !task.is_open() => ReplyEffect::AlreadyEnded,
            Outcome::Done => ReplyEffect::Done,
            Outcome::Failed => ReplyEffect::Failed,
            _ => ReplyEffect::StillOpen,
        }
    }

    /// A person is about to end a task that their session may be working on.
    pub(super) fn tell_session_of_ending(&mut self, key: Key) {
        let task = self.record(key);
        if task.task.is_open() && task.was_delivered() && self.session(task.recipient).is_some() {
            self.outcomes.push((key, Some(NoticeKind::EndedByHand)));
        }
    }

    /// It changes no mailbox, and so wakes nobody.
    pub(crate) fn set_progress(&mut self, id: HandoffId, progress: &str) -> Result<(), Error> {
        let (key, now) = (self.find(id).ok_or(Denial::NoSuchHandoff(id))?, self.context.now.wall);
        if !self.record(key).task.is_open() || self.record(key).overdue(now).is_some() {
            return Err(Denial::NotOpen(id).into());
        }
        self.record_mut(key).progress = (!progress.is_empty()).then(|| (progress.to_owned(), now));
        Ok(())
    }

    /// Its recipient has done the work, so it stays done whatever becomes of an answer.
    pub(super) fn complete_task(&mut self, key: Key) {
        if matches!(self.record(key).task, Task::Open | Task::Answered) {
            self.set_task(key, Task::Done, None);
        }
    }

    /// Tells a recipient that may be working on the task to stop.
    pub(super) fn withdraw_task(&mut self, key: Key) {
        self.set_task(key, Task::Cancelled, Some(NoticeKind::Withdrawn));
    }

    /// One of its replies was cancelled: its first answer that is left decides, or it opens again.
    pub(super) fn review_answers(&mut self, key: Key) -> Result<(), StoreError> {
        if !matches!(self.record(key).task, Task::Answered | Task::AnsweredAsFailed) {
            return Ok(());
        }
        let mut answers = self.replies(self.record(key).id);
        answers.retain(|&reply| self.record(reply).answers(self.record(key)));
        answers.truncate(1);
        let first = self.headers(&answers)?.pop();
        self.set_task(key, Task::Open, None);
        match first {
            Some(answer) if answer.failed => self.set_task(key, Task::AnsweredAsFailed, None),
            Some(_) => self.set_task(key, Task::Answered, None),
            None => self.settle_task(key),
        }
        if self.mailbox(self.record(key).recipient).is_none() {
            self.fail(key, REMOVED);
        }
        Ok(())
    }

    /// The mailbox of `name` is being removed.
    pub(super) fn fail_tasks_to(&mut self, name: Name) -> Result<(), StoreError> {
        // The store does not yet know of the tasks that this transaction made or opened again.
        let mut keys = self.accepted(name);
        keys.extend(self.outcomes.iter().map(|&(key, _)| key));
        for task in self.store.open_tasks_to(name)? {
            keys.push(self.adopt(task));
        }
        for key in keys {
            if self.record(key).recipient == name {
                self.fail(key, REMOVED);
            }
        }
        Ok(())
    }

    fn fail(&mut self, key: Key, reason: &str) {
        if self.record(key).task.is_open() {
            reason.clone_into(&mut self.record_mut(key).reject_reason);
            self.set_task(key, Task::Failed, Some(NoticeKind::Failed));
        }
    }
}
