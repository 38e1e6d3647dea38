//! Transactions on one connection to the SQLite file.

use rusqlite::{Connection, ErrorCode, Statement, types::ValueRef};

use super::{checkpoints::Checkpoints, disk::Disk};
use crate::{
    mailbox::{Room, StoreError},
    moment::Moment,
    store::database::{Bulk, Database, OnRow, Result, Row, Value, unreadable},
};

/// Holds a few typical documents. Smaller pages cost more writes, larger ones more bytes a commit.
pub(super) const PAGE_BYTES: u64 = 16 << 10;

pub(in crate::store) struct Sqlite {
    /// Set for the writer.
    pub(super) checkpoints: Option<Checkpoints>,
    pub(super) connection: Connection,
    /// Set for the writer. Dropped last, so that its locks outlast the connections.
    pub(super) disk: Option<Disk>,
}

impl Sqlite {
    pub(super) fn number(&self, sql: &str) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
    }

    fn run<'a>(
        &mut self,
        sql: &str,
        mut rows: impl Iterator<Item = &'a [Value<'a>]>,
        on_row: OnRow<'_>,
    ) -> Result<()> {
        let outcome = self.connection.prepare_cached(sql).map_err(StoreError::from).and_then(
            |mut statement| rows.try_for_each(|params| step(&mut statement, params, on_row)),
        );
        if let (Err(StoreError::DiskFull), Some(disk)) = (&outcome, &mut self.disk) {
            disk.give_up_reserve();
        }
        outcome
    }

    fn command(&mut self, sql: &str) -> Result<()> {
        self.query(sql, &[], &mut |_| Ok(()))
    }
}

fn step(statement: &mut Statement<'_>, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
    for (value, number) in params.iter().zip(1..) {
        match *value {
            Value::Int(int) => statement.raw_bind_parameter(number, int),
            Value::Text(text) => statement.raw_bind_parameter(number, text),
            Value::Bytes(bytes) => statement.raw_bind_parameter(number, bytes),
        }?;
    }
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        on_row(row)?;
    }
    Ok(())
}

impl Database for Sqlite {
    fn now(&mut self) -> Result<Moment> {
        Ok(Moment::now())
    }

    fn begin(&mut self) -> Result<Moment> {
        self.command("BEGIN IMMEDIATE")?;
        self.now()
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.command("BEGIN")
    }

    fn commit(&mut self) -> Result<()> {
        self.command("COMMIT")?;
        self.checkpoints.iter_mut().for_each(Checkpoints::after_commit);
        Ok(())
    }

    fn rollback(&mut self) {
        // Some errors have rolled back already, and then this fails harmlessly.
        drop(self.command("ROLLBACK"));
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        self.run(sql, std::iter::once(params), on_row)
    }

    fn bulk(&mut self, bulk: &Bulk, values: &[Value<'_>], on_row: OnRow<'_>) -> Result<()> {
        self.checkpoints.iter_mut().for_each(|checkpoints| checkpoints.count(values));
        self.run(&bulk.per_row, values.chunks(bulk.width), on_row)
    }

    fn next_seqs(&mut self, count: usize) -> Result<Vec<i64>> {
        let last = self.number("SELECT coalesce(max(seq), 0) FROM handoffs")?;
        Ok((last + 1..).take(count).collect())
    }

    fn room(&mut self) -> Result<Room> {
        let bytes = |pragma| self.number(pragma).map(|pages| pages.cast_unsigned() * PAGE_BYTES);
        let (size, reusable) = (bytes("PRAGMA page_count")?, bytes("PRAGMA freelist_count")?);
        let room = self.disk.as_mut().map_or(Ok(Room::DiskFull), |disk| disk.room(size, reusable));
        room.map_err(|error| StoreError::Unavailable(error.to_string()))
    }
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        match self.get_ref(column)? {
            ValueRef::Integer(int) => Ok(Value::Int(int)),
            ValueRef::Text(text) => str::from_utf8(text).map(Value::Text).map_err(|_| unreadable()),
            ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes)),
            ValueRef::Null | ValueRef::Real(_) => Err(unreadable()),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
