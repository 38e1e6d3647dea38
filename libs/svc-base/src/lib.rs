//! How an xfer program listens and dials.
//!
//! Dialling is always there. Listening needs the `server` feature.

mod address;
pub mod dial;
mod drain;
pub mod home;
mod http2;
pub mod retry;
#[cfg(feature = "server")]
mod server;
pub mod tls;

pub use address::Address;
pub use drain::Drain;
pub use home::Home;
#[cfg(feature = "server")]
pub use server::*;

/// Where sender-svc listens on loopback by default.
pub const SENDER_PORT: u16 = 7421;
/// Where receiver-svc listens on loopback by default.
pub const RECEIVER_PORT: u16 = 7422;
