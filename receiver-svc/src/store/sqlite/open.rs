//! Opens the SQLite store. One that is in use, foreign, newer or damaged is refused, untouched.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use svc_base::home;

use super::{
    checkpoints::Checkpoints,
    database::{PAGE_BYTES, Sqlite},
    disk::Disk,
};
use crate::mailbox::Account;
use crate::{
    mailbox::StoreError,
    store::{
        database::{Database, Result},
        format,
    },
};
use xfer_proto::Name;

/// "xfer" in ASCII, in the file's header.
const APPLICATION_ID: i64 = 0x7866_6572;
/// Documents pass through it once, so a larger one only cycles through colder memory.
const CACHE_KIB: u64 = 8 << 10;
/// A larger store would hold up the start; its damage is reported when it is read.
const CHECK_WHOLE_BYTES: u64 = 256 << 20;

/// How to open a store for writing.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// This and the backup apply to SQLite alone.
    pub(crate) max_bytes: u64,
    pub(crate) backup_before_migrating: bool,
    /// Each token's account and person, by which a migration gives old mail its person.
    pub(crate) tokens: Vec<(Account, Name)>,
}

pub(in crate::store) fn open_for_writing(path: &Path, options: &Options) -> anyhow::Result<Sqlite> {
    open(path, options).with_context(|| format!("cannot open the store {}", path.display()))
}

pub(in crate::store) fn open_for_reading(path: &Path) -> Result<Sqlite> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn connect(path: &Path, access: OpenFlags) -> Result<Sqlite> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement is planned anew for each value that a partial index might fit.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(Sqlite { checkpoints: None, connection, disk: None })
}

fn open(path: &Path, options: &Options) -> anyhow::Result<Sqlite> {
    let mut disk = Disk::claim(path, options.max_bytes)?;
    let mut store = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // Closing a store that was refused must not write its log back into it.
    store.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version = inspect(&mut store)?;
    store.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    let log_bytes = disk.margin()? / 2;
    store.script(&format!(
        "PRAGMA page_size = {PAGE_BYTES};
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA cache_size = -{CACHE_KIB};
         PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = {};
         PRAGMA journal_size_limit = {};",
        log_bytes / PAGE_BYTES,
        4 * log_bytes,
    ))?;
    let journal: String =
        store.connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    ensure!(journal == "wal", "its file system cannot hold a write-ahead log; use a local disk");

    if options.backup_before_migrating && (1..format::VERSION).contains(&version) {
        back_up(&store, path, version).context("cannot back it up before migrating it")?;
    }
    store.begin()?;
    if version == 0 {
        store.script(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
    }
    format::migrate(&mut store, version, &format::SQLITE, &options.tokens)?;
    store.commit()?;
    disk.mark_created()?;
    let Sqlite { connection, .. } = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    store.checkpoints = Some(Checkpoints::start(connection, Arc::clone(&disk.file))?);
    store.disk = Some(disk);
    Ok(store)
}

/// Copies the store to a file beside it that is named for its format, such as `xfer.db.format-1`.
fn back_up(store: &Sqlite, path: &Path, version: usize) -> anyhow::Result<()> {
    let copy = tempfile::NamedTempFile::new_in(home::create_parent(path)?)?;
    let name = copy.path().to_str().context("its path is not UTF-8")?;
    store.connection.execute("VACUUM INTO ?1", [name])?;
    copy.as_file().sync_all()?;
    copy.persist(path.with_added_extension(format!("format-{version}")))?;
    Ok(())
}

/// Returns the format version, which is zero for a new store.
fn inspect(store: &mut Sqlite) -> anyhow::Result<usize> {
    if store.number("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(0);
    }
    ensure!(
        store.number("PRAGMA application_id")? == APPLICATION_ID,
        "it is another program's database"
    );
    let version = format::read(store)?;
    format::refuse_newer(version)?;
    if store.number("PRAGMA page_count")?.cast_unsigned() * PAGE_BYTES <= CHECK_WHOLE_BYTES {
        let check = store.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
        let verdict: String = check.map_err(StoreError::from)?;
        ensure!(verdict == "ok", StoreError::Damaged(xfer_proto::text::fold(&verdict)));
    }
    Ok(version)
}
