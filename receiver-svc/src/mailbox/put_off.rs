//! The rules for a job that its subscriber gives back: whose fault that is, and what follows.

use std::time::Duration;

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{self, LostLease, PutOffResponse, State},
};

use super::{
    consumer::{InstanceId, Role},
    model::Mailbox,
    working_set::{Key, WorkingSet},
};
use crate::moment::Moment;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// How long a job stays away from the members that have tried it.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const GIVE_UP_AFTER: Duration = Duration::from_secs(12 * 60 * 60);
/// How much of a reason's start and end a pause keeps. It is in the mailbox's row, which each of
/// its transactions writes.
const CAUSE_BYTES: (usize, usize) = (60, 240);

/// A checked `PutOff` request.
pub(crate) struct Setback {
    pub(crate) id: HandoffId,
    pub(crate) instance: InstanceId,
    pub(crate) attempt: u32,
    /// The job may be at fault. Otherwise the subscriber is.
    pub(crate) failed: bool,
    pub(crate) reason: String,
    pub(crate) member: String,
    /// Whose words `reason` is.
    pub(crate) person: Name,
}

/// An unfinished handoff that has been given back at least once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PutOff {
    pub(crate) position: i64,
    /// Its turn in a pool comes after the mail up to this position.
    pub(crate) behind: i64,
    /// When it was first given back, in steady time.
    pub(crate) since: Moment,
    /// When, in steady time, those who have tried it may have it again.
    pub(crate) retry_at: Moment,
    /// The failures that count against it.
    pub(crate) failures: u32,
    pub(crate) tried_by: Vec<InstanceId>,
}

/// What has gone wrong for a subscriber since its last success.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Trouble {
    /// The position and the attempt of the job that it gave back last.
    pub(crate) last: (i64, u32),
    pub(crate) has_failed_another: bool,
    pub(crate) pauses: u32,
    pub(crate) pause: Option<Pause>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pause {
    /// In steady time.
    pub(crate) until: Moment,
    /// As callers are told of it, in the time of the wall clock.
    pub(crate) shown: v1::Pause,
}

impl WorkingSet<'_> {
    pub(crate) fn put_off(&mut self, name: Name, setback: &Setback) -> PutOffResponse {
        let key = self.find_for(name, setback.id);
        if let Some(key) = key {
            self.expire_if_due(key);
            if self.lessee_of(key) == Some(setback.instance) {
                self.take_back(name, key, setback);
            }
        }
        let mut consumers = self.mailbox(name).into_iter().flat_map(|m| &m.consumers);
        let pause = consumers.find(|c| c.instance == setback.instance).and_then(|c| c.pause());
        PutOffResponse {
            state: key.map_or(State::Unspecified, |key| self.record(key).state).into(),
            pause: pause.map(|pause| pause.shown.clone()),
        }
    }

    fn take_back(&mut self, name: Name, key: Key, setback: &Setback) {
        let (now, record) = (self.context.now, self.record(key));
        let (position, attempts, thread) = (record.position, record.attempts, record.thread);
        let mailbox = self.mailbox_mut(name).expect("it has a lease");
        let member = mailbox.consumers.iter_mut().find(|c| c.has_lease(position));
        let member = member.expect("it has a lease");
        let before = member.trouble.as_ref();
        // A call that is repeated must not end the lease of a later delivery.
        if before.is_some_and(|trouble| trouble.last == (position, setback.attempt)) {
            return;
        }
        let has_failed_another =
            before.is_some_and(|trouble| trouble.has_failed_another || trouble.last.0 != position);
        let counts = setback.failed && !has_failed_another;
        let pauses = before.map_or(0, |trouble| trouble.pauses);
        let length = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(pauses)).min(LONGEST_PAUSE);
        let pause = (!counts).then(|| Pause {
            until: now.steady.plus(length),
            shown: v1::Pause {
                member: setback.member.clone(),
                cause: cause(&setback.reason),
                until: Some(now.wall.plus(length).into()),
            },
        });
        member.trouble = Some(Trouble {
            last: (position, setback.attempt),
            has_failed_another,
            pauses: pauses.saturating_add(pause.is_some().into()),
            pause: pause.or_else(|| before?.pause.clone()),
        });
        member.asked_in.retain(|&asked| asked != thread);
        // It was given the job again while this call was on its way.
        if attempts > setback.attempt && member.stream().is_some() {
            let state = State::Delivered.into();
            member.lost.push(LostLease { id: setback.id.to_string(), state });
        }
        mailbox.end_lease(position);
        mailbox.offer_again(position);

        let job = mailbox.send_behind(position, setback.instance, now.steady);
        job.failures += u32::from(counts);
        let job = job.clone();
        let lead = if job.failures >= limits::POOL_TRIES {
            format!("it failed {} times, last as follows: ", job.failures)
        } else if now.steady.since(job.since) >= GIVE_UP_AFTER && !mailbox.has_untried(&job) {
            "it was put off for 12 hours, last as follows: ".to_owned()
        } else {
            return;
        };
        let reason = &setback.reason;
        let kept = reason.floor_char_boundary(limits::REASON_BYTES - lead.len());
        self.reason_by.insert(setback.id, setback.person);
        self.reject(key, &(lead + &reason[..kept]));
    }

    /// Whoever has the lease on `key` has done that job, and so is out of any trouble.
    pub(super) fn note_success(&mut self, key: Key) {
        let (name, position) = (self.record(key).recipient, self.record(key).position);
        let consumers = self.mailbox_mut(name).into_iter().flat_map(|m| &mut m.consumers);
        for consumer in consumers.filter(|c| c.trouble.is_some() && c.has_lease(position)) {
            consumer.trouble = None;
        }
    }
}

impl Mailbox {
    /// Makes the job at `position` the last in line.
    fn send_behind(&mut self, position: i64, from: InstanceId, now: Moment) -> &mut PutOff {
        let known = self.put_off.extract_if(.., |job| job.position == position).next();
        let (since, failures, mut tried_by) =
            known.map_or((now, 0, Vec::new()), |job| (job.since, job.failures, job.tried_by));
        tried_by.retain(|&instance| instance != from);
        tried_by.push(from);
        tried_by.drain(..tried_by.len().saturating_sub(limits::POOL_MEMBERS));
        let (behind, retry_at) = (self.last_position, now.plus(RETRY_AFTER));
        self.put_off.push(PutOff { position, behind, since, retry_at, failures, tried_by });
        self.put_off.last_mut().expect("it was just added")
    }

    /// Whether the pool has a member that has not tried `job`.
    pub(super) fn has_untried(&self, job: &PutOff) -> bool {
        let mut members = self.consumers.iter().filter(|c| c.role == Role::PoolMember);
        members.any(|member| !job.tried_by.contains(&member.instance))
    }

    pub(super) fn end_pauses(&mut self, now: Moment) {
        for trouble in self.consumers.iter_mut().filter_map(|c| c.trouble.as_mut()) {
            trouble.pause.take_if(|pause| pause.until <= now);
        }
    }

    /// The moments after `now` at which a pause ends, or a job may be tried again.
    pub(super) fn resumptions(&self, now: Moment) -> impl Iterator<Item = Moment> {
        let pauses = self.consumers.iter().filter_map(|consumer| Some(consumer.pause()?.until));
        pauses.chain(self.put_off.iter().map(|job| job.retry_at)).filter(move |&at| at > now)
    }
}

/// A reason begins with how a run ended, and ends with its last words.
fn cause(reason: &str) -> String {
    let start_ends = reason.floor_char_boundary(CAUSE_BYTES.0);
    match reason.ceil_char_boundary(reason.len().saturating_sub(CAUSE_BYTES.1)) {
        end_starts if end_starts <= start_ends => reason.to_owned(),
        end_starts => format!("{}…{}", &reason[..start_ends], &reason[end_starts..]),
    }
}
