//! The shared store: a PostgreSQL database that any number of receivers use at once.

mod announcements;
mod database;
mod link;
mod open;
mod options;
mod server;
mod tls;
mod url;
mod values;

pub(super) use self::open::{open_for_reading, open_for_writing};
pub(crate) use self::{announcements::Announcements, server::Server};
