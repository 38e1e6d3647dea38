//! The flags of `xfer listen` that describe its handler.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use tokio::process::Command;

#[derive(clap::Args)]
#[group(id = "handler")]
pub(crate) struct Args {
    /// Run CMD in a shell for each handoff, with the envelope on standard input and XFER_NAME,
    /// XFER_ID, XFER_DOC, XFER_EDIT_DIR and XFER_ATTACHMENTS set. Exit 0 finishes it
    #[arg(long, value_name = "CMD", conflicts_with = "notices", value_parser = NonEmptyStringValueParser::new())]
    pub(super) exec: Option<String>,
    /// Answer each task with the standard output of CMD
    #[arg(long, requires = "exec", conflicts_with = "no_ack")]
    pub(super) reply: bool,
    /// How many times CMD may fail before the handoff is rejected
    #[arg(long, value_name = "N", requires = "exec", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) tries: u32,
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

    /// A command that the shell cannot parse would fail every handoff.
    pub(crate) async fn check(&self) -> anyhow::Result<()> {
        let mut parse = Command::new("sh");
        parse.args(["-n", "-c"]).args(&self.exec).stdin(Stdio::null());
        let parsed = parse.output().await.context("cannot start sh for --exec")?;
        let cause = String::from_utf8_lossy(&parsed.stderr);
        ensure!(parsed.status.success(), "--exec is not a valid command: {}", cause.trim());
        Ok(())
    }
}
