//! The file locks that keep two runs on one machine out of each other's way.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    time::Duration,
};

use svc_base::{Drain, home};

use crate::views::output;

const INTERVAL: Duration = Duration::from_millis(20);
pub(super) const EARLIER_HANDLER: &str = "the handler of an earlier listener to end";

/// Locks `path`, and says once that it is waiting for `what`. None if `stop` came first.
pub(super) async fn acquire(path: &Path, what: &str, stop: &Drain) -> io::Result<Option<File>> {
    home::create_parent(path)?;
    let (file, mut has_said) = (File::options().append(true).create(true).open(path)?, false);
    while !stop.has_started() {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {}
            locked => return Ok(locked.map(|()| Some(file))?),
        }
        if !std::mem::replace(&mut has_said, true) {
            output::remark(&format!("waiting for {what}"));
        }
        tokio::time::sleep(INTERVAL).await;
    }
    Ok(None)
}
