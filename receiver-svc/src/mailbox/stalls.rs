//! The rules for stalled tasks: the open tasks that a session was given, while nobody is on them.
//!
//! A session's keeper says when it has stalled, and the receiver sees for itself when it has gone.
//! Either marks the session's tasks, until the keeper says otherwise.

use std::collections::BTreeMap;

use xfer_proto::{
    HandoffId, Name,
    limits::{STALL_NOTICE_AFTER, STALL_NOTICE_INTERVAL},
    v1::{NoticeKind, SessionStatus, StallCause},
};

use super::{
    consumer::Role,
    error::StoreError,
    model::Mailbox,
    needs::Needs,
    record::Task,
    working_set::{Key, WorkingSet},
};
use crate::moment::Moment;

/// A review takes a few reads of its own.
const REVIEWS_AT_ONCE: usize = 20;

/// What a mailbox knows of the session that holds its name, or last did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Attendance {
    /// None if the last subscriber was no session's keeper.
    pub(crate) status: Option<SessionStatus>,
    /// When, in steady time, the keeper's stream broke, if that does not count as `gone` yet.
    pub(crate) cut_off_at: Option<Moment>,
    /// When, in steady time, a notice or the end of that wait may be due.
    pub(crate) review_at: Option<Moment>,
}

/// What is known of a task that has stalled at some time.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Stalls {
    pub(crate) current: Option<Stall>,
    /// When, in steady time, its sender was last told of each cause.
    pub(crate) told: BTreeMap<StallCause, Moment>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stall {
    pub(crate) cause: StallCause,
    pub(crate) detail: String,
    pub(crate) since: Moment,
    /// When, in steady time, its sender is to be told. None once that is done.
    pub(crate) due: Option<Moment>,
    pub(crate) notice: Option<HandoffId>,
}

impl Mailbox {
    pub(crate) fn has_keeper(&self) -> bool {
        self.subscribers().any(|subscriber| subscriber.role == Role::Watcher)
    }

    /// Its keeper's stream has broken. That is no stall unless it lasts, since the hub may only
    /// be restarting.
    pub(super) fn cut_off(&mut self, steady: Moment) {
        self.attendance.cut_off_at = Some(steady);
        self.review_by(steady.plus(STALL_NOTICE_AFTER));
    }

    fn review_by(&mut self, at: Moment) {
        let review_at = &mut self.attendance.review_at;
        *review_at = Some(review_at.map_or(at, |earlier| earlier.min(at)));
    }
}

impl WorkingSet<'_> {
    /// Takes the word of the keeper that holds `name`.
    pub(super) fn report_session(
        &mut self,
        name: Name,
        status: &SessionStatus,
    ) -> Result<(), StoreError> {
        let now = self.context.now.steady;
        let Some(mailbox) = self.mailbox_mut(name) else { return Ok(()) };
        mailbox.attendance.cut_off_at = None;
        let before = mailbox.attendance.status.replace(status.clone());
        // Turns begin and end often, and must cost no search for tasks.
        let is_untroubled = |status: &SessionStatus| status.stall() == StallCause::Unspecified;
        if is_untroubled(status) && before.as_ref().is_some_and(is_untroubled) {
            return Ok(());
        }
        self.mark_tasks(name, status.stall(), &status.detail, now)
    }

    /// The session of `name` has left, or has lost its name, or was cut off for too long.
    pub(super) fn end_session(&mut self, name: Name) -> Result<(), StoreError> {
        let now = self.context.now.steady;
        let Some(mailbox) = self.mailbox_mut(name) else { return Ok(()) };
        let began = mailbox.attendance.cut_off_at.take().unwrap_or(now);
        let status = mailbox.attendance.status.get_or_insert_default();
        (status.stall, status.detail) = (StallCause::Gone.into(), String::new());
        self.mark_tasks(name, StallCause::Gone, "", began)
    }

    /// With no `cause`, it clears the marks. `began` is in steady time.
    fn mark_tasks(
        &mut self,
        name: Name,
        cause: StallCause,
        detail: &str,
        began: Moment,
    ) -> Result<(), StoreError> {
        let now = self.context.now;
        let since = now.wall.minus(now.steady.since(began));
        for key in self.given_tasks(name)? {
            if self.record(key).stall().is_some_and(|stall| stall.cause != cause) {
                self.end_stall(key);
            }
            if cause == StallCause::Unspecified {
                continue;
            }
            let stalls = self.record_mut(key).stalls.get_or_insert_default();
            let earliest = stalls.told.get(&cause).map(|told| told.plus(STALL_NOTICE_INTERVAL));
            let due = Some(began.plus(STALL_NOTICE_AFTER)).max(earliest);
            let new = || Stall { cause, detail: String::new(), since, due, notice: None };
            detail.clone_into(&mut stalls.current.get_or_insert_with(new).detail);
            self.tell_when_due(name, key);
        }
        Ok(())
    }

    /// The tasks that `name` has been given, and has yet to answer.
    fn given_tasks(&mut self, name: Name) -> Result<Vec<Key>, StoreError> {
        let open = self.store.open_tasks_to(name)?;
        let mut keys: Vec<_> = open.into_iter().map(|task| self.adopt(task)).collect();
        keys.retain(|&key| {
            let task = self.record(key);
            let is_given = task.was_delivered() && (!task.is_held || task.stall().is_some());
            task.recipient == name && task.task == Task::Open && is_given
        });
        Ok(keys)
    }

    fn tell_when_due(&mut self, name: Name, key: Key) {
        let now = self.context.now.steady;
        let Some(due) = self.record(key).stall().and_then(|stall| stall.due) else { return };
        if due > now {
            return self.mailbox_mut(name).into_iter().for_each(|mailbox| mailbox.review_by(due));
        }
        if let Some(Stalls { current: Some(stall), told }) =
            self.record_mut(key).stalls.as_deref_mut()
        {
            (stall.due, stall.notice) = (None, Some(HandoffId::generate()));
            told.insert(stall.cause, now);
        }
        // The notice quotes the session's words about the stall.
        let person = self.session(name).map(|session| session.person);
        self.reason_by.extend(Some(self.record(key).id).zip(person));
        self.outcomes.push((key, Some(NoticeKind::Stalled)));
    }

    /// Work has resumed, or the task has ended. A notice that still waits would be a false alarm.
    pub(super) fn end_stall(&mut self, key: Key) {
        if self.record(key).stall().is_some() {
            let task = self.record_mut(key);
            let notice = task.stalls.as_mut().and_then(|stalls| stalls.current.take()?.notice);
            let stale = Some(task.sender).zip(notice);
            self.stale_notices.extend(stale);
        }
    }

    /// Does what time has made due. Returns whether more is.
    pub(crate) fn review_stalls(&mut self) -> Result<bool, StoreError> {
        let now = self.context.now.steady;
        // No session could come back, or say that it works again, while the receiver was down.
        if now < self.context.started.plus(STALL_NOTICE_AFTER) {
            return Ok(false);
        }
        let names = self.store.due_for_review(now, REVIEWS_AT_ONCE)?;
        self.load(&Needs { names: names.clone(), ..Needs::default() })?;
        for &name in &names {
            let Some(mailbox) = self.mailbox_mut(name) else { continue };
            mailbox.attendance.review_at = None;
            match mailbox.attendance.cut_off_at.map(|at| at.plus(STALL_NOTICE_AFTER)) {
                // Its stall may have ended unheard, so nothing is told while it is cut off.
                Some(due) if due > now => {
                    mailbox.review_by(due);
                    continue;
                }
                Some(_) => self.end_session(name)?,
                None => {}
            }
            for key in self.given_tasks(name)? {
                self.tell_when_due(name, key);
            }
        }
        Ok(names.len() == REVIEWS_AT_ONCE)
    }
}
