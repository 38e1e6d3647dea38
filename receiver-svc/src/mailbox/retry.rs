//! The rules for a task that replaces an earlier one.

use xfer_proto::v1::{Outcome, RefusalReason, State};

use super::{
    error::Error,
    incoming::Incoming,
    needs::Needs,
    record::Task,
    working_set::{Key, WorkingSet},
};

impl WorkingSet<'_> {
    /// The task in `retry_of`, with its recipient's mailbox locked.
    pub(super) fn retried(&mut self, incoming: &Incoming) -> Result<Option<Key>, Error> {
        let route = incoming.route;
        let Some(id) = route.retry_of else { return Ok(None) };
        let mut stored = self.store.records(&[id])?;
        stored.retain(|task| task.sender == route.sender && task.people.sent_by == incoming.person);
        let names = stored.iter().map(|task| task.recipient).collect();
        let ids = stored.iter().map(|task| task.id).collect();
        self.load(&Needs { names, ids, ..Needs::default() })?;
        // One message for all causes, so that nobody learns of another's mail.
        let key = self.find(id).filter(|_| !stored.is_empty()).ok_or_else(|| {
            let message = format!("`retry_of` names no task that you sent as `{}`", route.sender);
            Error::refused(RefusalReason::Forbidden, message)
        })?;
        Ok(Some(key))
    }

    pub(super) fn check_retry(&self, key: Key, incoming: &Incoming) -> Result<(), Error> {
        let task = self.record(key);
        let fault = match (task.retried_as, task.outcome()) {
            (Some(retry), _) => format!("was already sent again, as `{retry}`"),
            (_, Outcome::Unspecified) => "is no task".to_owned(),
            (_, ended @ (Outcome::Done | Outcome::Cancelled)) => format!("is {}", ended.word()),
            _ if task.reply_to != incoming.route.reply_to => "has another `reply_to`".to_owned(),
            _ => return Ok(()),
        };
        let message = format!("`{}` cannot be retried, since it {fault}", task.id);
        Err(Error::refused(RefusalReason::Invalid, message))
    }

    /// Withdraws the task, if it is still open.
    pub(super) fn replace(&mut self, key: Key, retry: &Incoming) {
        self.expire_if_due(key);
        let task = self.record_mut(key);
        task.retried_as = Some(retry.route.id);
        if task.task == Task::Open && task.was_delivered() {
            self.withdraw_task(key);
        }
        self.finish(key, State::Cancelled);
    }
}
