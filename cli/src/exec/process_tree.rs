//! Ends every process that a supervisor's handler started.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, ExitStatus},
    time::Duration,
};

use rustix::process::{Signal, WaitOptions, kill_process, wait};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tokio::time::{Instant, sleep};

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Makes this process the root of a tree, in a session of its own. That also leaves a terminal's
/// Ctrl-C to the listener.
pub(super) fn become_root() -> io::Result<()> {
    rustix::process::setsid()?;
    // Only Linux can adopt a process that leaves the session and outlives its parent.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Blocks until `child` exits, and meanwhile reaps the processes that were adopted.
pub(super) fn wait_for(child: &Child) -> io::Result<ExitStatus> {
    let wanted = rustix::process::Pid::from_child(child);
    loop {
        if let Some((pid, status)) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))?
            && pid == wanted
        {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}

/// Asks the session and descendants of `root` to end, and kills those that are left after `grace`.
/// A process group would miss too many: `timeout` and agents' shells start groups of their own.
pub(super) async fn end(root: u32, grace: Duration) -> io::Result<()> {
    let system = System::new().map_err(io::Error::other)?;
    let mut tree = ProcessTree { system, root: Pid::from_u32(root), members: Vec::new() };
    let (started, mut is_first) = (Instant::now(), true);
    loop {
        tree.refresh();
        let signal = match started.elapsed() {
            _ if tree.members.is_empty() => return Ok(()),
            _ if is_first => Some(Signal::TERM),
            waited => (waited >= grace).then_some(Signal::KILL),
        };
        if let Some(signal) = signal {
            // A shell that saw its child end first would go on to its next command.
            let send_all = |signal| tree.members.iter().filter(|&&pid| send(pid, signal)).count();
            send_all(Signal::STOP);
            let reached = send_all(signal);
            send_all(Signal::CONT);
            // The rest belong to another user.
            if reached == 0 && !is_first {
                return Ok(());
            }
        }
        is_first = false;
        sleep(CHECK_INTERVAL).await;
    }
}

fn send(pid: Pid, signal: Signal) -> bool {
    let pid = rustix::process::Pid::from_raw(pid.as_u32().cast_signed());
    pid.is_some_and(|pid| kill_process(pid, signal).is_ok())
}

struct ProcessTree {
    system: System,
    root: Pid,
    members: Vec<Pid>,
}

impl ProcessTree {
    /// A member stays one after its parent has died.
    fn refresh(&mut self) {
        let facts = ProcessRefreshKind::nothing().without_tasks();
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
        let mut others: Vec<_> = (self.system.processes().values())
            .filter(|process| process.pid() != self.root)
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .collect();
        let known = std::mem::take(&mut self.members);
        loop {
            let joined = others.extract_if(.., |process| {
                known.contains(&process.pid())
                    || process.session_id() == Some(self.root)
                    || process.parent().is_some_and(|p| p == self.root || self.members.contains(&p))
            });
            let joined: Vec<_> = joined.map(|process| process.pid()).collect();
            if joined.is_empty() {
                return;
            }
            self.members.extend(joined);
        }
    }
}
