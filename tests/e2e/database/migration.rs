//! A migration shares the database with replicas that still run.

use std::time::Duration;

use tokio_postgres::Client;
use xfer_tests::{Postgres, Process, Run, program, scratch, until};

/// A store in format 1, and a connection to it.
async fn old_store(setting: &str) -> (String, Client) {
    let url = Postgres::shared_database().await;
    let dump = include_str!("../../fixtures/format-1.postgres.sql");
    let database = url.rsplit_once('/').unwrap().1;
    let setup = format!("{dump}; ALTER DATABASE {database} SET {setting}");
    Postgres::connect(&url).await.batch_execute(&setup).await.unwrap();
    let client = Postgres::connect(&url).await;
    (url, client)
}

async fn start_and_wait_for_a_lock(url: &str, home: &std::path::Path) -> Process {
    let mut receiver = program("receiver-svc", home);
    let receiver = receiver.args(["--store", url, "--listen", "unix:receiver.sock"]).start();
    let watcher = Postgres::connect(url).await;
    let sql = "SELECT 1 FROM pg_stat_activity \
               WHERE datname = current_database() AND wait_event_type = 'Lock'";
    until("the migration waits", async || !watcher.query(sql, &[]).await.unwrap().is_empty()).await;
    receiver
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn it_outlasts_the_databases_timeouts_and_the_receivers_own() {
    let (home, (url, older)) = (scratch(), old_store("lock_timeout = '1s'").await);
    older.batch_execute("BEGIN; SELECT FROM mailboxes FOR UPDATE").await.unwrap();
    let receiver = start_and_wait_for_a_lock(&url, home.path()).await;

    // Past the 15 s that any other statement gets.
    tokio::time::sleep(Duration::from_secs(16)).await;
    older.batch_execute("COMMIT").await.unwrap();

    receiver.stderr_with("listening");
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn it_tries_again_when_it_loses_a_deadlock() {
    let (home, (url, older)) = (scratch(), old_store("deadlock_timeout = '4s'").await);
    // Whichever looks for a deadlock first is the one to lose it.
    older.batch_execute("SET deadlock_timeout = '1h'; BEGIN; SELECT FROM handoffs").await.unwrap();
    let receiver = start_and_wait_for_a_lock(&url, home.path()).await;

    older.batch_execute("SELECT FROM mailboxes FOR UPDATE; COMMIT").await.unwrap();

    receiver.stderr_with("trying again");
    receiver.stderr_with("listening");
    let version: i64 = older.query_one("SELECT version FROM format", &[]).await.unwrap().get(0);
    assert!(version > 1);
}
