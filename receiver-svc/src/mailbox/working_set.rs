//! The rows that one transaction has read, with the changes that the rules have made to them.

use std::{
    collections::{BTreeMap, hash_map},
    sync::Arc,
};

use foldhash::HashMap;
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, Handoff, NoticeKind},
};

use super::{
    consumer::ReplicaId,
    content::Content,
    error::StoreError,
    model::{Account, Limits, Mailbox, Session, Usage},
    needs::Needs,
    record::Record,
    storage::{Consents, MailboxChange, Room, Transaction, Writes},
};
use crate::{clock::Now, moment::Moment};

const UNDECLARED: &str = "a rule declares the mailboxes that it needs";

/// What the rules need to know that is not in the store.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) now: Now,
    pub(crate) limits: Limits,
    pub(crate) replica: ReplicaId,
    /// When this replica started, in steady time.
    pub(crate) started: Moment,
    /// Whether this replica's stream of that number is open.
    pub(crate) is_open: &'a dyn Fn(i64) -> bool,
}

/// A record's place in its working set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(usize);

struct Entry {
    record: Record,
    /// Set if this transaction accepted it.
    content: Option<Arc<Content>>,
    was_open: bool,
    had_notes: bool,
    is_changed: bool,
}

struct Locked {
    change: MailboxChange,
    agent: Option<Arc<Agent>>,
    is_agent_changed: bool,
    accepted: Vec<Key>,
}

pub(crate) struct WorkingSet<'a> {
    pub(super) store: &'a mut dyn Transaction,
    pub(super) context: Context<'a>,
    pub(super) room: Option<Room>,
    pub(super) usage: BTreeMap<Account, Usage>,
    /// Tasks whose outcome has changed, with the notice that each calls for.
    pub(super) outcomes: Vec<(Key, Option<NoticeKind>)>,
    /// Who wrote the reason of each task that was rejected or stalled here, which its notice quotes.
    pub(super) reason_by: HashMap<HandoffId, Name>,
    /// The notices of stalls that have ended, with their mailboxes.
    pub(super) stale_notices: Vec<(Name, HandoffId)>,
    pub(super) consents: HashMap<Session, Arc<Consents>>,
    mailboxes: HashMap<Name, Locked>,
    keys: HashMap<HandoffId, Key>,
    entries: Vec<Entry>,
    replies: HashMap<HandoffId, Vec<Key>>,
    bytes_read: u64,
}

impl<'a> WorkingSet<'a> {
    pub(crate) fn new(store: &'a mut dyn Transaction, context: Context<'a>) -> Self {
        let (usage, outcomes, mailboxes, keys, entries, replies) = Default::default();
        let (room, bytes_read, reason_by, stale_notices, consents) = Default::default();
        Self {
            store,
            context,
            room,
            usage,
            outcomes,
            reason_by,
            stale_notices,
            consents,
            mailboxes,
            keys,
            entries,
            replies,
            bytes_read,
        }
    }

    pub(crate) fn now(&self) -> Now {
        self.context.now
    }

    /// Refuses all new mail in this transaction.
    pub(crate) fn assume_disk_full(&mut self) {
        self.room = Some(Room::DiskFull);
    }

    /// The size of the documents that have been fetched from the store.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Locks before it reads records, so that those of a locked mailbox are current.
    pub(crate) fn load(&mut self, needs: &Needs) -> Result<(), StoreError> {
        let names = self.lock(needs.names.clone())?;
        let mut agents = needs.agents.clone();
        agents.sort_unstable();
        agents.dedup();
        agents.retain(|&name| self.mailbox(name).is_some());
        for (name, agent) in self.store.agents(&agents)? {
            self.locked(name).agent.get_or_insert(agent.into());
        }
        self.keys.reserve(needs.ids.len());
        self.entries.reserve(needs.ids.len());
        for record in self.store.records(&needs.ids)? {
            self.adopt(record);
        }
        let mut parents = needs.replies_to.clone();
        parents.retain(|&id| self.replies.insert(id, Vec::new()).is_none());
        for record in self.store.replies(&parents)? {
            let (parent, key) = (record.reply_to, self.adopt(record));
            self.add_reply(parent, key);
        }
        self.end_lapsed_consumers(&names)
    }

    /// Returns the mailboxes that exist and were not locked before.
    fn lock(&mut self, mut names: Vec<Name>) -> Result<Vec<Name>, StoreError> {
        names.retain(|&name| match self.mailboxes.entry(name) {
            hash_map::Entry::Occupied(_) => false,
            hash_map::Entry::Vacant(vacant) => {
                let change = MailboxChange { name, before: None, after: None, has_news: false };
                let accepted = Vec::new();
                vacant.insert(Locked { change, agent: None, is_agent_changed: false, accepted });
                true
            }
        });
        let found = self.store.lock_mailboxes(&names)?.into_iter().map(|mailbox| {
            let change = &mut self.locked(mailbox.name).change;
            (change.before, change.after) = (Some(mailbox.clone()), Some(mailbox));
            change.name
        });
        Ok(found.collect())
    }

    fn locked(&mut self, name: Name) -> &mut Locked {
        self.mailboxes.get_mut(&name).expect(UNDECLARED)
    }

    pub(crate) fn locked_names(&self) -> Vec<Name> {
        self.mailboxes.keys().copied().collect()
    }

    pub(crate) fn mailbox(&self, name: Name) -> Option<&Mailbox> {
        self.mailboxes[&name].change.after.as_ref()
    }

    pub(super) fn mailbox_mut(&mut self, name: Name) -> Option<&mut Mailbox> {
        self.locked(name).change.after.as_mut()
    }

    /// A record, and the mailbox that it was sent to if that exists.
    pub(super) fn with_mailbox(&mut self, key: Key) -> Option<(&Record, &mut Mailbox)> {
        let record = &self.entries[key.0].record;
        let locked = self.mailboxes.get_mut(&record.recipient).expect(UNDECLARED);
        Some((record, locked.change.after.as_mut()?))
    }

    pub(super) fn delete_mailbox(&mut self, name: Name) -> Option<Mailbox> {
        let locked = self.locked(name);
        (locked.agent, locked.is_agent_changed) = (None, false);
        locked.change.after.take()
    }

    /// Wakes the calls that wait for a reply or an outcome as `name`.
    pub(super) fn mark_news(&mut self, name: Name) {
        self.locked(name).change.has_news = true;
    }

    /// The directory entry, if the mailbox exists.
    pub(crate) fn agent(&mut self, name: Name) -> Result<Option<Arc<Agent>>, StoreError> {
        if self.mailbox(name).is_some() && self.locked(name).agent.is_none() {
            let found = self.store.agents(&[name])?.pop();
            self.locked(name).agent = found.map(|(_, agent)| agent.into());
        }
        Ok(self.locked(name).agent.clone())
    }

    /// Creates the mailbox if need be.
    pub(super) fn set_agent(&mut self, name: Name, agent: Arc<Agent>) -> &mut Mailbox {
        let now = self.context.now.wall;
        let locked = self.locked(name);
        (locked.agent, locked.is_agent_changed) = (Some(agent), true);
        let mailbox = locked.change.after.get_or_insert_with(|| Mailbox::new(name, now));
        mailbox.entry_version += 1;
        mailbox
    }

    pub(super) fn find(&self, id: HandoffId) -> Option<Key> {
        self.keys.get(&id).copied()
    }

    /// As [`Self::find`], among the handoffs to `name`.
    pub(super) fn find_for(&self, name: Name, id: HandoffId) -> Option<Key> {
        self.find(id).filter(|&key| self.record(key).recipient == name)
    }

    pub(super) fn record(&self, key: Key) -> &Record {
        &self.entries[key.0].record
    }

    pub(super) fn record_mut(&mut self, key: Key) -> &mut Record {
        let entry = &mut self.entries[key.0];
        entry.is_changed = true;
        &mut entry.record
    }

    /// Takes in a record from the store, unless there is a newer copy here.
    pub(super) fn adopt(&mut self, record: Record) -> Key {
        *self.keys.entry(record.id).or_insert_with(|| {
            let (was_open, had_notes) = (record.task.is_open(), record.has_notes());
            self.entries.push(Entry {
                record,
                content: None,
                was_open,
                had_notes,
                is_changed: false,
            });
            Key(self.entries.len() - 1)
        })
    }

    pub(super) fn insert(&mut self, record: Record, content: Arc<Content>) {
        let (recipient, parent) = (record.recipient, record.reply_to);
        let key = self.adopt(record);
        self.entries[key.0].content = Some(content);
        self.locked(recipient).accepted.push(key);
        self.add_reply(parent, key);
    }

    fn add_reply(&mut self, parent: Option<HandoffId>, key: Key) {
        if let Some(replies) = parent.and_then(|parent| self.replies.get_mut(&parent)) {
            replies.push(key);
        }
    }

    /// The replies to `id`, oldest first. The rule has declared them in [`Needs::replies_to`].
    pub(super) fn replies(&self, id: HandoffId) -> Vec<Key> {
        self.replies[&id].clone()
    }

    /// What this transaction has accepted for `name`, in order.
    pub(super) fn accepted(&self, name: Name) -> Vec<Key> {
        self.mailboxes[&name].accepted.clone()
    }

    /// None for one that is damaged.
    pub(super) fn contents(
        &mut self,
        keys: &[Key],
    ) -> Result<Vec<Option<Arc<Content>>>, StoreError> {
        let stored = self.store.contents(&self.stored_seqs(keys))?;
        self.bytes_read += stored.iter().flatten().map(Content::bytes).sum::<u64>();
        let mut stored = stored.into_iter().map(|content| content.map(Arc::new));
        let content = |key: &Key| self.entries[key.0].content.clone().or_else(|| stored.next()?);
        Ok(keys.iter().map(content).collect())
    }

    pub(super) fn headers(&mut self, keys: &[Key]) -> Result<Vec<Handoff>, StoreError> {
        let mut stored = self.store.headers(&self.stored_seqs(keys))?.into_iter();
        let header = |key: &Key| match &self.entries[key.0].content {
            Some(content) => content.header(),
            None => stored.next().unwrap_or_default(),
        };
        Ok(keys.iter().map(header).collect())
    }

    /// Leaves out mail that was just accepted, which is still in memory.
    fn stored_seqs(&self, keys: &[Key]) -> Vec<i64> {
        let entries = keys.iter().map(|key| &self.entries[key.0]);
        entries.filter(|entry| entry.content.is_none()).map(|entry| entry.record.seq).collect()
    }

    pub(crate) fn into_writes(self) -> Writes {
        let mut writes = Writes { usage: self.usage, ..Writes::default() };
        for Locked { mut change, agent, is_agent_changed, .. } in self.mailboxes.into_values() {
            if change.before != change.after || change.has_news || is_agent_changed {
                change.after.iter_mut().for_each(|mailbox| mailbox.revision += 1);
                writes.mailboxes.push(change);
                writes.agents.extend(agent.filter(|_| is_agent_changed));
            }
        }
        for Entry { record, content, was_open, had_notes, is_changed } in self.entries {
            if let Some(content) = content {
                writes.accepted.push((record, content));
            } else if is_changed {
                if was_open != record.task.is_open() {
                    writes.opened_or_closed.push(writes.updated.len());
                }
                if had_notes || record.has_notes() {
                    writes.with_notes.push(writes.updated.len());
                }
                writes.updated.push(record);
            }
        }
        writes
    }
}
