//! What the keeper knows of its name and its mailbox, and the jobs that it orders of its worker.

use std::path::PathBuf;

use xfer_client::Mail;
use xfer_proto::{
    HandoffId, Name,
    v1::{Activity, Heartbeat, StallCause},
};

use super::{naming::NameRequest, stalls::OpenTasks};

/// What the hub is told of the session.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Doing {
    pub(super) activity: Activity,
    pub(super) stall: StallCause,
    pub(super) detail: String,
}

impl Default for Doing {
    /// A new keeper must not clear the stalls of the session before it, until it knows better.
    fn default() -> Self {
        Self {
            activity: Activity::IdleUntilPrompted,
            stall: StallCause::Gone,
            detail: String::new(),
        }
    }
}

/// The worker does these in order, and ends each with [`Report::Done`].
#[derive(Debug)]
pub(super) enum Job {
    Claim(NameRequest),
    Rename(Name),
    Move(PathBuf),
    Declare(Doing),
    /// Where mail is expected, the checkouts are searched afresh first.
    Fetch {
        is_expected: bool,
    },
    Extend(Vec<HandoffId>),
    Ack(Vec<HandoffId>),
    Release(Vec<HandoffId>),
    /// Tells the model of its open tasks.
    Remind,
    /// Lists the open tasks, for the check of this number.
    Check(u64),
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
    Checked(u64, OpenTasks),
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
    declared: Doing,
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

    pub(super) fn declare(&mut self, doing: Doing) {
        if self.declared != doing {
            self.declared = doing.clone();
            self.order(Job::Declare(doing));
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
