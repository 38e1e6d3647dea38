//! The HTTP/2 settings of both ends of a connection.

use std::time::Duration;

use tonic::transport::{Endpoint, Server};

/// What one stream may have in transit, and so what an unread one costs in memory.
const STREAM_WINDOW: u32 = 2 << 20;
/// Well above a stream's, so that a few unread streams do not stall their connection.
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// sender-svc carries all its callers over one connection.
const STREAMS: u32 = 16_384;

/// With [`PING_TIMEOUT`], frees the name of a silent subscriber within 45 s.
const SERVER_PING: Duration = Duration::from_secs(30);
/// Longer than a heartbeat, so that a healthy subscription needs no pings.
const CLIENT_PING: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(STREAMS)
        .http2_keepalive_interval(Some(SERVER_PING))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
}

pub(crate) fn client(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(CLIENT_PING)
        .keep_alive_timeout(PING_TIMEOUT)
}
