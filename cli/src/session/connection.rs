//! Lines of JSON over a socket, between two of this command's own processes.

use std::{io, path::Path, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::timeout,
};

pub(crate) struct Connection {
    stream: BufReader<UnixStream>,
    /// Holds a line that is partly read.
    line: Vec<u8>,
}

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), line: Vec::new() }
    }

    pub(super) async fn open(socket: &Path) -> io::Result<Self> {
        UnixStream::connect(socket).await.map(Self::new)
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.stream.write_all(&line).await
    }

    /// Fails with `UnexpectedEof` once the other end has hung up. Safe in `select!`.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.stream.read_until(b'\n', &mut self.line).await?;
        Ok(serde_json::from_slice(&std::mem::take(&mut self.line))?)
    }

    /// Fails with `TimedOut` if the answer takes longer than `limit`.
    pub(super) async fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        limit: Duration,
    ) -> io::Result<T> {
        self.send(request).await?;
        timeout(limit, self.receive()).await?
    }

    /// Hangs up, but can still receive.
    pub(crate) async fn stop_sending(&mut self) -> io::Result<()> {
        self.stream.shutdown().await
    }
}
