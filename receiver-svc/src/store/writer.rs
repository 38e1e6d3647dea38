//! The one connection of a replica that writes: its transactions, and its signs of life.

use std::{mem, sync::Arc, time::Duration};

use xfer_proto::Name;

use super::{
    cache::Cache,
    database::{Bulk, Database, Result, Value::Text},
    replicas, rows, save,
    transaction::Tables,
};
use crate::{
    clock::{Clock, Now, SteadyTime},
    mailbox::{Mailbox, MailboxChange, ReplicaId, Role, Room, Transaction, Writes},
    moment::Moment,
};

/// How long after its last sign of life a replica counts as dead, and its streams as broken.
const SILENCE: Duration = Duration::from_secs(15);

statements! {
    REVISIONS = Bulk::by_key("SELECT name, revision FROM mailboxes", "name");
}

pub(crate) struct Writer {
    tables: Tables,
    clock: Arc<dyn Clock>,
    time: SteadyTime,
    saved_skew: Duration,
    started: Moment,
    replica: ReplicaId,
    is_shared: bool,
    /// The replicas that were alive at the last sign of life.
    peers: Vec<ReplicaId>,
}

impl Writer {
    pub(super) fn new(
        database: Box<dyn Database>,
        replica: ReplicaId,
        is_shared: bool,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let (tables, (time, saved_skew, started, peers)) =
            (Tables::new(database), Default::default());
        let mut writer =
            Self { tables, clock, time, saved_skew, started, replica, is_shared, peers };
        if !is_shared {
            // A store that is not shared has one replica, which is alive until the next one starts.
            // These commits also sync whatever a killed receiver wrote but never got to sync.
            let (database, for_ever) = (writer.tables.database.as_mut(), Moment(i64::MAX));
            replicas::remove_dead(database, for_ever)?;
            replicas::keep_alive(database, replica, for_ever)?;
        }
        writer.share_skew()?;
        writer.started = writer.read_time(Database::now)?.steady;
        writer.show_life()?;
        Ok(writer)
    }

    pub(crate) fn replica(&self) -> ReplicaId {
        self.replica
    }

    /// In steady time.
    pub(crate) fn started(&self) -> Moment {
        self.started
    }

    /// Whether other replicas may write too.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether a shared store's disk is full. It has no reserve, as SQLite has, so even deliveries
    /// and acks may fail while transactions that write nothing go through.
    pub(crate) fn is_stalled(&mut self) -> bool {
        self.is_shared && matches!(self.tables.database.room(), Ok(Room::DiskFull))
    }

    /// Runs `rules` in a transaction, then saves and syncs the changes that they made.
    pub(crate) fn transact<T>(
        &mut self,
        rules: impl FnOnce(&mut dyn Transaction, Now) -> Result<(Writes, T)>,
    ) -> Result<(Writes, T)> {
        let outcome = self.read_time(Database::begin).and_then(|now| {
            let (mut writes, outcome) = rules(&mut self.tables, now)?;
            save::save(self.tables.database.as_mut(), &mut writes)?;
            self.announce(&writes)?;
            self.tables.database.commit()?;
            Ok((writes, outcome))
        });
        match &outcome {
            Ok((writes, _)) => self.tables.cache.apply(writes, self.is_shared),
            Err(_) => {
                self.tables.database.rollback();
                self.tables.cache = Cache::default();
            }
        }
        outcome
    }

    fn read_time(
        &mut self,
        ask: fn(&mut (dyn Database + 'static)) -> Result<Moment>,
    ) -> Result<Now> {
        let before = self.clock.monotonic();
        let wall = self.clock.wall(ask(self.tables.database.as_mut())?);
        Ok(self.time.read(wall, before, self.clock.monotonic()))
    }

    /// Mail for subscribers on this replica concerns no other. Leaving it out spares the busiest
    /// case the database's global notification lock.
    fn announce(&mut self, writes: &Writes) -> Result<()> {
        if !self.is_shared {
            return Ok(());
        }
        let is_only_here = |mailbox: &Mailbox| {
            let mut consumers = mailbox.consumers.iter();
            !mailbox.consumers.is_empty()
                && consumers.all(|consumer| {
                    consumer.role != Role::Watcher
                        && consumer.stream().is_some_and(|stream| stream.replica == self.replica)
                })
        };
        let concerns_others = |change: &&MailboxChange| {
            let mut sides = [&change.before, &change.after].into_iter();
            change.has_news || !sides.all(|side| side.as_ref().is_some_and(is_only_here))
        };
        let names: Vec<Name> =
            writes.mailboxes.iter().filter(concerns_others).map(|c| c.name).collect();
        self.tables.database.announce(&names)
    }

    /// The revisions of those of `names` that exist, without locking them.
    pub(crate) fn revisions(&mut self, names: &[Name]) -> Result<Vec<(Name, i64)>> {
        let names = names.iter().map(|name| Text(name));
        self.tables
            .database
            .fetch_each(&REVISIONS, names, |row| Ok((rows::read_name(row)?, row.int()?)))
    }

    /// The mailboxes that a session's keeper may hold, without locking them.
    pub(crate) fn kept_mailboxes(&mut self) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM mailboxes WHERE watcher <> 0 AND length(consumers) > 0";
        self.tables.database.fetch(sql, &[], rows::read_name)
    }

    /// To be called every few seconds. Returns whether another replica has gone since the last call.
    pub(crate) fn show_life(&mut self) -> Result<bool> {
        let now = self.read_time(Database::now)?;
        if self.is_shared || self.time.skew != self.saved_skew {
            self.share_skew()?;
        }
        if !self.is_shared {
            return Ok(false);
        }
        let database = self.tables.database.as_mut();
        replicas::keep_alive(database, self.replica, now.steady.plus(SILENCE))?;
        let before = mem::replace(&mut self.peers, replicas::live(database, now.wall)?);
        let has_lost_one = before.iter().any(|replica| !self.peers.contains(replica));
        if has_lost_one || before.is_empty() {
            replicas::remove_dead(database, now.steady)?;
        }
        self.tables.cache.live_replicas.clone_from(&self.peers);
        // Other replicas change it too. Read here, it costs no send a round trip.
        let accounts: Vec<_> = self.tables.cache.usage.keys().copied().collect();
        self.tables.read_usage(&accounts)?;
        Ok(has_lost_one)
    }

    fn share_skew(&mut self) -> Result<()> {
        self.saved_skew = replicas::share_skew(self.tables.database.as_mut(), self.time.skew)?;
        self.time.skew = self.saved_skew;
        Ok(())
    }

    /// Tells other replicas at once that this one's streams have ended.
    pub(crate) fn sign_off(&mut self) -> Result<()> {
        replicas::remove(self.tables.database.as_mut(), self.replica)
    }
}
