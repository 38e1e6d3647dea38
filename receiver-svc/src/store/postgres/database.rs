//! Transactions on PostgreSQL, on a connection that is replaced when it fails.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::runtime::{self, Runtime};
use xfer_proto::Name;

use super::{
    Server, announcements,
    link::{ANSWER_TIMEOUT, Link},
    values::{self, Param},
};
use crate::{
    mailbox::{ReplicaId, Room, StoreError},
    moment::Moment,
    store::database::{Bulk, Database, OnRow, Result, Value, unreadable},
};

/// PostgreSQL cannot say how much of its disk is free, so this tries more than the largest
/// document. Space that vacuuming has freed inside the table counts too.
const TRY_FOR_ROOM: &str = "
    BEGIN;
    INSERT INTO documents (seq, checksum, body) VALUES (0, 0, repeat('x', 4 << 20)::bytea)";
const ROOM_INTERVAL: Duration = Duration::from_secs(2);

/// Drives its connection on the calling thread, which spares each statement a thread switch.
pub(in crate::store) struct Postgres {
    server: Arc<Server>,
    /// None on a connection that only reads.
    writer: Option<ReplicaId>,
    link: Option<Link>,
    /// The server's, when the link was made.
    generation: u64,
    pub(super) answer_timeout: Duration,
    /// When the disk was last found full, until it has room again.
    found_full: Option<Instant>,
    /// None only while dropping.
    runtime: Option<Runtime>,
}

impl Postgres {
    pub(super) fn connect(server: &Arc<Server>, writer: Option<ReplicaId>) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let mut database = Self {
            server: Arc::clone(server),
            writer,
            link: None,
            generation: 0,
            answer_timeout: ANSWER_TIMEOUT,
            found_full: None,
            runtime: Some(runtime),
        };
        database.now()?;
        Ok(database)
    }

    /// Never reconnects: that would carry on outside a transaction that has been lost.
    fn on_link<T>(&mut self, work: impl AsyncFnOnce(&mut Link) -> Result<T>) -> Result<T> {
        let (Some(runtime), Some(link)) = (&self.runtime, &mut self.link) else {
            return Err(StoreError::Unavailable(
                "the connection to PostgreSQL was lost".to_owned(),
            ));
        };
        let limit = self.answer_timeout;
        let done = runtime.block_on(async { tokio::time::timeout(limit, work(link)).await? });
        match done {
            // Even if it still answers, this server may no longer be the one that takes writes.
            Err(StoreError::Unavailable(_)) => self.link = None,
            Err(StoreError::DiskFull) => self.found_full = Some(Instant::now()),
            _ => {}
        }
        done
    }

    /// Runs the first step of a piece of work, on a new connection if the old one has died.
    fn start<T>(&mut self, step: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        // Readers follow the writer, since a former primary can go on answering with old data.
        if self.generation != self.server.generation.load(Relaxed) {
            self.link = None;
        }
        step(self).or_else(|_| self.reconnect().and_then(|()| step(self)))
    }

    fn reconnect(&mut self) -> Result<()> {
        (self.link, self.generation) = (None, self.server.generation.load(Relaxed));
        if let Some(runtime) = &self.runtime {
            self.link = Some(runtime.block_on(Link::connect(&self.server))?);
        }
        if self.writer.is_some() {
            self.generation = self.server.generation.fetch_add(1, Relaxed) + 1;
        }
        Ok(())
    }

    fn run(&mut self, sql: &str, params: &[Param], on_row: OnRow<'_>) -> Result<()> {
        let rows = self.on_link(async |link| link.query(sql, params).await)?;
        rows.iter().try_for_each(|row| on_row(row))
    }

    fn put_off(&mut self, sql: &str, params: Vec<Param>) -> Result<()> {
        self.on_link(async |link| link.put_off(sql, params).await)
    }

    pub(super) fn numbers(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<i64>> {
        (self as &mut dyn Database).fetch(sql, params, |row| row.int())
    }

    fn clock(&mut self) -> Result<Moment> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
        self.numbers(sql, &[])?.pop().map(Moment).ok_or_else(unreadable)
    }

    fn look_for_room(&mut self) {
        if self.found_full.is_some_and(|found| found.elapsed() >= ROOM_INTERVAL) {
            if self.script(TRY_FOR_ROOM).is_ok() {
                self.found_full = None;
            }
            self.rollback();
        }
    }
}

impl Database for Postgres {
    fn now(&mut self) -> Result<Moment> {
        self.start(Self::clock)
    }

    fn begin(&mut self) -> Result<Moment> {
        self.look_for_room();
        self.start(|database| database.put_off("BEGIN", Vec::new()).and_then(|()| database.clock()))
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
        if self.on_link(Link::rollback).is_err() {
            self.link = None;
        }
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.on_link(async |link| link.script(sql).await)
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        self.run(sql, &values::scalars(params)?, on_row)
    }

    fn bulk(&mut self, bulk: &Bulk, values: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        self.run(&bulk.on_arrays, &values::columns(values, bulk.width)?, on_row)
    }

    fn bulk_write(&mut self, bulk: &Bulk, values: &[Value<'_>]) -> Result<()> {
        self.put_off(&bulk.on_arrays, values::columns(values, bulk.width)?)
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
        Ok(if self.found_full.is_some() { Room::DiskFull } else { Room::Bytes(u64::MAX) })
    }

    fn announce(&mut self, names: &[Name]) -> Result<()> {
        let (Some(replica), [_, ..]) = (self.writer, names) else { return Ok(()) };
        let names = names.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
        let params = values::scalars(&[Value::Int(replica.0), Value::Text(&names)])?;
        self.put_off(announcements::NOTIFY, params)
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
