//! The store's format version, and the migrations that lead to it.

use anyhow::{Context, ensure};

use xfer_proto::{Name, v1::Handoff};

use super::{
    database::{Bulk, Database, Result, Value::Int},
    open_tasks, people, rows,
};
use crate::mailbox::{Account, Task};

/// The number of migrations that each database has. A released one is never edited.
pub(super) const VERSION: usize = 3;

type Migrations = [&'static str; VERSION];

pub(super) const SQLITE: Migrations =
    [include_str!("sqlite/1.sql"), include_str!("sqlite/2.sql"), include_str!("sqlite/3.sql")];
pub(super) const POSTGRES: Migrations = [
    include_str!("postgres/1.sql"),
    include_str!("postgres/2.sql"),
    include_str!("postgres/3.sql"),
];

/// The version in the `format` table, which must exist.
pub(super) fn read(database: &mut (dyn Database + 'static)) -> Result<usize> {
    let versions = database.fetch("SELECT version FROM format", &[], |row| row.int())?;
    versions.first().copied().ok_or_else(super::database::unreadable)
}

pub(super) fn refuse_newer(version: usize) -> anyhow::Result<()> {
    ensure!(
        version <= VERSION,
        "the store has format {version}, and this xfer knows formats up to {VERSION}; upgrade xfer"
    );
    Ok(())
}

pub(super) fn require_current(database: &mut (dyn Database + 'static)) -> anyhow::Result<()> {
    let version = read(database).context("cannot read the source as an xfer store")?;
    refuse_newer(version)?;
    ensure!(version == VERSION, "the store has an older format; start receiver-svc on it once");
    Ok(())
}

/// Takes a store from `version` to the present one, inside the caller's transaction.
pub(super) fn migrate(
    database: &mut (dyn Database + 'static),
    version: usize,
    migrations: &Migrations,
    tokens: &[(Account, Name)],
) -> anyhow::Result<()> {
    refuse_newer(version)?;
    for (script, next) in migrations.iter().zip(1..).skip(version) {
        database.script(script)?;
        match next {
            2 => list_open_tasks(database)?,
            3 => people::name_old_mail(database, tokens)?,
            _ => {}
        }
        database.execute("UPDATE format SET version = ?1", &[Int(next)])?;
    }
    Ok(())
}

/// The part of the migration to format 2 that SQL cannot do, since it decodes headers.
fn list_open_tasks(database: &mut (dyn Database + 'static)) -> Result<()> {
    const PAGE: &str = "SELECT seq, sender, recipient, header FROM handoffs \
                        WHERE task = 1 AND seq > ?1 ORDER BY seq LIMIT 1000";
    let set_task = Bulk::update("handoffs", "seq, task");
    let mut after = 0;
    loop {
        let tasks = database.fetch(PAGE, &[Int(after)], |row| {
            let ends = (row.int()?, rows::read_name(row)?, rows::read_name(row)?);
            Ok((ends, rows::read_message::<Handoff>(row).unwrap_or_default().takes_replies()))
        })?;
        let Some(&((last, ..), _)) = tasks.last() else { return Ok(()) };
        after = last;
        open_tasks::add(database, tasks.iter().map(|&(ends, _)| ends))?;
        let from_the_web = tasks.iter().filter(|(_, takes_replies)| !takes_replies);
        let until_ack = Int(Task::OpenUntilAck as i64);
        database.write(&set_task, from_the_web.map(|&((seq, ..), _)| [Int(seq), until_ack]))?;
    }
}
