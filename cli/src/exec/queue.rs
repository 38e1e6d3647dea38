//! The handoffs that a listener holds. Its handler takes them one at a time.

use std::{collections::VecDeque, convert::Infallible, future::pending, rc::Rc, time::Duration};

use futures_util::{FutureExt, future::LocalBoxFuture};
use svc_base::Drain;
use xfer_client::Mail;
use xfer_proto::{HandoffId, v1::State};

use super::{handler::Handler, supervisor};
use crate::views::output;

/// Time for a handler to be killed, or for the ack of one that had just finished.
const STOPPING: Duration = supervisor::GRACE.saturating_add(Duration::from_secs(5));

pub(crate) struct Queue {
    handler: Rc<Handler>,
    waiting: VecDeque<Mail>,
    running: Option<Job>,
}

struct Job {
    /// None for the sending of the answers that an earlier listener left.
    id: Option<HandoffId>,
    stop: Drain,
    work: LocalBoxFuture<'static, anyhow::Result<()>>,
}

impl Queue {
    pub(crate) fn new(handler: Handler) -> Self {
        let (handler, stop) = (Rc::new(handler), Drain::default());
        let (sender, told) = (Rc::clone(&handler), stop.clone());
        let work = async move { sender.send_saved(&told).await }.boxed_local();
        Self { handler, waiting: VecDeque::new(), running: Some(Job { id: None, stop, work }) }
    }

    /// Without kept leases, an outage brings again what is already here.
    pub(crate) fn push(&mut self, mail: Mail) {
        let is_it = |job: &Job| job.id == Some(mail.id) && !job.stop.has_started();
        let is_running =
            self.running.as_ref().is_some_and(is_it) && !self.handler.memory.has_given_back.get();
        if !is_running && self.waiting.iter().all(|waiting| waiting.id != mail.id) {
            self.waiting.push_back(mail);
        }
    }

    /// The lease of `id` has ended. An ack never stops a handler, which may have sent it itself.
    pub(crate) fn lose(&mut self, id: HandoffId, state: State) {
        self.waiting.retain(|mail| mail.id != id);
        let Some(job) = self.running.as_ref().filter(|job| job.id == Some(id)) else { return };
        let why = match state {
            State::Acked | State::Rejected => return,
            State::Cancelled => "was cancelled",
            State::Expired => "expired",
            _ => "is no longer this listener's",
        };
        output::remark(&format!("{id} {why}; stopping its handler"));
        job.stop.start();
    }

    /// Handles whatever is here or comes. Safe in `select!`: the next call carries on.
    pub(crate) async fn work(&mut self) -> anyhow::Result<Infallible> {
        loop {
            if let Some(job) = &mut self.running {
                let outcome = (&mut job.work).await;
                self.running = None;
                outcome?;
            }
            let Some(mail) = self.waiting.pop_front() else { return pending().await };
            let (id, stop, handler) = (mail.id, Drain::default(), Rc::clone(&self.handler));
            let told = stop.clone();
            handler.memory.has_given_back.set(false);
            let work = async move { handler.handle(&mail, &told).await }.boxed_local();
            self.running = Some(Job { id: Some(id), stop, work });
        }
    }

    /// Returns once the running handler and its children have ended.
    pub(crate) async fn stop(self) {
        if let Some(job) = self.running {
            job.stop.start();
            drop(tokio::time::timeout(STOPPING, job.work).await);
        }
    }
}
