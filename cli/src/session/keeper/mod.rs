//! The keeper: one process for each live session of an agent runtime.
//!
//! It holds the session's name, takes its mail and wakes it. The state of a turn lives in its
//! memory, so a hook is one exchange over a socket, and writes nothing. The session's first hook
//! starts it, and it ends with the runtime. If it is killed, the next hook starts another, and the
//! mail that it had not acked comes again.

mod identity;
mod mail_handle;
mod mail_worker;
mod naming;
mod place;
mod rules;
mod seed;
mod state;
mod words;

use std::{
    env, fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net,
    },
    path::{Path, PathBuf},
    pin::pin,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Context as _;
use svc_base::Home;
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    time::{MissedTickBehavior, interval},
};

pub(crate) use self::seed::{SessionInfo, Settings};
use self::state::Keeper;
use super::{Connection, files};
use crate::{hub::Log, runtimes};

/// How often a turn is checked for an end that fired no event.
const TURN_CHECK: Duration = Duration::from_secs(1);

/// Starts a keeper at `socket`, unless another hook just has, and connects to it.
pub(super) async fn start(
    home: &Home,
    socket: &Path,
    seed: &SessionInfo,
) -> anyhow::Result<Connection> {
    let _lock = files::lock(home)?;
    if let Ok(link) = Connection::open(socket).await {
        return Ok(link);
    }
    drop(fs::remove_file(socket));
    // Bound here and handed over, so that callers can queue while the keeper starts.
    let listener = net::UnixListener::bind(socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    let link = Connection::open(socket).await?;
    Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .args(["--keep", &serde_json::to_string(seed)?])
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Log::of_keepers(home).open()?)
        .spawn()?;
    Ok(link)
}

/// Keeps the session that [`start`] described.
pub(crate) async fn run(settings: Settings, seed: &str) -> anyhow::Result<()> {
    // The terminal's signals, and those for the hook's process group, are not meant for it.
    rustix::process::setsid()?;
    let seed: SessionInfo = serde_json::from_str(seed)?;
    let listener = net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let socket = listener.local_addr()?.as_pathname().map(PathBuf::from).unwrap_or_default();
    let listener = UnixListener::from_std(listener)?;

    let mut runtime_exit = pin!(runtimes::exit_of(seed.process));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut turn_check = interval(TURN_CHECK);
    turn_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
    files::forget_old_sessions(&settings.home);
    let mut keeper = Keeper::new(settings, seed)?;
    while !keeper.has_ended {
        let is_in_turn = keeper.is_in_turn();
        tokio::select! {
                    biased;
                    () = &mut runtime_exit => keeper.end().await,
                    // The socket stays, to tell the session's tools that they have no name.
        _ = terminate.recv() => { keeper.end().await; return Ok(()); }
                    Some(report) = keeper.reports.recv() => keeper.note(report),
                    () = hang_up(&mut keeper.waiter) => keeper.waiter = None,
                    // One caller's failure must not end the keeper.
                    accepted = listener.accept() => drop(keeper.serve(Connection::new(accepted?.0)).await),
                    _ = turn_check.tick(), if is_in_turn => keeper.check_turn(TURN_CHECK).await,
                }
        keeper.wake_if_due().await;
    }
    Ok(fs::remove_file(socket)?)
}

/// Returns once `waiter` has hung up, and never if there is none.
async fn hang_up(waiter: &mut Option<Connection>) {
    match waiter {
        Some(waiter) => drop(waiter.receive::<()>().await),
        None => std::future::pending().await,
    }
}
