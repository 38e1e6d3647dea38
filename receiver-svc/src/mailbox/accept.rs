//! The rules for taking a handoff in.

use std::sync::Arc;

use xfer_proto::{
    Invalid, Name,
    v1::{Activity, Agent, EditTarget, Kind, Receipt, RefusalReason, State},
};

use super::{
    error::{Denial, Error},
    incoming::Incoming,
    model::Usage,
    record::{Record, Task, UploadId},
    register::{SEEN_PRECISION, entry_usage},
    room::RECORD_BYTES,
    working_set::{Key, WorkingSet},
};

/// What the rules have decided of a handoff that may be stored.
pub(super) struct Admitted {
    parent: Option<Key>,
    kind: Kind,
    edit_target: EditTarget,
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
        self.make_room(incoming.message_bytes())?;
        Ok(self.enqueue(incoming, admitted, upload))
    }

    pub(super) fn duplicate(&self, incoming: &Incoming) -> Result<Option<Receipt>, Error> {
        let Some(first) = self.find(incoming.route.id).map(|key| self.record(key)) else {
            return Ok(None);
        };
        if first.fingerprint != incoming.fingerprint {
            let message =
                format!("`id` belongs to a different handoff: `{}`; use a new id", first.id);
            return Err(Error::refused(RefusalReason::IdConflict, message));
        }
        Ok(Some(Receipt { duplicate: true, ..receipt(first, Activity::Unspecified) }))
    }

    /// Makes every check but that of the store's room, and changes nothing.
    pub(super) fn admit(&mut self, incoming: &Incoming) -> Result<Admitted, Error> {
        let route = incoming.route;
        self.check_mailbox(incoming)?;
        let parent = self.parent(incoming)?;
        let goes_back = parent.is_some_and(|key| self.record(key).sender == route.recipient);
        let kind = match incoming.kind {
            Kind::Unspecified if goes_back => Kind::Notification,
            Kind::Unspecified => Kind::Task,
            given => given,
        };
        let edit_target = match incoming.edit_target {
            EditTarget::Unspecified if goes_back => EditTarget::Recipient,
            EditTarget::Unspecified => EditTarget::Sender,
            given => given,
        };
        if incoming.failed && !(goes_back && kind == Kind::Notification) {
            let rule = "is only for an answer: a notification to the sender of `reply_to`";
            return Err(Denial::Refused(Invalid::new("failed", rule).into()).into());
        }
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
        Ok(Admitted { parent, kind, edit_target, new_sender })
    }

    fn check_mailbox(&self, incoming: &Incoming) -> Result<(), Error> {
        let (recipient, limits) = (incoming.route.recipient, self.context.limits);
        let Some(mailbox) = self.mailbox(recipient) else {
            let message = format!("`recipient` names no mailbox: `{recipient}`");
            return Err(Error::refused(RefusalReason::UnknownRecipient, message));
        };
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

    fn parent(&self, Incoming { route, .. }: &Incoming) -> Result<Option<Key>, Error> {
        let Some(id) = route.reply_to else { return Ok(None) };
        // One message for both causes, so that nobody learns of another's mail.
        let Some(parent) = self.find_for(route.sender, id) else {
            let message =
                format!("`reply_to` names no handoff that was sent to `{}`", route.sender);
            return Err(Error::refused(RefusalReason::Forbidden, message));
        };
        let limit = self.context.limits.reply_depth;
        if self.record(parent).depth >= limit {
            let message = format!(
                "`reply_to` would make a chain more than {limit} replies deep, which looks like a \
                 loop; stop, or start a new task without `reply_to`"
            );
            return Err(Error::refused(RefusalReason::ReplyChainTooDeep, message));
        }
        Ok(Some(parent))
    }

    fn enqueue(
        &mut self,
        incoming: &Incoming,
        admitted: Admitted,
        upload: Option<UploadId>,
    ) -> Receipt {
        let Admitted { parent, kind, edit_target, new_sender } = admitted;
        let (&Incoming { route, account, .. }, now) = (incoming, self.context.now.wall);
        if let Some(agent) = new_sender {
            self.write_entry(route.sender, agent.into(), account);
        }
        self.see(route.sender, SEEN_PRECISION);
        let bytes = incoming.bytes();
        self.charge(account, Usage::bytes(bytes + RECORD_BYTES));
        let depth = parent.map_or(0, |key| self.record(key).depth + 1);

        let mailbox = self.mailbox_mut(route.recipient).expect("the mailbox was checked");
        mailbox.waiting += 1;
        mailbox.waiting_bytes += bytes;
        mailbox.last_position += 1;
        let activity = mailbox.subscribers().next().map(|subscriber| subscriber.activity);
        let record = Record {
            seq: 0,
            id: route.id,
            sender: route.sender,
            recipient: route.recipient,
            reply_to: route.reply_to,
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
        };
        let content = match parent.and_then(|key| self.passed_on_for(key, &record)) {
            Some(asker) => Arc::new(incoming.content.on_behalf_of(&asker)),
            None => Arc::clone(&incoming.content),
        };
        if let Some(parent) = parent {
            self.mark_news(route.recipient);
            if record.answers(self.record(parent)) {
                self.answer(parent, incoming.failed);
            }
        }
        let receipt = receipt(&record, activity.unwrap_or_default());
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
    }
}
