//! What the rules ask of a store. Requests come in bulk, so that a remote one needs few round trips.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use foldhash::HashSet;
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, Handoff},
};

use super::{
    consumer::ReplicaId,
    content::Content,
    error::StoreError,
    model::{Account, Mailbox, Session, Usage},
    record::{Record, UploadId},
};
use crate::moment::Moment;

type Result<T> = std::result::Result<T, StoreError>;

/// An open transaction. Its reads do not see [`Writes`] that have yet to be saved.
pub(crate) trait Transaction {
    /// Those of `names` that exist, locked until the commit.
    fn lock_mailboxes(&mut self, names: &[Name]) -> Result<Vec<Mailbox>>;
    /// The directory entries of those of `names` that exist.
    fn agents(&mut self, names: &[Name]) -> Result<Vec<(Name, Agent)>>;
    /// Those of `replicas` that have stopped or gone silent.
    fn dead_among(&mut self, replicas: Vec<ReplicaId>, now: Moment) -> Result<Vec<ReplicaId>>;

    /// Those of `ids` that exist, in any order.
    fn records(&mut self, ids: &[HandoffId]) -> Result<Vec<Record>>;
    /// All that reply to any of `ids`, oldest first.
    fn replies(&mut self, ids: &[HandoffId]) -> Result<Vec<Record>>;
    /// The handoff `id` and all that `reply_to` leads to from there, in any order.
    fn ancestors(&mut self, id: HandoffId) -> Result<Vec<Record>>;
    /// One for each of `seqs`, in that order; none for one that is damaged.
    fn contents(&mut self, seqs: &[i64]) -> Result<Vec<Option<Content>>>;
    /// The same without documents. A damaged one is empty.
    fn headers(&mut self, seqs: &[i64]) -> Result<Vec<Handoff>>;
    /// A mailbox's unfinished handoffs among `positions`, in order.
    fn unfinished(
        &mut self,
        name: Name,
        positions: Range<i64>,
        limit: usize,
    ) -> Result<Vec<Record>>;
    /// Those in which anyone but `person` had a part.
    fn unfinished_from_others(&mut self, name: Name, person: Name) -> Result<Vec<Record>>;
    fn open_tasks_to(&mut self, name: Name) -> Result<Vec<Record>>;

    fn consents(&mut self, session: &Session) -> Result<Consents>;
    /// How many others of its kind `person` has given.
    fn count_consents_besides(&mut self, person: Name, consent: &Consent) -> Result<usize>;
    fn set_consent(&mut self, person: Name, consent: &Consent, is_given: bool) -> Result<()>;

    /// Unfinished handoffs whose `ttl` has run out. Their mailboxes are not locked.
    fn overdue(&mut self, now: Moment, limit: usize) -> Result<Vec<Record>>;
    /// Empty mailboxes last seen before `cutoff`. They are not locked.
    fn abandoned(&mut self, cutoff: Moment, limit: usize) -> Result<Vec<Name>>;
    /// Mailboxes whose stalls are due for a review, in steady time. They are not locked.
    fn due_for_review(&mut self, now: Moment, limit: usize) -> Result<Vec<Name>>;

    fn room(&mut self) -> Result<Room>;
    /// May miss what other replicas did in the last few seconds.
    fn usage(&mut self, account: Account) -> Result<Usage>;
    /// The limited accounts that have finished documents, the one with the most bytes first.
    fn finished_bytes(&mut self) -> Result<Vec<(Account, u64)>>;
    /// The documents that were finished before `cutoff`, oldest first: those of open tasks, or the rest.
    fn finished_documents(
        &mut self,
        of: Option<Account>,
        of_open_tasks: bool,
        cutoff: Moment,
        limit: usize,
    ) -> Result<Vec<FinishedDocument>>;
    /// Returns the account and the size of each handoff that still had its document.
    fn drop_documents(&mut self, documents: &[FinishedDocument]) -> Result<Vec<(Account, u64)>>;
    /// Drops the records without documents that were finished before `cutoff`. Returns their accounts.
    fn drop_records(&mut self, cutoff: Moment, limit: usize) -> Result<Vec<Account>>;

    fn create_upload(&mut self, id: UploadId, upload: Upload, until: Moment) -> Result<()>;
    /// Adds a chunk and keeps the upload until `until`. False if the upload is gone.
    fn save_chunk(&mut self, id: UploadId, number: i64, body: &[u8], until: Moment)
    -> Result<bool>;
    /// Removes an upload from those in progress, and leaves its chunks.
    fn end_upload(&mut self, id: UploadId) -> Result<Option<Upload>>;
    fn drop_chunks(&mut self, id: UploadId) -> Result<()>;
    fn stalled_upload(&mut self, now: Moment) -> Result<Option<UploadId>>;
}

/// One thing that a person lets through to their sessions.
#[derive(Clone)]
pub(crate) enum Consent {
    Thread(HandoffId),
    Person { sender: Name, machine: String },
}

/// All that is let through to one session.
pub(crate) struct Consents {
    pub(crate) threads: HashSet<HandoffId>,
    /// In order.
    pub(crate) people: Vec<Name>,
}

/// How much new mail the store can take.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Room {
    /// This much, and more if it drops documents.
    Bytes(u64),
    /// None, whatever it drops: something else has filled the disk.
    DiskFull,
}

#[derive(Clone, Copy)]
pub(crate) struct FinishedDocument {
    pub(crate) seq: i64,
    /// What dropping it frees, with its attachments.
    pub(crate) bytes: u64,
    pub(crate) upload: Option<UploadId>,
}

/// Attachments that are on their way in.
#[derive(Clone, Copy)]
pub(crate) struct Upload {
    pub(crate) account: Account,
    pub(crate) bytes: u64,
}

/// What a transaction has to write.
#[derive(Default)]
pub(crate) struct Writes {
    pub(crate) mailboxes: Vec<MailboxChange>,
    pub(crate) agents: Vec<Arc<Agent>>,
    /// In the order accepted.
    pub(crate) accepted: Vec<(Record, Arc<Content>)>,
    pub(crate) updated: Vec<Record>,
    /// The indexes in `updated` of the tasks that closed, or opened again.
    pub(crate) opened_or_closed: Vec<usize>,
    /// The indexes in `updated` of the records that have notes, or had.
    pub(crate) with_notes: Vec<usize>,
    /// Ordered, so that replicas lock these rows in one order.
    pub(crate) usage: BTreeMap<Account, Usage>,
}

impl Writes {
    pub(crate) fn is_empty(&self) -> bool {
        // Whatever is accepted or registered also changes a mailbox.
        self.mailboxes.is_empty() && self.updated.is_empty()
    }
}

/// None on either side: the mailbox does not exist then.
pub(crate) struct MailboxChange {
    pub(crate) name: Name,
    pub(crate) before: Option<Mailbox>,
    pub(crate) after: Option<Mailbox>,
    /// Something that this name sent got a reply or an outcome, which any replica may be awaiting.
    pub(crate) has_news: bool,
}
