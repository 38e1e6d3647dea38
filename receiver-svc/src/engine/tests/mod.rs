//! The rules and the engine together, in this process, on a real store and a clock that tests move.

mod consumers;
mod fixture;
mod invariants;
mod leases;
mod model;
mod oracle;
mod people;
mod pools;
mod put_off;
mod room;
mod stalls;
mod tasks;
mod threads;
