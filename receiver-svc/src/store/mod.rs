//! Keeps mailboxes and handoffs, in SQLite or PostgreSQL.

/// Declares statements over many rows. Each is built on first use.
macro_rules! statements {
    ($($name:ident = $bulk:expr;)*) => { $(static $name: std::sync::LazyLock<Bulk> = std::sync::LazyLock::new(|| $bulk);)* };
}

mod cache;
mod consumers;
mod copy;
mod database;
mod format;
mod history;
#[cfg(test)]
mod inspect;
mod open_tasks;
mod people;
mod postgres;
mod put_off;
mod reader;
mod replicas;
mod rows;
mod save;
mod sqlite;
mod stalls;
mod transaction;
mod writer;

use std::{path::PathBuf, sync::Arc};

use anyhow::bail;

use self::database::Database;
#[cfg(test)]
pub(crate) use self::inspect::Snapshot;
pub(crate) use self::{
    history::Filter, postgres::Announcements, reader::Reader, sqlite::Options, writer::Writer,
};
use crate::{clock::Clock, mailbox::ReplicaId};

#[derive(Clone)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(Arc<postgres::Server>),
}

pub(crate) struct Store {
    pub(crate) writer: Writer,
    pub(crate) reader: Arc<Reader>,
    /// What other replicas change, if there can be any.
    pub(crate) announcements: Option<Announcements>,
}

impl Location {
    pub(crate) fn parse(text: &str) -> anyhow::Result<Self> {
        match text.trim().split_once(':') {
            Some(("sqlite", path)) if !path.is_empty() => {
                Ok(Self::Sqlite(std::path::absolute(path.strip_prefix("//").unwrap_or(path))?))
            }
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(postgres::Server::parse(text.trim())?.into()))
            }
            _ => bail!("a store is sqlite:PATH or postgres://USER@HOST/DATABASE"),
        }
    }

    /// Creates the store or brings its format up to date.
    fn open_for_writing(
        &self,
        replica: ReplicaId,
        options: &Options,
    ) -> anyhow::Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(sqlite::open_for_writing(path, options)?),
            Self::Postgres(server) => {
                Box::new(postgres::open_for_writing(server, replica, options)?)
            }
        })
    }

    fn open_for_reading(&self) -> database::Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(sqlite::open_for_reading(path)?),
            Self::Postgres(server) => Box::new(postgres::open_for_reading(server)?),
        })
    }
}

pub(crate) fn open(
    location: Location,
    options: &Options,
    clock: Arc<dyn Clock>,
) -> anyhow::Result<Store> {
    let replica = ReplicaId(fastrand::i64(1..));
    let database = location.open_for_writing(replica, options)?;
    let announcements = match &location {
        Location::Sqlite(_) => None,
        Location::Postgres(server) => Some(Announcements::new(Arc::clone(server), replica)),
    };
    let writer = Writer::new(database, replica, announcements.is_some(), Arc::clone(&clock))?;
    let reader = Reader::new(Box::new(move || location.open_for_reading()), clock);
    Ok(Store { writer, reader, announcements })
}

/// Copies `from`, which may be in use, into the empty store `to`. Returns the number of handoffs.
pub(crate) fn copy(from: &Location, to: &Location) -> anyhow::Result<usize> {
    let mut source = from.open_for_reading()?;
    format::require_current(source.as_mut())?;
    let options = Options { max_bytes: u64::MAX, ..Options::default() };
    copy::copy(source, to.open_for_writing(ReplicaId(0), &options)?)
}
