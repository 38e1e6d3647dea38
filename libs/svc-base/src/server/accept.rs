//! Turns a listener into connections that are ready for HTTP/2.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    sync::mpsc,
};
use tonic::transport::server::Connected;

use super::{identity::Identity, listener::Listener};
use crate::{Drain, http2::Transport};

/// Keepalive starts only after the greeting, so a client that sends none needs its own limit.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const HTTP2_PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Keeps a process that is out of file descriptors from spinning.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Accepts until the drain starts. Each greeting has its own task, so a slow one delays no other.
pub(crate) async fn accept(listener: Listener, ready: mpsc::Sender<Connection>, drain: Drain) {
    loop {
        let accepted = tokio::select! {
            accepted = accept_one(&listener) => accepted,
            () = drain.started() => return,
        };
        match accepted {
            Ok((transport, identity)) => {
                let ready = ready.clone();
                tokio::spawn(async move {
                    match tokio::time::timeout(GREETING_TIMEOUT, greet(transport, identity)).await {
                        Ok(Ok(connection)) => drop(ready.send(connection).await),
                        Ok(Err(error)) => tracing::debug!(%error, "dropped a connection"),
                        Err(_) => tracing::debug!("dropped a silent connection"),
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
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

async fn greet(
    mut transport: Box<dyn Transport>,
    identity: Option<Arc<Identity>>,
) -> io::Result<Connection> {
    if let Some(identity) = identity {
        transport = Box::new(identity.current().accept(transport).await?);
    }
    let mut preface = [0; HTTP2_PREFACE.len()];
    transport.read_exact(&mut preface).await?;
    if preface != *HTTP2_PREFACE {
        return Err(io::Error::other("the client does not speak HTTP/2"));
    }
    Ok(Connection { unread: HTTP2_PREFACE, transport })
}

/// A connection whose HTTP/2 preface has arrived, and is played again to the server.
pub(crate) struct Connection {
    unread: &'static [u8],
    transport: Box<dyn Transport>,
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            Pin::new(&mut self.transport).poll_read(cx, buf)
        } else {
            Pin::new(&mut self.unread).poll_read(cx, buf)
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
