//! What a receipt and an ack promise.

use std::time::Duration;

use xfer_proto::v1::*;
use xfer_tests::{Stack, Store, api::*, assert_has, until};

on_both_stores!(
    mail_comes_in_order_whether_it_waited_or_not,
    an_unacked_envelope_comes_again,
    a_resent_id_gets_the_first_receipt,
    an_id_with_another_handoff_is_a_conflict,
    after_a_restart_only_unacked_mail_comes_with_its_age,
    max_unacked_holds_mail_back_until_an_ack_or_a_cancel,
    polls_skip_what_another_poll_has_taken,
    a_poll_waits_for_mail,
    a_poll_returns_no_more_than_fits,
    a_full_mailbox_refuses_until_an_ack,
    the_largest_document_reaches_a_stock_client,
);

async fn mail_comes_in_order_whether_it_waited_or_not(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let ids: Vec<String> = (0..400).rev().map(|number| format!("t{number}")).collect();
    api.send_all(ids[..200].iter().map(|id| task(id, "bob"))).await;

    let mut bob = api.subscribe(subscription("bob")).await.unwrap();
    assert_eq!(bob.waiting, 200);
    let reading = async {
        for id in &ids {
            let envelope = bob.next().await;
            assert_eq!((id_of(&envelope), envelope.attempt), (&**id, 1));
            assert_eq!(api.ack("bob", &[id]).await.unwrap(), [State::Acked]);
        }
    };
    tokio::join!(api.send_all(ids[200..].iter().map(|id| task(id, "bob"))), reading);
    assert_eq!(api.agent("bob").await.unwrap().waiting, 0);
}

async fn an_unacked_envelope_comes_again(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let mut bob = api.subscribe(subscription("bob")).await.unwrap();
    assert!(api.send(task("t1", "bob")).await.unwrap().recipient_online);
    assert_eq!(id_of(&bob.next().await), "t1");
    drop(bob);
    assert_eq!(api.state("t1").await, State::Delivered);

    let again = api.subscribe(subscription("bob")).await.unwrap().next().await;
    assert_eq!((id_of(&again), again.attempt), ("t1", 2));
    assert_has(&again.text, "a repeat delivery");
}

async fn a_resent_id_gets_the_first_receipt(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let first = api.send(task_from(workspace("app"), "t1", "bob")).await.unwrap();
    assert!(!first.duplicate && !first.recipient_online);

    let moved_on =
        Workspace { branch: "next".into(), machine: "renamed".into(), ..workspace("app") };
    let retry = task_from(moved_on, "t1", "bob");
    let expected = Ok(Receipt { duplicate: true, ..first });
    assert_eq!(api.send(Handoff { id: "T1".into(), ..retry.clone() }).await, expected);
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["t1"]);

    // It is checked before the rule that the recipient must exist.
    api.mailboxes()
        .remove_agent(RemoveAgentRequest { name: "bob".into(), force: true })
        .await
        .unwrap();
    assert_eq!(api.send(retry).await, expected);
}

async fn an_id_with_another_handoff_is_a_conflict(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let first = || task_from(workspace("app"), "t1", "bob");
    let mut transfer = api.open().await.unwrap();
    // Pipelined, so that some meet the first within one commit.
    transfer.push(first());
    let others = [
        Handoff { document: "Something else".into(), ..first() },
        Handoff { recipient: "nobody".into(), ..first() },
        Handoff { summary: "Another summary".into(), ..first() },
        Handoff { kind: Kind::Notification.into(), ..first() },
        task_from(workspace("shop"), "t1", "bob"),
        task("t1", "bob"),
    ];
    others.iter().for_each(|other| transfer.push(other.clone()));
    outcome(transfer.answer().await.unwrap()).unwrap();
    for other in others {
        let refusal = outcome(transfer.answer().await.unwrap()).unwrap_err();
        assert_eq!(refusal.reason(), RefusalReason::IdConflict, "{other:?}");
    }
}

async fn after_a_restart_only_unacked_mail_comes_with_its_age(store: Store) {
    let mut stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all([task("done", "bob"), task("left", "bob")]).await;
    api.ack("bob", &["done"]).await.unwrap();
    stack.receiver.process.kill();
    let seven_hours = Duration::from_secs(7 * 3600).as_micros();
    stack.sql(&format!("UPDATE handoffs SET accepted_at = accepted_at - {seven_hours}")).await;
    stack.receiver.restart();

    let mut bob = stack.api().subscribe(subscription("bob")).await.unwrap();
    assert_eq!(bob.waiting, 1);
    assert_has(&bob.next().await.text, "**Handoff**: `left` (task), sent 7 hours ago");
}

async fn max_unacked_holds_mail_back_until_an_ack_or_a_cancel(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let mut bob =
        api.subscribe(SubscribeRequest { max_unacked: 2, ..subscription("bob") }).await.unwrap();
    api.send_all(["a", "b", "c", "d", "e"].map(|id| task(id, "bob"))).await;
    assert_eq!(ids_of(&[bob.next().await, bob.next().await]), ["a", "b"]);
    assert_eq!(api.state("c").await, State::Queued);

    api.ack("bob", &["b"]).await.unwrap();
    assert_eq!(id_of(&bob.next().await), "c");
    assert!(!api.cancel("d").await.unwrap());
    assert_eq!(api.state("e").await, State::Queued);
    assert!(api.cancel("a").await.unwrap());
    assert_eq!(id_of(&bob.next().await), "e");
}

async fn polls_skip_what_another_poll_has_taken(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all(["a", "b", "c"].map(|id| task(id, "bob"))).await;
    let one = ReceiveRequest { max_envelopes: 0, instance_id: "one".into(), ..poll("bob") };
    assert_eq!(ids_of(&api.receive(one.clone()).await.unwrap()), ["a"]);
    assert_eq!(ids_of(&api.receive(one).await.unwrap()), ["b"]);
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["c"]);
    assert_eq!(api.receive(poll("bob")).await.unwrap(), []);

    let (agent, instance_id) = ("bob".to_owned(), "one".to_owned());
    let release = ReleaseLeasesRequest {
        agent: agent.clone(),
        instance_id: instance_id.clone(),
        ids: vec!["b".into()],
        leave: false,
    };
    api.mailboxes().release_leases(release).await.unwrap();
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["b"]);
    let lease = Duration::from_millis(1).try_into().ok();
    let shorten =
        ExtendLeasesRequest { agent, instance_id, ids: vec!["a".into(), "b".into()], lease };
    let lost = api.mailboxes().extend_leases(shorten).await.unwrap().into_inner().lost_leases;
    assert_eq!(lost, [LostLease { id: "b".into(), state: State::Delivered.into() }]);
    let waiting = ReceiveRequest { wait: Duration::from_secs(20).try_into().ok(), ..poll("bob") };
    assert_eq!(ids_of(&api.receive(waiting).await.unwrap()), ["a"]);
}

async fn a_poll_waits_for_mail(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let waiting = api
        .receive(ReceiveRequest { wait: Duration::from_secs(50).try_into().ok(), ..poll("bob") });
    let sending = async {
        until("the poll has registered", async || api.agent("bob").await.is_some()).await;
        api.send(task("t1", "bob")).await.unwrap();
    };
    assert_eq!(ids_of(&tokio::join!(waiting, sending).0.unwrap()), ["t1"]);
}

async fn a_poll_returns_no_more_than_fits(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let large = |id| Handoff { document: "x".repeat(2 << 20), ..task(id, "bob") };
    api.send_all([large("a"), large("b"), task("c", "bob"), task("d", "bob")]).await;
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["a"]);
    let little_text = ReceiveRequest { max_text_bytes: 1, ..poll("bob") };
    assert_eq!(ids_of(&api.receive(little_text).await.unwrap()), ["b"]);
    assert_eq!(api.state("c").await, State::Queued);
}

async fn a_full_mailbox_refuses_until_an_ack(store: Store) {
    let stack =
        Stack::on(store, &["--max-mailbox-handoffs", "2", "--max-mailbox-bytes", "10KiB"]).await;
    let api = stack.api();
    api.register("bob").await;
    let too_large = Handoff { document: "x".repeat(11 << 10), ..task("large", "bob") };
    assert_has(&api.send(too_large).await.unwrap_err().message, "10240 bytes");
    api.send_all([task("a", "bob"), task("b", "bob")]).await;
    assert_eq!(api.send(task("c", "bob")).await.unwrap_err().reason(), RefusalReason::Full);
    api.ack("bob", &["a"]).await.unwrap();
    assert!(!api.send(task("c", "bob")).await.unwrap().duplicate);
}

async fn the_largest_document_reaches_a_stock_client(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let document = "é\0x".repeat((3 << 20) / 4);
    api.send(Handoff { document: document.clone(), ..task_from(workspace("app"), "t1", "bob") })
        .await
        .unwrap();
    let envelope = api.subscribe(subscription("bob")).await.unwrap().next().await;
    assert!(envelope.handoff.unwrap().document == format!("{STAMP}{document}"));
}
