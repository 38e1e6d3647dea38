//! End-to-end tests of the real programs.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

/// Makes two tests of each `async fn(Store)`: one on SQLite and one on PostgreSQL.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                super::$test(xfer_tests::Store::Sqlite).await;
            })*
        }
        mod postgres {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
            async fn $test() {
                super::$test(xfer_tests::Store::Postgres).await;
            })*
        }
    };
}

mod access;
mod acks;
mod applying;
mod attached_files;
mod changes;
mod checkouts;
mod commands;
mod conversation;
mod crowding;
mod database;
mod delivery;
mod durability;
mod faults;
mod handlers;
mod history;
mod hook;
mod joining;
mod layouts;
mod library;
mod mcp;
mod names;
mod on_demand;
mod operations;
mod outages;
mod overload;
mod people;
mod pools;
mod readme;
mod refusals;
mod replicas;
mod scenes;
mod setup;
mod shares;
mod stamping;
mod store_files;
mod syncs;
mod task_commands;
mod threads;
mod tls;
mod uncommitted;
mod upgrade;
mod uploads;
mod workers;
mod worktrees;
