//! A hub and the keepers' workers, in memory. A keeper is known by its number.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use xfer_client::Mail;
use xfer_proto::{
    HandoffId, Name,
    v1::{Envelope, Handoff, HandoffStatus, Heartbeat, HeldMail, Outcome, StallCause},
};

use crate::session::keeper::{
    mailbox::{Job, Report},
    stalls::OpenTasks,
};

const LEASE: Duration = Duration::from_secs(30);
pub(super) const NAMES: [&str; 5] = ["app", "app-2", "app-3", "app-4", "app-5"];

pub(super) struct Stored {
    pub(super) id: HandoffId,
    pub(super) to: Name,
    pub(super) is_acked: bool,
    /// It is a task that has no answer yet.
    pub(super) is_open: bool,
    was_given: bool,
    lease: Option<(u32, Instant)>,
}

#[derive(Default)]
pub(super) struct Hub {
    pub(super) is_down: bool,
    pub(super) holders: HashMap<Name, u32>,
    /// The name that each keeper's worker subscribes to, even while it is cut off.
    pub(super) subscribed: HashMap<u32, Name>,
    pub(super) mail: Vec<Stored>,
    /// How many handoffs from bob are held for each name.
    pub(super) held: HashMap<Name, u32>,
    /// The names that have a task out.
    pub(super) asking: HashSet<Name>,
    /// What each keeper last declared.
    pub(super) stalls: HashMap<u32, StallCause>,
}

impl Hub {
    pub(super) fn send(&mut self, to: Name) {
        let id = format!("m{}", self.mail.len()).parse().unwrap();
        let is_open = self.mail.len().is_multiple_of(2);
        self.mail.push(Stored { id, to, is_acked: false, is_open, was_given: false, lease: None });
    }

    /// The open tasks that `name` has been given.
    pub(super) fn given(&self, name: Name) -> impl Iterator<Item = &Stored> {
        self.mail.iter().filter(move |mail| mail.to == name && mail.is_open && mail.was_given)
    }

    fn open_tasks(&self, name: Name) -> OpenTasks {
        let open = self.mail.iter().filter(|mail| mail.to == name && mail.is_open);
        let open = open.map(|task| {
            let (id, recipient) = (task.id.to_string(), name.to_string());
            HandoffStatus {
                handoff: Some(Handoff { id, recipient, ..Handoff::default() }),
                outcome: if task.is_acked { Outcome::Working } else { Outcome::Waiting }.into(),
                attempts: task.was_given.into(),
                ..HandoffStatus::default()
            }
        });
        let handoff = Some(Handoff { id: "question".into(), ..Handoff::default() });
        let question = HandoffStatus { handoff, ..HandoffStatus::default() };
        let out = self.asking.contains(&name).then_some(question);
        OpenTasks::of(&name, open.chain(out).collect())
    }

    fn available(&mut self, name: Name, now: Instant) -> impl Iterator<Item = &mut Stored> {
        let is_free = move |mail: &Stored| mail.lease.is_none_or(|(_, until)| until <= now);
        self.mail.iter_mut().filter(move |mail| mail.to == name && !mail.is_acked && is_free(mail))
    }

    pub(super) fn lease(&mut self, keeper: u32, most: usize, now: Instant) -> Vec<HandoffId> {
        let Some(name) = self.name_held_by(keeper) else { return Vec::new() };
        let lease = |mail: &mut Stored| {
            (mail.lease, mail.was_given) = (Some((keeper, now + LEASE)), true);
            mail.id
        };
        self.available(name, now).take(most).map(lease).collect()
    }

    pub(super) fn name_held_by(&self, keeper: u32) -> Option<Name> {
        self.subscribed.get(&keeper).copied().filter(|name| self.holders.get(name) == Some(&keeper))
    }

    pub(super) fn disconnect(&mut self, keeper: u32) {
        self.subscribed.remove(&keeper);
        self.holders.retain(|_, holder| *holder != keeper);
    }

    fn hold(&mut self, keeper: u32, name: Name) -> bool {
        let is_free = !self.is_down && self.holders.get(&name).is_none_or(|it| *it == keeper);
        if is_free {
            self.disconnect(keeper);
            self.holders.insert(name, keeper);
            self.subscribed.insert(keeper, name);
        }
        is_free
    }

    /// What the subscription of `keeper` says next: its heartbeat, or how it came out of an outage.
    pub(super) fn stream(&mut self, keeper: u32, now: Instant) -> Option<Report> {
        let name = *self.subscribed.get(&keeper).filter(|_| !self.is_down)?;
        Some(if self.name_held_by(keeper).is_some() {
            let arrivals = self.mail.iter().filter(|mail| mail.to == name).count() as u64;
            let available = self.available(name, now).count().try_into().unwrap();
            let held = self.held.get(&name);
            let held = held.map(|&handoffs| HeldMail { person: "bob".into(), handoffs });
            let held = held.into_iter().collect();
            Report::Counts(Heartbeat { available, arrivals, held, ..Heartbeat::default() })
        } else if self.hold(keeper, name) {
            Report::Connected(true)
        } else {
            self.disconnect(keeper);
            Report::NameLost
        })
    }

    pub(super) fn work(&mut self, keeper: u32, job: Job, now: Instant) -> Option<Report> {
        let is_own = |mail: &&mut Stored| mail.lease.is_some_and(|(holder, _)| holder == keeper);
        match job {
            Job::Claim(request) => {
                let mut names =
                    request.former.into_iter().chain(NAMES.map(|it| it.parse().unwrap()));
                let name = names.find(|name| self.hold(keeper, *name));
                return Some(Report::Claimed { name, is_taken: false });
            }
            Job::Rename(name) => {
                let is_renamed = self.subscribed.contains_key(&keeper) && self.hold(keeper, name);
                return Some(Report::Renamed(is_renamed.then_some(name).ok_or("No".into())));
            }
            Job::Fetch { .. } => {
                return Some(Report::Fetched(
                    self.lease(keeper, 2, now).into_iter().map(mail).collect(),
                ));
            }
            Job::Leave => self.disconnect(keeper),
            // The subscription repeats it after an outage.
            Job::Declare(doing) => drop(self.stalls.insert(keeper, doing.stall)),
            _ if self.is_down => return Some(Report::Trouble("The hub is down".into())),
            Job::Ack(ids) => {
                self.mail.iter_mut().for_each(|mail| mail.is_acked |= ids.contains(&mail.id));
                return Some(Report::Acked(ids));
            }
            Job::Extend(ids) => {
                let own = self.mail.iter_mut().filter(is_own).filter(|it| ids.contains(&it.id));
                own.for_each(|mail| mail.lease = Some((keeper, now + LEASE)));
            }
            Job::Release(ids) => {
                let own = self.mail.iter_mut().filter(is_own).filter(|it| ids.contains(&it.id));
                own.for_each(|mail| mail.lease = None);
            }
            Job::Check(check) => {
                return Some(Report::Checked(
                    check,
                    self.open_tasks(*self.subscribed.get(&keeper)?),
                ));
            }
            Job::Move(_) | Job::Remind => {}
        }
        None
    }
}

/// Its text is its id, so that a session can tell what an answer shows.
fn mail(id: HandoffId) -> Mail {
    let handoff = Some(Handoff { id: id.to_string(), ..Handoff::default() });
    Mail { id, envelope: Envelope { text: id.to_string(), handoff, ..Envelope::default() } }
}
