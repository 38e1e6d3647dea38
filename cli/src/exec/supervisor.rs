//! `xfer supervise`: the process between a listener and one run of its handler.
//!
//! Its standard input is a socket to the listener, which sends one [`Order`] and gets one
//! [`Report`]. When the listener closes its end, or dies in any way, the handler is ended.
//!
//! A listener that outlives an upgrade starts the new program, so these messages may only grow.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net,
    },
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use svc_base::Drain;
use tokio::{net::UnixStream, process::Command, task::spawn_blocking, time::sleep};

use super::{
    lock, process_tree,
    streams::{self, Stream},
};
use crate::{ops::run_log::RunLog, session::Connection, views::output};

/// From SIGTERM to SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// What a shell exits with when it cannot find or start a command.
const CANNOT_RUN: [i32; 2] = [126, 127];

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) command: String,
    pub(super) input: String,
    pub(super) timeout: Option<Duration>,
    /// Its standard output is meant for the sender.
    #[serde(default)]
    pub(super) is_answered: bool,
    /// A file to lock first, and to hold until the handler has ended.
    pub(super) lock: Option<PathBuf>,
    /// Locked in the same way, so that no two runs of one job meet.
    pub(super) log: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) end: End,
    /// What the handler exited with, if it did.
    pub(super) code: Option<i32>,
    /// The end of what the handler printed, on one line.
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
    let end = End::Failed("the loss of its supervisor".into());
    Ok(Report { end, code: None, last_words: String::new() })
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

    let log = order.log.as_deref().map(RunLog::open).transpose()?;
    let (mut stdout, stdout_end) = Stream::new(tokio::io::stdout(), log.as_ref())?;
    let (mut stderr, stderr_end) = Stream::new(tokio::io::stderr(), log.as_ref())?;
    let ended = Drain::default();
    let supervising = async {
        let end = supervise(&order, [stdout_end, stderr_end], &stop).await;
        ended.start();
        end.unwrap_or_else(|error| {
            output::remark(&format!("cannot start the handler: {error}"));
            (End::CannotRun, None)
        })
    };
    let ((mut end, code), ..) =
        tokio::join!(supervising, stdout.pass_until(&ended), stderr.pass_until(&ended));
    if let (End::Succeeded, true, Some(error)) = (&end, order.is_answered, &stdout.lost) {
        end = End::Failed(format!("an answer that could not be kept ({error})"));
    }
    if let (Some(log), End::Failed(how)) = (&log, &end) {
        // The listener reports it too.
        drop(log.note(&format!("it ended with {how}")));
    }
    let answer = if order.is_answered { stdout.tail() } else { &[] };
    let last_words = streams::last_words(stderr.tail(), answer);
    // The listener may be gone.
    drop(writer.send(&Report { end, code, last_words }).await);
    // What a finished handler left running, such as a build daemon, still has these outputs.
    tokio::join!(stdout.pass_rest(), stderr.pass_rest());
    Ok(())
}

/// Also returns the handler's exit code.
async fn supervise(
    order: &Order,
    outputs: [io::PipeWriter; 2],
    stop: &Drain,
) -> io::Result<(End, Option<i32>)> {
    let mut locks = Vec::new();
    for path in order.lock.iter().chain(&order.log) {
        locks.extend(lock::acquire(path, lock::EARLIER_HANDLER, stop).await?);
    }
    // The handler inherits them, so they hold even if this process is killed.
    locks.iter().try_for_each(|lock| fcntl_setfd(lock, FdFlags::empty()))?;
    let limit = order.timeout.unwrap_or(Duration::MAX);
    let (end, code) = tokio::select! {
        biased;
        status = run_shell(order, outputs), if !stop.has_started() => {
            let status = status?;
            match status.code() {
                code @ Some(0) => (End::Succeeded, code),
                Some(code) if CANNOT_RUN.contains(&code) => (End::CannotRun, Some(code)),
                code => (End::Failed(status.to_string()), code),
            }
        }
        () = stop.started() => (End::Failed("a signal to stop".into()), None),
        () = sleep(limit) => {
            (End::Failed(format!("a timeout after {}", humantime::format_duration(limit))), None)
        }
    };
    if !matches!(end, End::Succeeded) {
        process_tree::end(std::process::id(), GRACE).await?;
    }
    locks.iter().try_for_each(File::unlock)?;
    Ok((end, code))
}

async fn run_shell(order: &Order, [stdout, stderr]: [io::PipeWriter; 2]) -> io::Result<ExitStatus> {
    let mut shell = std::process::Command::new("sh")
        .args(["-c", &order.command])
        .stdin(Stdio::piped())
        .stdout(stdout)
        .stderr(stderr)
        .spawn()?;
    if let Some(mut stdin) = shell.stdin.take() {
        let input = order.input.clone();
        // A handler is free not to read its input.
        spawn_blocking(move || stdin.write_all(input.as_bytes()));
    }
    spawn_blocking(move || process_tree::wait_for(&shell)).await?
}

fn connect(socket: net::UnixStream) -> io::Result<Connection> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket).map(Connection::new)
}
