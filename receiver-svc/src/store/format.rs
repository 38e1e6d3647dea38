//! The store's format version, and the migrations that lead to it.

use anyhow::{Context, ensure};

use super::session::{Result, Session, Value::Int};

/// The number of migrations that each database has. A released one is never edited.
pub(super) const VERSION: usize = 1;

type Migrations = [&'static str; VERSION];

pub(super) const SQLITE: Migrations = [include_str!("sqlite/1.sql")];
pub(super) const POSTGRES: Migrations = [include_str!("postgres/1.sql")];

/// The version in the `format` table, which must exist.
pub(super) fn read(session: &mut (dyn Session + 'static)) -> Result<usize> {
    let versions = session.fetch("SELECT version FROM format", &[], |row| row.int())?;
    versions.first().copied().ok_or_else(super::session::unreadable)
}

pub(super) fn refuse_newer(version: usize) -> anyhow::Result<()> {
    ensure!(
        version <= VERSION,
        "the store has format {version}, and this xfer knows formats up to {VERSION}; upgrade xfer"
    );
    Ok(())
}

pub(super) fn require_current(session: &mut (dyn Session + 'static)) -> anyhow::Result<()> {
    let version = read(session).context("cannot read the source as an xfer store")?;
    refuse_newer(version)?;
    ensure!(version == VERSION, "the store has an older format; start receiver-svc on it once");
    Ok(())
}

/// Takes a store from `version` to the present one, inside the caller's transaction.
pub(super) fn migrate(
    session: &mut (dyn Session + 'static),
    version: usize,
    migrations: &Migrations,
) -> anyhow::Result<()> {
    refuse_newer(version)?;
    for (script, next) in migrations.iter().zip(1..).skip(version) {
        session.script(script)?;
        session.execute("UPDATE format SET version = ?1", &[Int(next)])?;
    }
    Ok(())
}
