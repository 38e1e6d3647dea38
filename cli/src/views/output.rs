//! How the command prints. No sender's text reaches a terminal as anything but text.

use std::{
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
    sync::LazyLock,
};

use anyhow::Context;
use prost_reflect::{DescriptorPool, DynamicMessage};
use rustix::fs::{self, OFlags};
use tokio::{io::Interest, net::unix::pipe};
use xfer_proto::text;

/// One line on standard output, flushed, so that a failure shows before anything is acked.
pub(crate) fn line(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all([text, "\n"].concat().as_bytes())?;
    stdout.flush()
}

/// Fails if standard output was closed, so that mail would be acked unseen.
pub(crate) fn ensure_stdout() -> anyhow::Result<()> {
    // Before `main`, Rust puts /dev/null in the place of a closed stream, open both ways. A
    // shell's `>/dev/null` only writes, and a caller that discards errors too means it.
    let mode = fs::fcntl_getfl(io::stdout())? & OFlags::RWMODE;
    let was_closed = mode == OFlags::RDWR && is_null(io::stdout()) && !is_null(io::stderr());
    anyhow::ensure!(
        !was_closed && mode != OFlags::RDONLY,
        "standard output is closed, so no mail was taken; to discard it, use >/dev/null"
    );
    Ok(())
}

fn is_null(stream: impl AsFd) -> bool {
    let (stream, null) = (fs::fstat(stream), fs::stat("/dev/null"));
    stream.is_ok_and(|s| null.is_ok_and(|null| (s.st_dev, s.st_ino) == (null.st_dev, null.st_ino)))
}

/// Returns once nothing reads standard output any more.
pub(crate) async fn reader_gone() {
    let copy = io::stdout().as_fd().try_clone_to_owned();
    // A file cannot be watched, and has no reader to lose.
    if let Ok(stdout) = copy.and_then(pipe::Sender::from_owned_fd_unchecked) {
        while let Ok(ready) = stdout.ready(Interest::WRITABLE).await {
            if ready.is_write_closed() {
                return;
            }
            // Writes nothing, and makes the next wait last until something changes.
            drop(stdout.try_io::<()>(|| Err(io::ErrorKind::WouldBlock.into())));
        }
    }
    std::future::pending().await
}

/// One line on standard error.
pub(crate) fn remark(text: &str) {
    // One write, so that the lines of listeners that share a terminal do not mix.
    drop(io::stderr().write_all(format!("xfer: {}\n", escape(text, |_| false)).as_bytes()));
}

pub(crate) fn json(message: &impl prost::Name) -> anyhow::Result<()> {
    Ok(line(&to_json(message)?)?)
}

/// `message` in proto3 JSON, on one line.
pub(crate) fn to_json<T: prost::Name>(message: &T) -> anyhow::Result<String> {
    static CONTRACT: LazyLock<Option<DescriptorPool>> =
        LazyLock::new(|| DescriptorPool::decode(xfer_proto::DESCRIPTORS).ok());
    let descriptor = CONTRACT.as_ref().and_then(|pool| pool.get_message_by_name(&T::full_name()));
    let mut dynamic = DynamicMessage::new(descriptor.context("the contract lacks a message")?);
    dynamic.transcode_from(message)?;
    Ok(escape(&serde_json::to_string(&dynamic)?, |_| false))
}

/// Prints a document: byte for byte into a file or a pipe, and made harmless on a terminal.
pub(crate) fn document(document: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        let shown = escape(&document.replace("\r\n", "\n"), |c| matches!(c, '\n' | '\t'));
        writeln!(stdout, "{}", shown.trim_end())?;
    } else {
        stdout.write_all(document.as_bytes())?;
    }
    stdout.flush()
}

/// Spells disruptive characters the way that JSON does, so it can be applied to JSON too.
pub(crate) fn escape(text: &str, keep: impl Fn(char) -> bool) -> String {
    let (mut escaped, mut written) = (String::with_capacity(text.len()), 0);
    for (at, c) in text.char_indices().filter(|&(_, c)| text::is_disruptive(c) && !keep(c)) {
        escaped.push_str(&text[written..at]);
        escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        written = at + c.len_utf8();
    }
    escaped + &text[written..]
}
