//! What the store keeps about people: what each has accepted, and how much each has held.

use std::collections::BTreeMap;

use prost::Message;
use xfer_proto::Name;

use super::{
    database::{
        Bulk, Database, Result,
        Value::{self, Int, Text},
        unreadable,
    },
    rows::{self, UNFINISHED},
};
use crate::mailbox::{Account, Consent, Consents, Held, Session};

pub(super) const ACCEPTED_THREAD: &str = "person, thread";
pub(super) const ACCEPTED_PERSON: &str = "person, machine, sender";

/// The person of old mail whose token has since been revoked.
const UNKNOWN_PERSON: &str = "revoked-token";

pub(super) fn consents(
    database: &mut (dyn Database + 'static),
    session: &Session,
) -> Result<Consents> {
    let (person, machine) = (Text(&session.person), Text(&session.machine));
    let sql = "SELECT thread FROM accepted_threads WHERE person = ?1";
    let threads =
        database.fetch(sql, &[person], |row| row.text()?.parse().map_err(|_| unreadable()))?;
    let sql =
        "SELECT sender FROM accepted_people WHERE person = ?1 AND machine = ?2 ORDER BY sender";
    let people = database.fetch(sql, &[person, machine], rows::read_name)?;
    Ok(Consents { threads: threads.into_iter().collect(), people })
}

/// The table of a consent, its columns, their parameters and their values.
fn row<'a>(person: &'a Name, consent: &'a Consent) -> (&'a str, &'a str, &'a str, Vec<Value<'a>>) {
    match consent {
        Consent::Thread(thread) => {
            ("accepted_threads", ACCEPTED_THREAD, "?1, ?2", vec![Text(person), Text(thread)])
        }
        Consent::Person { sender, machine } => {
            let row = vec![Text(person), Text(machine), Text(sender)];
            ("accepted_people", ACCEPTED_PERSON, "?1, ?2, ?3", row)
        }
    }
}

pub(super) fn count_besides(
    database: &mut (dyn Database + 'static),
    person: Name,
    consent: &Consent,
) -> Result<usize> {
    let (table, columns, params, row) = row(&person, consent);
    let sql =
        format!("SELECT count(*) FROM {table} WHERE person = ?1 AND ({columns}) <> ({params})");
    database.fetch(&sql, &row, |row| row.int())?.pop().ok_or_else(unreadable)
}

pub(super) fn set_consent(
    database: &mut (dyn Database + 'static),
    person: Name,
    consent: &Consent,
    is_given: bool,
) -> Result<()> {
    let (table, columns, params, row) = row(&person, consent);
    let sql = match is_given {
        true => format!("INSERT INTO {table} ({columns}) VALUES ({params}) ON CONFLICT DO NOTHING"),
        false => format!("DELETE FROM {table} WHERE ({columns}) = ({params})"),
    };
    database.execute(&sql, &row)
}

/// The id of a thread that has been forgotten can start another, which nobody has accepted.
pub(super) fn forget_old_threads(database: &mut (dyn Database + 'static)) -> Result<()> {
    let sql = "DELETE FROM accepted_threads WHERE NOT EXISTS \
               (SELECT 1 FROM handoffs WHERE id = accepted_threads.thread)";
    database.execute(sql, &[])
}

/// The part of the migration to format 3 that needs the tokens file, since format 2 kept only a
/// hash of a limited token's label. Mail from any other token stays the owner's.
pub(super) fn name_old_mail(
    database: &mut (dyn Database + 'static),
    tokens: &[(Account, Name)],
) -> Result<()> {
    const PAGE: &str = "SELECT seq, account FROM handoffs WHERE account <> 0 AND seq > ?1 \
                        ORDER BY seq LIMIT 1000";
    let set_people = Bulk::update("handoffs", "seq, person, sent_by");
    let mut after = 0;
    loop {
        let page =
            database.fetch(PAGE, &[Int(after)], |row| Ok((row.int()?, Account(row.int()?))))?;
        let Some(&(last, _)) = page.last() else { break };
        after = last;
        let rows = page.into_iter().map(|(seq, account)| {
            let token = tokens.iter().find(|(known, _)| *known == account);
            let person = Text(token.map_or(UNKNOWN_PERSON, |(_, person)| person));
            [Int(seq), person, person]
        });
        database.write(&set_people, rows)?;
    }
    // Of the replies that still wait: the answers and questions pass, and work that was passed on
    // has the person who sent its task.
    let parents = format!(
        "FROM handoffs AS parent WHERE parent.id = handoffs.reply_to AND handoffs.reply_to <> '' \
         AND handoffs.position > 0 AND handoffs.{UNFINISHED} AND parent.kind = 1"
    );
    database.script(&format!(
        "UPDATE handoffs SET invited_by = parent.sent_by {parents} AND parent.sender = handoffs.recipient \
             AND (parent.task = 1 OR (parent.task IN (3, 4, 5) AND handoffs.kind = 2));
         UPDATE handoffs SET person = parent.sent_by {parents} AND parent.sender <> handoffs.recipient"
    ))
}

#[derive(Message)]
struct StoredHeld {
    #[prost(message, repeated, tag = 1)]
    people: Vec<StoredPerson>,
}

#[derive(Message)]
struct StoredPerson {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(uint32, tag = 2)]
    handoffs: u32,
    #[prost(uint64, tag = 3)]
    bytes: u64,
}

/// Empty if nothing is held.
pub(super) fn encode_held(held: &BTreeMap<Name, Held>) -> Vec<u8> {
    let people = held.iter().map(|(name, &Held { handoffs, bytes })| StoredPerson {
        name: name.to_string(),
        handoffs,
        bytes,
    });
    StoredHeld { people: people.collect() }.encode_to_vec()
}

/// None if `bytes` are not what [`encode_held`] wrote.
pub(super) fn decode_held(bytes: &[u8]) -> Option<BTreeMap<Name, Held>> {
    let people = StoredHeld::decode(bytes).ok()?.people.into_iter();
    people
        .map(|StoredPerson { name, handoffs, bytes }| {
            Some((name.parse().ok()?, Held { handoffs, bytes }))
        })
        .collect()
}
