//! The keeper's end of its mail worker: the jobs that it orders, what it knows of the mailbox, and
//! the mail that was fetched and not yet shown.

use std::time::Duration;

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use xfer_client::Mail;
use xfer_proto::{
    HandoffId,
    v1::{Activity, Heartbeat},
};

use super::mail_worker::Job;

/// How long a hook waits for the hub. What comes later is shown at the next event.
const REMOTE_PATIENCE: Duration = Duration::from_millis(280);
pub(super) const LOCAL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct MailHandle {
    jobs: mpsc::UnboundedSender<Job>,
    is_local: bool,
    pub(super) is_reachable: bool,
    /// None until the first heartbeat.
    pub(super) counts: Option<Heartbeat>,
    pub(super) ready: Vec<Mail>,
    is_fetching: bool,
    declared: Activity,
}

impl MailHandle {
    pub(super) fn new(jobs: mpsc::UnboundedSender<Job>, is_local: bool) -> Self {
        let (counts, ready, is_fetching, declared) = Default::default();
        Self { jobs, is_local, is_reachable: true, counts, ready, is_fetching, declared }
    }

    pub(super) fn order(&self, job: Job) {
        drop(self.jobs.send(job));
    }

    pub(super) fn patience(&self) -> Duration {
        if self.is_local { LOCAL_PATIENCE } else { REMOTE_PATIENCE }
    }

    /// Waits a while for the jobs so far.
    pub(super) async fn flush(&self, patience: Duration) {
        let (done, finished) = oneshot::channel();
        self.order(Job::Flush(done));
        drop(timeout(patience, finished).await);
    }

    pub(super) fn declare(&mut self, activity: Activity) {
        if std::mem::replace(&mut self.declared, activity) != activity {
            self.order(Job::Declare(activity));
        }
    }

    pub(super) fn ack(&self, ids: Vec<HandoffId>) {
        if !ids.is_empty() {
            self.order(Job::Ack(ids));
        }
    }

    pub(super) fn release(&mut self, ids: Vec<HandoffId>) {
        if !ids.is_empty() {
            // The hub will say so too, but perhaps not before this event is answered.
            self.counts.iter_mut().for_each(|counts| counts.available += 1);
            self.order(Job::Release(ids));
        }
    }

    pub(super) fn expects_mail(&self) -> bool {
        self.counts.as_ref().is_none_or(|counts| counts.available > 0)
    }

    /// A local hub is always asked, so that mail is seen as soon as its send has returned. A remote
    /// one is asked only if its heartbeats tell of mail.
    pub(super) fn is_worth_asking(&self) -> bool {
        self.ready.is_empty() && (self.is_local || self.expects_mail())
    }

    pub(super) fn fetch(&mut self) {
        if !std::mem::replace(&mut self.is_fetching, true) {
            self.order(Job::Fetch { is_expected: self.expects_mail() });
        }
    }

    pub(super) fn fetched(&mut self, mail: Vec<Mail>) {
        self.is_fetching = false;
        if let Some(counts) = self.counts.as_mut().filter(|_| mail.is_empty()) {
            counts.available = 0;
        }
        self.ready.extend(mail);
    }
}
