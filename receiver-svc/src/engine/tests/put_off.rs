//! Jobs that are given back, members that pause, and the answers that members wait for.

use std::time::Duration;

use xfer_proto::v1::{Handoff, Kind, Outcome, PutOffResponse, State};

use super::fixture::*;
use crate::{
    engine::Subscription,
    mailbox::{Ending, Role, Setback},
};

async fn member(hub: &Hub, instance: &str) -> Subscription {
    hub.join(claim("bob", instance, Role::PoolMember, &[])).await
}

pub(super) fn setback(by: &str, job: &str, attempt: u32, failed: bool) -> Setback {
    let (reason, member, person) = ("out of credit".into(), by.into(), name("owner"));
    Setback { id: id(job), instance: instance(by), attempt, failed, reason, member, person }
}

async fn give_back(hub: &Hub, by: &str, job: &str, failed: bool) -> PutOffResponse {
    let attempt = hub.status(job).await.attempts;
    hub.put_off(name("bob"), setback(by, job, attempt, failed)).await.unwrap()
}

/// Moves the clock to the next delivery, and returns the job with the time that it took.
async fn next(hub: &Hub, member: &mut Subscription) -> (String, Duration) {
    let mut waited = Duration::ZERO;
    loop {
        if let Some(job) = hub.news(member).await.ids.pop() {
            return (job, waited);
        }
        assert!(waited < 15 * MINUTE, "no job came");
        let until = (2 * waited).clamp(SECOND, 15 * MINUTE);
        hub.site.clock.advance(until - waited);
        waited = until;
    }
}

#[tokio::test]
async fn a_member_in_trouble_pauses_for_longer_each_time_until_it_succeeds() {
    let hub = Hub::new().await;
    let mut one = member(&hub, "one").await;
    hub.send_tasks(&["a"]).await;
    let mut pauses = Vec::new();
    for _ in 0..12 {
        pauses.push(next(&hub, &mut one).await.1.as_secs());
        assert_eq!(give_back(&hub, "one", "a", false).await.state(), State::Delivered);
    }
    assert_eq!(pauses, [0, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]);
    let (_, listed) =
        hub.reader().agents(None, Some(name("bob")), 1, name("owner")).await.unwrap().remove(0);
    assert_eq!((&*listed.paused[0].member, &*listed.paused[0].cause), ("one", "out of credit"));

    next(&hub, &mut one).await;
    hub.end("a", Ending::Done).await;
    hub.send_tasks(&["b"]).await;
    next(&hub, &mut one).await;
    give_back(&hub, "one", "b", false).await;
    assert_eq!(next(&hub, &mut one).await.1, 2 * SECOND);
}

#[tokio::test]
async fn a_failed_job_goes_behind_the_others_and_to_another_member_and_fails_the_third_time() {
    let hub = Hub::new().await;
    let (mut one, mut two) = (member(&hub, "one").await, member(&hub, "two").await);
    hub.send_tasks(&["bad", "a", "b"]).await;
    assert_eq!(hub.news(&mut one).await.ids, ["bad"]);
    assert_eq!(hub.news(&mut two).await.ids, ["a"]);
    assert_eq!(give_back(&hub, "one", "bad", true).await.pause, None);
    assert_eq!(hub.news(&mut one).await.ids, ["b"]);
    hub.end("b", Ending::Done).await;
    hub.advance(60 * MINUTE).await;
    assert_eq!(hub.news(&mut one).await.ids, NONE);

    hub.send_tasks(&["c", "d"]).await;
    hub.end("a", Ending::Done).await;
    assert_eq!(hub.news(&mut one).await.ids, ["c"]);
    assert_eq!(hub.news(&mut two).await.ids, ["bad"]);
    give_back(&hub, "two", "bad", true).await;
    assert_eq!(hub.news(&mut two).await.ids, ["d"]);
    hub.end("c", Ending::Done).await;
    assert_eq!(next(&hub, &mut one).await, ("bad".into(), 2 * SECOND));
    assert_eq!(give_back(&hub, "one", "bad", true).await.state(), State::Rejected);
    let reason = hub.status("bad").await.reject_reason;
    assert_eq!(reason, "it failed 3 times, last as follows: out of credit");
}

#[tokio::test]
async fn a_backlog_outlasts_an_outage_of_up_to_twelve_hours() {
    let hub = Hub::new().await;
    let mut one = member(&hub, "one").await;
    hub.send_tasks(&["a", "b", "c"]).await;
    let mut lasted = Duration::ZERO;
    loop {
        let (job, waited) = next(&hub, &mut one).await;
        lasted += waited;
        if give_back(&hub, "one", &job, true).await.state() == State::Rejected {
            assert!(hub.status(&job).await.reject_reason.contains("put off for 12 hours"));
            break;
        }
    }
    assert!((720 * MINUTE..=735 * MINUTE).contains(&lasted), "{lasted:?}");

    // New work comes first, and shows that the member is well again.
    hub.send_tasks(&["new"]).await;
    assert_eq!(next(&hub, &mut one).await.0, "new");
}

#[tokio::test]
async fn a_pause_outlasts_a_restart_and_a_repeated_call_changes_nothing() {
    let hub = Hub::new().await;
    let mut one = member(&hub, "one").await;
    hub.send_tasks(&["a"]).await;
    for _ in 0..6 {
        next(&hub, &mut one).await;
        give_back(&hub, "one", "a", false).await;
    }
    let hub = hub.crash().await.start().await;
    hub.settle().await;
    let mut one = member(&hub, "one").await;
    assert_eq!(next(&hub, &mut one).await.1, 64 * SECOND);

    let before = hub.settle().await;
    hub.put_off(name("bob"), setback("one", "a", 6, false)).await.unwrap();
    hub.put_off(name("bob"), setback("other", "a", 7, true)).await.unwrap();
    assert_eq!(hub.settle().await, before);
}

#[tokio::test]
async fn a_lone_subscriber_pauses_and_keeps_its_mail_in_order() {
    let hub = Hub::new().await;
    let mut bob = hub.join(claim("bob", "one", Role::LoneKeepingLeases, &[])).await;
    hub.send_tasks(&["a", "b"]).await;
    next(&hub, &mut bob).await;
    give_back(&hub, "one", "a", false).await;
    assert_eq!(next(&hub, &mut bob).await, ("a".into(), 2 * SECOND));
}

#[tokio::test]
async fn the_member_that_asked_gets_the_answer_while_it_is_there() {
    for stays in [true, false] {
        let hub = Hub::new().await;
        let mut one = member(&hub, "one").await;
        hub.send_tasks(&["job", "other"]).await;
        hub.send_all([Handoff { kind: Kind::Task.into(), ..answer("question", "job") }]).await;
        hub.end("job", Ending::Ack).await;
        assert_eq!(hub.news(&mut one).await.ids, ["job", "other"]);
        let mut two = member(&hub, "two").await;
        hub.send_all([Handoff { reply_to: "question".into(), ..task("answer", "bob") }]).await;
        hub.send_tasks(&["later"]).await;
        assert_eq!(hub.news(&mut two).await.ids, ["later"]);
        hub.end("later", Ending::Done).await;
        assert_eq!(hub.news(&mut two).await.ids, NONE);

        if stays {
            hub.end("other", Ending::Done).await;
            assert_eq!(hub.news(&mut one).await.ids, ["answer"]);
        } else {
            hub.withdraw("other", false).await.unwrap();
            hub.leave(name("bob"), instance("one")).await.unwrap();
            assert_eq!(hub.news(&mut two).await.ids, ["answer"]);
        }
        assert_eq!(hub.outcome("job").await, Outcome::Working);
    }
}
