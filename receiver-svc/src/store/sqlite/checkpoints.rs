//! Copies the write-ahead log into the store's file, on a thread of its own.
//!
//! The writer still checkpoints when the log is full, so that the log can start again, but by then
//! little is left for it to copy and sync while mail waits.

use std::{
    fs::File,
    io,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
};

use rusqlite::Connection;

use crate::store::database::Value;

const EVERY_BYTES: usize = 2 << 20;

pub(super) struct Checkpoints {
    written: usize,
    /// None only while dropping.
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpoints {
    pub(super) fn start(connection: Connection, store: Arc<File>) -> io::Result<Self> {
        let (due, when_due) = mpsc::sync_channel(0);
        let thread = thread::Builder::new().name("checkpoint".to_owned()).spawn(move || {
            for () in when_due {
                // The writer's own checkpoint does whatever fails here.
                drop(
                    connection
                        .execute_batch("PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)"),
                );
                // SQLite syncs the file only once it has caught up with the whole log.
                drop(store.sync_data());
            }
        })?;
        Ok(Self { written: 0, thread: Some((due, thread)) })
    }

    pub(super) fn count(&mut self, written: &[Value<'_>]) {
        for value in written {
            if let Value::Bytes(bytes) = value {
                self.written += bytes.len();
            }
        }
    }

    pub(super) fn after_commit(&mut self) {
        if self.written >= EVERY_BYTES
            && self.thread.as_ref().is_some_and(|(due, _)| due.try_send(()).is_ok())
        {
            self.written = 0;
        }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        if let Some((due, thread)) = self.thread.take() {
            drop(due);
            drop(thread.join());
        }
    }
}
