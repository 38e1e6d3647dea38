//! Writes a transaction's changes.

use foldhash::HashSet;

use super::{
    database::{
        Bulk, Database, Result,
        Value::{Bytes, Int, Text},
    },
    open_tasks,
    rows::{
        self, ACCOUNT, AGENT, DELIVERY, DOCUMENT, HEADER, MAILBOX, NOTES, PLAIN_RECORD, RECORD,
        ROUTE, SPAN,
    },
    stalls,
};
use crate::{
    auth::owner,
    mailbox::{Record, Writes},
};

statements! {
    INSERT_MAILBOXES = Bulk::insert("mailboxes", MAILBOX, "");
    UPDATE_MAILBOXES = Bulk::update("mailboxes", MAILBOX);
    DELETE_MAILBOXES = Bulk::by_key("DELETE FROM mailboxes", "name");
    DELETE_AGENTS = Bulk::by_key("DELETE FROM agents", "name");
    SAVE_AGENTS = {
        let replace = "ON CONFLICT (name) DO UPDATE \
                       SET profile = excluded.profile, checkouts = excluded.checkouts";
        Bulk::insert("agents", AGENT, replace)
    };
    UPDATE_DELIVERIES = Bulk::update("handoffs", DELIVERY);
    UPDATE_NOTES = Bulk::update("handoffs", NOTES);
    INSERT_PLAIN_HANDOFFS = Bulk::insert("handoffs", &format!("{HEADER}, {PLAIN_RECORD}"), "");
    INSERT_HANDOFFS = Bulk::insert("handoffs", &format!("{HEADER}, {RECORD}"), "");
    INSERT_DOCUMENTS = Bulk::insert("documents", DOCUMENT, "");
    INSERT_ROUTES = Bulk::insert("routes", ROUTE, "ON CONFLICT DO NOTHING");
    ADD_USAGE = {
        let add = "ON CONFLICT (id) DO UPDATE SET bytes = accounts.bytes + excluded.bytes, \
                   mailboxes = accounts.mailboxes + excluded.mailboxes, \
                   finished_bytes = accounts.finished_bytes + excluded.finished_bytes";
        Bulk::insert("accounts", ACCOUNT, add)
    };
}

/// Gives the accepted handoffs their keys. That is its only read, so that a remote store can send
/// all the writes together.
pub(super) fn save(database: &mut (dyn Database + 'static), writes: &mut Writes) -> Result<()> {
    if !writes.accepted.is_empty() {
        let seqs = database.next_seqs(writes.accepted.len())?;
        writes.accepted.iter_mut().zip(seqs).for_each(|((record, _), seq)| record.seq = seq);
    }
    save_mailboxes(database, writes)?;
    save_handoffs(database, writes)?;
    save_open_tasks(database, writes)?;
    let usage = writes.usage.iter();
    database.write(
        &ADD_USAGE,
        usage.map(|(id, by)| [id.0, by.bytes, by.mailboxes, by.finished_bytes].map(Int)),
    )
}

fn save_mailboxes(database: &mut (dyn Database + 'static), writes: &Writes) -> Result<()> {
    for (bulk, existed) in [(&INSERT_MAILBOXES, false), (&UPDATE_MAILBOXES, true)] {
        let changes = writes.mailboxes.iter().filter(|change| change.before.is_some() == existed);
        let kept = changes.filter_map(|change| change.after.as_ref());
        let kept: Vec<_> = kept.map(|mailbox| (mailbox, rows::encode_mailbox(mailbox))).collect();
        database
            .write(bulk, kept.iter().map(|(mailbox, encoded)| rows::mailbox(mailbox, encoded)))?;
    }
    for delete in [&DELETE_MAILBOXES, &DELETE_AGENTS] {
        let deleted = writes.mailboxes.iter().filter(|c| c.before.is_some() && c.after.is_none());
        database.write(delete, deleted.map(|change| [Text(&change.name)]))?;
    }
    let agents: Vec<_> =
        writes.agents.iter().map(|agent| (&agent.name, rows::encode_agent(agent))).collect();
    database
        .write(&SAVE_AGENTS, agents.iter().map(|(name, [a, b])| [Text(name), Bytes(a), Bytes(b)]))
}

fn save_handoffs(database: &mut (dyn Database + 'static), writes: &Writes) -> Result<()> {
    let accepted = &writes.accepted;
    database.write(&UPDATE_DELIVERIES, writes.updated.iter().map(rows::delivery))?;
    let noted = writes.with_notes.iter().map(|&at| &writes.updated[at]);
    let noted: Vec<_> = noted.map(|record| (record, stalls::encode(record))).collect();
    database.write(&UPDATE_NOTES, noted.iter().map(|(r, stalls)| rows::notes(r, stalls)))?;
    let owner = owner();
    let (plain, others): (Vec<_>, Vec<_>) = accepted.iter().partition(|(record, _)| {
        record.thread == record.id && record.people.sent_by == owner && !record.has_notes()
    });
    database.write(&INSERT_PLAIN_HANDOFFS, plain.iter().map(|(r, c)| rows::plain_handoff(r, c)))?;
    database.write(&INSERT_HANDOFFS, others.iter().map(|(r, c)| rows::handoff(r, c)))?;
    database.write(&INSERT_DOCUMENTS, accepted.iter().map(|(r, c)| rows::document(r, c)))?;
    let routes: HashSet<_> =
        accepted.iter().map(|(r, _)| (r.seq / SPAN, &*r.sender, &*r.recipient)).collect();
    let routes = routes.into_iter().map(|(span, from, to)| [Int(span), Text(from), Text(to)]);
    database.write(&INSERT_ROUTES, routes)
}

fn save_open_tasks(database: &mut (dyn Database + 'static), writes: &Writes) -> Result<()> {
    let ends = |record: &Record| (record.seq, record.sender, record.recipient);
    let changed = || writes.opened_or_closed.iter().map(|&index| &writes.updated[index]);
    let accepted = writes.accepted.iter().map(|(record, _)| record);
    open_tasks::add(database, accepted.chain(changed()).filter(|r| r.task.is_open()).map(ends))?;
    open_tasks::remove(database, changed().filter(|record| !record.task.is_open()).map(ends))
}
