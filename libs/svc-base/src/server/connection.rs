//! An accepted connection, as the HTTP/2 server sees it.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    task::{Context, Poll},
};

use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::places::Place;
use crate::http2::Transport;

const HTTP2_PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A connection whose HTTP/2 preface has arrived, and is played again to the server.
pub(super) struct Connection {
    unread: &'static [u8],
    transport: Box<dyn Transport>,
    place: Arc<Place>,
}

/// Watches and closes a connection from outside its task.
#[derive(Clone, Default)]
pub(super) struct ConnectionHandle(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_closed: AtomicBool,
    task: AtomicWaker,
    written: AtomicUsize,
}

impl ConnectionHandle {
    pub(super) fn close(&self) {
        self.0.is_closed.store(true, Ordering::Release);
        self.0.task.wake();
    }

    /// For the task that greets the connection. It shares its waker with reads and writes.
    pub(super) async fn closed(&self) {
        poll_fn(|cx| if self.check(cx).is_ok() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// The bytes written so far.
    pub(super) fn written(&self) -> usize {
        self.0.written.load(Ordering::Relaxed)
    }

    fn count(&self, bytes: usize) -> usize {
        self.0.written.fetch_add(bytes, Ordering::Relaxed);
        bytes
    }

    fn check(&self, cx: &Context<'_>) -> io::Result<()> {
        self.0.task.register(cx.waker());
        if self.0.is_closed.load(Ordering::Acquire) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(())
    }
}

impl Connection {
    /// Waits for the preface. The connection holds `place` until it closes.
    pub(super) async fn open(mut transport: Box<dyn Transport>, place: Place) -> io::Result<Self> {
        let mut preface = [0; HTTP2_PREFACE.len()];
        transport.read_exact(&mut preface).await?;
        if preface != *HTTP2_PREFACE {
            return Err(io::Error::other("the client does not speak HTTP/2"));
        }
        Ok(Self { unread: HTTP2_PREFACE, transport, place: Arc::new(place) })
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Place>;

    fn connect_info(&self) -> Arc<Place> {
        Arc::clone(&self.place)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.place.handle.check(cx)?;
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
        self.place.handle.check(cx)?;
        Pin::new(&mut self.transport).poll_write(cx, buf).map_ok(|n| self.place.handle.count(n))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.place.handle.check(cx)?;
        Pin::new(&mut self.transport)
            .poll_write_vectored(cx, bufs)
            .map_ok(|n| self.place.handle.count(n))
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
