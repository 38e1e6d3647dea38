//! What a connection remembers of the store, to spare a transaction some reads.

use foldhash::HashMap;
use xfer_proto::{HandoffId, v1::State};

use crate::mailbox::{Account, Changes, Record, ReplicaId, Usage};

/// A few megabytes. Mail that is never acked must not stay here for ever.
const RECORDS: usize = 8192;

#[derive(Default)]
pub(super) struct Cache {
    /// The records that are out with consumers, so that their acks need no read.
    pub(super) delivered: HashMap<HandoffId, Record>,
    pub(super) usage: HashMap<Account, Usage>,
    pub(super) live_replicas: Vec<ReplicaId>,
}

impl Cache {
    /// `changes` have been committed. Records are kept only where no other replica can change them.
    pub(super) fn apply(&mut self, changes: &Changes, is_shared: bool) {
        for (account, change) in &changes.usage {
            if let Some(usage) = self.usage.get_mut(account) {
                *usage = usage.plus(*change);
            }
        }
        if is_shared {
            return;
        }
        let accepted = changes.accepted.iter().map(|(record, _)| record);
        for record in changes.updated.iter().chain(accepted) {
            if record.state != State::Delivered {
                self.delivered.remove(&record.id);
                continue;
            }
            if self.delivered.len() == RECORDS {
                self.delivered.clear();
            }
            self.delivered.insert(record.id, record.clone());
        }
    }
}
