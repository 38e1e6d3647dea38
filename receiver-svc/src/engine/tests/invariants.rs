//! What must be true of a store after any calls.

use std::collections::BTreeMap;

use xfer_proto::v1::{Kind, State};

use crate::{
    mailbox::{Account, Mailbox, Record, Task, Usage},
    store::Snapshot,
};

pub(super) fn check(store: &Snapshot) {
    let unfinished = || store.records.iter().filter(|record| !record.state.is_final());
    for mailbox in &store.mailboxes {
        let mail: Vec<_> = unfinished().filter(|record| record.recipient == mailbox.name).collect();
        check_counters(mailbox, &mail);
        check_leases(mailbox, &mail);
    }
    for record in unfinished().chain(store.records.iter().filter(|record| record.task.is_open())) {
        assert!(
            store.mailboxes.iter().any(|mailbox| mailbox.name == record.recipient),
            "{record:?}"
        );
    }
    assert!(unfinished().all(|record| store.documents.contains(&record.seq)));
    check_usage(store);
    for task in store.records.iter().filter(|record| record.kind == Kind::Task) {
        check_outcome(store, task);
    }
}

fn check_counters(mailbox: &Mailbox, unfinished: &[&Record]) {
    let (notices, mail): (Vec<&Record>, Vec<_>) =
        unfinished.iter().partition(|record| record.is_notice());
    let counted =
        (mail.len() as u32, mail.iter().map(|record| record.bytes).sum(), notices.len() as u32);
    assert_eq!((mailbox.waiting, mailbox.waiting_bytes, mailbox.notices), counted, "{mailbox:?}");
}

fn check_leases(mailbox: &Mailbox, unfinished: &[&Record]) {
    let leases: Vec<i64> =
        mailbox.consumers.iter().flat_map(|consumer| consumer.leases.clone()).collect();
    let mut accounted_for = 0;
    for record in unfinished {
        let count = leases.iter().filter(|&&position| position == record.position).count();
        assert!(count <= 1, "two leases on {record:?}");
        assert!(count == 0 || record.state == State::Delivered, "{record:?}");
        let is_skipped = (1..=mailbox.leased_up_to).contains(&record.position);
        assert!(count == 1 || !is_skipped, "no search would find {record:?} in {mailbox:?}");
        accounted_for += count;
    }
    assert_eq!(accounted_for, leases.len(), "a lease on finished mail in {mailbox:?}");
}

fn check_usage(store: &Snapshot) {
    let mut expected = BTreeMap::<Account, Usage>::new();
    for mailbox in &store.mailboxes {
        let usage = expected.entry(mailbox.account).or_default();
        (usage.bytes, usage.mailboxes) =
            (usage.bytes + mailbox.charged_bytes as i64, usage.mailboxes + 1);
    }
    for record in &store.records {
        let unfinished = if record.state.is_final() { 0 } else { record.bytes as i64 };
        expected.entry(record.account).or_default().bytes += 512 + unfinished;
    }
    expected.remove(&Account::UNLIMITED);
    assert_eq!(store.usage, expected);
}

/// The notices about `task` that went to its sender.
pub(super) fn failure_notices(store: &Snapshot, task: &Record) -> usize {
    let replies = store.records.iter().filter(|record| record.reply_to == Some(task.id));
    replies.filter(|record| record.is_notice() && record.recipient == task.sender).count()
}

fn check_outcome(store: &Snapshot, task: &Record) {
    let is_answered = store.records.iter().any(|reply| {
        (reply.reply_to, reply.recipient, reply.kind)
            == (Some(task.id), task.sender, Kind::Notification)
            && reply.state != State::Cancelled
            && !reply.is_notice()
    });
    let is_sound = match task.task {
        Task::Untracked => false,
        Task::Open => !is_answered && (!task.state.is_final() || task.state == State::Acked),
        Task::OpenUntilAck => !task.state.is_final(),
        Task::Done => task.state == State::Acked,
        Task::Failed => task.state.is_final() && !task.reject_reason.is_empty(),
        Task::Cancelled => task.state.is_final(),
        Task::Answered | Task::AnsweredAsFailed => true,
    };
    assert!(is_sound, "{task:?}");
    assert!(failure_notices(store, task) <= usize::from(task.task == Task::Failed), "{task:?}");
}
