//! A connection to either database. All SQL but the schemas is written once, against this.

use xfer_proto::Name;

use crate::{
    mailbox::{Room, StoreError},
    moment::Moment,
};

pub(super) type Result<T> = std::result::Result<T, StoreError>;

/// The schemas have no other types, and no NULL: unset is zero or empty.
#[derive(Debug, Clone, Copy)]
pub(super) enum Value<'a> {
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

pub(super) trait Row {
    fn value(&self, column: usize) -> Result<Value<'_>>;
}

pub(super) type OnRow<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<()>;

pub(super) trait Database: Send {
    /// The database's clock, which all replicas share.
    fn now(&mut self) -> Result<Moment>;
    fn begin(&mut self) -> Result<Moment>;
    /// Begins a transaction that only reads, and sees one state of the store throughout.
    fn begin_snapshot(&mut self) -> Result<()>;
    /// Returns once the transaction is synced to disk.
    fn commit(&mut self) -> Result<()>;
    fn rollback(&mut self);

    /// Runs several statements that take and return nothing.
    fn script(&mut self, sql: &str) -> Result<()>;
    /// Runs `sql`, whose parameters are `?1`, `?2` and so on.
    fn query(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()>;
    /// Runs `bulk` on `values`, which are its input rows end to end.
    fn bulk(&mut self, bulk: &Bulk, values: &[Value<'_>], on_row: OnRow<'_>) -> Result<()>;

    /// As [`Self::bulk`], for a statement that returns nothing. A database may put it off until its
    /// next read or the commit, and report a failure there.
    fn bulk_write(&mut self, bulk: &Bulk, values: &[Value<'_>]) -> Result<()> {
        self.bulk(bulk, values, &mut |_| Ok(()))
    }

    /// Rising keys for `count` new handoffs.
    fn next_seqs(&mut self, count: usize) -> Result<Vec<i64>>;
    /// Makes later keys follow those of handoffs that were copied in.
    fn resume_seqs(&mut self) -> Result<()> {
        Ok(())
    }
    fn room(&mut self) -> Result<Room>;
    /// Tells other replicas, at the commit, that these mailboxes have changed.
    fn announce(&mut self, _names: &[Name]) -> Result<()> {
        Ok(())
    }
}

impl dyn Database {
    pub(super) fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.query(sql, params, &mut |_| Ok(()))
    }

    pub(super) fn fetch<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.query(sql, params, &mut |row| read(&mut Columns::of(row)).map(|t| found.push(t)))?;
        Ok(found)
    }

    pub(super) fn fetch_each<'a, T>(
        &mut self,
        bulk: &Bulk,
        keys: impl IntoIterator<Item = Value<'a>>,
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (keys, mut found): (Vec<_>, _) = (keys.into_iter().collect(), Vec::new());
        if !keys.is_empty() {
            self.bulk(bulk, &keys, &mut |row| read(&mut Columns::of(row)).map(|t| found.push(t)))?;
        }
        Ok(found)
    }

    pub(super) fn write<'a, const N: usize>(
        &mut self,
        bulk: &Bulk,
        rows: impl IntoIterator<Item = [Value<'a>; N]>,
    ) -> Result<()> {
        debug_assert_eq!(N, bulk.width);
        let values: Vec<_> = rows.into_iter().flatten().collect();
        if values.is_empty() { Ok(()) } else { self.bulk_write(bulk, &values) }
    }
}

/// Reads a row from left to right.
pub(super) struct Columns<'a> {
    row: &'a dyn Row,
    next: usize,
}

pub(super) fn unreadable() -> StoreError {
    StoreError::Damaged("a row holds a value that xfer did not write".to_owned())
}

impl<'a> Columns<'a> {
    fn of(row: &'a dyn Row) -> Self {
        Self { row, next: 0 }
    }

    pub(super) fn value(&mut self) -> Result<Value<'a>> {
        self.next += 1;
        self.row.value(self.next - 1)
    }

    pub(super) fn int<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let Value::Int(int) = self.value()? else { return Err(unreadable()) };
        int.try_into().map_err(|_| unreadable())
    }

    pub(super) fn text(&mut self) -> Result<&'a str> {
        let Value::Text(text) = self.value()? else { return Err(unreadable()) };
        Ok(text)
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8]> {
        let Value::Bytes(bytes) = self.value()? else { return Err(unreadable()) };
        Ok(bytes)
    }
}

/// One statement over many rows. SQLite runs it once a row; PostgreSQL runs it once, on arrays.
pub(super) struct Bulk {
    pub(super) width: usize,
    pub(super) per_row: String,
    pub(super) on_arrays: String,
}

impl Bulk {
    /// `statement`, limited to the rows with the given values of `key`.
    pub(super) fn by_key(statement: &str, key: &str) -> Self {
        Self {
            width: 1,
            per_row: format!("{statement} WHERE {key} = ?1"),
            on_arrays: format!("{statement} WHERE {key} = ANY(?1)"),
        }
    }

    /// As [`Self::by_key`], locking in one order. An SQLite transaction already locks everything.
    pub(super) fn lock_by_key(select: &str, key: &str) -> Self {
        let mut bulk = Self::by_key(select, key);
        bulk.on_arrays += &format!(" ORDER BY {key} FOR UPDATE");
        bulk
    }

    pub(super) fn followed_by(mut self, clause: &str) -> Self {
        for statement in [&mut self.per_row, &mut self.on_arrays] {
            statement.extend([" ", clause]);
        }
        self
    }

    pub(super) fn insert(table: &str, columns: &str, on_conflict: &str) -> Self {
        let (width, params) = params(columns);
        let insert = format!("INSERT INTO {table} ({columns})");
        Self {
            width,
            per_row: format!("{insert} VALUES ({params}) {on_conflict}"),
            on_arrays: format!("{insert} SELECT * FROM unnest({params}) {on_conflict}"),
        }
    }

    /// The first of `columns` is the key.
    pub(super) fn update(table: &str, columns: &str) -> Self {
        let (width, params) = params(columns);
        let names: Vec<&str> = columns.split(',').map(str::trim).collect();
        let assign = |source: &dyn Fn(usize) -> String| {
            (1..width)
                .map(|at| format!("{} = {}", names[at], source(at)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let key = names[0];
        Self {
            width,
            per_row: format!(
                "UPDATE {table} SET {} WHERE {key} = ?1",
                assign(&|at| format!("?{}", at + 1))
            ),
            on_arrays: format!(
                "UPDATE {table} SET {} FROM unnest({params}) AS given({columns}) \
                 WHERE {table}.{key} = given.{key}",
                assign(&|at| format!("given.{}", names[at]))
            ),
        }
    }
}

fn params(columns: &str) -> (usize, String) {
    let width = columns.split(',').count();
    (width, (1..=width).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", "))
}
