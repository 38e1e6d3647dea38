//! Finds a name's open tasks, through a bitmap over the handoffs' keys.
//!
//! An ordinary index by name would cost each handoff two inserts, and each commit a page for each
//! name. Here 64 handoffs share a row, and the rows of one block of recent handoffs share a page or
//! two. A bit may outlive its record, so whoever follows one checks the record.

use std::collections::BTreeMap;

use xfer_proto::Name;

use super::database::{
    Bulk, Database, Result,
    Value::{Int, Text},
};

pub(super) const COLUMNS: &str = "block, name, word, sent, received";
const WORD: i64 = 64;
const WORDS_IN_BLOCK: i64 = 64;

fn upsert(operator: &str) -> Bulk {
    let update = format!(
        "ON CONFLICT (block, name, word) DO UPDATE SET sent = open_tasks.sent {operator} excluded.sent, \
         received = open_tasks.received {operator} excluded.received"
    );
    Bulk::insert("open_tasks", COLUMNS, &update)
}

statements! {
    SET = upsert("|");
    CLEAR = upsert("& ~");
}

/// A task's key, sender and recipient.
pub(super) type Ends = (i64, Name, Name);

#[derive(Clone, Copy)]
pub(super) enum Side {
    Recipient,
    Either,
}

pub(super) fn add(
    database: &mut (dyn Database + 'static),
    tasks: impl Iterator<Item = Ends>,
) -> Result<()> {
    write(database, &SET, tasks)
}

pub(super) fn remove(
    database: &mut (dyn Database + 'static),
    tasks: impl Iterator<Item = Ends>,
) -> Result<()> {
    write(database, &CLEAR, tasks)
}

fn write(
    database: &mut (dyn Database + 'static),
    bulk: &Bulk,
    tasks: impl Iterator<Item = Ends>,
) -> Result<()> {
    let mut words = BTreeMap::<(i64, Name), [i64; 2]>::new();
    for (seq, sender, recipient) in tasks {
        for (side, name) in [sender, recipient].into_iter().enumerate() {
            words.entry((seq / WORD, name)).or_default()[side] |= 1 << (seq % WORD);
        }
    }
    let rows = words.iter().map(|((word, name), [sent, received])| {
        [Int(word / WORDS_IN_BLOCK), Text(name), Int(*word), Int(*sent), Int(*received)]
    });
    database.write(bulk, rows)
}

/// Up to `limit` keys below `before`, newest first.
pub(super) fn newest(
    database: &mut (dyn Database + 'static),
    name: Name,
    side: Side,
    before: i64,
    limit: usize,
) -> Result<Vec<i64>> {
    let bits = match side {
        Side::Recipient => "received",
        Side::Either => "(sent | received)",
    };
    // One look-up in each block.
    let sql = format!(
        "WITH RECURSIVE blocks (block) AS (SELECT max(block) FROM open_tasks UNION ALL \
             SELECT block - 1 FROM blocks WHERE block > (SELECT min(block) FROM open_tasks)) \
         SELECT word, {bits} FROM blocks CROSS JOIN open_tasks \
         WHERE open_tasks.block = blocks.block AND name = ?1 AND word <= ?2 AND {bits} <> 0 \
         ORDER BY word DESC LIMIT ?3"
    );
    // The first word may have no bit below `before`.
    let params = [
        Text(&name),
        Int(before / WORD),
        Int(i64::try_from(limit).unwrap_or(i64::MAX).saturating_add(1)),
    ];
    let words = database.fetch(&sql, &params, |row| Ok((row.int::<i64>()?, row.int::<i64>()?)))?;
    let seqs = words.into_iter().flat_map(|(word, bits)| {
        (0..WORD).rev().filter(move |bit| bits >> bit & 1 == 1).map(move |bit| word * WORD + bit)
    });
    Ok(seqs.filter(|&seq| seq < before).take(limit).collect())
}

/// Drops the rows of handoffs that retention has dropped.
pub(super) fn forget_old(database: &mut (dyn Database + 'static)) -> Result<()> {
    let sql = "DELETE FROM open_tasks WHERE block < (SELECT min(seq) FROM handoffs) / ?1";
    database.execute(sql, &[Int(WORD * WORDS_IN_BLOCK)])
}
