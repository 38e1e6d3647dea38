//! The shared store: a PostgreSQL database that any number of receivers use at once.

mod announcements;
mod link;
mod server;
mod values;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::runtime::{self, Runtime};
use xfer_proto::Name;

use self::link::Link;
pub(crate) use self::{announcements::Announcements, server::Server};
use super::{
    format,
    session::{Bulk, OnRow, Result, Session, Value, unreadable},
};
use crate::{
    mailbox::{ReplicaId, Room, StoreError},
    moment::Moment,
};

/// The key of the lock is "xfer" in ASCII.
const TAKE_TURN_TO_MIGRATE: &str = "SELECT pg_advisory_xact_lock(2019976562)";
/// Above the time for which a frozen replica can keep a lock.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);

/// Drives its connection on the calling thread, which spares each statement a thread switch.
pub(super) struct Postgres {
    server: Arc<Server>,
    replica: ReplicaId,
    link: Option<Link>,
    /// None only while dropping.
    runtime: Option<Runtime>,
}

pub(super) fn open_for_reading(server: &Arc<Server>) -> Result<Postgres> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?;
    let mut session = Postgres {
        server: Arc::clone(server),
        replica: ReplicaId(0),
        link: None,
        runtime: Some(runtime),
    };
    session.now()?;
    Ok(session)
}

pub(super) fn open_for_writing(
    server: &Arc<Server>,
    replica: ReplicaId,
) -> anyhow::Result<Postgres> {
    let mut session = open_for_reading(server).context("cannot connect to PostgreSQL")?;
    session.replica = replica;
    session.begin()?;
    session.script(TAKE_TURN_TO_MIGRATE)?;
    let is_new = session.numbers(
        "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format'",
        &[],
    )? == [0];
    let version = if is_new { 0 } else { format::read(&mut session)? };
    format::migrate(&mut session, version, &format::POSTGRES)
        .context("cannot prepare the database")?;
    session.commit()?;
    Ok(session)
}

impl Postgres {
    /// Never reconnects: that would carry on outside a transaction that has been lost.
    fn on_link<T>(&mut self, work: impl AsyncFnOnce(&mut Link) -> Result<T>) -> Result<T> {
        let (Some(runtime), Some(link)) = (&self.runtime, &mut self.link) else {
            return Err(StoreError::Unavailable(
                "the connection to PostgreSQL was lost".to_owned(),
            ));
        };
        let done =
            runtime.block_on(async { tokio::time::timeout(STATEMENT_TIMEOUT, work(link)).await });
        if done.is_err() || link.is_closed() {
            self.link = None;
        }
        done?
    }

    /// Runs the first step of a piece of work, on a new connection if the old one has died.
    fn start<T>(&mut self, step: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        step(self).or_else(|_| {
            self.link = None;
            if let Some(runtime) = &self.runtime {
                let connecting = async {
                    tokio::time::timeout(STATEMENT_TIMEOUT, Link::connect(&self.server)).await
                };
                self.link = Some(runtime.block_on(connecting)??);
            }
            step(self)
        })
    }

    fn numbers(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<i64>> {
        (self as &mut dyn Session).fetch(sql, params, |row| row.int())
    }

    fn clock(&mut self) -> Result<Moment> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
        self.numbers(sql, &[])?.pop().map(Moment).ok_or_else(unreadable)
    }
}

impl Session for Postgres {
    fn now(&mut self) -> Result<Moment> {
        self.start(Self::clock)
    }

    fn begin(&mut self) -> Result<Moment> {
        self.start(|session| session.script("BEGIN").and_then(|()| session.clock()))
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.script(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
             SET LOCAL idle_in_transaction_session_timeout = 0",
        )
    }

    fn commit(&mut self) -> Result<()> {
        self.script("COMMIT")
    }

    fn rollback(&mut self) {
        if self.script("ROLLBACK").is_err() {
            self.link = None;
        }
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.on_link(async |link| link.script(sql).await)
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        let rows = self.on_link(async |link| link.query(sql, params, values::scalar_type).await)?;
        rows.iter().try_for_each(|row| on_row(row))
    }

    fn bulk(&mut self, bulk: &Bulk, values: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        let column = |first| values.iter().skip(first).step_by(bulk.width).copied().collect();
        let arrays: Vec<Vec<Value<'_>>> = (0..bulk.width).map(column).collect();
        let rows = self.on_link(async |link| {
            link.query(&bulk.on_arrays, &arrays, |array| values::array_type(&array[0])).await
        })?;
        rows.iter().try_for_each(|row| on_row(row))
    }

    fn next_seqs(&mut self, count: usize) -> Result<Vec<i64>> {
        let sql = "SELECT nextval('handoff_seqs') FROM generate_series(1, ?1)";
        self.numbers(sql, &[Value::Int(count as i64)])
    }

    fn resume_seqs(&mut self) -> Result<()> {
        self.script("SELECT setval('handoff_seqs', max(seq)) FROM handoffs")
    }

    /// The database's operator sizes its disk; a full one shows as an error.
    fn room(&mut self) -> Result<Room> {
        Ok(Room::Bytes(u64::MAX))
    }

    fn announce(&mut self, names: &[Name]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let names = names.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
        let params = [Value::Int(self.replica.0), Value::Text(&names)];
        self.query(announcements::NOTIFY, &params, &mut |_| Ok(()))
    }
}

/// A runtime may not be dropped the usual way on a thread of another.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.link = None;
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
