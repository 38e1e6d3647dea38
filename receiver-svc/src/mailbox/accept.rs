//! The rules for taking a handoff in.

use std::sync::Arc;

use xfer_proto::{
    Invalid, Name,
    v1::{Activity, Agent, Kind, Receipt, RefusalReason, ReplyEffect, State},
};

use super::{
    error::{Denial, Error},
    incoming::Incoming,
    model::Usage,
    record::{Record, Task, UploadId},
    register::{SEEN_PRECISION, entry_usage},
    room::RECORD_BYTES,
    threads::Link,
    working_set::{Key, WorkingSet},
};

/// What the rules have decided of a handoff that may be stored.
pub(super) struct Admitted {
    link: Link,
    screened_for: Option<Name>,
    is_held: bool,
    /// Its sender's directory entry, where the reply has no mailbox to wait in yet.
    new_sender: Option<Agent>,
}

impl WorkingSet<'_> {
    pub(crate) fn accept(&mut self, incoming: &Incoming) -> Result<Receipt, Error> {
        self.accept_with(incoming, None)
    }

    /// `upload` has the attachments, which are in the store already.
    pub(super) fn accept_with(
        &mut self,
        incoming: &Incoming,
        upload: Option<UploadId>,
    ) -> Result<Receipt, Error> {
        if let Some(receipt) = self.duplicate(incoming)? {
            return Ok(receipt);
        }
        let admitted = self.admit(incoming)?;
        self.make_room(incoming.message_bytes(), incoming.account)?;
        Ok(self.enqueue(incoming, admitted, upload))
    }

    pub(super) fn duplicate(&mut self, incoming: &Incoming) -> Result<Option<Receipt>, Error> {
        let Some(key) = self.find(incoming.route.id) else { return Ok(None) };
        if !self.is_same_handoff(key, incoming)? {
            let id = incoming.route.id;
            let message = format!("`id` belongs to a different handoff: `{id}`; use a new id");
            return Err(Error::refused(RefusalReason::IdConflict, message));
        }
        Ok(Some(Receipt { duplicate: true, ..receipt(self.record(key), Activity::Unspecified) }))
    }

    /// Spelling out a default, or leaving it out, does not make another handoff.
    fn is_same_handoff(&mut self, first: Key, incoming: &Incoming) -> Result<bool, Error> {
        let Record { fingerprint, kind, edit_target, .. } = *self.record(first);
        if fingerprint == incoming.fingerprint {
            return Ok(true);
        }
        let Ok(link) = Error::split_refusal(self.link(incoming))? else { return Ok(false) };
        Ok((link.kind, link.edit_target) == (kind, edit_target)
            && incoming.fingerprints_as(kind, edit_target).contains(&fingerprint))
    }

    /// Makes every check but that of the store's room, and changes nothing.
    pub(super) fn admit(&mut self, incoming: &Incoming) -> Result<Admitted, Error> {
        let route = incoming.route;
        if self.mailbox(route.recipient).is_none() {
            let message = format!("`recipient` names no mailbox: `{}`", route.recipient);
            return Err(Error::refused(RefusalReason::UnknownRecipient, message));
        }
        let link @ Link { parent, kind, people, thread, .. } = self.link(incoming)?;
        link.retried.into_iter().try_for_each(|task| self.check_retry(task, incoming))?;
        let goes_back = parent.is_some_and(|key| self.record(key).sender == route.recipient);
        if incoming.failed && !(goes_back && kind == Kind::Notification) {
            let rule = "is only for an answer: a notification to the sender of `reply_to`";
            return Err(Denial::Refused(Invalid::new("failed", rule).into()).into());
        }
        let session = self.session(route.recipient);
        let session = session.filter(|session| !people.is_expected_by(session.person)).cloned();
        let is_held = match &session {
            Some(session) if self.must_hold(session, people, thread)? => {
                let stranger = people.stranger_to(session.person);
                self.check_held_room(route.recipient, stranger, incoming.bytes())?;
                true
            }
            _ => {
                self.check_mailbox_room(incoming)?;
                false
            }
        };
        let awaits_reply = kind == Kind::Task && incoming.takes_replies;
        let new_sender = (awaits_reply && self.mailbox(route.sender).is_none()).then(|| Agent {
            name: route.sender.to_string(),
            workspace: incoming.content.header().workspace().cloned(),
            ..Agent::default()
        });
        let entry = new_sender.as_ref().map(entry_usage).unwrap_or_default();
        self.check_share(
            incoming.account,
            Usage::bytes(incoming.bytes() + RECORD_BYTES).plus(entry),
        )?;
        Ok(Admitted { link, screened_for: session.map(|s| s.person), is_held, new_sender })
    }

    fn check_mailbox_room(&self, incoming: &Incoming) -> Result<(), Error> {
        let (recipient, limits) = (incoming.route.recipient, self.context.limits);
        let mailbox = self.mailbox(recipient).expect("the mailbox was checked");
        let limit = if mailbox.waiting >= limits.mailbox_handoffs {
            format!("{} unfinished handoffs", limits.mailbox_handoffs)
        } else if mailbox.waiting_bytes + incoming.bytes() > limits.mailbox_bytes {
            format!("{} bytes of unfinished mail", limits.mailbox_bytes)
        } else {
            return Ok(());
        };
        let message = format!("`{recipient}` has reached its limit of {limit}; send again later");
        Err(Error::refused(RefusalReason::Full, message))
    }

    fn enqueue(
        &mut self,
        incoming: &Incoming,
        admitted: Admitted,
        upload: Option<UploadId>,
    ) -> Receipt {
        let Admitted { link, screened_for, is_held, new_sender } = admitted;
        let Link { parent, retried, thread, kind, edit_target, people } = link;
        retried.into_iter().for_each(|task| self.replace(task, incoming));
        let (&Incoming { route, account, .. }, now) = (incoming, self.context.now.wall);
        if let Some(agent) = new_sender {
            self.write_entry(route.sender, agent.into(), account);
        }
        self.see(route.sender, SEEN_PRECISION);
        let bytes = incoming.bytes();
        self.charge(account, Usage::bytes(bytes + RECORD_BYTES));
        let depth = parent.map_or(0, |key| self.record(key).depth + 1);

        let mailbox = self.mailbox_mut(route.recipient).expect("the mailbox was checked");
        mailbox.last_position += 1;
        mailbox.arrivals += u64::from(!is_held);
        let activity = mailbox.subscribers().next().map(|subscriber| subscriber.activity);
        let session = mailbox.attendance.status.as_ref().filter(|_| mailbox.has_keeper());
        let recipient_stall = session.map_or(0, |session| session.stall);
        let mut record = Record {
            seq: 0,
            id: route.id,
            sender: route.sender,
            recipient: route.recipient,
            reply_to: route.reply_to,
            thread,
            effect: ReplyEffect::Unspecified,
            people,
            screened_for,
            is_held,
            position: mailbox.last_position,
            depth,
            bytes,
            attached_bytes: incoming.attached_bytes,
            upload,
            account,
            fingerprint: incoming.fingerprint,
            kind,
            edit_target,
            recipient_online: activity.is_some(),
            accepted_at: now,
            expires_at: route.ttl.map(|ttl| now.plus(ttl)),
            state: State::Queued,
            task: match kind {
                Kind::Task if incoming.takes_replies => Task::Open,
                Kind::Task => Task::OpenUntilAck,
                _ => Task::Untracked,
            },
            changed_at: now,
            attempts: 0,
            losses: 0,
            reject_reason: String::new(),
            progress: None,
            stalls: None,
            retried_as: None,
        };
        mailbox.count_in(&record);
        let content = match parent.and_then(|key| self.passed_on_for(key, &record)) {
            Some(asker) => Arc::new(incoming.content.on_behalf_of(&asker)),
            None => Arc::clone(&incoming.content),
        };
        if let Some(parent) = parent {
            self.mark_news(route.recipient);
            self.note_question(parent, &record);
            record.effect = self.take_reply(parent, &record, incoming);
        }
        let receipt = Receipt { recipient_stall, ..receipt(&record, activity.unwrap_or_default()) };
        self.insert(record, content);
        receipt
    }

    /// Whose work `record` is, if it takes the task `parent` on to someone else.
    fn passed_on_for(&self, parent: Key, record: &Record) -> Option<Name> {
        let parent = self.record(parent);
        (parent.kind == Kind::Task && parent.sender != record.recipient).then_some(parent.sender)
    }
}

fn receipt(record: &Record, activity: Activity) -> Receipt {
    Receipt {
        accepted_at: Some(record.accepted_at.into()),
        duplicate: false,
        recipient_online: record.recipient_online,
        recipient_activity: activity.into(),
        effect: record.effect.into(),
        held: record.waits_for_consent(),
        ..Receipt::default()
    }
}
