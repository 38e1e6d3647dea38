//! What a connection remembers of the store, to spare a transaction some reads.

use std::hash::Hash;

use foldhash::HashMap;
use xfer_proto::{HandoffId, Name, v1::State};

use crate::mailbox::{Account, Mailbox, Record, ReplicaId, Usage, Writes};

/// A few megabytes. Mail that is never acked must not stay here for ever.
const RECORDS: usize = 8192;
const MAILBOXES: usize = 1024;

#[derive(Default)]
pub(super) struct Cache {
    /// The records that are out with consumers, so that their acks need no read.
    pub(super) delivered: HashMap<HandoffId, Record>,
    /// The mailboxes that changed lately.
    pub(super) mailboxes: HashMap<Name, Mailbox>,
    pub(super) usage: HashMap<Account, Usage>,
    pub(super) live_replicas: Vec<ReplicaId>,
}

impl Cache {
    /// `changes` have been committed. Rows are kept only where no other replica can change them.
    pub(super) fn apply(&mut self, writes: &Writes, is_shared: bool) {
        for (account, change) in &writes.usage {
            if let Some(usage) = self.usage.get_mut(account) {
                *usage = usage.plus(*change);
            }
        }
        if is_shared {
            return;
        }
        for change in &writes.mailboxes {
            set(&mut self.mailboxes, MAILBOXES, change.name, change.after.as_ref());
        }
        let accepted = writes.accepted.iter().map(|(record, _)| record);
        for record in writes.updated.iter().chain(accepted) {
            let delivered = (record.state == State::Delivered).then_some(record);
            set(&mut self.delivered, RECORDS, record.id, delivered);
        }
    }
}

fn set<K: Hash + Eq, V: Clone>(rows: &mut HashMap<K, V>, limit: usize, key: K, row: Option<&V>) {
    let Some(row) = row else { return drop(rows.remove(&key)) };
    if rows.len() == limit {
        rows.clear();
    }
    rows.insert(key, row.clone());
}

/// The rows that `cached` has for `keys`, and the keys that it lacks.
pub(super) fn look_up<'a, K: Hash + Eq, V: Clone>(
    cached: &HashMap<K, V>,
    keys: &'a [K],
) -> (Vec<V>, Vec<&'a K>) {
    let (mut found, mut missing) = (Vec::with_capacity(keys.len()), Vec::new());
    for key in keys {
        match cached.get(key) {
            Some(row) => found.push(row.clone()),
            None => missing.push(key),
        }
    }
    (found, missing)
}
