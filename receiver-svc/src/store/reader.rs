//! Look-ups that change nothing. They use their own connections, so mail never waits for them.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::sync::Semaphore;
use xfer_proto::{
    HandoffId, Name,
    v1::{AgentStatus, HandoffStatus},
};

use super::{
    history::{self, Filter},
    rows::{self, MAILBOX, UNFINISHED},
    session::{
        Result, Session,
        Value::{Int, Text},
    },
    transaction::Tables,
};
use crate::{
    mailbox::{Record, StoreError, Transaction},
    moment::Moment,
};

const CONNECTIONS: usize = 4;

pub(super) type Connect = Box<dyn Fn() -> Result<Box<dyn Session>> + Send + Sync>;

pub(crate) struct Reader {
    connect: Connect,
    idle: Mutex<Vec<Tables>>,
    turns: Arc<Semaphore>,
}

pub(crate) struct Backlog {
    pub(crate) handoffs: i64,
    pub(crate) oldest: Duration,
}

impl Reader {
    pub(super) fn new(connect: Connect) -> Arc<Self> {
        Arc::new(Self {
            connect,
            idle: Mutex::default(),
            turns: Semaphore::new(CONNECTIONS).into(),
        })
    }

    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut Tables, Moment) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reader, turn) = (Arc::clone(self), Arc::clone(&self.turns).acquire_owned().await);
        let reading = tokio::task::spawn_blocking(move || {
            let idle = || reader.idle.lock().unwrap_or_else(PoisonError::into_inner);
            let tables = idle().pop();
            let mut tables = tables.map_or_else(|| (reader.connect)().map(Tables::new), Ok)?;
            let found = tables.session.now().and_then(|now| read(&mut tables, now));
            idle().push(tables);
            drop(turn);
            found
        });
        reading.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    pub(crate) async fn record(self: &Arc<Self>, id: HandoffId) -> Result<Option<Record>> {
        self.read(move |tables, _| Ok(tables.records(&[id])?.pop())).await
    }

    /// The status of `id`, unless `may_see` hides it.
    pub(crate) async fn handoff(
        self: &Arc<Self>,
        id: HandoffId,
        with_document: bool,
        may_see: impl FnOnce(&Record) -> bool + Send + 'static,
    ) -> Result<Option<HandoffStatus>> {
        self.read(move |tables, now| {
            let Some(record) = tables.records(&[id])?.pop().filter(may_see) else {
                return Ok(None);
            };
            let mut contents = if with_document {
                tables.contents(&[record.seq])?
            } else {
                let sql = "SELECT header FROM handoffs WHERE seq = ?1";
                tables.session.fetch(sql, &[Int(record.seq)], rows::read_header)?
            };
            Ok(contents.pop().map(|content| record.into_status(content, now)))
        })
        .await
    }

    /// Up to `limit` handoffs, newest first, each with its key.
    pub(crate) async fn history(
        self: &Arc<Self>,
        filter: Filter,
        limit: usize,
    ) -> Result<Vec<(i64, HandoffStatus)>> {
        self.read(move |tables, now| history::search(tables.session.as_mut(), &filter, limit, now))
            .await
    }

    /// Up to `limit` agents whose names sort after `after`, or `only` one, without checkouts.
    pub(crate) async fn agents(
        self: &Arc<Self>,
        after: Option<Name>,
        only: Option<Name>,
        limit: u32,
    ) -> Result<Vec<(Name, AgentStatus)>> {
        self.read(move |tables, now| {
            let live = tables.live_replicas(now)?;
            let test = if only.is_some() { "=" } else { ">" };
            let sql = format!(
                "SELECT {MAILBOX}, profile FROM mailboxes JOIN agents USING (name) \
                 WHERE name {test} ?1 ORDER BY name LIMIT ?2"
            );
            let params =
                [Text(only.as_deref().or(after.as_deref()).unwrap_or_default()), Int(limit.into())];
            tables.session.fetch(&sql, &params, |row| {
                let mailbox = rows::read_mailbox(row)?;
                let online = mailbox.hold.is_some_and(|hold| live.contains(&hold.id.replica));
                let status = AgentStatus {
                    agent: Some(rows::read_message(row)?),
                    online,
                    last_seen_at: Some(if online { now } else { mailbox.last_seen }.into()),
                    waiting: mailbox.waiting,
                    ..Default::default()
                };
                Ok((mailbox.name, status))
            })
        })
        .await
    }

    pub(crate) async fn names(self: &Arc<Self>) -> Result<Vec<Name>> {
        self.read(|tables, _| {
            tables.session.fetch("SELECT name FROM mailboxes", &[], rows::read_name)
        })
        .await
    }

    pub(crate) async fn backlog(self: &Arc<Self>) -> Result<Backlog> {
        self.read(|tables, now| {
            let sql = format!(
                "SELECT waiting, coalesce((SELECT accepted_at FROM handoffs \
                     WHERE {UNFINISHED} AND recipient = name ORDER BY position LIMIT 1), ?1) \
                 FROM mailboxes WHERE waiting > 0"
            );
            let mailboxes = tables
                .session
                .fetch(&sql, &[Int(now.0)], |row| Ok((row.int::<i64>()?, Moment(row.int()?))))?;
            Ok(Backlog {
                handoffs: mailboxes.iter().map(|(waiting, _)| waiting).sum(),
                oldest: mailboxes
                    .iter()
                    .map(|&(_, first)| now.since(first))
                    .max()
                    .unwrap_or_default(),
            })
        })
        .await
    }
}
