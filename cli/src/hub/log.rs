//! The logs of the processes that run in the background, which have no terminal to write to.

use std::{
    convert::Infallible,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use svc_base::{Home, home};

/// A log that passes this size is moved to `NAME.log.old`, in place of the one before.
const LIMIT_BYTES: u64 = 1 << 20;
const SIZE_CHECK: Duration = Duration::from_secs(10);

pub(crate) struct Log(PathBuf);

impl Log {
    pub(crate) fn of_hub(home: &Home) -> Self {
        Self(home.dir().join("hub.log"))
    }

    /// All keepers share one.
    pub(crate) fn of_keepers(home: &Home) -> Self {
        Self(home.dir().join("keepers.log"))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// The standard error for a new process, so that a panic is logged too.
    pub(crate) fn open(&self) -> io::Result<File> {
        home::create_parent(&self.0)?;
        let file = File::options().append(true).create(true).mode(0o600).open(&self.0)?;
        // It is copied and emptied, because other processes may have it open.
        if file.metadata()?.len() > LIMIT_BYTES && file.try_lock().is_ok() {
            fs::copy(&self.0, self.0.with_added_extension("old"))?;
            file.set_len(0)?;
            file.unlock()?;
        }
        Ok(file)
    }

    pub(crate) async fn keep_bounded(&self) -> Infallible {
        loop {
            tokio::time::sleep(SIZE_CHECK).await;
            if self.0.metadata().is_ok_and(|log| log.len() > LIMIT_BYTES) {
                drop(self.open());
            }
        }
    }
}
