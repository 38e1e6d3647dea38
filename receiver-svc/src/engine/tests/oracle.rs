//! What the model test expects of threads, people and pools, worked out from the calls that it has made.

use std::collections::BTreeSet;

use xfer_proto::{
    HandoffId, Name,
    v1::{Kind, ReplyEffect},
};

use crate::{
    mailbox::{Consent, Consumer, Mailbox, Record, Role, Session, Task},
    moment::Moment,
    store::Snapshot,
};

#[derive(Default)]
pub(super) struct Oracle {
    /// A person, and a thread that they accepted.
    threads: BTreeSet<(Name, HandoffId)>,
    /// A person, a machine, and a sender whom they accepted there.
    senders: BTreeSet<(Name, String, Name)>,
    /// A person, and a handoff from someone who had an open task of theirs.
    invited: BTreeSet<(Name, HandoffId)>,
    /// Mail that a session already had when a consent ended.
    kept: BTreeSet<HandoffId>,
}

fn find(store: &Snapshot, id: Option<HandoffId>) -> Option<&Record> {
    store.records.iter().find(|record| Some(record.id) == id)
}

/// Whether some mail without a lease is for the subscriber `own` at `now`.
pub(super) fn has_mail_for(
    store: &Snapshot,
    mailbox: &Mailbox,
    own: &Consumer,
    now: Moment,
) -> bool {
    let others = || {
        let members = mailbox.consumers.iter().filter(|other| other.role == Role::PoolMember);
        members.filter(|other| other.instance != own.instance)
    };
    let is_for_member = |record: &Record| match mailbox
        .put_off
        .iter()
        .find(|job| job.position == record.position)
    {
        Some(job) if job.tried_by.contains(&own.instance) => {
            job.retry_at <= now && others().all(|other| job.tried_by.contains(&other.instance))
        }
        Some(_) => true,
        None if record.kind == Kind::Task => true,
        None => others().all(|other| !other.asked_in.contains(&record.thread)),
    };
    let mut free = store.records.iter().filter(|record| {
        let is_leased = mailbox.consumers.iter().any(|c| c.has_lease(record.position));
        record.recipient == mailbox.name
            && !(record.state.is_final() || record.is_held || is_leased)
    });
    own.pause().is_none() && free.any(|mail| own.role != Role::PoolMember || is_for_member(mail))
}

impl Oracle {
    pub(super) fn set_consent(
        &mut self,
        store: &Snapshot,
        person: Name,
        consent: Consent,
        is_given: bool,
    ) {
        match (consent, is_given) {
            (Consent::Thread(id), true) => self.threads.insert((person, id)),
            (Consent::Thread(id), false) => self.threads.remove(&(person, id)),
            (Consent::Person { sender, machine }, true) => {
                self.senders.insert((person, machine, sender))
            }
            (Consent::Person { sender, machine }, false) => {
                self.senders.remove(&(person, machine, sender))
            }
        };
        for mailbox in store.mailboxes.iter().filter(|m| !is_given && m.session.is_some()) {
            let is_leased = |record: &&Record| {
                record.recipient == mailbox.name
                    && mailbox.consumers.iter().any(|c| c.has_lease(record.position))
            };
            self.kept.extend(store.records.iter().filter(is_leased).map(|record| record.id));
        }
    }

    /// Notes who invited each new handoff, and checks what it did to its task.
    pub(super) fn see_new_mail(&mut self, before: &Snapshot, after: &Snapshot) {
        let is_new =
            |record: &&Record| !record.is_notice() && find(before, Some(record.id)).is_none();
        for new in after.records.iter().filter(is_new) {
            let parent = find(before, new.reply_to);
            let mut earlier = std::iter::successors(parent, |record| find(before, record.reply_to));
            let task = earlier.find(|task| {
                task.task.is_open() && (task.sender, task.recipient) == (new.recipient, new.sender)
            });
            self.invited.extend(task.map(|task| (task.people.sent_by, new.id)));

            let expected = match parent.zip(find(after, new.reply_to)) {
                Some((was, _)) if was.kind != Kind::Task && new.kind != Kind::Task => {
                    ReplyEffect::NoTask
                }
                Some((was, is)) if was.kind == Kind::Task => match is.task {
                    _ if !was.task.is_open() => ReplyEffect::AlreadyEnded,
                    Task::Answered => ReplyEffect::Done,
                    Task::AnsweredAsFailed => ReplyEffect::Failed,
                    _ => ReplyEffect::StillOpen,
                },
                _ => ReplyEffect::Unspecified,
            };
            assert_eq!(new.effect, expected, "{new:?}");
            let has_ended_it = matches!(expected, ReplyEffect::Done | ReplyEffect::Failed);
            assert!(!has_ended_it || new.kind == Kind::Notification, "{new:?}");
        }
    }

    fn lets_in(&self, Session { person, machine }: &Session, record: &Record) -> bool {
        let trusts = |sender| {
            sender == *person || self.senders.contains(&(*person, machine.clone(), sender))
        };
        record.is_notice()
            || self.invited.contains(&(*person, record.id))
            || self.threads.contains(&(*person, record.thread))
            || (trusts(record.people.person) && trusts(record.people.sent_by))
    }

    pub(super) fn may_have(&self, session: &Session, record: &Record) -> bool {
        self.lets_in(session, record) || self.kept.contains(&record.id)
    }

    /// Just the mail that a mailbox's session did not ask for is held.
    pub(super) fn check_held(&self, store: &Snapshot) {
        for mailbox in &store.mailboxes {
            let Some(session) = &mailbox.session else { continue };
            let mail = store.records.iter().filter(|record| record.recipient == mailbox.name);
            for record in mail.filter(|record| !record.state.is_final()) {
                let is_right = match record.is_held {
                    true => !self.lets_in(session, record),
                    false => self.may_have(session, record),
                };
                assert!(is_right, "{record:?} in {mailbox:?}");
            }
        }
    }
}
