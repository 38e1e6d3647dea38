//! Lets a call wait until a mailbox changes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use tokio::sync::watch;
use xfer_proto::Name;

#[derive(Default)]
pub(super) struct MailboxWatchers(Mutex<HashMap<Name, watch::Sender<()>>>);

impl MailboxWatchers {
    /// Sees every change from now on, so take it before looking at the mailbox.
    pub(super) fn watch(&self, name: Name) -> watch::Receiver<()> {
        self.lock().entry(name).or_default().subscribe()
    }

    pub(super) fn notify(&self, names: impl IntoIterator<Item = Name>) {
        let watchers = self.lock();
        for watcher in names.into_iter().filter_map(|name| watchers.get(&name)) {
            watcher.send_replace(());
        }
    }

    pub(super) fn forget_unwatched(&self) {
        self.lock().retain(|_, watcher| !watcher.is_closed());
    }

    pub(super) fn names(&self) -> Vec<Name> {
        self.lock().keys().copied().collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Name, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
