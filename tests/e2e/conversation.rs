//! Replies, and the ways in which a handoff ends.

use std::time::Duration;

use tonic::Code;
use xfer_proto::v1::{handoff::Origin, *};
use xfer_tests::{Stack, Store, api::*, assert_has, assert_lacks, until};

on_both_stores!(
    a_reply_waits_for_a_sender_that_has_gone,
    only_a_task_that_can_be_answered_makes_a_mailbox,
    passing_work_on_is_a_task_and_only_the_recipient_may,
    the_chain_limit_refuses_and_a_new_task_passes,
    a_poll_for_answers_leaves_other_mail,
    the_first_ending_wins,
    mail_expires_by_its_ttl,
);

fn reply(id: &str, sender: &str, parent: &str, recipient: &str) -> Handoff {
    Handoff {
        sender: sender.into(),
        reply_to: parent.into(),
        ..task_from(workspace("app"), id, recipient)
    }
}

async fn a_reply_waits_for_a_sender_that_has_gone(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    api.send(reply("r1", "bob", "t1", "ci")).await.unwrap();

    let answer = api.receive(poll("ci")).await.unwrap().remove(0);
    let handoff = answer.handoff.unwrap();
    assert_eq!(
        (handoff.kind(), handoff.edit_target()),
        (Kind::Notification, EditTarget::Recipient)
    );
    assert_has(&answer.text, "`r1` (notification), in reply to `t1`");
}

async fn only_a_task_that_can_be_answered_makes_a_mailbox(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let web = Some(Origin::Web(WebOrigin { url: "https://user:secret@shop.example/cart".into() }));
    api.send(Handoff { origin: web, ..task("page", "bob") }).await.unwrap();
    api.send(Handoff { kind: Kind::Notification.into(), ..task("note", "bob") }).await.unwrap();
    assert_eq!(api.agent("ci").await, None);
    let page = format!("{:?}", api.receive(poll("bob")).await.unwrap()[0]);
    assert_has(&page, "**Page**: `https://shop.example/cart`");
    assert_lacks(&page, "secret");
}

async fn passing_work_on_is_a_task_and_only_the_recipient_may(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.register("carol").await;
    api.send_all([task("t1", "bob"), reply("t2", "bob", "t1", "carol")]).await;
    let passed = api.status("t2").await.unwrap().handoff.unwrap();
    assert_eq!((passed.kind(), passed.edit_target()), (Kind::Task, EditTarget::Sender));
    for parent in ["t1", "never-sent"] {
        let refusal = api.send(reply("r1", "carol", parent, "ci")).await.unwrap_err();
        assert_eq!(refusal.reason(), RefusalReason::Forbidden);
    }
}

async fn the_chain_limit_refuses_and_a_new_task_passes(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send(task("r0", "bob")).await.unwrap();
    let link = |depth: u32| reply(&format!("r{depth}"), "bob", &format!("r{}", depth - 1), "bob");
    api.send_all((1..=32).map(link)).await;
    assert_eq!(api.send(link(33)).await.unwrap_err().reason(), RefusalReason::ReplyChainTooDeep);
    api.send(Handoff { reply_to: String::new(), ..link(33) }).await.unwrap();
}

async fn a_poll_for_answers_leaves_other_mail(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all([task("t1", "bob"), task("other", "ci"), reply("r1", "bob", "t1", "ci")]).await;
    let answers = ReceiveRequest { reply_to: "t1".into(), ..poll("ci") };
    assert_eq!(ids_of(&api.receive(answers.clone()).await.unwrap()), ["r1"]);
    assert_eq!(api.state("other").await, State::Queued);

    // It works beside a subscription, and after that has acked the answer.
    let _holder = api.subscribe(subscription("ci")).await.unwrap();
    api.ack("ci", &["r1"]).await.unwrap();
    assert_eq!(ids_of(&api.receive(answers).await.unwrap()), ["r1"]);
    assert_eq!(api.state("r1").await, State::Acked);
}

async fn the_first_ending_wins(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all([
        task("acked", "bob"),
        task("rejected", "bob"),
        task("cancelled", "bob"),
        task("others", "ci"),
    ])
    .await;
    api.ack("bob", &["acked"]).await.unwrap();
    assert!(!api.cancel("cancelled").await.unwrap());

    let ids =
        ["acked", "rejected", "cancelled", "others", "unknown", "not an id"].map(String::from);
    let reject = AckRequest {
        agent: "bob".into(),
        ids: ids.to_vec(),
        reject_reason: "Not\nmine".into(),
        ..Default::default()
    };
    let states: Vec<_> = api.mailboxes().ack(reject).await.unwrap().into_inner().states().collect();
    assert_eq!(states[..3], [State::Acked, State::Rejected, State::Cancelled]);
    assert_eq!(states[3..], [State::Unspecified; 3]);
    assert_eq!(api.ack("bob", &ids).await.unwrap(), states);

    assert_eq!(api.status("rejected").await.unwrap().reject_reason, "Not mine");
    assert_eq!(api.status("acked").await.unwrap().reject_reason, "");
    assert_eq!(api.cancel("acked").await.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(api.state("others").await, State::Queued);
    assert_eq!(api.receive(poll("bob")).await.unwrap(), []);
}

async fn mail_expires_by_its_ttl(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let with_ttl = |id, ttl: Duration| Handoff { ttl: ttl.try_into().ok(), ..task(id, "bob") };
    let mut bob =
        api.subscribe(SubscribeRequest { max_unacked: 1, ..subscription("bob") }).await.unwrap();
    api.send_all([
        with_ttl("seen", Duration::from_secs(2)),
        with_ttl("unseen", Duration::from_millis(1)),
        with_ttl("lasting", Duration::from_secs(300_000_000_000)),
    ])
    .await;
    assert_eq!(ids_of(&[bob.next().await, bob.next().await]), ["seen", "lasting"]);
    assert_eq!(api.ack("bob", &["seen", "unseen"]).await.unwrap(), [State::Expired; 2]);
    until("one is left", async || api.agent("bob").await.unwrap().waiting == 1).await;
}
