//! What a reply does to its task, and what it inherits from its thread.

use xfer_proto::v1::{EditTarget, Handoff, Kind, Outcome, RefusalReason, ReplyEffect, State};

use super::fixture::*;
use crate::mailbox::{Denial, Error, Poll, Role};

fn as_task(handoff: Handoff) -> Handoff {
    Handoff { kind: Kind::Task.into(), ..handoff }
}

/// From `lead` to `bob`.
fn follow_up(id: &str, parent: &str) -> Handoff {
    Handoff { reply_to: parent.into(), ..task(id, "bob") }
}

#[tokio::test]
async fn a_receipt_says_what_a_reply_did_and_its_duplicate_says_the_same() {
    let hub = Hub::new().await;
    hub.register(registration("carol", "")).await.unwrap();
    hub.send_tasks(&["t1", "t2"]).await;
    let replies = [
        (as_task(answer("question", "t1")), ReplyEffect::StillOpen),
        (Handoff { recipient: "carol".into(), ..answer("passed", "t1") }, ReplyEffect::StillOpen),
        (answer("done", "t1"), ReplyEffect::Done),
        (Handoff { failed: true, ..answer("late", "t1") }, ReplyEffect::AlreadyEnded),
        (Handoff { failed: true, ..answer("failed", "t2") }, ReplyEffect::Failed),
        (follow_up("thanks", "done"), ReplyEffect::NoTask),
        (as_task(follow_up("again", "done")), ReplyEffect::Unspecified),
    ];
    for is_duplicate in [false, true] {
        for (reply, effect) in replies.clone() {
            let receipt = hub.try_send(reply.clone()).await.unwrap();
            assert_eq!(
                (receipt.effect(), receipt.duplicate),
                (effect, is_duplicate),
                "{}",
                reply.id
            );
        }
    }
    assert_eq!(hub.outcome("t1").await, Outcome::Done);
    for (handoff, thread) in [("t1", "t1"), ("passed", "t1"), ("again", "t1"), ("failed", "t2")] {
        assert_eq!(hub.status(handoff).await.handoff().thread, thread);
    }
}

#[tokio::test]
async fn an_answer_acks_its_task_whether_or_not_it_is_leased() {
    let hub = Hub::new().await;
    hub.send_tasks(&["leased", "queued", "asked-about"]).await;
    let mut listener = hub.join(claim("bob", "x", Role::Lone, &[])).await;
    assert_eq!(hub.news(&mut listener).await.ids, ["leased"]);
    let question = as_task(answer("q", "asked-about"));
    hub.send_all([answer("a1", "leased"), answer("a2", "queued"), question]).await;
    drop(listener);
    hub.settle().await;
    assert_eq!(hub.take_ids(poll("bob", "")).await, ["asked-about"]);
    assert_eq!(hub.status("queued").await.state(), State::Acked);
}

#[tokio::test]
async fn a_later_round_has_the_target_of_the_first() {
    for first in [EditTarget::Sender, EditTarget::Recipient] {
        let hub = Hub::new().await;
        hub.send_all([Handoff { edit_target: first.into(), ..task("t1", "bob") }]).await;
        for (reply, expected) in [
            (as_task(answer("q1", "t1")), EditTarget::Recipient),
            (follow_up("yes", "q1"), first),
            (answer("a1", "t1"), EditTarget::Recipient),
            (as_task(follow_up("t2", "a1")), first),
            (as_task(answer("q2", "t2")), EditTarget::Recipient),
        ] {
            hub.send_all([reply.clone()]).await;
            assert_eq!(
                hub.status(&reply.id).await.handoff().edit_target(),
                expected,
                "{}",
                reply.id
            );
        }
    }
}

#[tokio::test]
async fn spelling_out_a_default_does_not_make_another_handoff() {
    let hub = Hub::new().await;
    let spelled =
        |id| Handoff { edit_target: EditTarget::Sender.into(), ..as_task(task(id, "bob")) };
    hub.send_all([task("plain", "bob"), spelled("spelled"), answer("a1", "plain")]).await;
    for retry in [spelled("plain"), as_task(task("plain", "bob")), task("spelled", "bob")] {
        assert!(hub.try_send(retry).await.unwrap().duplicate);
    }
    let note = Handoff { kind: Kind::Notification.into(), ..task("plain", "bob") };
    let other_text = Handoff { document: "Other".into(), ..spelled("plain") };
    for other in [note, other_text, as_task(answer("a1", "plain"))] {
        assert_eq!(hub.try_send(other).await.unwrap_err().reason(), RefusalReason::IdConflict);
    }
}

#[tokio::test]
async fn progress_shows_in_the_status_and_changes_no_mailbox() {
    let hub = Hub::new().await;
    hub.send_tasks(&["t1"]).await;
    let before = hub.settle().await;
    let task = &before.records[0];
    hub.set_progress(task, "30% done".into()).await.unwrap();
    let status = hub.status("t1").await;
    assert_eq!((&*status.progress, status.outcome()), ("30% done", Outcome::Waiting));
    assert_eq!(status.progress_at, status.accepted_at);
    assert_eq!(hub.settle().await.mailboxes, before.mailboxes);

    hub.send_all([answer("a1", "t1")]).await;
    let late = hub.set_progress(task, "Nearly".into()).await;
    assert!(matches!(late, Err(Error::Denied(Denial::NotOpen(_)))));
}

#[tokio::test]
async fn a_waiting_poll_does_not_bring_back_a_name_that_was_removed() {
    let hub = Hub::new().await;
    let removing = async {
        hub.settle().await;
        hub.remove(name("bob"), false).await.unwrap();
    };
    let (waited, ()) = tokio::join!(biased; hub.receive(poll("bob", ""), MINUTE), removing);
    let next = hub.receive(Poll { must_exist: true, ..poll("bob", "") }, MINUTE).await;
    for outcome in [waited, next] {
        assert!(matches!(outcome, Err(Error::Denied(Denial::Removed(_)))));
    }
    assert_eq!(hub.settle().await.mailboxes, []);
}
