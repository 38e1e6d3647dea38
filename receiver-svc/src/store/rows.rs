//! How mailboxes, agents and handoffs are laid out in rows.

use prost::Message;
use xfer_proto::{
    HandoffId, Name,
    v1::{Agent, HandoffStatus},
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    consumers,
    database::{
        Columns, Result,
        Value::{self, Bytes, Int, Text},
        unreadable,
    },
    people, stalls,
};
use crate::{
    mailbox::{Account, Content, InstanceId, Mailbox, People, Record, Session, UploadId, Usage},
    moment::Moment,
};

pub(super) const MAILBOX: &str = "name, revision, waiting, waiting_bytes, notices, arrivals, \
    last_position, leased_up_to, last_seen, entry_version, account, charged_bytes, watcher, \
    session_person, session_machine, review_at, attendance, held, consumers";
pub(super) const AGENT: &str = "name, profile, checkouts";
/// The columns of a record that its delivery changes, after its key.
pub(super) const DELIVERY: &str = "seq, state, task, changed_at, attempts, losses, reject_reason";
/// The other columns that change, after its key. Few records use them, so they are written apart.
pub(super) const NOTES: &str =
    "seq, screened_for, is_held, progress, progress_at, stalls, retried_as";

macro_rules! plain_record {
    () => {
        "seq, state, task, changed_at, attempts, losses, reject_reason, id, sender, recipient, \
         reply_to, position, depth, bytes, attached_bytes, upload_id, account, fingerprint, kind, \
         edit_target, recipient_online, accepted_at, expires_at"
    };
}
/// What a first handoff from the owner needs. The defaults of the other columns fit it.
pub(super) const PLAIN_RECORD: &str = plain_record!();
pub(super) const RECORD: &str = concat!(
    plain_record!(),
    ", thread, effect, person, sent_by, invited_by, screened_for, is_held, progress, \
     progress_at, stalls, retried_as"
);
/// What a row of `handoffs` has besides [`RECORD`].
pub(super) const HEADER: &str = "has_document, header";
pub(super) const DOCUMENT: &str = "seq, checksum, body";
pub(super) const ACCOUNT: &str = "id, bytes, mailboxes, finished_bytes";
pub(super) const UPLOAD: &str = "id, account, bytes, kept_until";
pub(super) const CHUNK: &str = "upload, number, checksum, body";
pub(super) const ROUTE: &str = "span, sender, recipient";

/// States and tasks by their stored numbers. Partial indexes are defined by these very terms.
pub(super) const UNFINISHED: &str = "state < 3";
pub(super) const FINISHED: &str = "state >= 3 AND task <> 1";
pub(super) const WORKING: &str = "state >= 3 AND task = 1";
pub(super) const FINISHED_UNACKED: &str = "state > 3";
pub(super) const OPEN: &str = "task IN (1, 2)";

/// `routes` lists who wrote to whom within each span of this many handoffs. It narrows a search
/// of the history like an index, at a fraction of the writes.
pub(super) const SPAN: i64 = 256;

pub(super) fn read_name(row: &mut Columns<'_>) -> Result<Name> {
    row.text()?.parse().map_err(|_| unreadable())
}

fn read_optional_name(row: &mut Columns<'_>) -> Result<Option<Name>> {
    Name::parse_optional("", row.text()?).map_err(|_| unreadable())
}

fn read_optional_id(row: &mut Columns<'_>) -> Result<Option<HandoffId>> {
    HandoffId::parse_optional("", row.text()?).map_err(|_| unreadable())
}

pub(super) fn read_usage(row: &mut Columns<'_>) -> Result<(Account, Usage)> {
    let account = Account(row.int()?);
    Ok((account, Usage { bytes: row.int()?, mailboxes: row.int()?, finished_bytes: row.int()? }))
}

pub(super) fn read_mailbox(row: &mut Columns<'_>) -> Result<Mailbox> {
    let mut mailbox = Mailbox {
        name: read_name(row)?,
        revision: row.int()?,
        waiting: row.int()?,
        waiting_bytes: row.int()?,
        notices: row.int()?,
        arrivals: row.int()?,
        last_position: row.int()?,
        leased_up_to: row.int()?,
        last_seen: Moment(row.int()?),
        entry_version: row.int()?,
        account: Account(row.int()?),
        charged_bytes: row.int()?,
        watcher: Some(InstanceId(row.int()?)).filter(|&instance| instance != InstanceId(0)),
        session: {
            let (person, machine) = (read_optional_name(row)?, row.text()?);
            person.map(|person| Session { person, machine: machine.to_owned() })
        },
        attendance: stalls::decode_attendance(row.int()?, row.bytes()?)?,
        held: people::decode_held(row.bytes()?).ok_or_else(unreadable)?,
        consumers: Vec::new(),
        evicted: Vec::new(),
        put_off: Vec::new(),
    };
    consumers::decode(row.bytes()?, &mut mailbox).ok_or_else(unreadable)?;
    Ok(mailbox)
}

/// The parts of a mailbox that are stored as bytes.
pub(super) fn encode_mailbox(mailbox: &Mailbox) -> [Vec<u8>; 3] {
    [
        stalls::encode_attendance(&mailbox.attendance),
        people::encode_held(&mailbox.held),
        consumers::encode(mailbox),
    ]
}

pub(super) fn mailbox<'a>(
    mailbox: &'a Mailbox,
    [attendance, held, consumers]: &'a [Vec<u8>; 3],
) -> [Value<'a>; 19] {
    let session = mailbox.session.as_ref();
    [
        Text(&mailbox.name),
        Int(mailbox.revision),
        Int(mailbox.waiting.into()),
        Int(mailbox.waiting_bytes.cast_signed()),
        Int(mailbox.notices.into()),
        Int(mailbox.arrivals.cast_signed()),
        Int(mailbox.last_position),
        Int(mailbox.leased_up_to),
        Int(mailbox.last_seen.0),
        Int(mailbox.entry_version),
        Int(mailbox.account.0),
        Int(mailbox.charged_bytes.cast_signed()),
        Int(mailbox.watcher.map_or(0, |instance| instance.0)),
        Text(session.map_or("", |session| &session.person)),
        Text(session.map_or("", |session| &session.machine)),
        Int(mailbox.attendance.review_at.unwrap_or_default().0),
        Bytes(attendance),
        Bytes(held),
        Bytes(consumers),
    ]
}

pub(super) fn read_upload(row: &mut Columns<'_>) -> Result<Option<UploadId>> {
    Ok(Some(UploadId(row.int()?)).filter(|&id| id != UploadId(0)))
}

/// The checkouts are kept apart, so that the directory need not read them.
pub(super) fn encode_agent(agent: &Agent) -> [Vec<u8>; 2] {
    let mut profile = agent.clone();
    let checkouts = Agent { checkouts: std::mem::take(&mut profile.checkouts), ..Agent::default() };
    [profile.encode_to_vec(), checkouts.encode_to_vec()]
}

pub(super) fn read_message<T: Message + Default>(row: &mut Columns<'_>) -> Result<T> {
    T::decode(row.bytes()?).map_err(|_| unreadable())
}

/// A handoff's content without its document.
pub(super) fn read_header(row: &mut Columns<'_>) -> Result<Content> {
    Content::from_stored(row.bytes()?, String::new()).map_err(|_| unreadable())
}

pub(super) fn read_status(row: &mut Columns<'_>, now: Moment) -> Result<(Record, HandoffStatus)> {
    let record = read_record(row)?;
    Ok((record.clone(), record.into_status(read_header(row)?, now)))
}

fn read_enum<T: TryFrom<i32>>(row: &mut Columns<'_>) -> Result<T> {
    row.int::<i32>()?.try_into().map_err(|_| unreadable())
}

pub(super) fn read_record(row: &mut Columns<'_>) -> Result<Record> {
    let id;
    Ok(Record {
        seq: row.int()?,
        state: read_enum(row)?,
        task: read_enum(row)?,
        changed_at: Moment(row.int()?),
        attempts: row.int()?,
        losses: row.int()?,
        reject_reason: row.text()?.to_owned(),
        id: {
            id = read_optional_id(row)?.ok_or_else(unreadable)?;
            id
        },
        sender: read_name(row)?,
        recipient: read_name(row)?,
        reply_to: read_optional_id(row)?,
        position: row.int()?,
        depth: row.int()?,
        bytes: row.int()?,
        attached_bytes: row.int()?,
        upload: read_upload(row)?,
        account: Account(row.int()?),
        fingerprint: row.bytes()?.try_into().map_err(|_| unreadable())?,
        kind: read_enum(row)?,
        edit_target: read_enum(row)?,
        recipient_online: row.int::<i64>()? != 0,
        accepted_at: Moment(row.int()?),
        expires_at: Some(Moment(row.int()?)).filter(|&at| at != Moment(0)),
        thread: read_optional_id(row)?.unwrap_or(id),
        effect: read_enum(row)?,
        people: People {
            person: read_name(row)?,
            sent_by: read_name(row)?,
            invited_by: read_optional_name(row)?,
        },
        screened_for: read_optional_name(row)?,
        is_held: row.int::<i64>()? != 0,
        progress: Some((row.text()?.to_owned(), Moment(row.int()?)))
            .filter(|(text, _)| !text.is_empty()),
        stalls: stalls::decode(row.bytes()?)?,
        retried_as: read_optional_id(row)?,
    })
}

pub(super) fn delivery(record: &Record) -> [Value<'_>; 7] {
    [
        Int(record.seq),
        Int(record.state as i64),
        Int(record.task as i64),
        Int(record.changed_at.0),
        Int(record.attempts.into()),
        Int(record.losses.into()),
        Text(&record.reject_reason),
    ]
}

pub(super) fn notes<'a>(record: &'a Record, stalls: &'a [u8]) -> [Value<'a>; 7] {
    let progress = record.progress.as_ref();
    [
        Int(record.seq),
        Text(record.screened_for.as_deref().unwrap_or_default()),
        Int(record.is_held.into()),
        Text(progress.map_or("", |(text, _)| text)),
        Int(progress.map_or(0, |(_, at)| at.0)),
        Bytes(stalls),
        Text(record.retried_as.as_deref().unwrap_or_default()),
    ]
}

/// A new row of `handoffs`: [`HEADER`], then [`PLAIN_RECORD`].
pub(super) fn plain_handoff<'a>(record: &'a Record, content: &'a Content) -> [Value<'a>; 25] {
    let [seq, state, task, changed_at, attempts, losses, reject_reason] = delivery(record);
    [
        Int(1),
        Bytes(content.encoded_header()),
        seq,
        state,
        task,
        changed_at,
        attempts,
        losses,
        reject_reason,
        Text(&record.id),
        Text(&record.sender),
        Text(&record.recipient),
        Text(record.reply_to.as_deref().unwrap_or_default()),
        Int(record.position),
        Int(record.depth.into()),
        Int(record.bytes.cast_signed()),
        Int(record.attached_bytes.cast_signed()),
        Int(record.upload.map_or(0, |id| id.0)),
        Int(record.account.0),
        Bytes(&record.fingerprint),
        Int(record.kind as i64),
        Int(record.edit_target as i64),
        Int(record.recipient_online.into()),
        Int(record.accepted_at.0),
        Int(record.expires_at.unwrap_or_default().0),
    ]
}

/// The same with the whole [`RECORD`].
pub(super) fn handoff<'a>(record: &'a Record, content: &'a Content) -> [Value<'a>; 36] {
    let links = [
        Text(if record.thread == record.id { "" } else { &record.thread }),
        Int(record.effect as i64),
        Text(&record.people.person),
        Text(&record.people.sent_by),
        Text(record.people.invited_by.as_deref().unwrap_or_default()),
    ];
    let [_, notes @ ..] = notes(record, &[]);
    let mut values = plain_handoff(record, content).into_iter().chain(links).chain(notes);
    std::array::from_fn(|_| values.next().expect("there is a value for each column"))
}

/// Neither database notices, by default, a changed byte inside a value.
pub(super) fn checksum(header: &[u8], body: &[u8]) -> i64 {
    xxh3_64_with_seed(body, xxh3_64(header)).cast_signed()
}

pub(super) fn document<'a>(record: &Record, content: &'a Content) -> [Value<'a>; 3] {
    let body = content.document().as_bytes();
    [Int(record.seq), Int(checksum(content.encoded_header(), body)), Bytes(body)]
}

pub(super) const SELECT_CONTENT: &str = "SELECT seq, has_document, header, \
    coalesce(checksum, 0), coalesce(body, substr(header, 1, 0)) \
    FROM handoffs LEFT JOIN documents USING (seq)";

/// None where the handoff is damaged.
pub(super) fn read_content(row: &mut Columns<'_>) -> Result<Option<Content>> {
    let has_document = row.int::<i64>()? != 0;
    let (header, sum, body) = (row.bytes()?, row.int::<i64>()?, row.bytes()?);
    if has_document && sum != checksum(header, body) {
        return Ok(None);
    }
    let document = String::from_utf8(body.to_vec()).ok();
    Ok(document.and_then(|document| Content::from_stored(header, document).ok()))
}
