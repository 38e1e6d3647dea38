//! Turns listeners into a bounded number of connections that are ready for HTTP/2.

use std::{io, sync::Arc, time::Duration};

use tokio::sync::{Semaphore, mpsc};

use super::{
    connection::{Connection, ConnectionHandle, Peer},
    identity::Identity,
    listener::Listener,
};
use crate::{Drain, http2::Transport};

/// Keepalive starts only after the greeting, so a client that sends none needs its own limit.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a process that is out of file descriptors from spinning.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Connections past the limit that stay open for a moment, so that their calls get a clear error.
const OVER_LIMIT: usize = 256;
const OVER_LIMIT_TIME: Duration = Duration::from_secs(2);

/// Shared by all the listeners of a service.
#[derive(Clone)]
pub(super) struct Acceptor {
    places: Arc<Semaphore>,
    over_limit: Arc<Semaphore>,
    ready: mpsc::Sender<Connection>,
}

impl Acceptor {
    pub(super) fn new(max_connections: u32, ready: mpsc::Sender<Connection>) -> Self {
        let places = Arc::new(Semaphore::new(max_connections as usize));
        Self { places, over_limit: Arc::new(Semaphore::new(OVER_LIMIT)), ready }
    }

    /// Accepts until the drain starts. Each greeting has its own task, so a slow one delays no other.
    pub(super) async fn run(self, listener: Listener, drain: Drain) {
        loop {
            let accepted = tokio::select! {
                accepted = accept_one(&listener) => accepted,
                () = drain.started() => return,
            };
            match accepted {
                Ok((transport, identity)) => {
                    drop(tokio::spawn(self.clone().greet(transport, identity)))
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn greet(self, mut transport: Box<dyn Transport>, identity: Option<Arc<Identity>>) {
        let place = self.places.try_acquire_owned();
        let (is_over_limit, handle) = (place.is_err(), ConnectionHandle::default());
        let Ok(place) = place.or_else(|_| self.over_limit.try_acquire_owned()) else { return };
        let greeting = async {
            if let Some(identity) = identity {
                transport = Box::new(identity.current().accept(transport).await?);
            }
            Connection::open(transport, Peer { is_over_limit, handle: handle.clone() }, place).await
        };
        match tokio::time::timeout(GREETING_TIMEOUT, greeting).await {
            Ok(Ok(connection)) => drop(self.ready.send(connection).await),
            Ok(Err(error)) => tracing::debug!(%error, "dropped a connection"),
            Err(_) => tracing::debug!("dropped a silent connection"),
        }
        if is_over_limit {
            tokio::time::sleep(OVER_LIMIT_TIME).await;
            handle.close();
        }
    }
}

async fn accept_one(
    listener: &Listener,
) -> io::Result<(Box<dyn Transport>, Option<Arc<Identity>>)> {
    match listener {
        Listener::Unix(listener, _) => Ok((Box::new(listener.accept().await?.0), None)),
        Listener::Tcp(listener, identity) => {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            Ok((Box::new(stream), identity.clone()))
        }
    }
}
