//! What must be true of a store after any calls.

use std::collections::BTreeMap;

use xfer_proto::{
    Name, limits,
    v1::{Kind, StallCause, State},
};

use crate::{
    mailbox::{Account, Attendance, Held, Mailbox, Record, Task, Usage},
    store::Snapshot,
};

pub(super) fn check(store: &Snapshot) {
    let unfinished = || store.records.iter().filter(|record| !record.state.is_final());
    for mailbox in &store.mailboxes {
        let mail: Vec<_> = unfinished().filter(|record| record.recipient == mailbox.name).collect();
        check_counters(mailbox, &mail);
        check_leases(mailbox, &mail);
        for job in &mailbox.put_off {
            assert!(mail.iter().any(|record| record.position == job.position), "{job:?}");
            assert!(job.failures < limits::POOL_TRIES, "{job:?}");
        }
    }
    for record in unfinished().chain(store.records.iter().filter(|record| record.task.is_open())) {
        assert!(
            store.mailboxes.iter().any(|mailbox| mailbox.name == record.recipient),
            "{record:?}"
        );
    }
    assert!(unfinished().all(|record| store.documents.contains(&record.seq)));
    check_usage(store);
    for record in &store.records {
        let parent = store.records.iter().find(|parent| Some(parent.id) == record.reply_to);
        assert_eq!(record.thread, parent.map_or(record.id, |parent| parent.thread), "{record:?}");
    }
    for task in store.records.iter().filter(|record| record.kind == Kind::Task) {
        check_outcome(store, task);
        check_stall(store, task);
    }
}

fn check_counters(mailbox: &Mailbox, unfinished: &[&Record]) {
    let mut held = BTreeMap::<Name, Held>::new();
    for record in unfinished.iter().filter(|record| record.is_held) {
        let reader = mailbox.session.as_ref().expect("only a session has mail held").person;
        let held = held.entry(record.people.stranger_to(reader)).or_default();
        (held.handoffs, held.bytes) = (held.handoffs + 1, held.bytes + record.bytes);
    }
    assert_eq!(mailbox.held, held);
    let (notices, mail): (Vec<&Record>, Vec<_>) =
        unfinished.iter().filter(|record| !record.is_held).partition(|record| record.is_notice());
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
        assert!(count == 0 || !record.is_held, "a lease on held mail: {record:?}");
        let is_skipped = !record.is_held && (1..=mailbox.leased_up_to).contains(&record.position);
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
        let usage = expected.entry(record.account).or_default();
        usage.bytes += 512;
        if !record.state.is_final() {
            usage.bytes += record.bytes as i64;
        } else if store.documents.contains(&record.seq) {
            usage.finished_bytes += record.bytes as i64;
        }
    }
    expected.remove(&Account::UNLIMITED);
    assert_eq!(store.usage, expected);
}

/// The notices about `task` that went to its sender.
pub(super) fn failure_notices(store: &Snapshot, task: &Record) -> usize {
    let replies = store.records.iter().filter(|record| record.reply_to == Some(task.id));
    replies
        .filter(|record| store.failures.contains(&record.seq) && record.recipient == task.sender)
        .count()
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
        Task::Answered | Task::AnsweredAsFailed => task.state == State::Acked,
    };
    assert!(is_sound, "{task:?}");
    assert!(failure_notices(store, task) <= usize::from(task.task == Task::Failed), "{task:?}");
}

/// A stall is its keeper's last word, or else `gone`, and its notice is never forgotten.
fn check_stall(store: &Snapshot, task: &Record) {
    let Some(stall) = task.stall() else { return };
    assert!(task.task == Task::Open && task.state != State::Queued, "{task:?}");
    let mailbox = store.mailboxes.iter().find(|mailbox| mailbox.name == task.recipient).unwrap();
    let Attendance { status, cut_off_at, review_at } = &mailbox.attendance;
    assert_eq!(stall.cause, status.as_ref().map_or(StallCause::Gone, |status| status.stall()));
    let is_awaited = |due| review_at.is_some_and(|at| at <= due || cut_off_at.is_some());
    assert!(stall.due.map_or(stall.notice.is_some(), is_awaited), "{task:?} in {mailbox:?}");
}
