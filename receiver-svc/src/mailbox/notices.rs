//! Tells the ends of a task what became of it, in the transaction that decided that.

use std::{mem, sync::Arc, time::Duration};

use xfer_proto::{
    HandoffId, Name,
    v1::{EditTarget, Handoff, Kind, Notice, NoticeKind, ReplyEffect, State, handoff::Origin},
};

use super::{
    content::Content,
    error::StoreError,
    model::Account,
    needs::Needs,
    people::People,
    record::{Record, Task},
    working_set::{Key, WorkingSet},
};

const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Added to a notice's position, to make it negative and keep its order.
const POSITION_OFFSET: i64 = i64::MIN / 2;

impl WorkingSet<'_> {
    /// The last step of a transaction, so that the senders of all its tasks are locked at once.
    /// Returns the mailboxes that got a notice, or lost one.
    pub(crate) fn report_outcomes(&mut self) -> Result<Vec<Name>, StoreError> {
        let (mut notified, mut outcomes) = (Vec::new(), mem::take(&mut self.outcomes));
        // Locking a mailbox can end its lapsed consumers, and so fail more tasks.
        while !outcomes.is_empty() || !self.stale_notices.is_empty() {
            notified.extend(self.take_back_stale_notices()?);
            let senders: Vec<Name> =
                outcomes.iter().map(|&(key, _)| self.record(key).sender).collect();
            self.load(&Needs { names: senders.clone(), ..Needs::default() })?;
            senders.into_iter().for_each(|sender| self.mark_news(sender));

            let (keys, kinds): (Vec<_>, Vec<_>) =
                outcomes.into_iter().filter_map(|(key, kind)| Some((key, kind?))).unzip();
            for ((&key, kind), task) in keys.iter().zip(kinds).zip(self.headers(&keys)?) {
                // A web page's words reach a model only as a tool's result.
                let summary = if task.takes_replies() { task.summary } else { String::new() };
                notified.extend(self.send_notice(key, kind, summary));
            }
            outcomes = mem::take(&mut self.outcomes);
        }
        Ok(notified)
    }

    /// One that is leased may have been shown, and stays.
    fn take_back_stale_notices(&mut self) -> Result<Vec<Name>, StoreError> {
        let (names, ids): (Vec<_>, Vec<_>) = mem::take(&mut self.stale_notices).into_iter().unzip();
        let needs = Needs { names, ids, ..Needs::default() };
        self.load(&needs)?;
        for id in needs.ids {
            if let Some(key) = self.find(id).filter(|&key| self.lessee_of(key).is_none()) {
                self.finish(key, State::Cancelled);
            }
        }
        Ok(needs.names)
    }

    /// No limit applies, so that a full mailbox or store loses no outcome.
    fn send_notice(&mut self, key: Key, kind: NoticeKind, summary: String) -> Option<Name> {
        let (task, now) = (self.record(key), self.context.now.wall);
        let stall = task.stall().filter(|_| kind == NoticeKind::Stalled);
        let (id, cause) = (task.id, stall.map(|stall| stall.cause).unwrap_or_default());
        let reason = stall.map_or(&task.reject_reason, |stall| &stall.detail).clone();
        let notice_id = match kind {
            // The stall may have ended in this same transaction.
            NoticeKind::Stalled => stall?.notice?,
            _ => HandoffId::generate(),
        };
        let (name, peer, document) = match kind {
            // It would quote the task.
            NoticeKind::Withdrawn | NoticeKind::EndedByHand if task.is_held => return None,
            NoticeKind::EndedByHand => {
                (task.recipient, task.sender, format!("The task {id} was ended by hand.\n"))
            }
            NoticeKind::Withdrawn => {
                (task.recipient, task.sender, format!("{} withdrew the task {id}.\n", task.sender))
            }
            NoticeKind::Stalled => {
                let (to, meaning) = (task.recipient, cause.meaning());
                let document = format!("The task {id} to {to} is stalled: {meaning}. {reason}\n");
                (task.sender, to, document)
            }
            _ => {
                let document = format!("The task {id} to {} failed: {reason}\n", task.recipient);
                (task.sender, task.recipient, document)
            }
        };
        let (depth, thread) = (task.depth, task.thread);
        // A notice belongs to the people whose words it quotes.
        let has_reason = matches!(kind, NoticeKind::Failed | NoticeKind::Stalled);
        let reason_by = self.reason_by.get(&id).filter(|_| has_reason);
        let people = People {
            person: task.people.person,
            sent_by: reason_by.copied().unwrap_or(task.people.sent_by),
            invited_by: Some(task.people.sent_by),
        };
        let header = Handoff {
            id: notice_id.to_string(),
            sender: name.to_string(),
            recipient: name.to_string(),
            summary,
            reply_to: id.to_string(),
            origin: Some(Origin::Notice(Notice {
                kind: kind.into(),
                peer: peer.to_string(),
                reason,
                stall: cause.into(),
            })),
            ..Handoff::default()
        };
        let content = Content::new(&header, document);

        let mailbox = self.mailbox_mut(name)?;
        mailbox.arrivals += 1;
        mailbox.last_position += 1;
        let record = Record {
            seq: 0,
            id: notice_id,
            sender: name,
            recipient: name,
            reply_to: Some(id),
            thread,
            effect: ReplyEffect::Unspecified,
            people,
            screened_for: None,
            is_held: false,
            position: POSITION_OFFSET + mailbox.last_position,
            depth,
            bytes: content.bytes(),
            attached_bytes: 0,
            upload: None,
            account: Account::UNLIMITED,
            fingerprint: [0; 16],
            kind: Kind::Notification,
            edit_target: EditTarget::Recipient,
            recipient_online: false,
            accepted_at: now,
            expires_at: Some(now.plus(LIFETIME)),
            state: State::Queued,
            task: Task::Untracked,
            changed_at: now,
            attempts: 0,
            losses: 0,
            reject_reason: String::new(),
            progress: None,
            stalls: None,
            retried_as: None,
        };
        mailbox.count_in(&record);
        self.insert(record, Arc::new(content));
        Some(name)
    }
}
