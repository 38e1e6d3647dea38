//! Several subscribers that share a name.

use std::time::Duration;

use xfer_proto::v1::{Outcome, State};

use super::fixture::*;
use crate::{
    engine::Subscription,
    mailbox::{Claim, Denial, Ending, Error, Role},
};

async fn member(hub: &Hub, instance: &str, held_ids: &[&str]) -> Subscription {
    let registration = registration_at("bob", instance, "desk", &format!("/{instance}"));
    hub.join(Claim { registration, ..claim("bob", instance, Role::PoolMember, held_ids) }).await
}

#[tokio::test]
async fn each_job_goes_to_one_member_with_room_and_for_its_own_checkout() {
    let hub = Hub::new().await;
    let (mut one, mut two) = (member(&hub, "one", &[]).await, member(&hub, "two", &[]).await);
    hub.send_tasks(&["a", "b", "c", "d"]).await;
    for (member, job, cwd) in [(&mut one, "a", "/one"), (&mut two, "b", "/two")] {
        let news = hub.news(member).await;
        assert_eq!((news.ids, news.cwds), (vec![job.to_owned()], vec![cwd.to_owned()]));
    }
    hub.end("b", Ending::Done).await;
    assert_eq!(hub.news(&mut two).await.ids, ["c"]);
    assert_eq!(hub.news(&mut one).await.ids, NONE);

    let polled = hub.receive(poll("bob", ""), Duration::ZERO).await.err();
    let alone = hub.subscribe(claim("bob", "", Role::Lone, &[]), 1, false).await.err();
    assert!(
        [polled, alone]
            .iter()
            .all(|error| matches!(error, Some(Error::Denied(Denial::NameInUse(_)))))
    );
}

#[tokio::test]
async fn members_with_wide_windows_share_a_burst() {
    let hub = Hub::new().await;
    let wide = |instance| hub.subscribe(claim("bob", instance, Role::PoolMember, &[]), 64, false);
    let (mut one, mut two) = (wide("one").await.unwrap(), wide("two").await.unwrap());
    hub.send_all((0..20).map(|n| task(&format!("t{n}"), "bob"))).await;
    let counts = [hub.news(&mut one).await.ids.len(), hub.news(&mut two).await.ids.len()];
    assert!(counts[0] + counts[1] == 20 && counts.iter().all(|&count| count >= 7), "{counts:?}");
}

#[tokio::test]
async fn a_lost_members_job_waits_two_minutes_for_it() {
    let hub = Hub::new().await;
    let one = member(&hub, "one", &[]).await;
    hub.send_tasks(&["job"]).await;
    let mut two = member(&hub, "two", &[]).await;
    hub.advance(600 * MINUTE).await;
    drop(one);
    hub.advance(119 * SECOND).await;
    assert_eq!(hub.news(&mut two).await.ids, NONE);
    hub.advance(SECOND).await;
    assert_eq!(hub.news(&mut two).await.ids, ["job"]);

    let late = hub.news(&mut member(&hub, "one", &["job"]).await).await;
    assert_eq!(late.lost, [("job".to_owned(), State::Delivered)]);
}

#[tokio::test]
async fn the_time_that_a_receiver_is_down_does_not_count_against_a_member() {
    for is_stream_seen_to_close in [false, true] {
        let hub = Hub::new().await;
        let mut one = Some(member(&hub, "one", &[]).await);
        hub.send_tasks(&["job"]).await;
        one.take_if(|_| is_stream_seen_to_close);
        hub.settle().await;
        let site = hub.crash().await;
        site.clock.advance(30 * MINUTE);

        let hub = site.start().await;
        let mut two = member(&hub, "two", &[]).await;
        hub.advance(119 * SECOND).await;
        let mut one = member(&hub, "one", &["job"]).await;
        hub.advance(30 * MINUTE).await;
        for news in [hub.news(&mut one).await, hub.news(&mut two).await] {
            assert!(news.ids.is_empty() && news.lost.is_empty());
        }
    }
}

#[tokio::test]
async fn a_job_that_five_members_were_lost_with_is_rejected_and_leaving_does_not_count() {
    let hub = Hub::new().await;
    hub.send_tasks(&["poison"]).await;
    for n in 0..5 {
        let mut leaver = member(&hub, "leaver", &[]).await;
        assert_eq!(hub.news(&mut leaver).await.ids, ["poison"]);
        let mut victim = member(&hub, &format!("victim-{n}"), &[]).await;
        hub.leave(name("bob"), instance("leaver")).await.unwrap();
        assert_eq!(hub.news(&mut victim).await.ids, ["poison"]);
        assert!(matches!(News::of(&mut leaver).end, Some(Error::Denied(Denial::Left(_)))));
        drop(victim);
        hub.advance(2 * MINUTE).await;
    }
    let status = hub.status("poison").await;
    assert_eq!((status.state(), status.outcome()), (State::Rejected, Outcome::Failed));
    assert!(status.reject_reason.contains("5 workers"), "{status:?}");
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn a_pool_spans_replicas_and_outlives_one() {
    let site = Site::postgres(LIMITS).await;
    let (first, second) = (site.start().await, site.start().await);
    let (mut one, mut two) = (member(&first, "one", &[]).await, member(&second, "two", &[]).await);
    first.send_tasks(&["a", "b"]).await;
    assert_eq!(first.news(&mut one).await.ids, ["a"]);
    assert_eq!(second.news(&mut two).await.ids, ["b"]);
    first.withdraw("b", false).await.unwrap();
    assert_eq!(second.news(&mut two).await.lost, [("b".to_owned(), State::Cancelled)]);

    first.crash().await;
    second.advance(15 * SECOND).await;
    second.advance(119 * SECOND).await;
    assert_eq!(second.news(&mut two).await.ids, NONE);
    second.advance(SECOND).await;
    assert_eq!(second.news(&mut two).await.ids, ["a"]);
}
