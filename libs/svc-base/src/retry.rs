//! When and how soon a client tries again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tonic::{Code, Status};

/// gRPC's own way for a server to say that a call is worth retrying, and how soon.
const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// What a call ends with when a service is short of memory for the reason `why`.
pub fn busy(why: &str) -> Status {
    let mut status = Status::resource_exhausted(format!("the service is busy: {why}; try again"));
    status.metadata_mut().insert(PUSHBACK, 500.into());
    status
}

/// Whether `status` reports a broken connection, or a service that is busy or briefly away.
pub fn is_transient(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::Internal | Code::Unknown | Code::Cancelled)
        || status.metadata().contains_key(PUSHBACK)
        // Only the transport gives a status a source; a service's own verdict has none.
        || std::error::Error::source(status).is_some()
}

/// Ever longer pauses, jittered so that clients do not all return at once.
#[derive(Debug)]
pub struct Backoff(backon::ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self::between(Duration::from_millis(20), Duration::from_secs(1))
    }
}

impl Backoff {
    pub fn between(first: Duration, longest: Duration) -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        Self(pauses.with_jitter().without_max_times().build())
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or_default()).await;
    }
}
