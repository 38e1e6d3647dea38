//! The connections to both services, and how long a call may take.

use std::{
    io,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use svc_base::{
    Address,
    dial::{self, Bearer},
};
use tokio::time::Instant;
use tonic::{
    Request, Status,
    metadata::MetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
use xfer_proto::SESSION_METADATA;

use crate::{Config, Error, Result};

/// Long enough for a pod to restart, and below the minute that MCP clients allow a call.
const TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) type Authorized = InterceptedService<Channel, Credentials>;
type StartHub = dyn Fn() -> BoxFuture<'static, io::Result<bool>> + Send + Sync;
pub(crate) type ReportOutage = dyn Fn(&Error) + Send + Sync;

#[derive(Clone, Copy)]
pub(crate) enum Service {
    Sender,
    Receiver,
}

/// Who is calling.
#[derive(Clone)]
pub(crate) struct Credentials {
    bearer: Bearer,
    is_session: bool,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if self.is_session {
            request.metadata_mut().insert(SESSION_METADATA, MetadataValue::from_static("1"));
        }
        self.bearer.call(request)
    }
}

pub(crate) struct Connections {
    config: Config,
    sender: Channel,
    receiver: Channel,
    /// Once there has been a sign of a hub, its absence is a restart and not a mistake.
    pub(crate) knows_hub: AtomicBool,
}

/// Calls a hub. It connects on first use, and its clones share their connections.
///
/// A call is retried while a service is away or busy, until its timeout. It fails at once if no
/// local hub runs at all, or if a setting is wrong.
#[derive(Clone)]
pub struct Client {
    pub(crate) connections: Arc<Connections>,
    pub(crate) timeout: Duration,
    pub(crate) deadline: Option<Instant>,
    pub(crate) retries: bool,
    pub(crate) waits_for_hub: bool,
    pub(crate) is_session: bool,
    pub(crate) start_hub: Option<Arc<StartHub>>,
    pub(crate) report_outage: Option<Arc<ReportOutage>>,
}

impl Client {
    /// Must be called within a Tokio runtime.
    pub fn new(config: Config) -> Result<Self> {
        let dial = |to| dial::channel(to, config.ca_file.as_deref()).map_err(Error::config);
        let (sender, receiver) = (dial(&config.sender)?, dial(&config.receiver)?);
        Ok(Self {
            connections: Arc::new(Connections {
                config,
                sender,
                receiver,
                knows_hub: AtomicBool::new(false),
            }),
            timeout: TIMEOUT,
            deadline: None,
            retries: true,
            waits_for_hub: false,
            is_session: false,
            start_hub: None,
            report_outage: None,
        })
    }

    /// A client whose calls each give up after `timeout` without progress, rather than 45 s.
    /// Waiting for mail or for tasks does not count.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// A client whose calls keep trying for as long as the hub is away, even if it was never seen.
    #[must_use]
    pub fn waiting_for_hub(&self) -> Self {
        Self { waits_for_hub: true, ..self.with_timeout(Duration::MAX) }
    }

    /// A client whose calls all end by `deadline`, whatever they are doing.
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// A client whose calls fail with their first error.
    #[must_use]
    pub fn without_retries(&self) -> Self {
        Self { retries: false, ..self.clone() }
    }

    /// A client that acts for a model. The receiver gives and shows it no mail from another
    /// person unless that was accepted, and does not let it accept any.
    #[must_use]
    pub fn for_session(&self) -> Self {
        Self { is_session: true, ..self.clone() }
    }

    /// Runs `start`, once for each call, when nothing listens on the sockets of the local hub.
    /// It returns whether a hub now listens there.
    #[must_use]
    pub fn on_absent_hub<F>(self, start: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<bool>> + Send + 'static,
    {
        Self { start_hub: Some(Arc::new(move || start().boxed())), ..self }
    }

    /// Calls `report`, once for each call, when a service has been away for a second.
    #[must_use]
    pub fn on_outage(self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { report_outage: Some(Arc::new(report)), ..self }
    }

    pub fn config(&self) -> &Config {
        &self.connections.config
    }

    pub(crate) fn address(&self, service: Service) -> &Address {
        match service {
            Service::Sender => &self.config().sender,
            Service::Receiver => &self.config().receiver,
        }
    }

    pub(crate) fn channel(&self, service: Service, token: Option<&str>) -> Result<Authorized> {
        let channel = match service {
            Service::Sender => &self.connections.sender,
            Service::Receiver => &self.connections.receiver,
        };
        let bearer = token.map(|token| Bearer::new(token.trim())).transpose();
        let bearer = bearer.map_err(Error::config)?.unwrap_or_default();
        Ok(InterceptedService::new(
            channel.clone(),
            Credentials { bearer, is_session: self.is_session },
        ))
    }
}
