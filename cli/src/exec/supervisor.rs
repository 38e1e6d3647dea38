//! `xfer supervise`: the process between a listener and one run of its handler.
//!
//! Its standard input is a socket to the listener, which sends one [`Order`] and gets one
//! [`Report`]. When the listener closes its end, or dies in any way, the handler is ended.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net,
    },
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use svc_base::Drain;
use tokio::{
    net::UnixStream,
    process::Command,
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};
use xfer_proto::{limits, text};

use super::process_tree;
use crate::{session::Connection, views::output};

/// From SIGTERM to SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// Leaves a rejection's reason room to say how the handler ended.
const LAST_WORDS_BYTES: usize = limits::REASON_BYTES - 256;
/// How long the last of standard error may take to pass through.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(1);
const LOCK_INTERVAL: Duration = Duration::from_millis(20);
/// What a shell exits with when it cannot find or start a command.
const CANNOT_RUN: [i32; 2] = [126, 127];

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) command: String,
    pub(super) input: String,
    pub(super) timeout: Option<Duration>,
    /// A file to lock first, and to hold until the handler has ended.
    pub(super) lock: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) end: End,
    /// The end of the handler's standard error, on one line.
    pub(super) last_words: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum End {
    Succeeded,
    CannotRun,
    /// With what, such as `exit status: 1`.
    Failed(String),
}

/// The listener's side: has `xfer` carry out `order`, or cut it short at `stop`.
pub(super) async fn start(mut xfer: Command, order: &Order, stop: &Drain) -> io::Result<Report> {
    let (ours, theirs) = net::UnixStream::pair()?;
    let supervisor = xfer.arg("supervise").stdin(OwnedFd::from(theirs)).spawn()?.id();
    // It holds a copy of their end, which would hide the supervisor's death.
    drop(xfer);
    let mut connection = connect(ours)?;
    connection.send(order).await?;
    let report = tokio::select! {
        report = connection.receive() => report,
        () = stop.started() => {
            drop(connection.stop_sending().await);
            connection.receive().await
        }
    };
    if report.is_ok() {
        return report;
    }
    if let Some(supervisor) = supervisor {
        process_tree::end(supervisor, GRACE).await?;
    }
    Ok(Report { end: End::Failed("the loss of its supervisor".into()), last_words: String::new() })
}

/// The supervisor's side.
pub(crate) async fn run() -> anyhow::Result<()> {
    let stop = Drain::on_signal()?;
    let to_listener = || connect(io::stdin().as_fd().try_clone_to_owned()?.into());
    let (mut reader, mut writer) = (to_listener()?, to_listener()?);
    let order: Order = match reader.receive().await {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
        order => order?,
    };
    process_tree::become_root()?;
    let told = stop.clone();
    tokio::spawn(async move {
        drop(reader.receive::<()>().await);
        told.start();
    });

    let (stderr, handlers_end) = io::pipe()?;
    let tail = Arc::default();
    let mut forwarding = forward(stderr, Arc::clone(&tail));
    let end = supervise(order, handlers_end, &stop).await.unwrap_or_else(|error| {
        output::remark(&format!("cannot start the handler: {error}"));
        End::CannotRun
    });
    if !matches!(end, End::Succeeded) {
        drop(timeout(LAST_WORDS_WAIT, &mut forwarding).await);
    }
    let last_words = last_words(&tail.lock().unwrap_or_else(PoisonError::into_inner));
    // The listener may be gone.
    drop(writer.send(&Report { end, last_words }).await);
    // What a finished handler left running, such as a build daemon, still has this standard error.
    if !forwarding.is_finished() {
        forwarding.await?;
    }
    Ok(())
}

async fn supervise(order: Order, stderr: io::PipeWriter, stop: &Drain) -> io::Result<End> {
    let lock = match &order.lock {
        Some(path) => lock(path, stop).await?,
        None => None,
    };
    let limit = order.timeout.unwrap_or(Duration::MAX);
    let end = tokio::select! {
        biased;
        status = run_shell(order, stderr), if !stop.has_started() => match status? {
            status if status.success() => End::Succeeded,
            status if status.code().is_some_and(|code| CANNOT_RUN.contains(&code)) => End::CannotRun,
            status => End::Failed(status.to_string()),
        },
        () = stop.started() => End::Failed("a signal to stop".to_owned()),
        () = sleep(limit) => {
            End::Failed(format!("a timeout after {}", humantime::format_duration(limit)))
        }
    };
    if !matches!(end, End::Succeeded) {
        process_tree::end(std::process::id(), GRACE).await?;
    }
    lock.as_ref().map(File::unlock).transpose()?;
    Ok(end)
}

async fn run_shell(order: Order, stderr: io::PipeWriter) -> io::Result<ExitStatus> {
    let mut shell = std::process::Command::new("sh")
        .args(["-c", &order.command])
        .stdin(Stdio::piped())
        .stderr(stderr)
        .spawn()?;
    if let Some(mut stdin) = shell.stdin.take() {
        // A handler is free not to read its input.
        spawn_blocking(move || stdin.write_all(order.input.as_bytes()));
    }
    spawn_blocking(move || process_tree::wait_for(&shell)).await?
}

/// None if `stop` came first.
async fn lock(path: &Path, stop: &Drain) -> io::Result<Option<File>> {
    let (file, mut has_said) = (File::create(path)?, false);
    // The handler inherits it, so it holds even if this process is killed.
    fcntl_setfd(&file, FdFlags::empty())?;
    while !stop.has_started() {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {}
            locked => return Ok(locked.map(|()| Some(file))?),
        }
        if !std::mem::replace(&mut has_said, true) {
            output::remark("waiting for the handler of an earlier listener to end");
        }
        sleep(LOCK_INTERVAL).await;
    }
    Ok(None)
}

/// Passes the handler's standard error on, and keeps the end of it.
fn forward(mut stderr: io::PipeReader, tail: Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    spawn_blocking(move || {
        let mut buffer = [0; 8192];
        while let Ok(read @ 1..) = stderr.read(&mut buffer) {
            let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend(&buffer[..read]);
            let excess = tail.len().saturating_sub(buffer.len());
            tail.drain(..excess);
            drop(tail);
            drop(io::stderr().write_all(&buffer[..read]));
        }
    })
}

fn last_words(tail: &[u8]) -> String {
    let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(tail)).to_string();
    let words = text::fold(&plain);
    match words.ceil_char_boundary(words.len().saturating_sub(LAST_WORDS_BYTES)) {
        0 => words,
        start => format!("…{}", &words[start..]),
    }
}

fn connect(socket: net::UnixStream) -> io::Result<Connection> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket).map(Connection::new)
}
