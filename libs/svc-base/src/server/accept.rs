//! Turns listeners into a bounded number of connections that are ready for HTTP/2.

use std::{io, sync::Arc, time::Duration};

use rustix::io::Errno;
use tokio::sync::mpsc;

use super::{
    connection::Connection,
    identity::Identity,
    listener::Listener,
    places::{Place, Places},
};
use crate::{Drain, http2::Transport};

/// Keepalive starts only after the greeting, so a client that sends none needs its own limit.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a process that is out of file descriptors from spinning.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Lets a connection that was closed to make room give its file descriptor back.
const CLOSE_PAUSE: Duration = Duration::from_millis(1);

/// Shared by all the listeners of a service.
#[derive(Clone)]
pub(super) struct Acceptor {
    places: Arc<Places>,
    ready: mpsc::Sender<Connection>,
}

impl Acceptor {
    pub(super) fn new(max_connections: usize, ready: mpsc::Sender<Connection>) -> Self {
        Self { places: Places::new(max_connections), ready }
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
                    drop(tokio::spawn(self.clone().greet(transport, identity, self.places.add())))
                }
                Err(error)
                    if Errno::from_io_error(&error) == Some(Errno::MFILE)
                        && self.places.close_oldest_unclaimed() =>
                {
                    tokio::time::sleep(CLOSE_PAUSE).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn greet(
        self,
        mut transport: Box<dyn Transport>,
        identity: Option<Arc<Identity>>,
        place: Place,
    ) {
        let handle = place.handle.clone();
        let greeting = async {
            if let Some(identity) = identity {
                transport = Box::new(identity.current().accept(transport).await?);
            }
            Connection::open(transport, place).await
        };
        let greeted = tokio::select! {
            greeted = tokio::time::timeout(GREETING_TIMEOUT, greeting) => greeted,
            () = handle.closed() => return,
        };
        match greeted {
            Ok(Ok(connection)) => drop(self.ready.send(connection).await),
            Ok(Err(error)) => tracing::debug!(%error, "dropped a connection"),
            Err(_) => tracing::debug!("dropped a silent connection"),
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
