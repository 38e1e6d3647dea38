//! The listening side: sockets, TLS, limits on load, probes and logs.

mod accept;
mod connection;
mod identity;
mod listen;
mod listener;
mod load;
mod logs;
mod ops;
mod process;
mod refusals;
mod serve;

pub use listen::ListenArgs;
pub use load::{
    Burst, Inbound, OnRefused, PREFIX_BYTES, Reservation, put_prefix, streaming_response,
};
pub use logs::{HANDOFF_LOG, LogArgs};
pub use ops::Probe;
pub use process::{run_service, run_until_drained};
pub use refusals::RefusalCounter;
pub use serve::Bound;
