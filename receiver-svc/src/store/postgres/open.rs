//! Opens the PostgreSQL store, and brings its format up to date while other replicas run.

use std::{sync::Arc, time::Duration};

use anyhow::Context;

use super::{Server, database::Postgres, link::ANSWER_TIMEOUT};
use crate::{
    mailbox::{ReplicaId, StoreError},
    store::{
        Options,
        database::{Database, Result},
        format,
    },
};

/// A large store takes as long as it takes. The key of the lock is "xfer" in ASCII.
const TAKE_TURN_TO_MIGRATE: &str = "
    SET LOCAL statement_timeout = 0;
    SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(2019976562)";
/// A migration takes its locks in another order than a running replica, and can lose a deadlock.
const MIGRATION_ATTEMPTS: usize = 20;

pub(in crate::store) fn open_for_reading(server: &Arc<Server>) -> Result<Postgres> {
    Postgres::connect(server, None)
}

pub(in crate::store) fn open_for_writing(
    server: &Arc<Server>,
    replica: ReplicaId,
    options: &Options,
) -> anyhow::Result<Postgres> {
    let mut database =
        Postgres::connect(server, Some(replica)).context("cannot connect to PostgreSQL")?;
    database.answer_timeout = Duration::MAX;
    let mut retries = 1..MIGRATION_ATTEMPTS;
    while let Err(error) = migrate(&mut database, options) {
        if !matches!(error.downcast_ref(), Some(StoreError::Contended)) || retries.next().is_none()
        {
            return Err(error.context("cannot prepare the database"));
        }
        tracing::info!("the migration gave way to another replica; trying again");
        database.rollback();
    }
    database.answer_timeout = ANSWER_TIMEOUT;
    Ok(database)
}

fn migrate(database: &mut Postgres, options: &Options) -> anyhow::Result<()> {
    database.begin()?;
    database.script(TAKE_TURN_TO_MIGRATE)?;
    let sql = "SELECT count(*) FROM pg_tables \
               WHERE schemaname = current_schema() AND tablename = 'format'";
    let version = if database.numbers(sql, &[])? == [0] { 0 } else { format::read(database)? };
    format::migrate(database, version, &format::POSTGRES, &options.tokens)?;
    Ok(database.commit()?)
}
