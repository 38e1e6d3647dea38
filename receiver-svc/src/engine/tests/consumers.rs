//! What one consumer can, and cannot, do to another.

use std::{sync::mpsc, time::Duration};

use futures_util::future::join_all;
use xfer_proto::v1::{Activity, Handoff, State};

use super::fixture::*;
use crate::{
    engine::SendOrder,
    mailbox::{
        Account, Claim, Denial, Ending, Error, Incoming, Needs, Poll, Registration, Role,
        StoreError,
    },
};

fn poll_at(cwd: &str) -> Poll {
    Poll { registration: registration_at("bob", "", "desk", cwd), ..poll("bob", "") }
}

#[tokio::test]
async fn polls_that_wait_write_nothing_and_ask_nothing_of_the_store() {
    let hub = Hub::new().await;
    let polls = (0..300).map(|n| hub.receive(poll_at(["/app", "/app/sub"][n % 2]), MINUTE));
    let watching = async {
        let before = hub.settle().await;
        let mut costs = Vec::new();
        for _ in 0..3 {
            let calls = hub.site.clock.store_calls();
            assert_eq!(hub.advance(10 * SECOND).await, before);
            costs.push(hub.site.clock.store_calls() - calls);
        }
        // Settling and the periodic jobs make a few calls, however many polls there are.
        assert!(costs[1..].iter().all(|&calls| calls < 20), "{costs:?}");
        hub.send_all((0..300).map(|n| task(&format!("t{n}"), "bob"))).await;
    };
    let first = futures_util::future::select_all(polls.map(Box::pin));
    let ((found, ..), ()) = tokio::join!(biased; first, watching);
    assert!(!found.unwrap().0.is_empty());
}

#[tokio::test]
async fn each_poll_gets_mail_for_its_own_directory() {
    let hub = Hub::new().await;
    let one = |cwd| hub.receive(Poll { max_envelopes: 1, ..poll_at(cwd) }, MINUTE);
    let sending = async {
        hub.settle().await;
        hub.send_tasks(&["a", "b"]).await;
    };
    let (found, ()) = tokio::join!(biased; join_all([one("/app"), one("/app/sub")]), sending);
    let cwds = found.into_iter().map(|found| found.unwrap().1.workspace.clone().unwrap().cwd);
    assert_eq!(cwds.collect::<Vec<_>>(), ["/app", "/app/sub"]);
}

#[tokio::test]
async fn only_a_subscriber_itself_changes_where_it_is_told_to_edit() {
    let hub = Hub::new().await;
    let registration = registration_at("bob", "own", "far", "/home/bob/app");
    let mut bob = hub
        .subscribe(Claim { registration, role: Role::Lone, held_ids: vec![] }, 64, false)
        .await
        .unwrap();
    for (n, (instance, machine, cwd, expected)) in [
        ("", "laptop", "/srv/app", "/home/bob/app"),
        ("", "laptop", "/home/bob/app", "/home/bob/app"),
        ("other", "far", "/home/bob/two", "/home/bob/app"),
        ("own", "far", "/home/bob/two", "/home/bob/two"),
    ]
    .into_iter()
    .enumerate()
    {
        hub.register(registration_at("bob", instance, machine, cwd)).await.unwrap();
        hub.send_tasks(&[&format!("t{n}")]).await;
        assert_eq!(hub.news(&mut bob).await.cwds, [expected]);
        assert_eq!(hub.settle().await.agents[0].1.workspace.as_ref().unwrap().machine, "far");
    }
}

#[tokio::test]
async fn a_damaged_document_fails_alone_and_its_sender_is_told() {
    let hub = Hub::new().await;
    hub.send_tasks(&["damaged", "sound"]).await;
    hub.site.location.tamper("UPDATE documents SET body = substr(body, 2) WHERE seq = 1").await;
    assert_eq!(hub.take_ids(Poll { max_envelopes: 1, ..poll("bob", "") }).await, ["sound"]);
    assert_eq!(hub.status("damaged").await.state(), State::Rejected);
    let notices = hub.take(Poll { takes_notices: true, ..poll("lead", "") }).await;
    assert!(notices[0].document.contains("damaged in xfer's store"), "{notices:?}");
}

#[tokio::test]
async fn a_row_that_cannot_be_read_spares_the_calls_beside_it() {
    let hub = Hub::new().await;
    let mut carol = hub.subscribe(claim("carol", "", Role::Lone, &[]), 64, false).await.unwrap();
    hub.send_tasks(&["damaged"]).await;
    hub.site.location.tamper("UPDATE handoffs SET kind = 99").await;

    // Holds the engine, so that the calls behind it share a transaction.
    let (open, gate) = mpsc::channel::<()>();
    drop(hub.call(Needs::default(), move |_| Ok(gate.recv().is_ok())));
    let order = SendOrder::default();
    let send = |id| hub.accept(&order, vec![incoming(task(id, "carol"), Account::UNLIMITED)], ());
    let (before, polled, after, ()) = tokio::join!(
        biased;
        send("before"),
        hub.receive(poll("bob", ""), Duration::ZERO),
        async { send("after").await },
        async { drop(open) },
    );
    assert!(matches!(polled, Err(Error::Store(StoreError::Damaged(_)))));
    assert!(before.unwrap()[0].is_ok() && after.unwrap()[0].is_ok());
    hub.site.location.tamper("UPDATE handoffs SET kind = 1").await;
    let news = hub.news(&mut carol).await;
    assert_eq!(
        (news.ids, news.end.is_none()),
        (vec!["before".to_owned(), "after".to_owned()], true)
    );
}

#[test]
fn byte_order_marks_count_against_the_size_of_a_document() {
    let mut handoff =
        Handoff { document: "\u{feff}".repeat(1_700_000) + "Text", ..task("t1", "bob") };
    let refused =
        Incoming::new(handoff.check().unwrap(), handoff, Account::UNLIMITED, name("owner"))
            .err()
            .unwrap();
    assert!(refused.to_string().contains("the limit is 3145728"), "{refused}");
}

#[tokio::test]
async fn a_watcher_holds_its_name_hears_of_mail_and_polls_for_it() {
    let hub = Hub::new().await;
    let mut watcher = hub.join(claim("bob", "own", Role::Watcher, &[])).await;
    hub.register(Registration { activity: Activity::Idle, ..registration("bob", "own") })
        .await
        .unwrap();
    hub.register(Registration { activity: Activity::Busy, ..registration("bob", "other") })
        .await
        .unwrap();
    assert_eq!(hub.try_send(task("t1", "bob")).await.unwrap().recipient_activity(), Activity::Idle);
    let news = hub.news(&mut watcher).await;
    assert_eq!(
        (news.ids.len(), news.heartbeat.map(|beat| (beat.available, beat.arrivals))),
        (0, Some((1, 1)))
    );

    let stranger = hub.receive(poll("bob", "other"), Duration::ZERO).await;
    assert!(matches!(stranger, Err(Error::Denied(Denial::NameInUse(_)))));
    assert_eq!(hub.take_ids(poll("bob", "own")).await, ["t1"]);
    // Its poll's lease outlasts a reconnect, but not a new instance.
    drop(watcher);
    let watcher = hub.join(claim("bob", "own", Role::Watcher, &[])).await;
    assert_eq!(hub.take_ids(poll("bob", "own")).await, NONE);
    drop(watcher);
    let _next = hub.join(claim("bob", "next", Role::Watcher, &[])).await;
    assert_eq!(hub.take_ids(poll("bob", "next")).await, ["t1"]);
}

#[tokio::test]
async fn subscribers_that_stop_reading_give_way_when_all_queues_are_full() {
    let hub = Hub::new().await;
    let mut stuck = Vec::new();
    for who in (0..22).map(|n| format!("stuck-{n}")) {
        stuck.push(hub.join(claim(&who, "", Role::Lone, &[])).await);
        hub.send_all([Handoff { document: "x".repeat(3 << 20), ..task(&who, &who) }]).await;
    }
    let mut bob = hub.join(claim("bob", "", Role::Lone, &[])).await;
    hub.send_tasks(&["t1"]).await;
    assert_eq!(hub.news(&mut bob).await.ids, NONE);
    for _ in 0..3 {
        hub.advance(5 * SECOND).await;
    }
    assert_eq!(hub.news(&mut bob).await.ids, ["t1"]);
    assert!(matches!(News::of(&mut stuck[0]).end, Some(Error::Denied(Denial::NotReading))));
    assert_eq!(hub.end("t1", Ending::Ack).await, State::Acked);
}

#[tokio::test]
async fn a_name_is_forgotten_after_30_days_unless_it_is_in_use() {
    let hub = Hub::new().await;
    let _online = hub.join(claim("online", "", Role::Lone, &[])).await;
    hub.register(registration("empty", "")).await.unwrap();
    hub.send_tasks(&["t1"]).await;
    assert_eq!(hub.advance(29 * DAY).await.mailboxes.len(), 4);
    let left = hub.advance(2 * DAY).await.mailboxes;
    assert_eq!(left.iter().map(|mailbox| &*mailbox.name).collect::<Vec<_>>(), ["bob", "online"]);
}
