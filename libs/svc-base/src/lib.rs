//! How an xfer program listens and dials.

mod accept;
mod address;
mod budget;
mod burst;
pub mod dial;
mod drain;
pub mod home;
mod http2;
mod listen;
mod logs;
mod ops;
pub mod retry;
mod serve;
pub mod tls;

pub use address::Address;
pub use budget::{Budget, Share};
pub use burst::Bursts;
pub use drain::Drain;
pub use home::Home;
pub use listen::ListenArgs;
pub use logs::{HANDOFF_LOG, LogArgs};
pub use ops::{Probe, RefusalCounter};
pub use serve::{Bound, run_service, run_until_drained};

/// Where sender-svc listens on loopback by default.
pub const SENDER_PORT: u16 = 7421;
/// Where receiver-svc listens on loopback by default.
pub const RECEIVER_PORT: u16 = 7422;
