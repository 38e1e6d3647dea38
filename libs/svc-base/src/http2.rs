//! The HTTP/2 settings of a client, and those that a server shares.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tonic::transport::Endpoint;

/// What one response may have in transit, and so what an unread one costs a client in memory.
const STREAM_WINDOW: u32 = 2 << 20;
/// Well above a stream's, so that a few unread streams do not stall their connection.
const CONNECTION_WINDOW: u32 = 16 << 20;
/// Each connection buffers a whole frame. This fits what is written at once, which is a little
/// over 128 KiB when many messages are ready.
pub(crate) const FRAME_BYTES: u32 = 160 << 10;

/// Longer than a heartbeat, so that a healthy subscription needs no pings.
const CLIENT_PING: Duration = Duration::from_secs(20);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection that HTTP/2 runs over: a Unix socket, TCP or TLS.
pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub(crate) fn client(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(CLIENT_PING)
        .keep_alive_timeout(PING_TIMEOUT)
}
