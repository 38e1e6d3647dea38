//! Passes a handler's two outputs on, writes them to its log, and keeps the end of each.

use std::io;

use svc_base::Drain;
use tokio::{
    io::{AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::unix::pipe,
};
use xfer_proto::{limits, text};

use crate::ops::run_log::RunLog;

const BUFFER_BYTES: usize = 64 << 10;
const TAIL_BYTES: usize = 8 << 10;
/// Leaves a rejection's reason room to say how the handler ended.
const LAST_WORDS_BYTES: usize = limits::REASON_BYTES - 256;

pub(super) struct Stream<'a, W> {
    from: pipe::Receiver,
    to: W,
    log: Option<&'a RunLog>,
    buffer: Vec<u8>,
    tail: Vec<u8>,
    /// Why some of it did not reach `to`.
    pub(super) lost: Option<io::Error>,
}

impl<'a, W: AsyncWrite + Unpin> Stream<'a, W> {
    /// Also returns the end that the handler writes to.
    pub(super) fn new(to: W, log: Option<&'a RunLog>) -> io::Result<(Self, io::PipeWriter)> {
        let (from, handlers_end) = io::pipe()?;
        let from = pipe::Receiver::from_owned_fd(from.into())?;
        let (buffer, tail) = (vec![0; BUFFER_BYTES], Vec::new());
        Ok((Self { from, to, log, buffer, tail, lost: None }, handlers_end))
    }

    /// Passes on all that was written before `ended`. A process that the handler has left running
    /// may keep the pipe open for much longer.
    pub(super) async fn pass_until(&mut self, ended: &Drain) {
        loop {
            tokio::select! {
                biased;
                () = ended.started() => break,
                read = self.from.read(&mut self.buffer) => match read {
                    Ok(read @ 1..) => self.pass(read).await,
                    _ => return,
                },
            }
        }
        let mut left = rustix::io::ioctl_fionread(&self.from).unwrap_or(0);
        while left > 0
            && let Ok(read @ 1..) = self.from.read(&mut self.buffer).await
        {
            self.pass(read).await;
            left = left.saturating_sub(read as u64);
        }
    }

    pub(super) async fn pass_rest(&mut self) {
        self.pass_until(&Drain::default()).await;
    }

    async fn pass(&mut self, count: usize) {
        let bytes = &self.buffer[..count];
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        // A log that cannot be written is no reason to fail the job.
        drop(self.log.map(|log| log.append(bytes)));
        if let Err(error) = self.to.write_all(bytes).await.and(self.to.flush().await) {
            self.lost = Some(error);
        }
    }

    pub(super) fn tail(&self) -> &[u8] {
        &self.tail
    }
}

/// The ends of both outputs, on one line. Neither crowds out the other.
pub(super) fn last_words(stderr: &[u8], stdout: &[u8]) -> String {
    let [stderr, stdout] = [stderr, stdout].map(|tail| {
        text::fold(&anstream::adapter::strip_str(&String::from_utf8_lossy(tail)).to_string())
    });
    let end = |words: &str, other: &str| {
        let room = LAST_WORDS_BYTES - other.len().min(LAST_WORDS_BYTES / 2);
        match words.ceil_char_boundary(words.len().saturating_sub(room)) {
            0 => words.to_owned(),
            start => format!("…{}", &words[start..]),
        }
    };
    let between = if stderr.is_empty() || stdout.is_empty() { "" } else { " | " };
    [&end(&stderr, &stdout), between, &end(&stdout, &stderr)].concat()
}
