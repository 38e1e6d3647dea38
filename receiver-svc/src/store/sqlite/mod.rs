//! The embedded store: one SQLite file, written by one receiver.

mod checkpoints;
mod database;
mod disk;
mod open;

pub(crate) use self::open::Options;
pub(super) use self::open::{open_for_reading, open_for_writing};
