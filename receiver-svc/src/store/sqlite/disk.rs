//! The files around the SQLite store: its lock, and the room that is left on its disk.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{bail, ensure};
use rustix::{fs::StatVfs, process::geteuid};
use svc_base::home;

use crate::mailbox::{Room, StoreError};

/// New mail leaves this much of the disk free, for the log, which is given half of it.
const MARGIN_BYTES: u64 = 32 << 20;

pub(super) struct Disk {
    store: PathBuf,
    /// The store's file. Closing it would drop the locks that SQLite holds on it.
    pub(super) file: Arc<File>,
    /// Not empty once a store has been created here.
    lock: File,
    max_bytes: u64,
    has_reserve: bool,
}

fn beside(store: &Path, suffix: &str) -> PathBuf {
    let mut path = store.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn margin(disk: &StatVfs) -> u64 {
    MARGIN_BYTES.min(disk.f_blocks * disk.f_frsize / 4)
}

fn length(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|found| found.len())
}

impl Disk {
    /// Takes the lock, and creates the store's file if there is none.
    pub(super) fn claim(path: &Path, max_bytes: u64) -> anyhow::Result<Self> {
        Self::lock_and_create(path, max_bytes).map_err(|error| match error.downcast_ref() {
            Some::<&io::Error>(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                let (user, folder) = (geteuid().as_raw(), path.parent().unwrap_or(path).display());
                error.context(format!(
                    "user {user} must own {folder} and the store's files in it; give them to it with \
                     chown, or in Kubernetes use a volume that takes the pod's fsGroup"
                ))
            }
            _ => error,
        })
    }

    fn lock_and_create(path: &Path, max_bytes: u64) -> anyhow::Result<Self> {
        home::create_parent(path)?;
        let store = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let lock = open_private(&beside(&store, ".lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another receiver is using it; stop that one, or share a PostgreSQL store")
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }

        // SQLite would take either case for a new store, and discard the log.
        let has_log = length(&beside(&store, "-wal")).is_some_and(|bytes| bytes > 0);
        let damaged = |how: &str| StoreError::Damaged(how.to_owned());
        match length(&store) {
            Some(0) => ensure!(lock.metadata()?.len() == 0, damaged("its file has been emptied")),
            Some(_) => {}
            None => {
                ensure!(!has_log, damaged("its file is gone but its -wal file is not"));
                lock.set_len(0)?;
                open_private(&store)?;
            }
        }
        Ok(Self { file: File::open(&store)?.into(), store, lock, max_bytes, has_reserve: false })
    }

    pub(super) fn mark_created(&mut self) -> io::Result<()> {
        if self.lock.metadata()?.len() == 0 {
            self.lock.write_all(b"xfer\n")?;
        }
        Ok(())
    }

    /// Smaller on a tiny disk.
    pub(super) fn margin(&self) -> io::Result<u64> {
        Ok(margin(&rustix::fs::fstatvfs(&self.lock)?))
    }

    /// The room for new mail in a store of `size` bytes, of which `reusable` are free pages.
    pub(super) fn room(&mut self, size: u64, reusable: u64) -> io::Result<Room> {
        let disk = rustix::fs::fstatvfs(&self.lock)?;
        let (margin, mut free) = (margin(&disk), disk.f_bavail * disk.f_frsize);
        // This file is given up when something else fills the disk, so that acks still go through.
        let reserve = margin / 4;
        if !self.has_reserve && free >= margin / 2 + reserve {
            self.has_reserve = self.make_reserve(reserve).is_ok();
            free -= reserve;
        }
        if free < margin / 4 {
            return Ok(Room::DiskFull);
        }
        // Pages that are still only in the log will need their place in the file.
        let owed = size.saturating_sub(self.file.metadata()?.len());
        let on_disk = reusable + free.saturating_sub(margin + owed);
        Ok(Room::Bytes(on_disk.min(self.max_bytes.saturating_sub(size - reusable))))
    }

    fn make_reserve(&self, bytes: u64) -> io::Result<()> {
        let mut reserve = open_private(&beside(&self.store, ".reserve"))?;
        let missing = bytes.saturating_sub(reserve.metadata()?.len());
        io::copy(&mut io::repeat(0xff).take(missing), &mut reserve).map(drop)
    }

    pub(super) fn give_up_reserve(&mut self) {
        if fs::remove_file(beside(&self.store, ".reserve")).is_ok() {
            tracing::warn!("the store's disk is full; new mail is refused until there is room");
        }
        self.has_reserve = false;
    }
}
