//! One connection to the keeper's socket.

use std::{io, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::timeout,
};

use crate::session::json_line;

/// Callers are served in turn, so one that is stuck must not keep the others out.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Caller(BufReader<UnixStream>);

impl Caller {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub(super) async fn read<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        timeout(PATIENCE, self.0.read_line(&mut line)).await??;
        Ok(serde_json::from_str(&line)?)
    }

    pub(super) async fn answer(&mut self, answer: &impl Serialize) -> io::Result<()> {
        timeout(PATIENCE, self.0.write_all(&json_line::encode(answer)?)).await?
    }

    /// Returns once `caller` has hung up, and never if there is none.
    pub(super) async fn hang_up(caller: &mut Option<Self>) {
        match caller {
            Some(caller) => drop(caller.0.fill_buf().await),
            None => std::future::pending().await,
        }
    }
}
