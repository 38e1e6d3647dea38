//! The reads and deletions that the delivery rules ask for, in SQL.

use std::ops::Range;

use foldhash::HashMap;
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, Handoff},
};

use super::{
    cache::{self, Cache},
    database::{
        Bulk, Columns, Database, Result,
        Value::{self, Bytes, Int, Text},
    },
    open_tasks::{self, Side},
    people, replicas,
    rows::{
        self, ACCOUNT, AGENT, CHUNK, FINISHED, MAILBOX, RECORD, SPAN, UNFINISHED, UPLOAD, WORKING,
    },
};
use crate::{
    mailbox::{
        Account, Consent, Consents, Content, FinishedDocument, Mailbox, Record, ReplicaId, Room,
        Session, Transaction, Upload, UploadId, Usage,
    },
    moment::Moment,
};

statements! {
    LOCK_MAILBOXES = Bulk::lock_by_key(&format!("SELECT {MAILBOX} FROM mailboxes"), "name");
    AGENTS = Bulk::by_key(&format!("SELECT {AGENT} FROM agents"), "name");
    RECORDS = Bulk::by_key(&format!("SELECT {RECORD} FROM handoffs"), "id");
    RECORDS_BY_SEQ = Bulk::by_key(&format!("SELECT {RECORD} FROM handoffs"), "seq");
    REPLIES = Bulk::by_key(&format!("SELECT {RECORD} FROM handoffs"), "reply_to")
        .followed_by("AND reply_to <> '' ORDER BY seq");
    USAGES = Bulk::by_key(&format!("SELECT {ACCOUNT} FROM accounts"), "id");
    CONTENTS = Bulk::by_key(rows::SELECT_CONTENT, "seq");
    HEADERS = Bulk::by_key("SELECT seq, header FROM handoffs", "seq");
    DELETE_DOCUMENTS = Bulk::by_key("DELETE FROM documents", "seq");
    MARK_DOCUMENTS_GONE = Bulk::by_key("UPDATE handoffs SET has_document = 0", "seq")
        .followed_by("AND has_document = 1 RETURNING account, bytes");
    DELETE_RECORDS = Bulk::by_key("DELETE FROM handoffs", "seq").followed_by("RETURNING account");
    INSERT_UPLOAD = Bulk::insert("uploads", UPLOAD, "");
    INSERT_CHUNK = Bulk::insert("chunks", CHUNK, "");
    DELETE_CHUNKS = Bulk::by_key("DELETE FROM chunks", "upload");
}

/// The store's tables, through one connection.
pub(super) struct Tables {
    pub(super) database: Box<dyn Database>,
    pub(super) cache: Cache,
}

impl Tables {
    pub(super) fn new(database: Box<dyn Database>) -> Self {
        Self { database, cache: Cache::default() }
    }

    /// Brings what is remembered of these accounts up to date.
    pub(super) fn read_usage(&mut self, accounts: &[Account]) -> Result<()> {
        let ids = accounts.iter().map(|account| Int(account.0));
        let found = self.database.fetch_each(&USAGES, ids, rows::read_usage)?;
        self.cache.usage.extend(accounts.iter().map(|&account| (account, Usage::default())));
        self.cache.usage.extend(found);
        Ok(())
    }

    fn select_records(&mut self, rest: &str, params: &[Value<'_>]) -> Result<Vec<Record>> {
        let sql = format!("SELECT {RECORD} FROM handoffs WHERE {rest}");
        self.database.fetch(&sql, params, rows::read_record)
    }

    /// One for each of `seqs`, in that order. The first column of `bulk` is the key.
    fn in_order<T>(
        &mut self,
        bulk: &Bulk,
        seqs: &[i64],
        read: impl Fn(&mut Columns<'_>) -> Result<Option<T>>,
    ) -> Result<Vec<Option<T>>> {
        let keys = seqs.iter().copied().map(Int);
        let found = self.database.fetch_each(bulk, keys, |row| Ok((row.int()?, read(row)?)))?;
        let mut found: HashMap<i64, Option<T>> = found.into_iter().collect();
        Ok(seqs.iter().map(|seq| found.remove(seq).flatten()).collect())
    }
}

fn read_account_bytes(row: &mut Columns<'_>) -> Result<(Account, u64)> {
    Ok((Account(row.int()?), row.int()?))
}

fn count(limit: usize) -> Value<'static> {
    Int(limit.try_into().unwrap_or(i64::MAX))
}

impl Transaction for Tables {
    fn lock_mailboxes(&mut self, names: &[Name]) -> Result<Vec<Mailbox>> {
        let (mut found, missing) = cache::look_up(&self.cache.mailboxes, names);
        let missing = missing.into_iter().map(|name| Text(name));
        found.extend(self.database.fetch_each(&LOCK_MAILBOXES, missing, rows::read_mailbox)?);
        Ok(found)
    }

    fn agents(&mut self, names: &[Name]) -> Result<Vec<(Name, Agent)>> {
        self.database.fetch_each(&AGENTS, names.iter().map(|name| Text(name)), |row| {
            let (name, profile) = (rows::read_name(row)?, rows::read_message(row)?);
            Ok((name, Agent { checkouts: rows::read_message::<Agent>(row)?.checkouts, ..profile }))
        })
    }

    fn dead_among(&mut self, mut replicas: Vec<ReplicaId>, now: Moment) -> Result<Vec<ReplicaId>> {
        // One that is not in the cache may have started since.
        if replicas.iter().any(|replica| !self.cache.live_replicas.contains(replica)) {
            self.cache.live_replicas = replicas::live(self.database.as_mut(), now)?;
        }
        replicas.retain(|replica| !self.cache.live_replicas.contains(replica));
        replicas.sort_unstable_by_key(|replica| replica.0);
        replicas.dedup();
        Ok(replicas)
    }

    fn records(&mut self, ids: &[HandoffId]) -> Result<Vec<Record>> {
        let (mut found, missing) = cache::look_up(&self.cache.delivered, ids);
        let missing = missing.into_iter().map(|id| Text(id));
        found.extend(self.database.fetch_each(&RECORDS, missing, rows::read_record)?);
        Ok(found)
    }

    fn replies(&mut self, ids: &[HandoffId]) -> Result<Vec<Record>> {
        self.database.fetch_each(&REPLIES, ids.iter().map(|id| Text(id)), rows::read_record)
    }

    fn ancestors(&mut self, id: HandoffId) -> Result<Vec<Record>> {
        let rest = "id IN (WITH RECURSIVE chain (link) AS (SELECT id FROM handoffs WHERE id = ?1 \
                    UNION SELECT (SELECT reply_to FROM handoffs WHERE id = link) FROM chain) \
                    SELECT link FROM chain)";
        self.select_records(rest, &[Text(&id)])
    }

    fn contents(&mut self, seqs: &[i64]) -> Result<Vec<Option<Content>>> {
        self.in_order(&CONTENTS, seqs, rows::read_content)
    }

    fn headers(&mut self, seqs: &[i64]) -> Result<Vec<Handoff>> {
        let headers = self.in_order(&HEADERS, seqs, |row| Ok(rows::read_message(row).ok()))?;
        Ok(headers.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn unfinished(
        &mut self,
        name: Name,
        positions: Range<i64>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let rest = format!(
            "{UNFINISHED} AND recipient = ?1 AND position >= ?2 AND position < ?3 \
             ORDER BY position LIMIT ?4"
        );
        self.select_records(
            &rest,
            &[Text(&name), Int(positions.start), Int(positions.end), count(limit)],
        )
    }

    fn unfinished_from_others(&mut self, name: Name, person: Name) -> Result<Vec<Record>> {
        let rest = format!("{UNFINISHED} AND recipient = ?1 AND (person <> ?2 OR sent_by <> ?2)");
        self.select_records(&rest, &[Text(&name), Text(&person)])
    }

    fn consents(&mut self, session: &Session) -> Result<Consents> {
        people::consents(self.database.as_mut(), session)
    }

    fn count_consents_besides(&mut self, person: Name, consent: &Consent) -> Result<usize> {
        people::count_besides(self.database.as_mut(), person, consent)
    }

    fn set_consent(&mut self, person: Name, consent: &Consent, is_given: bool) -> Result<()> {
        people::set_consent(self.database.as_mut(), person, consent, is_given)
    }

    fn open_tasks_to(&mut self, name: Name) -> Result<Vec<Record>> {
        let database = self.database.as_mut();
        let seqs = open_tasks::newest(database, name, Side::Recipient, i64::MAX, usize::MAX)?;
        database.fetch_each(&RECORDS_BY_SEQ, seqs.into_iter().rev().map(Int), rows::read_record)
    }

    fn overdue(&mut self, now: Moment, limit: usize) -> Result<Vec<Record>> {
        let rest = format!(
            "{UNFINISHED} AND expires_at > 0 AND expires_at <= ?1 ORDER BY expires_at LIMIT ?2"
        );
        self.select_records(&rest, &[Int(now.0), count(limit)])
    }

    fn abandoned(&mut self, cutoff: Moment, limit: usize) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM mailboxes \
                   WHERE waiting = 0 AND length(held) = 0 AND last_seen < ?1 LIMIT ?2";
        self.database.fetch(sql, &[Int(cutoff.0), count(limit)], rows::read_name)
    }

    fn due_for_review(&mut self, now: Moment, limit: usize) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM mailboxes WHERE review_at > 0 AND review_at <= ?1 \
                   ORDER BY review_at LIMIT ?2";
        self.database.fetch(sql, &[Int(now.0), count(limit)], rows::read_name)
    }

    fn room(&mut self) -> Result<Room> {
        self.database.room()
    }

    fn usage(&mut self, account: Account) -> Result<Usage> {
        if !self.cache.usage.contains_key(&account) {
            self.read_usage(&[account])?;
        }
        Ok(self.cache.usage[&account])
    }

    fn finished_bytes(&mut self) -> Result<Vec<(Account, u64)>> {
        let sql = "SELECT id, finished_bytes FROM accounts WHERE finished_bytes > 0 \
                   ORDER BY finished_bytes DESC";
        self.database.fetch(sql, &[], read_account_bytes)
    }

    fn finished_documents(
        &mut self,
        of: Option<Account>,
        of_open_tasks: bool,
        cutoff: Moment,
        limit: usize,
    ) -> Result<Vec<FinishedDocument>> {
        let sql = format!(
            "SELECT seq, bytes - length(header), upload_id FROM handoffs \
             WHERE {}{} AND has_document = 1 AND changed_at < ?1 ORDER BY changed_at LIMIT ?2",
            if of.is_some() { "account = ?3 AND account <> 0 AND " } else { "" },
            if of_open_tasks { WORKING } else { FINISHED }
        );
        let mut params = vec![Int(cutoff.0), count(limit)];
        params.extend(of.map(|account| Int(account.0)));
        self.database.fetch(&sql, &params, |row| {
            let (seq, bytes) = (row.int()?, row.int::<i64>()?.max(0).cast_unsigned());
            Ok(FinishedDocument { seq, bytes, upload: rows::read_upload(row)? })
        })
    }

    fn drop_documents(&mut self, documents: &[FinishedDocument]) -> Result<Vec<(Account, u64)>> {
        let seqs = || documents.iter().map(|document| Int(document.seq));
        let dropped = self.database.fetch_each(&MARK_DOCUMENTS_GONE, seqs(), read_account_bytes)?;
        self.database.write(&DELETE_DOCUMENTS, seqs().map(|seq| [seq]))?;
        let uploads = documents.iter().filter_map(|document| document.upload);
        self.database.write(&DELETE_CHUNKS, uploads.map(|id| [Int(id.0)]))?;
        Ok(dropped)
    }

    fn drop_records(&mut self, cutoff: Moment, limit: usize) -> Result<Vec<Account>> {
        let among = |index| {
            format!(
                "SELECT seq FROM handoffs WHERE {index} AND has_document = 0 AND changed_at < ?1"
            )
        };
        let sql = format!("{} UNION ALL {} LIMIT ?2", among(FINISHED), among(WORKING));
        let seqs =
            self.database.fetch(&sql, &[Int(cutoff.0), count(limit)], |row| row.int().map(Int))?;
        let accounts =
            self.database.fetch_each(&DELETE_RECORDS, seqs, |row| row.int().map(Account))?;
        if !accounts.is_empty() {
            let sql = "DELETE FROM routes WHERE span < (SELECT min(seq) FROM handoffs) / ?1";
            self.database.execute(sql, &[Int(SPAN)])?;
            open_tasks::forget_old(self.database.as_mut())?;
            people::forget_old_threads(self.database.as_mut())?;
        }
        Ok(accounts)
    }

    fn create_upload(&mut self, id: UploadId, upload: Upload, until: Moment) -> Result<()> {
        let row = [id.0, upload.account.0, upload.bytes.cast_signed(), until.0].map(Int);
        self.database.write(&INSERT_UPLOAD, [row])
    }

    fn save_chunk(
        &mut self,
        id: UploadId,
        number: i64,
        body: &[u8],
        until: Moment,
    ) -> Result<bool> {
        let sql = "UPDATE uploads SET kept_until = ?2 WHERE id = ?1 RETURNING id";
        if self.database.fetch(sql, &[Int(id.0), Int(until.0)], |_| Ok(()))?.is_empty() {
            return Ok(false);
        }
        let row = [Int(id.0), Int(number), Int(rows::checksum(&[], body)), Bytes(body)];
        self.database.write(&INSERT_CHUNK, [row]).map(|()| true)
    }

    fn end_upload(&mut self, id: UploadId) -> Result<Option<Upload>> {
        let sql = "DELETE FROM uploads WHERE id = ?1 RETURNING account, bytes";
        let read =
            |row: &mut Columns<'_>| Ok(Upload { account: Account(row.int()?), bytes: row.int()? });
        Ok(self.database.fetch(sql, &[Int(id.0)], read)?.pop())
    }

    fn drop_chunks(&mut self, id: UploadId) -> Result<()> {
        self.database.write(&DELETE_CHUNKS, [[Int(id.0)]])
    }

    fn stalled_upload(&mut self, now: Moment) -> Result<Option<UploadId>> {
        let sql = "SELECT id FROM uploads WHERE kept_until <= ?1 LIMIT 1";
        Ok(self.database.fetch(sql, &[Int(now.0)], |row| row.int().map(UploadId))?.pop())
    }
}
