//! A handoff as the store knows it, apart from what its sender wrote.

use xfer_proto::{
    HandoffId, Name,
    v1::{self, EditTarget, HandoffStatus, Kind, Outcome, ReplyEffect, State},
};

use super::{
    content::{Content, Marks},
    model::Account,
    people::People,
    stalls::{Stall, Stalls},
};
use crate::moment::Moment;

pub(super) const EXPIRED: &str = "it expired before it was acked";

/// How a handoff stands as a task. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Task {
    /// A notification, or a task that was acked in format 1.
    Untracked = 0,
    Open = 1,
    /// Its sender takes no reply.
    OpenUntilAck = 2,
    Answered = 3,
    AnsweredAsFailed = 4,
    /// No answer decides these three, so cancelling an answer never reopens them.
    Done = 5,
    Failed = 6,
    Cancelled = 7,
}

impl Task {
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::OpenUntilAck)
    }
}

/// The key of one handoff's attachments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct UploadId(pub(crate) i64);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Record {
    /// The store's key, which orders the history. Zero until the record is saved.
    pub(crate) seq: i64,
    pub(crate) id: HandoffId,
    pub(crate) sender: Name,
    pub(crate) recipient: Name,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) thread: HandoffId,
    /// What it did to the task in `reply_to`.
    pub(crate) effect: ReplyEffect,
    pub(crate) people: People,
    /// The person whose session did not expect it, so that it was either accepted or held.
    pub(crate) screened_for: Option<Name>,
    /// Stays set if it is finished while held, so that no session reads it then either.
    pub(crate) is_held: bool,
    /// Its place in the mailbox. A notice's is negative, so that a search for mail meets none.
    pub(crate) position: i64,
    /// How many `reply_to` links lead here.
    pub(crate) depth: u32,
    /// With the attachments.
    pub(crate) bytes: u64,
    pub(crate) attached_bytes: u64,
    pub(crate) upload: Option<UploadId>,
    pub(crate) account: Account,
    /// Tells a duplicate from a conflict, even after the document is gone.
    pub(crate) fingerprint: [u8; 16],
    pub(crate) kind: Kind,
    pub(crate) edit_target: EditTarget,
    pub(crate) recipient_online: bool,
    pub(crate) accepted_at: Moment,
    pub(crate) expires_at: Option<Moment>,
    pub(crate) state: State,
    pub(crate) task: Task,
    /// When it was finished or, until then, last delivered or accepted.
    pub(crate) changed_at: Moment,
    pub(crate) attempts: u32,
    /// How many members of a pool were lost while they had it.
    pub(crate) losses: u32,
    /// Also why a task failed in any other way.
    pub(crate) reject_reason: String,
    /// What its recipient last said of the work, and when.
    pub(crate) progress: Option<(String, Moment)>,
    pub(crate) stalls: Option<Box<Stalls>>,
    pub(crate) retried_as: Option<HandoffId>,
}

impl Record {
    pub(crate) fn is_notice(&self) -> bool {
        self.position < 0
    }

    /// Whether it has been screened, has progress, or has stalled or been retried, as few have.
    pub(crate) fn has_notes(&self) -> bool {
        self.screened_for.is_some()
            || self.progress.is_some()
            || self.stalls.is_some()
            || self.retried_as.is_some()
    }

    pub(crate) fn waits_for_consent(&self) -> bool {
        self.is_held && !self.state.is_final()
    }

    pub(crate) fn stall(&self) -> Option<&Stall> {
        self.stalls.as_ref()?.current.as_ref()
    }

    /// Whether its recipient may have seen it.
    pub(super) fn was_delivered(&self) -> bool {
        self.attempts > 0 || self.state == State::Acked
    }

    pub(super) fn marks(&self) -> Marks {
        let Self { kind, edit_target, thread, people, .. } = *self;
        Marks { kind, edit_target, thread, people }
    }

    /// Its size in an envelope, which carries no attachment.
    pub(super) fn message_bytes(&self) -> u64 {
        self.bytes - self.attached_bytes
    }

    /// Whether this is a notification that goes back to the sender of `task`, and still stands.
    pub(super) fn answers(&self, task: &Self) -> bool {
        self.reply_to == Some(task.id)
            && self.recipient == task.sender
            && self.kind.answers(self.state)
            && !self.is_notice()
    }

    /// When its `ttl` ran out, if that has happened and is not yet recorded.
    pub(super) fn overdue(&self, now: Moment) -> Option<Moment> {
        self.expires_at.filter(|&expiry| expiry <= now && !self.state.is_final())
    }

    pub(super) fn outcome(&self) -> Outcome {
        match self.task {
            Task::Untracked => Outcome::Unspecified,
            Task::Open | Task::OpenUntilAck if self.state == State::Acked => Outcome::Working,
            Task::Open | Task::OpenUntilAck => Outcome::Waiting,
            Task::Answered | Task::Done => Outcome::Done,
            Task::AnsweredAsFailed | Task::Failed => Outcome::Failed,
            Task::Cancelled => Outcome::Cancelled,
        }
    }

    /// Shows an expiry that is due, whether or not it has been recorded.
    pub(crate) fn into_status(mut self, content: Content, now: Moment) -> HandoffStatus {
        if let Some(expiry) = self.overdue(now) {
            (self.state, self.changed_at) = (State::Expired, expiry);
            if self.task.is_open() {
                (self.task, self.reject_reason) = (Task::Failed, EXPIRED.to_owned());
            }
        }
        let (progress, progress_at) = self.progress.take().unzip();
        let stall = self.stall().filter(|_| self.task.is_open()).map(|stall| v1::Stall {
            cause: stall.cause.into(),
            detail: stall.detail.clone(),
            since: Some(stall.since.into()),
            notice: stall.notice.as_deref().unwrap_or_default().to_owned(),
        });
        HandoffStatus {
            stall,
            running: None,
            retried_as: self.retried_as.as_deref().unwrap_or_default().to_owned(),
            handoff: Some(content.into_handoff(self.marks())),
            progress: progress.unwrap_or_default(),
            progress_at: progress_at.map(Into::into),
            held: self.waits_for_consent(),
            state: self.state.into(),
            accepted_at: Some(self.accepted_at.into()),
            finished_at: self.state.is_final().then(|| self.changed_at.into()),
            attempts: self.attempts,
            outcome: self.outcome().into(),
            reject_reason: self.reject_reason,
        }
    }
}
