//! A runtime's processes, as the system describes them.

use std::{
    iter,
    os::unix::process::parent_id,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Pid, test_kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish"];
/// How often to look for a process's exit, where the system does not announce it.
const EXIT_CHECK: Duration = Duration::from_secs(2);

pub(crate) struct Process {
    pub(crate) id: u32,
    /// In seconds. Tells it from an earlier process with the same id.
    pub(crate) started: u64,
    pub(super) cwd: Option<PathBuf>,
    /// With the program first.
    arguments: Vec<String>,
    parent: Option<u32>,
}

impl Process {
    pub(crate) fn find(id: u32) -> Option<Self> {
        Self::list(ProcessesToUpdate::Some(&[sysinfo::Pid::from_u32(id)])).pop()
    }

    /// All that run `program` in a directory which this user can see.
    pub(super) fn running(program: &str) -> Vec<Self> {
        let mut all = Self::list(ProcessesToUpdate::All);
        all.retain(|process| process.runs(program) && process.cwd.is_some());
        all
    }

    /// Whether an agent's shell runs a command that began in the last `period`. Such a command has
    /// the variable `mark`, as NAME=VALUE, and is a child of `parent` or of a process without it.
    /// This reads every process, so it gives an answer only every few seconds of `period`.
    pub(super) fn runs_command(mark: &str, parent: Option<u32>, period: Duration) -> Option<bool> {
        const EVERY_SECONDS: u64 = 4;
        /// No hook lives this long.
        const LEAST_SECONDS: u64 = 2;
        let seconds = Some(period.as_secs()).filter(|it| it.is_multiple_of(EVERY_SECONDS))?;
        let mut system = System::new().ok()?;
        let facts = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, false, facts);
        let is_marked = |it: &sysinfo::Process| it.environ().iter().any(|entry| entry == mark);
        Some(system.processes().values().any(|process| {
            let above = process.parent().and_then(|id| system.process(id));
            let is_command = match parent {
                Some(parent) => above.is_some_and(|it| it.pid().as_u32() == parent),
                None => !above.is_some_and(is_marked),
            };
            let is_new = (LEAST_SECONDS..=seconds + 1).contains(&process.run_time());
            is_command
                && is_new
                && is_marked(process)
                && process.pid().as_u32() != std::process::id()
        }))
    }

    fn list(which: ProcessesToUpdate<'_>) -> Vec<Self> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let facts = ProcessRefreshKind::nothing().without_tasks();
        let facts = facts.with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(which, false, facts);
        let described = system.processes().values().map(|process| Self {
            id: process.pid().as_u32(),
            started: process.start_time(),
            cwd: process.cwd().map(Path::to_owned),
            arguments: process.cmd().iter().map(|word| word.to_string_lossy().into()).collect(),
            parent: process.parent().map(sysinfo::Pid::as_u32),
        });
        described.collect()
    }

    /// Nearest first.
    pub(super) fn ancestors() -> impl Iterator<Item = Self> {
        iter::successors(Self::find(parent_id()), |process| Self::find(process.parent?))
    }

    /// The program that started this one, which may have used a shell to do so. In a container,
    /// there may be only shells, and then it is the first of them.
    pub(super) fn starter() -> Option<Self> {
        let is_shell = |process: &Self| SHELLS.iter().any(|shell| process.runs(shell));
        Self::ancestors().find(|process| !is_shell(process)).or_else(|| Self::ancestors().last())
    }

    fn runs(&self, program: &str) -> bool {
        self.arguments.first().is_some_and(|path| Path::new(path).ends_with(program))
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
