//! Runs calls, and the deliveries that they make possible, in transactions.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use svc_base::HANDOFF_LOG;
use xfer_proto::Name;

use super::{
    call::{Call, Shared},
    streams::{Plan, Streams},
};
use crate::{
    mailbox::{Context, Limits, Needs, StoreError, WorkingSet, Writes},
    moment::Moment,
    store::Writer,
};

/// A transaction runs no further call, or serves no further mailbox, past either of these. The
/// rest go in the next one, so that a slow store does not keep this replica from showing life.
const ROUND_TIME: Duration = Duration::from_millis(500);
const ROUND_BYTES: u64 = 16 << 20;
/// Of a transaction that lost to another replica's, or met a full disk.
const ATTEMPTS: usize = 10;

pub(super) struct Worker {
    pub(super) writer: Writer,
    pub(super) shared: Arc<Shared>,
    pub(super) streams: Streams,
    limits: Limits,
    pub(super) calls: VecDeque<Box<dyn Call>>,
    /// Mailboxes to look at in the next transaction, though no call names them.
    pub(super) dirty: HashSet<Name>,
    /// Mailboxes to look at again in a while: their transaction failed, or all queues were full.
    pub(super) postponed: HashSet<Name>,
    /// When, in steady time, a mailbox has a consumer that lapses.
    pub(super) lapses: HashMap<Name, Moment>,
    /// On a shared store: the revision at which this replica last saw a mailbox.
    pub(super) revisions: HashMap<Name, Option<i64>>,
    /// The store may have sessions whose streams ended with a replica, and that nobody has missed.
    pub(super) has_orphans: bool,
}

/// What is left to do once a transaction has committed.
#[derive(Default)]
struct FollowUp {
    plans: Vec<Plan>,
    dirty: Vec<Name>,
    postponed: Vec<Name>,
    /// For each mailbox that was locked: its revision then, and its next lapse.
    seen: Vec<(Name, Option<i64>, Option<Moment>)>,
}

impl Worker {
    pub(super) fn new(writer: Writer, limits: Limits, shared: Arc<Shared>) -> Self {
        let streams = Streams::new(writer.replica());
        let (calls, dirty, postponed, lapses, revisions) = Default::default();
        Self {
            writer,
            shared,
            streams,
            limits,
            calls,
            dirty,
            postponed,
            lapses,
            revisions,
            has_orphans: true,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.calls.is_empty() || !self.dirty.is_empty()
    }

    /// Serves the waiting calls and the dirty mailboxes together. If damage in the store stops
    /// that, each goes alone, so that only those which meet it fail.
    pub(super) fn serve(&mut self) {
        let (mut calls, dirty) = (mem::take(&mut self.calls), mem::take(&mut self.dirty));
        if self.serve_together(&mut calls, dirty.iter().copied().collect()).is_ok() {
            self.calls = calls;
            return;
        }
        for call in calls {
            let mut alone = VecDeque::from([call]);
            if let Err(damage) = self.serve_together(&mut alone, Vec::new()) {
                self.postponed.extend(alone.iter().flat_map(|call| &call.needs().names));
                alone.into_iter().for_each(|call| call.answer(&Err(damage.clone())));
            }
        }
        for name in dirty {
            if let Err(damage) = self.serve_together(&mut VecDeque::new(), vec![name]) {
                self.streams.close_all_of(name, &damage.into());
            }
        }
    }

    /// Leaves in `calls` those that did not fit. Fails only on damage, and then answers none.
    fn serve_together(
        &mut self,
        calls: &mut VecDeque<Box<dyn Call>>,
        dirty: Vec<Name>,
    ) -> Result<(), StoreError> {
        let mut needs = Needs { names: dirty, ..Needs::default() };
        calls.iter().for_each(|call| needs.add(call.needs()));
        let outcome = self.transact(&needs, |set| {
            let (started, mut ran) = (Instant::now(), 0);
            for call in calls.iter_mut() {
                call.run(set)?;
                ran += 1;
                if started.elapsed() > ROUND_TIME || set.bytes_read() > ROUND_BYTES {
                    break;
                }
            }
            Ok(ran)
        });
        match outcome {
            Ok((ran, follow_up)) => {
                // First, so that each document is left with one owner and is delivered without a copy.
                calls.drain(..ran).for_each(|call| call.answer(&Ok(())));
                self.carry_out(follow_up);
            }
            Err(damage @ StoreError::Damaged(_)) => return Err(damage),
            Err(error) => calls.drain(..).for_each(|call| call.answer(&Err(error.clone()))),
        }
        Ok(())
    }

    /// Runs `rules` in a transaction of their own.
    pub(super) fn run<T>(
        &mut self,
        rules: impl FnMut(&mut WorkingSet<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (outcome, follow_up) = self.transact(&Needs::default(), rules)?;
        self.carry_out(follow_up);
        Ok(outcome)
    }

    fn transact<T>(
        &mut self,
        needs: &Needs,
        mut rules: impl FnMut(&mut WorkingSet<'_>) -> Result<T, StoreError>,
    ) -> Result<(T, FollowUp), StoreError> {
        let (began, replica, started) =
            (Instant::now(), self.writer.replica(), self.writer.started());
        let (mut attempts, mut is_disk_full, mut locked) = (1..ATTEMPTS, false, Vec::new());
        let outcome = loop {
            let outcome = self.writer.transact(|store, now| {
                let is_open = &|number| self.streams.is_open(number);
                let context = Context { now, limits: self.limits, replica, started, is_open };
                let mut set = WorkingSet::new(store, context);
                if is_disk_full {
                    set.assume_disk_full();
                }
                set.load(needs)?;
                let outcome = rules(&mut set)?;
                let follow_up = deliver(&self.streams, &mut set)?;
                locked = follow_up.seen.iter().map(|&(name, ..)| name).collect();
                Ok((set.into_writes(), (outcome, follow_up)))
            });
            match outcome {
                Err(StoreError::Contended) if attempts.next().is_some() => {}
                Err(StoreError::DiskFull) if !is_disk_full => is_disk_full = true,
                outcome => break outcome,
            }
        };
        self.report(outcome.as_ref().map(drop));
        let (writes, (outcome, follow_up)) = outcome.inspect_err(|error| {
            locked.extend(&needs.names);
            self.restart_streams(locked, error);
        })?;
        self.note_commit(&writes, &follow_up, began);
        Ok((outcome, follow_up))
    }

    /// The commit may have gone through, and leased mail that was never pushed.
    fn restart_streams(&mut self, names: Vec<Name>, error: &StoreError) {
        if matches!(error, StoreError::Damaged(_)) {
            return;
        }
        let cause = error.clone().into();
        names.iter().for_each(|&name| self.streams.close_all_of(name, &cause));
        self.postponed.extend(names);
    }

    fn note_commit(&mut self, writes: &Writes, follow_up: &FollowUp, began: Instant) {
        for &(name, _, lapse) in &follow_up.seen {
            match lapse {
                Some(at) => self.lapses.insert(name, at),
                None => self.lapses.remove(&name),
            };
        }
        if self.writer.is_shared() {
            // A change by another replica that shows up here first must still reach the watchers.
            let seen = follow_up.seen.iter().map(|&(name, revision, _)| (name, revision));
            let moved = seen.filter(|&(name, now)| {
                self.revisions.insert(name, now).is_some_and(|was| was != now)
            });
            self.shared.watchers.notify(moved.map(|(name, _)| name).collect::<Vec<_>>());
            let changed = writes.mailboxes.iter();
            self.revisions.extend(changed.map(|c| (c.name, c.after.as_ref().map(|m| m.revision))));
        }
        if !writes.is_empty() {
            let accepted = writes.accepted.iter().filter(|(record, _)| !record.is_notice());
            self.shared.metrics.commit_seconds.observe(began.elapsed().as_secs_f64());
            self.shared.metrics.accepted.inc_by(accepted.count() as u64);
            self.shared.watchers.notify(writes.mailboxes.iter().map(|change| change.name));
            log(writes);
        }
    }

    fn carry_out(&mut self, follow_up: FollowUp) {
        self.dirty
            .extend(follow_up.plans.into_iter().filter_map(|plan| self.streams.carry_out(plan)));
        self.dirty.extend(follow_up.dirty);
        self.postponed.extend(follow_up.postponed);
        self.shared.metrics.subscribers.set(self.streams.count() as i64);
    }

    pub(super) fn report(&mut self, outcome: Result<(), &StoreError>) {
        let outcome = match outcome {
            Ok(()) if self.writer.is_stalled() => Err(&StoreError::DiskFull),
            outcome => outcome,
        };
        let was_healthy = self.shared.is_healthy.swap(outcome.is_ok(), Ordering::Relaxed);
        match outcome {
            Ok(()) if !was_healthy => tracing::info!("the store works again"),
            Ok(()) => {}
            Err(error) => {
                self.shared.metrics.store_failures.inc();
                if was_healthy {
                    tracing::error!("{error}");
                }
            }
        }
    }
}

/// The end of every transaction: serves the streams of the locked mailboxes, and sends notices.
fn deliver(streams: &Streams, set: &mut WorkingSet<'_>) -> Result<FollowUp, StoreError> {
    let (mut follow_up, started) = (FollowUp::default(), Instant::now());
    let mut room = ROUND_BYTES;
    for name in set.locked_names().into_iter().filter(|&name| streams.has(name)) {
        if started.elapsed() > ROUND_TIME {
            follow_up.dirty.push(name);
            continue;
        }
        streams.plan(set, name, &mut room, &mut follow_up.plans)?;
        if streams.lacks_room(name) {
            follow_up.postponed.push(name);
        }
        if room == 0 {
            follow_up.dirty.push(name);
        }
    }
    follow_up.dirty.extend(set.report_outcomes()?.into_iter().filter(|&name| streams.has(name)));
    let seen =
        |name| (name, set.mailbox(name).map(|mailbox| mailbox.revision), set.next_lapse(name));
    follow_up.seen = set.locked_names().into_iter().map(seen).collect();
    Ok(follow_up)
}

fn log(writes: &Writes) {
    if !tracing::enabled!(target: HANDOFF_LOG, tracing::Level::INFO) {
        return;
    }
    for (record, _) in &writes.accepted {
        let (id, sender, recipient) = (&*record.id, &*record.sender, &*record.recipient);
        tracing::info!(target: HANDOFF_LOG, id, sender, recipient, bytes = record.bytes, "accepted");
    }
    let accepted = writes.accepted.iter().map(|(record, _)| record);
    for record in accepted.filter(|record| record.attempts > 0).chain(&writes.updated) {
        let (id, recipient, attempts) = (&*record.id, &*record.recipient, record.attempts);
        tracing::info!(target: HANDOFF_LOG, id, recipient, attempts, "{}", record.state.word());
    }
}
