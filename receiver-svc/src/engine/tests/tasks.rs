//! Outcomes, and the notices of failures.

use xfer_proto::v1::{
    Handoff, Kind, NoticeKind, Outcome, RefusalReason, State, WebOrigin, handoff::Origin,
};

use super::fixture::*;
use crate::mailbox::{Ending, Limits, Poll, Role};

/// Takes the notices of `who`: for each, its task, kind and reason.
async fn notices(hub: &Hub, who: &str) -> Vec<(String, NoticeKind, String)> {
    let mail = hub.take(Poll { takes_notices: true, ..poll(who, "") }).await;
    let notice = |handoff: Handoff| match handoff.origin? {
        Origin::Notice(notice) => Some((handoff.reply_to, notice.kind(), notice.reason)),
        _ => None,
    };
    mail.into_iter().filter_map(notice).collect()
}

fn failure(task: &str, reason: &str) -> (String, NoticeKind, String) {
    (task.into(), NoticeKind::Failed, reason.into())
}

#[tokio::test]
async fn each_way_that_a_task_ends_has_its_outcome_and_a_silent_failure_its_notice() {
    let hub = Hub::new().await;
    hub.send_tasks(&[
        "waiting",
        "working",
        "answered",
        "handled",
        "failed",
        "rejected",
        "cancelled",
    ])
    .await;
    let web = Some(Origin::Web(WebOrigin { url: "https://shop.example".into() }));
    hub.send_all([
        Handoff { origin: web, ..task("from-web", "bob") },
        Handoff { ttl: MINUTE.try_into().ok(), ..task("expired", "bob") },
        answer("yes", "answered"),
        Handoff { failed: true, ..answer("no", "failed") },
    ])
    .await;
    for (task, ending) in [
        ("working", Ending::Ack),
        ("from-web", Ending::Ack),
        ("handled", Ending::Done),
        ("rejected", rejection("Not mine", "")),
        ("answered", rejection("Too late to matter", "")),
    ] {
        hub.end(task, ending).await;
    }
    hub.withdraw("cancelled", false).await.unwrap();
    hub.advance(MINUTE).await;

    for (outcome, tasks) in [
        (Outcome::Waiting, &["waiting"][..]),
        (Outcome::Working, &["working"]),
        (Outcome::Done, &["answered", "handled", "from-web"]),
        (Outcome::Failed, &["failed", "rejected", "expired"]),
        (Outcome::Cancelled, &["cancelled"]),
        (Outcome::Unspecified, &["yes"]),
    ] {
        for task in tasks {
            assert_eq!(hub.outcome(task).await, outcome, "{task}");
        }
    }
    for party in ["lead", "bob"] {
        assert_eq!(hub.open_tasks(name(party), 1).await, ["working", "waiting"]);
    }
    assert_eq!(hub.take_ids(poll("lead", "")).await, ["yes", "no"]);
    let expected =
        [failure("rejected", "Not mine"), failure("expired", "it expired before it was acked")];
    assert_eq!(notices(&hub, "lead").await, expected);
}

#[tokio::test]
async fn a_question_back_or_passing_it_on_leaves_a_task_open() {
    let hub = Hub::new().await;
    hub.register(registration("carol", "")).await.unwrap();
    let question = Handoff { kind: Kind::Task.into(), ..answer("question", "t1") };
    let passed = Handoff {
        recipient: "carol".into(),
        on_behalf_of: "forged".into(),
        ..answer("passed", "t1")
    };
    hub.send_all([task("t1", "bob"), question.clone(), passed]).await;
    assert_eq!(hub.outcome("t1").await, Outcome::Waiting);
    assert_eq!(hub.take(poll("carol", "")).await[0].on_behalf_of, "lead");
    assert_eq!(hub.take(poll("lead", "")).await[0].on_behalf_of, "");

    let refusal =
        hub.try_send(Handoff { id: "q2".into(), failed: true, ..question }).await.unwrap_err();
    assert_eq!(refusal.reason(), RefusalReason::Invalid);
}

#[tokio::test]
async fn the_first_answer_that_stands_decides() {
    let hub = Hub::new().await;
    hub.send_all([
        task("t1", "bob"),
        answer("first", "t1"),
        Handoff { failed: true, ..answer("second", "t1") },
    ])
    .await;
    hub.end("t1", Ending::Ack).await;
    assert_eq!(hub.outcome("t1").await, Outcome::Done);
    hub.withdraw("first", false).await.unwrap();
    assert_eq!(hub.outcome("t1").await, Outcome::Failed);
    hub.withdraw("second", false).await.unwrap();
    assert_eq!(hub.outcome("t1").await, Outcome::Working);
    assert_eq!(hub.open_tasks(name("lead"), 10).await, ["t1"]);
    assert_eq!(notices(&hub, "lead").await, []);
}

#[tokio::test]
async fn withdrawing_a_task_that_is_being_worked_on_tells_its_recipient_once() {
    let hub = Hub::new().await;
    hub.send_tasks(&["t1"]).await;
    hub.end("t1", Ending::Ack).await;
    hub.withdraw("t1", false).await.unwrap_err();
    for _ in 0..2 {
        assert!(hub.withdraw("t1", true).await.unwrap());
    }
    hub.send_all([answer("late", "t1")]).await;
    let status = hub.status("t1").await;
    assert_eq!((status.state(), status.outcome()), (State::Acked, Outcome::Cancelled));
    assert_eq!(notices(&hub, "bob").await, [("t1".into(), NoticeKind::Withdrawn, String::new())]);
}

#[tokio::test]
async fn removing_a_mailbox_fails_its_open_tasks() {
    let hub = Hub::new().await;
    hub.send_tasks(&["working", "done", "waiting"]).await;
    hub.end("working", Ending::Ack).await;
    hub.end("done", Ending::Done).await;
    hub.remove(name("bob"), true).await.unwrap();
    let removed = |task| failure(task, "its mailbox was removed");
    assert_eq!(notices(&hub, "lead").await, [removed("working"), removed("waiting")]);
}

#[tokio::test]
async fn a_notice_passes_a_full_mailbox_blocks_nothing_and_expires() {
    let hub = Hub::with_limits(Limits { mailbox_handoffs: 2, ..LIMITS }).await;
    hub.send_all([task("a", "bob"), task("b", "bob"), task("x", "lead"), task("y", "lead")]).await;
    let mut deaf = hub.subscribe(claim("lead", "", Role::Lone, &[]), 64, false).await.unwrap();
    hub.end("a", rejection("No", "")).await;
    assert_eq!(hub.news(&mut deaf).await.ids, ["x", "y"]);
    drop(deaf);
    assert!(
        hub.take(Poll { reply_to: Some(id("a")), takes_notices: true, ..poll("lead", "") })
            .await
            .is_empty()
    );
    assert_eq!(notices(&hub, "lead").await, [failure("a", "No")]);

    hub.advance(7 * DAY).await;
    assert_eq!(notices(&hub, "lead").await, []);
    hub.end("b", rejection("No", "")).await;
    hub.ack(name("lead"), vec![Some(id("x")), Some(id("y"))], Ending::Ack, person("owner"))
        .await
        .unwrap();
    hub.remove(name("lead"), false).await.unwrap();
}

#[tokio::test]
async fn a_wait_ends_with_an_outcome_that_brings_no_mail() {
    let hub = Hub::new().await;
    hub.send_tasks(&["a", "b"]).await;
    let ids = [id("a"), id("b")];
    let finishing = async {
        hub.end("a", Ending::Ack).await;
        hub.end("b", Ending::Done).await;
    };
    let (waited, ()) =
        tokio::join!(biased; hub.wait_for_tasks(name("lead"), &ids, 0, DAY), finishing);
    let outcomes: Vec<_> = waited.unwrap().0.iter().map(|status| status.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Working, Outcome::Done]);
}

#[tokio::test]
async fn a_wait_ends_for_a_sender_that_has_no_mailbox() {
    let hub = Hub::new().await;
    let web = Some(Origin::Web(WebOrigin { url: "https://shop.example".into() }));
    hub.send_all([Handoff { origin: web, sender: "page".into(), ..task("a", "bob") }]).await;
    let ids = [id("a")];
    let (waited, _) = tokio::join!(
        biased;
        tokio::time::timeout(MINUTE, hub.wait_for_tasks(name("page"), &ids, 0, DAY)),
        async {
            hub.settle().await;
            hub.end("a", Ending::Ack).await
        }
    );
    assert_eq!(waited.unwrap().unwrap().0[0].outcome(), Outcome::Done);
}

#[tokio::test]
async fn a_question_that_was_acked_does_not_hide_the_answer() {
    let hub = Hub::new().await;
    hub.send_tasks(&["a"]).await;
    let question = Handoff { kind: Kind::Task.into(), ..answer("question", "a") };
    hub.send_all([question, answer("answer", "a")]).await;
    let next_reply =
        || hub.take_ids(Poll { reply_to: Some(id("a")), max_envelopes: 1, ..poll("lead", "") });
    assert_eq!(next_reply().await, ["question"]);
    hub.ack(name("lead"), vec![Some(id("question"))], Ending::Ack, person("owner")).await.unwrap();
    assert_eq!(next_reply().await, ["answer"]);
    hub.ack(name("lead"), vec![Some(id("answer"))], Ending::Ack, person("owner")).await.unwrap();
    assert_eq!(next_reply().await, ["answer"]);
}

#[tokio::test]
async fn open_tasks_are_found_among_many_closed_ones() {
    let hub = Hub::new().await;
    let ids: Vec<String> = (0..9000).map(|n| format!("t{n}")).collect();
    hub.send_all(ids.iter().map(|id| task(id, "bob"))).await;
    let is_open = |n: &usize| [0, 62, 63, 64, 4094, 4095, 8999].contains(n);
    let done = (0..9000).filter(|n| !is_open(n)).map(|n| Some(id(&ids[n])));
    hub.ack(name("bob"), done.collect(), Ending::Done, person("owner")).await.unwrap();
    let expected: Vec<_> = (0..9000).rev().filter(is_open).map(|n| ids[n].clone()).collect();
    assert_eq!(hub.open_tasks(name("lead"), 2).await, expected);
}
