//! Runs the delivery rules: one thread, one transaction for all the calls that are waiting.
//!
//! Calls that arrive during a sync share the next one, so load makes each cheaper. Nothing is
//! answered or delivered before its transaction has committed.

mod call;
mod event_loop;
mod handle;
mod maintenance;
mod outbox;
mod streams;
#[cfg(test)]
mod tests;
mod upload;
mod waiting;
mod watchers;
mod worker;

use std::{
    io,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use tokio::{sync::oneshot, task::JoinSet};

pub(crate) use self::{
    call::SendOrder,
    handle::EngineHandle,
    outbox::{Event, QUEUED_BYTES, Subscription},
    upload::{PendingUpload, UploadStart},
};
use self::{
    call::{Message, Shared},
    worker::Worker,
};
use crate::{clock::Clock, mailbox::Limits, store::Store};

/// A database that hangs must not hold up the exit; everything confirmed is on disk.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Engine {
    handle: EngineHandle,
    stopped: oneshot::Receiver<()>,
    /// Dropping it stops listening to other replicas.
    _listener: JoinSet<()>,
}

impl Engine {
    pub(crate) fn start(store: Store, limits: Limits, clock: Arc<dyn Clock>) -> io::Result<Self> {
        let Store { writer, reader, announcements } = store;
        let ((inbox, messages), shared) = (mpsc::channel(), Arc::new(Shared::new()));
        let handle =
            EngineHandle { inbox, reader, replica: writer.replica(), shared: Arc::clone(&shared) };

        let (stopping, stopped) = oneshot::channel();
        thread::Builder::new().name("store".to_owned()).spawn(move || {
            event_loop::run(Worker::new(writer, limits, shared), &*clock, &messages);
            drop(stopping);
        })?;
        let mut listener = JoinSet::new();
        if let Some(announcements) = announcements {
            let handle = handle.clone();
            listener.spawn(announcements.listen(move |name| handle.changed_elsewhere(name)));
        }
        Ok(Self { handle, stopped, _listener: listener })
    }

    pub(crate) fn handle(&self) -> EngineHandle {
        self.handle.clone()
    }

    /// Commits what is waiting, and closes the store.
    pub(crate) async fn stop(self) {
        self.handle.send(Message::Stop);
        drop(tokio::time::timeout(STOP_TIMEOUT, self.stopped).await);
    }
}
