//! The flags of `xfer listen` that describe its handler.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use tokio::process::Command;
use xfer_checkout::Workdir;
use xfer_proto::v1::ConsumerOptions;

#[derive(clap::Args)]
#[group(id = "handler")]
pub(crate) struct Args {
    /// Run CMD in a shell for each handoff, with the envelope on standard input and XFER_NAME,
    /// XFER_ID, XFER_KIND, XFER_TASK, XFER_DOC, XFER_EDIT_DIR and XFER_ATTACHMENTS set. Exit 0
    /// finishes it, and exit 75 gives it back for later
    #[arg(long, value_name = "CMD", conflicts_with = "notices", value_parser = NonEmptyStringValueParser::new())]
    pub(super) exec: Option<String>,
    /// Give CMD each task's document too, and answer with its standard output
    #[arg(long, requires = "exec", conflicts_with = "no_ack")]
    pub(super) reply: bool,
    /// Run each thread in a git worktree of its own, at the sender's commit or with its changes.
    /// With --reply, send back what changed there
    #[arg(long, requires = "exec")]
    pub(super) worktree: bool,
    /// How many times CMD may fail here before the handoff is rejected [default: 3, which a pool
    /// spreads over its members]
    #[arg(long, value_name = "N", requires = "exec", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) tries: Option<u32>,
    /// Stop CMD after this time, such as 2h, and count that as a failure [default: never]
    #[arg(long, value_name = "DURATION", requires = "exec", value_parser = parse_timeout)]
    pub(super) timeout: Option<Duration>,
}

fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    ensure!(!timeout.is_zero(), "it must be above zero; leave it out for no limit");
    Ok(timeout)
}

impl Args {
    pub(crate) fn is_given(&self) -> bool {
        self.exec.is_some()
    }

    /// Adds what these flags ask of the hub.
    pub(crate) fn declare(&self, options: &mut ConsumerOptions) {
        (options.answers_with_output, options.makes_worktrees) = (self.reply, self.worktree);
        options.own_checkout |= self.worktree;
        // A notice says that a handler's question will get no answer.
        options.notices |= self.reply;
    }

    /// Whether the command begins with the name of a program that cannot be found or run.
    pub(super) async fn lacks_program(&self) -> bool {
        let first = shlex::Shlex::new(self.exec.as_deref().unwrap_or_default()).next();
        let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        let Some(program) = first.filter(|word| word.chars().all(is_plain)) else { return false };
        // In a worktree, a relative path names one of the job's own files.
        if program.contains('/') {
            return (program.starts_with('/') || !self.worktree) && which::which(program).is_err();
        }
        let mut find = Command::new("sh");
        find.args(["-c", r#"command -v -- "$0""#, &program]).stdin(Stdio::null());
        find.output().await.is_ok_and(|found| !found.status.success())
    }

    /// Refuses what would fail every handoff.
    pub(crate) async fn check(&self, workdir: &Workdir) -> anyhow::Result<()> {
        let is_in_git = !workdir.workspace().root.is_empty();
        ensure!(is_in_git || !self.worktree, "--worktree needs a git checkout to run in");
        let mut parse = Command::new("sh");
        parse.args(["-n", "-c"]).args(&self.exec).stdin(Stdio::null());
        let parsed = parse.output().await.context("cannot start sh for --exec")?;
        let cause = String::from_utf8_lossy(&parsed.stderr);
        ensure!(parsed.status.success(), "--exec is not a valid command: {}", cause.trim());
        Ok(())
    }
}
