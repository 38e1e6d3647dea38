//! The rules for a task's outcome. The first ending wins, unless it was an answer that is cancelled.

use xfer_proto::{
    Name,
    v1::{NoticeKind, State},
};

use super::{
    error::StoreError,
    record::{EXPIRED, Task},
    working_set::{Key, WorkingSet},
};

const REMOVED: &str = "its mailbox was removed";

impl WorkingSet<'_> {
    fn set_task(&mut self, key: Key, task: Task, notice: Option<NoticeKind>) {
        self.record_mut(key).task = task;
        self.outcomes.push((key, notice));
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

    pub(super) fn answer(&mut self, key: Key, failed: bool) {
        self.expire_if_due(key);
        if self.record(key).task == Task::Open {
            self.set_task(key, if failed { Task::AnsweredAsFailed } else { Task::Answered }, None);
        }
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
