//! Turns an outcome into a message and an exit code.

use std::{io, process::ExitCode};

use crate::views::output;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const NOTHING_CAME: u8 = 3;
const UNREACHABLE: u8 = 4;

/// A wait that ended without what it was for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NothingCame(pub(crate) String);

pub(crate) fn failure(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<io::Error>().is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe) {
        output::remark(&format!("{error:#}"));
    }
    ExitCode::from(if error.is::<NothingCame>() {
        NOTHING_CAME
    } else if error.downcast_ref().is_some_and(xfer_client::Error::is_transient) {
        UNREACHABLE
    } else {
        FAILED
    })
}

pub(crate) fn usage(error: &clap::Error, is_hook: bool) -> ExitCode {
    drop(error.print());
    // To an agent runtime, a hook that exits 2 is an order to block the prompt.
    ExitCode::from(match (error.use_stderr(), is_hook) {
        (false, _) => 0,
        (true, true) => FAILED,
        (true, false) => USAGE,
    })
}
