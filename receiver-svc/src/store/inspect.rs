//! Lets a test see the whole store.

use std::{collections::BTreeMap, sync::Arc};

use xfer_proto::{
    Name,
    v1::{Agent, Handoff, NoticeKind, handoff::Origin},
};

use super::{
    Location, Reader,
    database::{Database, Result},
    rows::{self, ACCOUNT, MAILBOX, RECORD},
};
use crate::mailbox::{Account, Mailbox, Record, Transaction, Usage};

#[derive(Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) mailboxes: Vec<Mailbox>,
    pub(crate) agents: Vec<(Name, Agent)>,
    pub(crate) records: Vec<Record>,
    /// The keys of the handoffs that have their documents.
    pub(crate) documents: Vec<i64>,
    /// The keys of the notices that tell of a failure.
    pub(crate) failures: Vec<i64>,
    pub(crate) usage: BTreeMap<Account, Usage>,
    /// The keys of the uploads in progress, and of each chunk's upload.
    pub(crate) uploads: Vec<i64>,
    pub(crate) chunks: Vec<i64>,
}

fn mailboxes(database: &mut (dyn Database + 'static)) -> Result<Vec<Mailbox>> {
    database.fetch(
        &format!("SELECT {MAILBOX} FROM mailboxes ORDER BY name"),
        &[],
        rows::read_mailbox,
    )
}

impl Reader {
    pub(crate) async fn mailboxes(self: &Arc<Self>) -> Vec<Mailbox> {
        self.read(|tables, _| mailboxes(tables.database.as_mut())).await.unwrap()
    }

    pub(crate) async fn snapshot(self: &Arc<Self>) -> Snapshot {
        let reading = self.read(|tables, _| {
            let database = &mut tables.database;
            database.begin_snapshot()?;
            let mut keys = |sql| database.fetch(sql, &[], |row| row.int());
            let documents = keys("SELECT seq FROM documents ORDER BY seq")?;
            let uploads = keys("SELECT id FROM uploads ORDER BY id")?;
            let chunks = keys("SELECT upload FROM chunks ORDER BY upload")?;
            let mailboxes = mailboxes(database.as_mut())?;
            let sql = format!("SELECT {RECORD} FROM handoffs ORDER BY seq");
            let records = database.fetch(&sql, &[], rows::read_record)?;
            let usage = database.fetch(
                &format!("SELECT {ACCOUNT} FROM accounts"),
                &[],
                rows::read_usage,
            )?;
            let sql = "SELECT seq, header FROM handoffs WHERE position < 0 ORDER BY seq";
            let failures = database.fetch(sql, &[], |row| {
                let (seq, origin) = (row.int()?, rows::read_message::<Handoff>(row)?.origin);
                let is_failure =
                    matches!(origin, Some(Origin::Notice(it)) if it.kind() == NoticeKind::Failed);
                Ok(is_failure.then_some(seq))
            })?;
            let failures = failures.into_iter().flatten().collect();
            let mut agents =
                tables.agents(&mailboxes.iter().map(|m| m.name).collect::<Vec<_>>())?;
            agents.sort_by_key(|&(name, _)| name);
            tables.database.rollback();
            let usage = usage.into_iter().filter(|(_, usage)| *usage != Usage::default()).collect();
            Ok(Snapshot { mailboxes, agents, records, documents, failures, usage, uploads, chunks })
        });
        reading.await.unwrap()
    }
}

impl Location {
    /// Runs `sql` behind the engine's back.
    pub(crate) async fn tamper(&self, sql: &str) {
        let (location, sql) = (self.clone(), sql.to_owned());
        let running = tokio::task::spawn_blocking(move || match &location {
            Self::Sqlite(path) => {
                rusqlite::Connection::open(path).unwrap().execute_batch(&sql).unwrap()
            }
            Self::Postgres(_) => location.open_for_reading().unwrap().script(&sql).unwrap(),
        });
        running.await.unwrap();
    }
}
