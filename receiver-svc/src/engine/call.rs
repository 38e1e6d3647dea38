//! What passes between the engine's thread and its callers.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, Ordering},
};

use svc_base::Budget;
use tokio::sync::oneshot;
use xfer_proto::Name;

use super::{outbox::QUEUED_BYTES, streams::Stream, watchers::MailboxWatchers};
use crate::{
    mailbox::{Error, Needs, StoreError, WorkingSet},
    metrics::Metrics,
};

pub(super) struct Shared {
    pub(super) watchers: MailboxWatchers,
    pub(super) metrics: Metrics,
    pub(super) is_healthy: AtomicBool,
    pub(super) last_stream: AtomicI64,
    pub(super) queued_bytes: Budget,
}

impl Shared {
    pub(super) fn new() -> Self {
        let (watchers, last_stream) = Default::default();
        Self {
            watchers,
            metrics: Metrics::new(),
            is_healthy: true.into(),
            last_stream,
            queued_bytes: Budget::new(QUEUED_BYTES),
        }
    }
}

/// The numbers are those of this replica's streams.
pub(super) enum Message {
    Call(Box<dyn Call>),
    /// The stream is about to claim its name.
    Opened(i64, Stream),
    /// Its claim has committed.
    Subscribed(i64),
    Closed(i64),
    /// The subscribers of this mailbox may have something to do.
    Dirty(Name),
    /// The subscribers' queues have shrunk, after they were too large together.
    QueuesDrained,
    Stop,
}

/// One use of the rules. It runs again if its transaction has to be retried.
pub(super) trait Call: Send {
    fn needs(&self) -> &Needs;
    fn run(&mut self, set: &mut WorkingSet<'_>) -> Result<(), StoreError>;
    fn answer(self: Box<Self>, committed: &Result<(), StoreError>);
}

/// Keeps one stream's handoffs in order: after a failed commit, none of its later ones is stored.
#[derive(Clone, Default)]
pub(crate) struct SendOrder {
    has_failed: Arc<AtomicBool>,
}

pub(super) struct Rule<F, T> {
    pub(super) needs: Needs,
    pub(super) rule: F,
    pub(super) order: Option<SendOrder>,
    pub(super) outcome: Option<Result<T, Error>>,
    pub(super) caller: oneshot::Sender<Result<T, Error>>,
}

impl<F, T> Call for Rule<F, T>
where
    F: Fn(&mut WorkingSet<'_>) -> Result<T, Error> + Send,
    T: Send,
{
    fn needs(&self) -> &Needs {
        &self.needs
    }

    fn run(&mut self, set: &mut WorkingSet<'_>) -> Result<(), StoreError> {
        self.outcome = None;
        if self.order.as_ref().is_some_and(|order| order.has_failed.load(Ordering::Relaxed)) {
            return Ok(());
        }
        match (self.rule)(set) {
            Err(Error::Store(error)) => return Err(error),
            outcome => self.outcome = Some(outcome),
        }
        Ok(())
    }

    fn answer(self: Box<Self>, committed: &Result<(), StoreError>) {
        if let (Err(_), Some(order)) = (committed, &self.order) {
            order.has_failed.store(true, Ordering::Relaxed);
        }
        let outcome = match committed {
            Ok(()) => self.outcome,
            Err(error) => Some(Err(error.clone().into())),
        };
        // A call that did not run has no outcome, and its caller sees the channel close.
        if let Some(outcome) = outcome {
            drop(self.caller.send(outcome));
        }
    }
}
