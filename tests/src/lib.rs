//! What the end-to-end tests and the benchmark share: real programs, run in scratch folders.

#![allow(clippy::unwrap_used, reason = "a harness that cannot do its job fails the test")]

pub mod api;
mod binaries;
pub mod floods;
mod git;
mod mcp;
mod postgres;
mod process;
mod proxy;
mod stack;
mod streams;
mod tls;
mod uploads;

use std::time::{Duration, Instant};

use {receiver_svc as _, sender_svc as _, xfer as _};

pub use self::{
    api::Api,
    binaries::{program, released},
    git::Repo,
    mcp::Mcp,
    postgres::Postgres,
    process::{Finished, Process, Run, free_port},
    proxy::Proxy,
    stack::{Service, Stack, Store, owner_token},
    tls::Authority,
};

/// Generous, since it only bounds a test that is failing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Waits until `check` holds.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// A scratch folder under its real path, as programs report it.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
