//! Which receivers are alive, and the steady clock that they share.

use std::time::Duration;

use super::session::{Result, Session, Value::Int, unreadable};
use crate::{mailbox::ReplicaId, moment::Moment};

/// `now` is the wall clock.
pub(super) fn live(session: &mut (dyn Session + 'static), now: Moment) -> Result<Vec<ReplicaId>> {
    let sql = "SELECT id FROM replicas WHERE alive_until > ?1 + (SELECT skew FROM clock)";
    session.fetch(sql, &[Int(now.0)], |row| row.int().map(ReplicaId))
}

/// `until` is in steady time.
pub(super) fn keep_alive(
    session: &mut (dyn Session + 'static),
    replica: ReplicaId,
    until: Moment,
) -> Result<()> {
    let sql = "INSERT INTO replicas (id, alive_until) VALUES (?1, ?2) \
               ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until";
    session.execute(sql, &[Int(replica.0), Int(until.0)])
}

pub(super) fn remove(session: &mut (dyn Session + 'static), replica: ReplicaId) -> Result<()> {
    session.execute("DELETE FROM replicas WHERE id = ?1", &[Int(replica.0)])
}

pub(super) fn remove_dead(session: &mut (dyn Session + 'static), steady: Moment) -> Result<()> {
    session.execute("DELETE FROM replicas WHERE alive_until <= ?1", &[Int(steady.0)])
}

/// Returns the larger of `own` and the stored skew, and stores that. Replicas that each notice one
/// step of the clock so count it once.
pub(super) fn share_skew(session: &mut (dyn Session + 'static), own: Duration) -> Result<Duration> {
    let stored = session.fetch("SELECT skew FROM clock", &[], |row| row.int())?.pop();
    let stored = Duration::from_micros(stored.ok_or_else(unreadable)?);
    if own > stored {
        let micros = Int(Moment(0).plus(own).0);
        session.execute("UPDATE clock SET skew = ?1 WHERE skew < ?1", &[micros])?;
    }
    Ok(own.max(stored))
}
