//! The rules for space: each token's share, and the store as a whole.

use foldhash::HashSet;
use xfer_proto::v1::RefusalReason;

use super::{
    error::{Error, StoreError},
    model::{Account, Usage},
    storage::{FinishedDocument, Room},
    working_set::WorkingSet,
};
use crate::moment::Moment;

/// About what a record and its index entries take, for as long as it is remembered.
pub(super) const RECORD_BYTES: u64 = 512;

impl WorkingSet<'_> {
    pub(super) fn charge(&mut self, account: Account, change: Usage) {
        if account != Account::UNLIMITED {
            let usage = self.usage.entry(account).or_default();
            *usage = usage.plus(change);
        }
    }

    /// Passes if `account` may take up `more`.
    pub(super) fn check_share(&mut self, account: Account, more: Usage) -> Result<(), Error> {
        if account == Account::UNLIMITED {
            return Ok(());
        }
        let unsaved = self.usage.get(&account).copied().unwrap_or_default();
        let (total, limits) =
            (self.store.usage(account)?.plus(unsaved).plus(more), self.context.limits);
        let message = if more.mailboxes > 0 && total.mailboxes > limits.token_mailboxes.into() {
            format!(
                "this token has reached its limit of {} mailboxes; remove some with `xfer agents remove`",
                limits.token_mailboxes
            )
        } else if more.bytes > 0 && total.bytes.max(0).cast_unsigned() > limits.token_bytes {
            format!(
                "this would take the token past its share of the store, {} bytes of unfinished \
                 mail and agents; cancel or remove some, or send again later",
                limits.token_bytes
            )
        } else {
            return Ok(());
        };
        Err(Error::refused(RefusalReason::Full, message))
    }

    /// Finished documents give way to what `account` brings. Unfinished ones never do.
    /// Nothing is dropped unless that is enough, so this is the last check of a rule.
    pub(super) fn make_room(&mut self, bytes: u64, account: Account) -> Result<(), Error> {
        let room = self.room.map_or_else(|| self.store.room(), Ok)?;
        let Room::Bytes(mut free) = *self.room.insert(room) else {
            let message = "the store's disk is full; send again when there is room";
            return Err(Error::refused(RefusalReason::Full, message));
        };
        let needed = bytes + RECORD_BYTES;
        if free < needed {
            let limit = self.context.limits.store_bytes;
            if needed > limit {
                let message =
                    format!("its {bytes} bytes are over the whole store's limit of {limit}");
                return Err(Error::refused(RefusalReason::TooLarge, message));
            }
            let mut documents = Vec::new();
            for (of, of_open_tasks) in self.order_of_giving_way(account)? {
                let missing = needed.saturating_sub(free + total_bytes(&documents));
                documents.extend(self.oldest_documents(of, of_open_tasks, missing, &documents)?);
            }
            free += total_bytes(&documents);
            if free < needed {
                let message = format!(
                    "the store has no room for {bytes} bytes, even without its finished documents; \
                     send again when more mail has been acked"
                );
                return Err(Error::refused(RefusalReason::Full, message));
            }
            self.drop_documents(&documents)?;
        }
        self.room = Some(Room::Bytes(free - needed));
        Ok(())
    }

    /// Whose documents go, and whether those of open tasks. First come the tokens that keep more
    /// than an equal part of the store. Anyone's open task comes after all of the caller's own.
    fn order_of_giving_way(
        &mut self,
        caller: Account,
    ) -> Result<Vec<(Option<Account>, bool)>, StoreError> {
        let (keepers, limits) = (self.store.finished_bytes()?, self.context.limits);
        let part = limits.token_bytes.min(limits.store_bytes / (keepers.len() as u64 + 1));
        let greedy = keepers.into_iter().filter(|&(_, bytes)| bytes > part);
        let mut order: Vec<_> =
            greedy.flat_map(|(of, _)| [(Some(of), false), (Some(of), true)]).collect();
        order.push((None, false));
        order.extend((caller != Account::UNLIMITED).then_some((Some(caller), true)));
        order.push((None, true));
        Ok(order)
    }

    /// Just enough to free `bytes`, or all that there are, apart from those already `chosen`.
    fn oldest_documents(
        &mut self,
        of: Option<Account>,
        of_open_tasks: bool,
        bytes: u64,
        chosen: &[FinishedDocument],
    ) -> Result<Vec<FinishedDocument>, StoreError> {
        let chosen: HashSet<i64> = chosen.iter().map(|document| document.seq).collect();
        let (mut found, mut limit, mut may_be_more) = (Vec::new(), 0, true);
        while may_be_more && total_bytes(&found) < bytes {
            limit = (8 * limit).max(16);
            found = self.store.finished_documents(of, of_open_tasks, Moment(i64::MAX), limit)?;
            may_be_more = found.len() == limit;
            found.retain(|document| !chosen.contains(&document.seq));
        }
        Ok(up_to_bytes(found, bytes))
    }

    pub(super) fn drop_documents(
        &mut self,
        documents: &[FinishedDocument],
    ) -> Result<(), StoreError> {
        for (account, bytes) in self.store.drop_documents(documents)? {
            self.charge(account, Usage::finished(bytes).negated());
        }
        Ok(())
    }
}

fn total_bytes(documents: &[FinishedDocument]) -> u64 {
    documents.iter().map(|document| document.bytes).sum()
}

/// The first of `documents`, up to the one that reaches `bytes`.
pub(super) fn up_to_bytes(
    mut documents: Vec<FinishedDocument>,
    bytes: u64,
) -> Vec<FinishedDocument> {
    let mut total = 0;
    documents.retain(|document| {
        let is_wanted = total < bytes;
        total += document.bytes;
        is_wanted
    });
    documents
}
