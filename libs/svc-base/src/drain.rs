//! The signal that tells every stream of a service to end.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::Status;

#[derive(Debug, Clone, Default)]
pub struct Drain(CancellationToken);

impl Drain {
    /// A drain that SIGTERM or Ctrl-C starts.
    pub fn on_signal() -> io::Result<Self> {
        let drain = Self::default();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, drain) = (signal(kind)?, drain.clone());
            tokio::spawn(async move {
                signal.recv().await;
                drain.start();
            });
        }
        Ok(drain)
    }

    pub fn start(&self) {
        self.0.cancel();
    }

    pub fn has_started(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn started(&self) {
        self.0.cancelled().await;
    }

    /// What a stream ends with, so that its client connects again.
    pub fn status() -> Status {
        Status::unavailable("the service is shutting down")
    }
}
