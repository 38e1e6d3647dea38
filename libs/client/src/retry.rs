//! The one place where a call is timed and tried again.

use std::{
    convert::Infallible,
    future::pending,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use svc_base::retry::Backoff;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tonic::{Code, Response, Status};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use xfer_proto::{limits, v1::mailbox_service_client::MailboxServiceClient};

use crate::{
    CallError, Client, Error, Result,
    client::{Authorized, ReportOutage, Service},
};

/// How long after the end of a wait the receiver may take to begin its answer.
const GRACE: Duration = Duration::from_secs(1);
/// A very short wait still has to connect, perhaps on a busy machine.
const SHORTEST_WAIT: Duration = Duration::from_secs(3);
/// A shorter outage is not worth reporting.
const BRIEF_OUTAGE: Duration = Duration::from_secs(1);
/// A poor link, or a fair one that is shared by hundreds.
const SLOWEST_BYTES_PER_SECOND: usize = 32 << 10;
/// Keeps a huge timeout from overflowing the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// When a call gives up.
#[derive(Clone)]
pub(crate) struct Timer {
    ends: Arc<watch::Sender<Instant>>,
    timeout: Duration,
    deadline: Option<Instant>,
}

impl Timer {
    /// Starts the timeout afresh, because the call has made progress.
    pub(crate) fn reset(&self) {
        self.set(Instant::now() + self.timeout);
    }

    /// As [`Self::reset`], with time for `bytes` whose progress cannot be seen.
    pub(crate) fn reset_for(&self, bytes: usize) {
        let passage = Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        self.set(Instant::now() + self.timeout + passage);
    }

    fn set(&self, ends: Instant) {
        self.ends.send_replace(self.deadline.map_or(ends, |deadline| deadline.min(ends)));
    }

    fn ends(&self) -> Instant {
        *self.ends.borrow()
    }

    async fn expired(&self) {
        while Instant::now() < self.ends() {
            sleep_until(self.ends()).await;
        }
    }
}

/// What is left until `until`, as far as one request may wait.
pub(crate) fn wait_left(until: Instant) -> Duration {
    until.saturating_duration_since(Instant::now()).min(limits::RECEIVE_WAIT)
}

impl Client {
    pub(crate) fn timer(&self) -> Timer {
        let ends = Arc::new(watch::Sender::new(Instant::now()));
        let timer =
            Timer { ends, timeout: self.timeout.min(LONGEST_TIMEOUT), deadline: self.deadline };
        timer.reset();
        timer
    }

    /// The timer of one request that waits, of as many as it takes to reach `until`.
    pub(crate) fn timer_for_wait(&self, until: Instant) -> Timer {
        let (timer, wait) = (self.timer(), wait_left(until));
        if !wait.is_zero() {
            timer.set(Instant::now() + (wait + GRACE).max(SHORTEST_WAIT));
        }
        timer
    }

    /// Whether a wait that lasts `until` then should go on after `error`.
    pub(crate) fn waits_through(&self, error: &Error, until: Instant) -> bool {
        let until = self.deadline.map_or(until, |deadline| deadline.min(until));
        self.retries
            && error.call().is_some_and(CallError::may_pass)
            && self.knows_hub()
            && Instant::now() < until
    }

    fn knows_hub(&self) -> bool {
        self.waits_for_hub || self.connections.knows_hub.load(Ordering::Relaxed)
    }

    /// A plain call to receiver-svc.
    pub(crate) async fn ask<R: Clone, T, F>(
        &self,
        request: R,
        rpc: impl Fn(MailboxServiceClient<Authorized>, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let attempt = move |channel| rpc(MailboxServiceClient::new(channel), request.clone());
        Ok(self.call(Service::Receiver, &self.timer(), attempt).await?.into_inner())
    }

    /// Runs `attempt`, which must be safe to repeat, until it works or `timer` ends.
    pub(crate) async fn call<T, F>(
        &self,
        service: Service,
        timer: &Timer,
        mut attempt: impl FnMut(Authorized) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let address = self.address(service);
        let mut start_hub = self.start_hub.as_ref().filter(|_| self.config().is_local_hub());
        let mut report_outage = self.report_outage.as_ref();
        let (mut backoff, mut first_failure, mut last_error) = (Backoff::default(), None, None);
        loop {
            let token = self.config().token_for(address);
            let attempted = attempt(self.channel(service, token.as_deref())?);
            let outcome = tokio::select! {
                biased;
                outcome = attempted => outcome,
                () = timer.expired() => {
                    return Err(last_error.unwrap_or_else(|| self.silence(service)));
                }
                never = self.report_absent_receiver(service, timer, &mut report_outage) => match never {},
            };
            let failed = match outcome {
                Ok(answer) => {
                    self.connections.knows_hub.store(true, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(status) => CallError { address: address.clone(), status },
            };
            // The hub started, and made its token, between the two.
            if failed.status.code() == Code::Unauthenticated
                && token != self.config().token_for(address)
            {
                continue;
            }
            if let Some(start) = start_hub.take_if(|_| failed.nothing_listens())
                && let Ok(started) = timeout_at(timer.ends(), start()).await
                && started.map_err(Error::StartHub)?
            {
                continue;
            }

            // Progress resets the timer, so an upload that always breaks needs a limit of its own.
            let (since, give_up) =
                *first_failure.get_or_insert_with(|| (Instant::now(), timer.ends()));
            if !self.retries || !self.may_recover(service, &failed).await {
                return Err(failed.into());
            }
            let error = Error::from(failed);
            if let Some(report) = report_outage.take_if(|_| since.elapsed() >= BRIEF_OUTAGE) {
                report(&error);
            }
            if timeout_at(give_up, backoff.pause()).await.is_err() {
                return Err(error);
            }
            last_error = Some(error);
        }
    }

    /// sender-svc holds a send, and says nothing, for as long as it waits for receiver-svc.
    async fn report_absent_receiver(
        &self,
        service: Service,
        timer: &Timer,
        report: &mut Option<&Arc<ReportOutage>>,
    ) -> Infallible {
        if matches!(service, Service::Sender) && report.is_some() {
            let ends = timer.ends();
            sleep(BRIEF_OUTAGE).await;
            // Progress moves the timer.
            if timer.ends() == ends
                && let Err(error) = self.check_health(Service::Receiver).await
                && let Some(report) = report.take_if(|_| error.is_transient())
            {
                report(&error);
            }
        }
        pending().await
    }

    async fn check_health(&self, service: Service) -> Result<()> {
        let mut health = HealthClient::new(self.channel(service, None)?);
        let checked = timeout(GRACE, health.check(HealthCheckRequest::default())).await;
        let address = self.address(service).clone();
        checked
            .map_err(|_| self.silence(service))?
            .map_err(|status| CallError { address, status })?;
        Ok(())
    }

    /// The error of a service that says nothing.
    pub(crate) fn silence(&self, service: Service) -> Error {
        let address = self.address(service).clone();
        CallError { status: Status::unavailable(format!("{address} does not answer")), address }
            .into()
    }

    async fn may_recover(&self, service: Service, failed: &CallError) -> bool {
        if !failed.may_pass() || self.knows_hub() {
            return failed.may_pass();
        }
        let has_hub = if failed.nothing_listens() && failed.address.is_local() {
            self.other_service_listens(service).await
        } else {
            !failed.is_unknown_host()
        };
        self.connections.knows_hub.fetch_or(has_hub, Ordering::Relaxed);
        has_hub
    }

    /// Tells one service's restart from a machine with no hub.
    async fn other_service_listens(&self, service: Service) -> bool {
        let other = match service {
            Service::Sender => Service::Receiver,
            Service::Receiver => Service::Sender,
        };
        let checked = self.check_health(other).await;
        !checked.is_err_and(|error| error.call().is_none_or(CallError::nothing_listens))
    }
}
