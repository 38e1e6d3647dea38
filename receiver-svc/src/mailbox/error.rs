//! Why a call on a mailbox did not go through.

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Refusal, RefusalReason, State},
};

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A rule said no.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Denial {
    #[error("another runtime is subscribed as `{0}`; stop it, or use another name")]
    NameInUse(Name),
    #[error(
        "{waiting} waiting for `{name}` in another project ({project}); go back to that project, \
         use another name, or take this one over"
    )]
    OtherProject { name: Name, project: String, waiting: Count },
    #[error("{waiting} waiting for `{name}`; receive that mail first, or force the removal")]
    MailWaiting { name: Name, waiting: Count },
    #[error("no agent is named `{0}`")]
    NoSuchAgent(Name),
    #[error("no handoff has the id `{0}`, among those that this token may see")]
    NoSuchHandoff(HandoffId),
    #[error("`{0}` is already {state}, so it cannot be cancelled", state = .1.word())]
    AlreadyFinished(HandoffId, State),
    #[error(
        "`{0}` is from another person, and is not shown to a session until its user accepts it"
    )]
    NotAccepted(HandoffId),
    #[error("`{0}` is not an open task, so it has no progress")]
    NotOpen(HandoffId),
    #[error("`{0}` was taken over by another runtime")]
    TakenOver(Name),
    #[error("this stream of `{0}` was replaced by a newer one of the same instance")]
    Replaced(Name),
    #[error("this instance has left `{0}`")]
    Left(Name),
    #[error("`{0}` was removed")]
    Removed(Name),
    #[error("the pool of `{0}` has reached its limit of {limit} members", limit = limits::POOL_MEMBERS)]
    PoolFull(Name),
    #[error("this subscriber has stopped reading, and others need the memory; subscribe again")]
    NotReading,
    #[error("the upload took too long; start it again")]
    UploadStalled,
    /// A handoff or a directory entry cannot be stored.
    #[error("{}", .0.message)]
    Refused(Refusal),
}

impl Error {
    pub(super) fn refused(reason: RefusalReason, message: impl Into<String>) -> Self {
        Denial::Refused(Refusal::new(reason, message)).into()
    }

    /// For a call that answers with a refusal, rather than fail with it.
    pub(crate) fn split_refusal<T>(outcome: Result<T, Self>) -> Result<Result<T, Refusal>, Self> {
        match outcome {
            Err(Self::Denied(Denial::Refused(refusal))) => Ok(Err(refusal)),
            other => other.map(Ok),
        }
    }
}

/// Reads "1 handoff is" or "2 handoffs are".
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0} {words}", words = if *.0 == 1 { "handoff is" } else { "handoffs are" })]
pub(crate) struct Count(pub(crate) u32);

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum StoreError {
    /// Nothing was committed, and trying again may well work.
    #[error("another replica changed the same rows")]
    Contended,
    /// Nothing was committed.
    #[error("the store's disk is full")]
    DiskFull,
    #[error("the store is damaged ({0}); restore it from a backup")]
    Damaged(String),
    /// If this struck a commit, its outcome is unknown.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

impl StoreError {
    pub(crate) fn closed() -> Self {
        Self::Unavailable("the call was not carried out".to_owned())
    }
}
