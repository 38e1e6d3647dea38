//! The processes above this one, among which is the runtime.

use std::{iter, os::unix::process::parent_id, path::Path, time::Duration};

use rustix::process::{Pid, test_kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish"];
/// How often to look for a process's exit, where the system does not announce it.
const EXIT_CHECK: Duration = Duration::from_secs(2);

pub(crate) struct Process {
    pub(crate) id: u32,
    /// In seconds. Tells it from an earlier process with the same id.
    pub(crate) started: u64,
    /// With the program first.
    pub(super) arguments: Vec<String>,
    parent: Option<u32>,
}

impl Process {
    pub(super) fn find(id: u32) -> Option<Self> {
        let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(id));
        let facts = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, facts);
        let process = system.process(pid)?;
        let arguments = process.cmd().iter().map(|word| word.to_string_lossy().into()).collect();
        Some(Self {
            id,
            started: process.start_time(),
            arguments,
            parent: process.parent().map(sysinfo::Pid::as_u32),
        })
    }

    /// Nearest first.
    pub(crate) fn ancestors() -> impl Iterator<Item = Self> {
        iter::successors(Self::find(parent_id()), |process| Self::find(process.parent?))
    }

    /// The program that started this one, which may have used a shell to do so.
    pub(super) fn caller() -> Option<Self> {
        Self::ancestors().find(|process| !process.is_shell())
    }

    fn is_shell(&self) -> bool {
        let program = self.arguments.first().and_then(|path| Path::new(path).file_name());
        program.is_some_and(|program| SHELLS.iter().any(|shell| program == *shell))
    }

    /// Whether it was given one of `options`, alone or with `=VALUE`.
    pub(super) fn has_option(&self, options: &[&str]) -> bool {
        let mut names = self.arguments.iter().filter_map(|word| word.split('=').next());
        names.any(|name| options.contains(&name))
    }
}

/// Returns once the process `id` has exited.
pub(crate) async fn exit_of(id: u32) {
    let Some(pid) = i32::try_from(id).ok().and_then(Pid::from_raw) else { return };
    #[cfg(target_os = "linux")]
    if let Ok(handle) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
        use rustix::event::{PollFd, PollFlags, poll};
        let exited = move || poll(&mut [PollFd::new(&handle, PollFlags::IN)], None);
        return drop(tokio::task::spawn_blocking(move || rustix::io::retry_on_intr(&exited)).await);
    }
    while test_kill_process(pid) != Err(rustix::io::Errno::SRCH) {
        tokio::time::sleep(EXIT_CHECK).await;
    }
}
