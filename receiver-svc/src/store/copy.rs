//! Copies one store into an empty one, of either kind: a backup, a restore or a move.

use anyhow::ensure;

use super::{
    database::{Bulk, Database, Result, Value},
    open_tasks,
    people::{ACCEPTED_PERSON, ACCEPTED_THREAD},
    rows::{ACCOUNT, AGENT, CHUNK, DOCUMENT, HEADER, MAILBOX, RECORD, ROUTE, UPLOAD},
};

/// A value that outlives the row it was read from.
enum Owned {
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Owned {
    fn of(value: Value<'_>) -> Self {
        match value {
            Value::Int(int) => Self::Int(int),
            Value::Text(text) => Self::Text(text.to_owned()),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_owned()),
        }
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Int(int) => Value::Int(*int),
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

/// A table, in pages whose rows fit in memory whatever their size.
struct Table<'a> {
    name: &'a str,
    columns: &'a str,
    /// How many of the first columns make the key.
    key_width: usize,
    page: usize,
}

/// The target gets all of one state of the source, or nothing. Returns the number of handoffs.
pub(super) fn copy(
    mut from: Box<dyn Database>,
    mut to: Box<dyn Database>,
) -> anyhow::Result<usize> {
    from.begin_snapshot()?;
    to.begin()?;
    for table in ["mailboxes", "handoffs"] {
        let rows = to.fetch(&format!("SELECT 1 FROM {table} LIMIT 1"), &[], |_| Ok(()))?;
        ensure!(rows.is_empty(), "the target store is not empty; give a new file or database");
    }
    to.execute("DELETE FROM clock", &[])?;
    let mut copy = |name, columns, key_width, page| {
        copy_table(from.as_mut(), to.as_mut(), &Table { name, columns, key_width, page })
    };
    let handoff = format!("{RECORD}, {HEADER}");
    copy("mailboxes", MAILBOX, 1, 1000)?;
    copy("agents", AGENT, 1, 64)?;
    copy("routes", ROUTE, 3, 1000)?;
    copy("open_tasks", open_tasks::COLUMNS, 3, 1000)?;
    copy("accounts", ACCOUNT, 1, 1000)?;
    copy("accepted_threads", ACCEPTED_THREAD, 2, 1000)?;
    copy("accepted_people", ACCEPTED_PERSON, 3, 1000)?;
    copy("uploads", UPLOAD, 1, 1000)?;
    copy("chunks", CHUNK, 2, 16)?;
    copy("clock", "skew", 1, 1)?;
    copy("documents", DOCUMENT, 1, 32)?;
    let handoffs = copy("handoffs", &handoff, 1, 1000)?;
    to.resume_seqs()?;
    to.commit()?;
    Ok(handoffs)
}

fn copy_table(
    from: &mut (dyn Database + 'static),
    to: &mut dyn Database,
    &Table { name, columns, key_width, page }: &Table<'_>,
) -> Result<usize> {
    let insert = Bulk::insert(name, columns, "");
    let key = columns.split(',').take(key_width).collect::<Vec<_>>().join(",");
    let params = ["?1", "?2", "?3"][..key_width].join(", ");
    let (mut last, mut copied): (Vec<Owned>, _) = (Vec::new(), 0);
    loop {
        let rest =
            if last.is_empty() { String::new() } else { format!("WHERE ({key}) > ({params})") };
        let sql = format!("SELECT {columns} FROM {name} {rest} ORDER BY {key} LIMIT {page}");
        let after: Vec<_> = last.iter().take(key_width).map(Owned::value).collect();
        let mut rows: Vec<Vec<Owned>> = from.fetch(&sql, &after, |row| {
            (0..insert.width).map(|_| row.value().map(Owned::of)).collect()
        })?;
        if !rows.is_empty() {
            let values: Vec<_> = rows.iter().flatten().map(Owned::value).collect();
            to.bulk(&insert, &values, &mut |_| Ok(()))?;
        }
        copied += rows.len();
        let Some(row) = rows.pop() else { return Ok(copied) };
        last = row;
    }
}
