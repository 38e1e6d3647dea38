//! The jobs that the engine does by the clock, between transactions.

use std::time::Duration;

use foldhash::HashMap;
use xfer_proto::Name;

use super::worker::Worker;
use crate::{
    clock::Clock,
    mailbox::{Denial, StoreError},
};

/// With more work due, a job comes again this soon. Mail still gets most of the time.
const SOON: Duration = Duration::from_millis(20);

/// Returns whether more is due.
type Job = fn(&mut Worker) -> Result<bool, StoreError>;

const JOBS: [(Duration, Job); 5] = [
    (Duration::from_secs(2), keep_up_with_replicas),
    (Duration::from_secs(1), expire),
    (Duration::from_secs(5), shed_stuck_streams),
    (Duration::from_secs(5), |worker| worker.run(|set| set.apply_retention())),
    (Duration::from_secs(3600), |worker| worker.run(|set| set.remove_abandoned())),
];

/// When each job is next due, in monotonic time.
#[derive(Default)]
pub(super) struct Schedule([Duration; JOBS.len()]);

impl Schedule {
    pub(super) fn time_left(&self, clock: &dyn Clock) -> Duration {
        self.0.into_iter().min().unwrap_or_default().saturating_sub(clock.monotonic())
    }

    /// After a failure the other jobs miss their turn, so that a store which hangs is waited for once.
    pub(super) fn run_due(&mut self, worker: &mut Worker, clock: &dyn Clock) {
        let (now, mut is_store_down) = (clock.monotonic(), false);
        for (due, (interval, job)) in self.0.iter_mut().zip(JOBS).filter(|(due, _)| **due <= now) {
            let outcome = if is_store_down { Ok(false) } else { job(worker) };
            is_store_down |= matches!(outcome, Err(StoreError::Unavailable(_)));
            // Counted from one moment, so that jobs share their wake-ups.
            *due =
                if matches!(outcome, Ok(true)) { clock.monotonic() + SOON } else { now + interval };
        }
    }
}

/// Ends the handoffs and the consumers whose time has run out, tells of stalls, and retries what
/// was postponed.
fn expire(worker: &mut Worker) -> Result<bool, StoreError> {
    worker.shared.watchers.forget_unwatched();
    let (has_more, now) =
        worker.run(|set| Ok((set.expire_overdue()? | set.review_stalls()?, set.now())))?;
    let lapsed = worker.lapses.extract_if(|_, at| *at <= now.steady).map(|(name, _)| name);
    worker.dirty.extend(lapsed.chain(worker.postponed.drain()));
    Ok(has_more)
}

/// Announcements from other replicas can be lost, and a replica that dies makes none. One query
/// makes up for that, however many calls are waiting.
fn keep_up_with_replicas(worker: &mut Worker) -> Result<bool, StoreError> {
    let mut names = Vec::new();
    if worker.writer.is_shared() {
        names.extend(worker.streams.names().chain(worker.shared.watchers.names()));
    }
    let looked = worker
        .writer
        .show_life()
        .and_then(|lost_one| Ok((lost_one, worker.writer.revisions(&names)?)));
    let (has_lost_one, stored) = looked.inspect_err(|error| worker.report(Err(error)))?;
    worker.has_orphans |= has_lost_one;
    if worker.has_orphans {
        worker.dirty.extend(worker.writer.kept_mailboxes()?);
        worker.has_orphans = false;
    }
    let stored: HashMap<Name, i64> = stored.into_iter().collect();
    let current: HashMap<_, _> =
        names.iter().map(|&name| (name, stored.get(&name).copied())).collect();
    names.retain(|name| has_lost_one || worker.revisions.get(name) != current.get(name));
    worker.revisions = current;
    worker.dirty.extend(names.iter().filter(|&&name| worker.streams.has(name)));
    worker.shared.watchers.notify(names);
    Ok(false)
}

/// A subscriber that has stopped reading may keep its queue only while its person has room.
fn shed_stuck_streams(worker: &mut Worker) -> Result<bool, StoreError> {
    for number in worker.streams.take_stuck() {
        worker.dirty.extend(worker.streams.close(number, Denial::NotReading.into()));
    }
    Ok(false)
}
