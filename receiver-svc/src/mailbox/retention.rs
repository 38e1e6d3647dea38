//! The rules that time alone sets off. Each does a bounded part of its work, since mail waits
//! behind it, and returns whether more is due.

use std::time::Duration;

use super::{
    error::StoreError,
    model::Usage,
    needs::Needs,
    room::{RECORD_BYTES, up_to_bytes},
    working_set::WorkingSet,
};

/// How long a finished handoff is known, for duplicates and replies, and an empty mailbox kept.
const RECORD_RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const STEP: usize = 500;
const STEP_BYTES: u64 = 32 << 20;

impl WorkingSet<'_> {
    pub(crate) fn expire_overdue(&mut self) -> Result<bool, StoreError> {
        let overdue = self.store.overdue(self.context.now.wall, STEP)?;
        // They were read without their locks, so they are read again.
        self.load(&Needs {
            names: overdue.iter().flat_map(|record| [record.recipient, record.sender]).collect(),
            ids: overdue.iter().map(|record| record.id).collect(),
            ..Needs::default()
        })?;
        for record in &overdue {
            if let Some(key) = self.find(record.id) {
                self.expire_if_due(key);
            }
        }
        Ok(overdue.len() == STEP)
    }

    /// Drops old documents and records, and an upload whose sender or receiver has gone.
    pub(crate) fn apply_retention(&mut self) -> Result<bool, StoreError> {
        let (now, mut has_more) = (self.context.now, false);
        for of_open_tasks in [false, true] {
            let cutoff = now.wall.minus(self.context.limits.retention);
            let due = self.store.finished_documents(None, of_open_tasks, cutoff, STEP)?;
            let (count, dropping) = (due.len(), up_to_bytes(due, STEP_BYTES));
            has_more |= count == STEP || dropping.len() < count;
            self.drop_documents(&dropping)?;
        }
        let accounts = self.store.drop_records(now.wall.minus(RECORD_RETENTION), STEP)?;
        has_more |= accounts.len() == STEP;
        for account in accounts {
            self.charge(account, Usage::bytes(RECORD_BYTES).negated());
        }
        if let Some(upload) = self.store.stalled_upload(now.steady)? {
            self.discard_upload(upload)?;
            has_more = true;
        }
        Ok(has_more)
    }

    pub(crate) fn remove_abandoned(&mut self) -> Result<bool, StoreError> {
        // A removal takes a few reads of its own.
        const MAILBOXES: usize = 20;
        let now = self.context.now.wall;
        let names = self.store.abandoned(now.minus(RECORD_RETENTION), MAILBOXES)?;
        self.load(&Needs { names: names.clone(), ..Needs::default() })?;
        for &name in &names {
            let Some(mailbox) = self.mailbox_mut(name) else { continue };
            if mailbox.subscribers().next().is_some() {
                mailbox.last_seen = now;
            }
            // Another replica may have used it before the lock was taken.
            if mailbox.unfinished() == 0 && mailbox.last_seen < now.minus(RECORD_RETENTION) {
                self.remove_mailbox(name)?;
            }
        }
        Ok(names.len() == MAILBOXES)
    }
}
