//! The listening side: sockets, TLS, limits on load, probes and logs.

mod accept;
mod budget;
mod connection;
mod identity;
mod listen;
mod listener;
mod load;
mod logs;
mod ops;
mod person;
mod places;
mod process;
mod refusals;
mod serve;

pub use budget::{Budget, Reservation};
pub use listen::ListenArgs;
pub use load::{
    Burst, CALL_BYTES, CONNECTION_BYTES, Inbound, OnRefused, PREFIX_BYTES, put_prefix,
    streaming_response,
};
pub use logs::{HANDOFF_LOG, LogArgs};
pub use ops::Probe;
pub use person::{PERSON_METADATA, People, Person, Services};
pub use process::{run_service, run_until_drained};
pub use refusals::RefusalCounter;
pub use serve::Bound;
