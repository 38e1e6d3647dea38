//! How a lease lasts and ends.

use std::time::Duration;

use xfer_proto::v1::{Handoff, State};

use super::fixture::*;
use crate::mailbox::{Claim, Denial, Ending, Error, Poll, Registration, Role};

#[tokio::test]
async fn a_polls_lease_lasts_as_long_as_it_chose_or_extended() {
    let hub = Hub::new().await;
    hub.send_tasks(&["a", "b"]).await;
    assert_eq!(hub.take_ids(Poll { lease: 2 * MINUTE, ..poll("bob", "one") }).await, ["a", "b"]);
    hub.advance(119 * SECOND).await;
    assert_eq!(hub.take_ids(poll("bob", "two")).await, NONE);
    let extend = |by, ids| hub.extend_leases(name("bob"), instance(by), ids, 10 * MINUTE);
    assert_eq!(extend("one", vec![id("b")]).await.unwrap(), []);
    assert_eq!(extend("two", vec![id("a")]).await.unwrap()[0].state(), State::Delivered);

    hub.advance(SECOND).await;
    assert_eq!(hub.take_ids(poll("bob", "two")).await, ["a"]);
    hub.release_leases(name("bob"), instance("two"), vec![id("b")]).await.unwrap();
    assert_eq!(hub.take_ids(poll("bob", "two")).await, NONE);
    hub.release_leases(name("bob"), instance("one"), vec![]).await.unwrap();
    assert_eq!(hub.take_ids(poll("bob", "two")).await, ["b"]);
}

#[tokio::test]
async fn a_lease_keeps_its_length_when_the_clock_is_set_back() {
    let hub = Hub::new().await;
    hub.send_tasks(&["t1"]).await;
    assert_eq!(hub.take_ids(poll("bob", "")).await, ["t1"]);
    hub.site.clock.set_back(60 * MINUTE);
    hub.advance(20 * SECOND).await;

    let hub = hub.crash().await.start().await;
    hub.advance(9 * SECOND).await;
    assert_eq!(hub.take_ids(poll("bob", "")).await, NONE);
    hub.advance(SECOND).await;
    assert_eq!(hub.take_ids(poll("bob", "")).await, ["t1"]);
}

#[tokio::test]
async fn a_waiting_poll_gets_a_handoff_whose_lease_runs_out() {
    let hub = Hub::new().await;
    hub.send_tasks(&["t1"]).await;
    hub.take(poll("bob", "")).await;
    let passing = async {
        hub.settle().await;
        hub.site.clock.advance(30 * SECOND);
    };
    let (found, ()) = tokio::join!(biased; hub.receive(poll("bob", ""), MINUTE), passing);
    assert_eq!(found.unwrap().0[0].attempt, 2);
}

#[tokio::test]
async fn a_subscriber_is_told_of_a_cancel_and_an_expiry_but_not_of_an_ack() {
    let hub = Hub::new().await;
    let mut bob = hub.subscribe(claim("bob", "", Role::Lone, &[]), 64, false).await.unwrap();
    let brief = Handoff { ttl: MINUTE.try_into().ok(), ..task("expired", "bob") };
    hub.send_all([task("cancelled", "bob"), brief, task("acked", "bob")]).await;
    assert_eq!(hub.news(&mut bob).await.ids.len(), 3);
    hub.withdraw("cancelled", false).await.unwrap();
    hub.end("acked", Ending::Ack).await;
    hub.advance(MINUTE).await;
    let lost = [("cancelled".to_owned(), State::Cancelled), ("expired".to_owned(), State::Expired)];
    assert_eq!(hub.news(&mut bob).await.lost, lost);
}

#[tokio::test]
async fn mail_that_is_cancelled_before_its_stream_has_read_it_never_comes() {
    let hub = Hub::new().await;
    let mut bob = hub.subscribe(claim("bob", "", Role::Lone, &[]), 64, false).await.unwrap();
    hub.send_tasks(&["a", "b"]).await;
    hub.withdraw("a", false).await.unwrap();
    assert_eq!(hub.news(&mut bob).await.ids, ["b"]);
}

#[tokio::test]
async fn a_consumer_that_has_lost_its_lease_cannot_reject() {
    let hub = Hub::new().await;
    let mut old = hub.join(claim("bob", "old", Role::LoneKeepingLeases, &[])).await;
    hub.send_tasks(&["t1"]).await;
    assert_eq!(hub.news(&mut old).await.ids, ["t1"]);
    let registration = Registration { take_over: true, ..registration("bob", "new") };
    let mut new = hub.join(Claim { registration, role: Role::Lone, held_ids: vec![] }).await;
    assert_eq!(hub.news(&mut new).await.ids, ["t1"]);
    assert!(matches!(hub.news(&mut old).await.end, Some(Error::Denied(Denial::TakenOver(_)))));

    assert_eq!(hub.end("t1", rejection("It failed", "old")).await, State::Delivered);
    assert_eq!(hub.end("t1", rejection("It failed", "new")).await, State::Rejected);
}

#[tokio::test]
async fn a_subscriber_that_keeps_its_leases_resumes_without_a_repeat() {
    let hub = Hub::new().await;
    let mut bob =
        hub.subscribe(claim("bob", "own", Role::LoneKeepingLeases, &[]), 3, false).await.unwrap();
    hub.send_tasks(&["running", "unseen", "cancelled"]).await;
    assert_eq!(hub.news(&mut bob).await.ids.len(), 3);
    drop(bob);
    hub.advance(47 * SECOND).await;
    assert_eq!(hub.take_ids(poll("bob", "other")).await, NONE);
    hub.withdraw("cancelled", false).await.unwrap();

    let resume = claim("bob", "own", Role::LoneKeepingLeases, &["running", "cancelled"]);
    let news = hub.news(&mut hub.subscribe(resume, 3, false).await.unwrap()).await;
    assert_eq!(news.ids, ["unseen"]);
    assert_eq!(news.lost, [("cancelled".to_owned(), State::Cancelled)]);
    assert_eq!(hub.status("running").await.attempts, 1);
}

#[tokio::test]
async fn a_wait_for_replies_skips_one_that_was_cancelled() {
    let hub = Hub::new().await;
    hub.send_all([task("t1", "bob"), answer("wrong", "t1")]).await;
    hub.withdraw("wrong", false).await.unwrap();
    let replies = || Poll { reply_to: Some(id("t1")), max_envelopes: 1, ..poll("lead", "") };
    assert!(hub.receive(replies(), Duration::ZERO).await.unwrap().0.is_empty());
    let (found, ()) =
        tokio::join!(biased; hub.receive(replies(), MINUTE), hub.send_all([answer("right", "t1")]));
    assert_eq!(found.unwrap().0[0].id, id("right"));
}
