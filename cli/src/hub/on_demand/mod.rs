//! The local hub that starts by itself, after `xfer setup`.
//!
//! Whoever runs the hub of an `$XFER_HOME` holds its `hub.lock`. A client that finds no hub takes
//! the lock, and hands it to the hub that it starts, so there is only ever one. That hub ends when
//! anything connects to `hub.sock`, which is how `xfer up` takes its place.

mod lifetime;
mod lock;
mod remembered;
mod start;

use std::time::Duration;

use tokio::time::Instant;
use xfer_client::{Client, Code, Config};

pub(crate) use self::{
    lifetime::Lifetime,
    lock::{stop, take_over},
    remembered::Remembered,
    start::start,
};

/// Whether a hub answers that lacks a call which this program needs.
pub(crate) async fn is_outdated(config: Config) -> bool {
    let Ok(client) = Client::new(config) else { return false };
    let client = client.without_retries().with_timeout(Duration::from_secs(2));
    let answer = client.wait_for_tasks(&[], 0, Instant::now()).await;
    answer.is_err_and(|error| error.code() == Some(Code::Unimplemented))
}
