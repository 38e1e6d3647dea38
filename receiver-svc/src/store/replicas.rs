//! Which receivers are alive, and the steady clock that they share.

use std::time::Duration;

use super::database::{Database, Result, Value::Int, unreadable};
use crate::{mailbox::ReplicaId, moment::Moment};

/// `now` is the wall clock.
pub(super) fn live(database: &mut (dyn Database + 'static), now: Moment) -> Result<Vec<ReplicaId>> {
    let sql = "SELECT id FROM replicas WHERE live_until > ?1 + (SELECT skew FROM clock)";
    database.fetch(sql, &[Int(now.0)], |row| row.int().map(ReplicaId))
}

/// `until` is in steady time.
pub(super) fn keep_alive(
    database: &mut (dyn Database + 'static),
    replica: ReplicaId,
    until: Moment,
) -> Result<()> {
    let sql = "INSERT INTO replicas (id, live_until) VALUES (?1, ?2) \
               ON CONFLICT (id) DO UPDATE SET live_until = excluded.live_until";
    database.execute(sql, &[Int(replica.0), Int(until.0)])
}

pub(super) fn remove(database: &mut (dyn Database + 'static), replica: ReplicaId) -> Result<()> {
    database.execute("DELETE FROM replicas WHERE id = ?1", &[Int(replica.0)])
}

pub(super) fn remove_dead(database: &mut (dyn Database + 'static), steady: Moment) -> Result<()> {
    database.execute("DELETE FROM replicas WHERE live_until <= ?1", &[Int(steady.0)])
}

/// Returns the larger of `own` and the stored skew, and stores that. A step of the clock that
/// several replicas notice then counts once.
pub(super) fn share_skew(
    database: &mut (dyn Database + 'static),
    own: Duration,
) -> Result<Duration> {
    let stored = database.fetch("SELECT skew FROM clock", &[], |row| row.int())?.pop();
    let stored = Duration::from_micros(stored.ok_or_else(unreadable)?);
    if own > stored {
        let micros = Int(Moment(0).plus(own).0);
        database.execute("UPDATE clock SET skew = ?1 WHERE skew < ?1", &[micros])?;
    }
    Ok(own.max(stored))
}
