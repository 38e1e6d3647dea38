//! Look-ups that change nothing. They use their own connections, so mail never waits for them.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use svc_base::{Budget, Person};
use xfer_proto::{
    HandoffId, Name,
    v1::{AgentStatus, HandoffStatus, Running, SessionStatus, State},
};

use super::{
    database::{
        Bulk, Database, Result,
        Value::{Int, Text},
    },
    history::{self, Filter},
    replicas,
    rows::{self, MAILBOX, RECORD, UNFINISHED},
    transaction::Tables,
};
use crate::{
    clock::Clock,
    mailbox::{Record, Role, StoreError, StreamId, Transaction, UploadId},
    moment::Moment,
};

/// How many look-ups one person may run at once, each on a connection of its own.
const CONNECTIONS: usize = 4;

statements! {
    STATUSES = Bulk::by_key(&format!("SELECT {RECORD}, header FROM handoffs"), "id");
    MAILBOXES = Bulk::by_key(&format!("SELECT {MAILBOX} FROM mailboxes"), "name");
}

pub(super) type Connect = Box<dyn Fn() -> Result<Box<dyn Database>> + Send + Sync>;

pub(crate) struct Reader {
    connect: Connect,
    clock: Arc<dyn Clock>,
    idle: Mutex<Vec<Tables>>,
    turns: Budget,
}

pub(crate) struct Backlog {
    pub(crate) handoffs: i64,
    pub(crate) oldest: Duration,
}

impl Reader {
    pub(super) fn new(connect: Connect, clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self { connect, clock, idle: Mutex::default(), turns: Budget::new(CONNECTIONS) })
    }

    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut Tables, Moment) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reader, turn) = (Arc::clone(self), self.turns.reserve(Person::current(), 1).await);
        let reading = tokio::task::spawn_blocking(move || {
            let idle = || reader.idle.lock().unwrap_or_else(PoisonError::into_inner);
            let tables = idle().pop();
            let mut tables = tables.map_or_else(|| (reader.connect)().map(Tables::new), Ok)?;
            let found =
                tables.database.now().and_then(|now| read(&mut tables, reader.clock.wall(now)));
            idle().push(tables);
            found.map(|found| (found, turn))
        });
        let (found, _turn) =
            reading.await.map_err(|error| StoreError::Unavailable(error.to_string()))??;
        // Encoding a long page keeps this thread busy. Yielding within the turn makes the runtime
        // look at its sockets between pages, so that others' calls do not wait for dozens of them.
        tokio::task::yield_now().await;
        Ok(found)
    }

    /// Those of `ids` that exist, in any order.
    pub(crate) async fn records(self: &Arc<Self>, ids: Vec<HandoffId>) -> Result<Vec<Record>> {
        self.read(move |tables, _| tables.records(&ids)).await
    }

    /// Those of `ids` that exist, without documents, in any order.
    pub(crate) async fn statuses(
        self: &Arc<Self>,
        ids: Vec<HandoffId>,
    ) -> Result<Vec<(Record, HandoffStatus)>> {
        self.read(move |tables, now| {
            let (database, ids) = (tables.database.as_mut(), ids.iter().map(|id| Text(id)));
            let found = database.fetch_each(&STATUSES, ids, |row| rows::read_status(row, now))?;
            with_running(database, found)
        })
        .await
    }

    /// The status of `record`, with its document.
    pub(crate) async fn with_document(self: &Arc<Self>, record: Record) -> Result<HandoffStatus> {
        self.read(move |tables, now| {
            let content = tables.contents(&[record.seq])?.pop().flatten();
            let damaged =
                || StoreError::Damaged(format!("handoff {} fails its checksum", record.id));
            let content = content.ok_or_else(damaged)?;
            Ok(record.into_status(content, now))
        })
        .await
    }

    /// None once retention has dropped it.
    pub(crate) async fn chunk(
        self: &Arc<Self>,
        upload: UploadId,
        number: u64,
    ) -> Result<Option<Bytes>> {
        self.read(move |tables, _| {
            let sql = "SELECT checksum, body FROM chunks WHERE upload = ?1 AND number = ?2";
            let mut found =
                tables.database.fetch(sql, &[Int(upload.0), Int(number.cast_signed())], |row| {
                    let (sum, body) = (row.int::<i64>()?, row.bytes()?);
                    if sum != rows::checksum(&[], body) {
                        return Err(StoreError::Damaged(
                            "an attachment fails its checksum".to_owned(),
                        ));
                    }
                    Ok(Bytes::copy_from_slice(body))
                })?;
            Ok(found.pop())
        })
        .await
    }

    /// How many handoffs have ever come for `name`.
    pub(crate) async fn arrivals(self: &Arc<Self>, name: Name) -> Result<u64> {
        self.read(move |tables, _| {
            let sql = "SELECT arrivals FROM mailboxes WHERE name = ?1";
            Ok(tables
                .database
                .fetch(sql, &[Text(&name)], |row| row.int())?
                .pop()
                .unwrap_or_default())
        })
        .await
    }

    /// Up to `limit` handoffs, newest first.
    pub(crate) async fn history(
        self: &Arc<Self>,
        filter: Filter,
        limit: usize,
    ) -> Result<Vec<(Record, HandoffStatus)>> {
        self.read(move |tables, now| {
            let found = history::search(tables.database.as_mut(), &filter, limit, now)?;
            with_running(tables.database.as_mut(), found)
        })
        .await
    }

    /// Up to `limit` agents whose names sort after `after`, or `only` one, without checkouts.
    /// `person` is who asks.
    pub(crate) async fn agents(
        self: &Arc<Self>,
        after: Option<Name>,
        only: Option<Name>,
        limit: u32,
        person: Name,
    ) -> Result<Vec<(Name, AgentStatus)>> {
        self.read(move |tables, now| {
            let live = replicas::live(tables.database.as_mut(), now)?;
            let test = if only.is_some() { "=" } else { ">" };
            let sql = format!(
                "SELECT {MAILBOX}, profile FROM mailboxes JOIN agents USING (name) \
                 WHERE name {test} ?1 ORDER BY name LIMIT ?2"
            );
            let params =
                [Text(only.as_deref().or(after.as_deref()).unwrap_or_default()), Int(limit.into())];
            tables.database.fetch(&sql, &params, |row| {
                let mailbox = rows::read_mailbox(row)?;
                let is_live = |stream: StreamId| live.contains(&stream.replica);
                let subscribers =
                    || mailbox.subscribers().filter(|s| s.stream().is_some_and(is_live));
                let activity = subscribers().next().map(|subscriber| subscriber.activity);
                let other_person = mailbox.session.as_ref().is_some_and(|it| it.person != person);
                let session = mailbox.attendance.status.clone().map(|status| match activity {
                    None => SessionStatus { runtime: status.runtime, ..SessionStatus::default() },
                    Some(_) => status,
                });
                let status = AgentStatus {
                    session,
                    other_person,
                    agent: Some(rows::read_message(row)?),
                    online: activity.is_some(),
                    last_seen_at: Some(
                        if activity.is_some() { now } else { mailbox.last_seen }.into(),
                    ),
                    waiting: mailbox.waiting,
                    held: mailbox.held_mail(),
                    paused: subscribers().filter_map(|s| Some(s.pause()?.shown.clone())).collect(),
                    activity: activity.unwrap_or_default().into(),
                    pool_size: subscribers().filter(|s| s.role == Role::PoolMember).count() as u32,
                };
                Ok((mailbox.name, status))
            })
        })
        .await
    }

    /// The mailboxes that a session of `person` was the last to read.
    pub(crate) async fn sessions_of(self: &Arc<Self>, person: Name) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM mailboxes WHERE session_person = ?1";
        self.read(move |tables, _| tables.database.fetch(sql, &[Text(&person)], rows::read_name))
            .await
    }

    /// Runs `work` on every name, off the async threads.
    pub(crate) async fn with_names<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&[Name]) -> T + Send + 'static,
    ) -> Result<T> {
        let sql = "SELECT name FROM mailboxes";
        self.read(|tables, _| Ok(work(&tables.database.fetch(sql, &[], rows::read_name)?))).await
    }

    pub(crate) async fn backlog(self: &Arc<Self>) -> Result<Backlog> {
        self.read(|tables, now| {
            let sql = format!(
                "SELECT waiting, coalesce((SELECT accepted_at FROM handoffs \
                     WHERE {UNFINISHED} AND recipient = name AND position > 0 AND is_held = 0 \
                     ORDER BY position LIMIT 1), ?1) \
                 FROM mailboxes WHERE waiting > 0"
            );
            let mailboxes = tables
                .database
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

/// Says of each handoff that a member is working on who that is.
fn with_running(
    database: &mut (dyn Database + 'static),
    mut found: Vec<(Record, HandoffStatus)>,
) -> Result<Vec<(Record, HandoffStatus)>> {
    let is_out = |status: &HandoffStatus| status.state() == State::Delivered;
    let out = found.iter().filter(|(_, status)| is_out(status));
    let names: BTreeSet<Name> = out.map(|(record, _)| record.recipient).collect();
    let names = names.iter().map(|name| Text(name));
    for mailbox in database.fetch_each(&MAILBOXES, names, rows::read_mailbox)? {
        for (record, status) in &mut found {
            if record.recipient == mailbox.name && is_out(status) {
                let lessee = mailbox.lessee(record.position).filter(|it| it.stream().is_some());
                status.running = lessee.and_then(|it| it.member.as_deref()).map(|member| Running {
                    member: member.to_owned(),
                    since: Some(record.changed_at.into()),
                });
            }
        }
    }
    Ok(found)
}
