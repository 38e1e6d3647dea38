//! What the keeper knows of its name and its mailbox, and the jobs that it orders of its worker.

use std::path::PathBuf;

use xfer_client::Mail;
use xfer_proto::{
    HandoffId, Name,
    v1::{Activity, Heartbeat},
};

use super::naming::NameRequest;

/// The worker does these in order, and ends each with [`Report::Done`].
#[derive(Debug)]
pub(super) enum Job {
    Claim(NameRequest),
    Rename(Name),
    Move(PathBuf),
    Declare(Activity),
    /// Where mail is expected, the checkouts are searched afresh first.
    Fetch {
        is_expected: bool,
    },
    Extend(Vec<HandoffId>),
    Ack(Vec<HandoffId>),
    Release(Vec<HandoffId>),
    Remind,
    /// Gives up the name, and every lease.
    Leave,
}

#[derive(Debug)]
pub(super) enum Report {
    /// The end of a claim. None if it failed, or if a one-shot's name is taken.
    Claimed {
        name: Option<Name>,
        is_taken: bool,
    },
    Renamed(Result<Name, String>),
    /// The name was taken over or removed, or the token was revoked.
    NameLost,
    Connected(bool),
    Counts(Heartbeat),
    Fetched(Vec<Mail>),
    Acked(Vec<HandoffId>),
    LeaseLost(HandoffId),
    Reminder(String),
    Trouble(String),
    Done,
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// Ordered, and not yet handed to the worker.
    pub(super) orders: Vec<Job>,
    pub(super) unfinished_jobs: usize,
    pub(super) name: Option<Name>,
    pub(super) is_claiming: bool,
    /// In an outage the hub may give the name to another.
    pub(super) is_cut_off: bool,
    /// None until the first heartbeat.
    pub(super) counts: Option<Heartbeat>,
    /// Fetched, and not yet shown.
    pub(super) ready: Vec<Mail>,
    pub(super) owed_acks: Vec<HandoffId>,
    is_fetching: bool,
    declared: Activity,
}

impl Mailbox {
    pub(super) fn order(&mut self, job: Job) {
        self.unfinished_jobs += 1;
        self.orders.push(job);
    }

    pub(super) fn claim(&mut self, request: NameRequest) {
        if self.name.is_none() && !std::mem::replace(&mut self.is_claiming, true) {
            self.order(Job::Claim(request));
        }
    }

    pub(super) fn set_name(&mut self, name: Option<Name>) {
        (self.name, self.is_cut_off, self.counts, self.ready) = (name, false, None, Vec::new());
    }

    /// If the last acks fail, that mail comes again.
    pub(super) fn leave(&mut self) {
        self.retry_acks();
        self.order(Job::Leave);
        self.set_name(None);
    }

    pub(super) fn declare(&mut self, activity: Activity) {
        if std::mem::replace(&mut self.declared, activity) != activity {
            self.order(Job::Declare(activity));
        }
    }

    pub(super) fn ack(&mut self, ids: Vec<HandoffId>) {
        if !ids.is_empty() {
            self.owed_acks.extend(ids);
            self.retry_acks();
        }
    }

    pub(super) fn retry_acks(&mut self) {
        if !self.owed_acks.is_empty() {
            self.order(Job::Ack(self.owed_acks.clone()));
        }
    }

    pub(super) fn release(&mut self, ids: Vec<HandoffId>) {
        if !ids.is_empty() {
            // The hub will say so too, but perhaps not before this event is answered.
            self.counts.iter_mut().for_each(|counts| counts.available += 1);
            self.order(Job::Release(ids));
        }
    }

    pub(super) fn expects_mail(&self) -> bool {
        self.counts.as_ref().is_none_or(|counts| counts.available > 0)
    }

    pub(super) fn fetch(&mut self) {
        if !std::mem::replace(&mut self.is_fetching, true) {
            self.order(Job::Fetch { is_expected: self.expects_mail() });
        }
    }

    /// A lease that ran out in an outage brings again what is already on its way to the model.
    pub(super) fn fetched(&mut self, mail: Vec<Mail>, on_its_way: &[HandoffId]) {
        self.is_fetching = false;
        if let Some(counts) = self.counts.as_mut().filter(|_| mail.is_empty()) {
            counts.available = 0;
        }
        self.ready.extend(mail.into_iter().filter(|mail| !on_its_way.contains(&mail.id)));
    }
}
