//! Starts the hub, for a client that found none.

use std::{
    env,
    fs::{self, File},
    io,
    process::Stdio,
};

use anyhow::{Context, bail};
use svc_base::Home;
use tokio::process::{Child, Command};

use super::{
    Log, Settings,
    lock::{POLL, is_listening, try_lock},
};
use crate::runtimes::SetupRecord;

/// Returns true once a hub listens, and false at once if `xfer setup` has not been run.
pub(super) async fn start(home: Home) -> io::Result<bool> {
    wait_for_hub(&home).await.map_err(|error| io::Error::other(format!("{error:#}")))
}

async fn wait_for_hub(home: &Home) -> anyhow::Result<bool> {
    let record = SetupRecord::load(home)?;
    if record.runtimes.is_empty() {
        return Ok(false);
    }
    let mut started: Option<Child> = None;
    while !is_listening(home).await {
        match started.as_mut().map(Child::try_wait).transpose()? {
            Some(None) => {}
            Some(Some(status)) if !status.success() => {
                let log = fs::read_to_string(Log::of_hub(home).path()).unwrap_or_default();
                let cause = log.lines().last().map(|line| line.trim_start_matches("xfer: "));
                bail!("{}", cause.unwrap_or(&status.to_string()));
            }
            // There is none yet, or it has given way to `xfer up`.
            _ => started = try_lock(home)?.map(|lock| spawn(home, &record, lock)).transpose()?,
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(true)
}

fn spawn(home: &Home, record: &SetupRecord, lock: File) -> anyhow::Result<Child> {
    let dir = Settings::load(home)?.dir;
    let mut hub = Command::new(&record.program);
    hub.args(["up", "--no-tcp", "--on-demand"]);
    // It is the same hub whichever agent starts it, and it holds none of that agent's secrets.
    hub.env_clear().envs(env::var_os("HOME").map(|dir| ("HOME", dir)));
    hub.env("XFER_HOME", home.dir()).env("XFER_BACKUP_BEFORE_MIGRATING", "true");
    hub.current_dir(if dir.is_dir() { &dir } else { home.dir() });
    // As its standard input, the lock lasts exactly as long as the hub.
    hub.stdin(lock).stdout(Stdio::null()).stderr(Log::of_hub(home).open()?);
    // A pipe or a lock that this process inherited would otherwise stay open in the hub.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    hub.spawn().with_context(|| format!("run `xfer setup` again: {}", record.program))
}
