//! When a task is stalled, when its sender is told, and how it is sent again.

use xfer_proto::v1::{
    Handoff, Kind, NoticeKind, Outcome, RefusalReason, SessionStatus,
    StallCause::{self, Blocked, Error, Gone, Stopped, Unspecified},
    handoff::Origin,
};

use super::{fixture::*, invariants};
use crate::{
    engine::Subscription,
    mailbox::{Account, Claim, Ending, Poll, Registration, Role},
};

impl Hub {
    /// A session of `bob` that has acked `t1`, and was not yet given `queued`.
    async fn working(&self) -> Subscription {
        let keeper = self.keeper("x").await;
        self.send_tasks(&["t1"]).await;
        assert_eq!(self.take_ids(poll("bob", "x")).await, ["t1"]);
        self.end("t1", Ending::Ack).await;
        self.send_tasks(&["queued"]).await;
        keeper
    }

    async fn keeper(&self, instance: &str) -> Subscription {
        self.join(claim("bob", instance, Role::Watcher, &[])).await
    }

    async fn say(&self, instance: &str, cause: StallCause) {
        let session = Some(SessionStatus { stall: cause.into(), ..SessionStatus::default() });
        self.register(Registration { session, ..registration("bob", instance) }).await.unwrap();
    }

    async fn stall(&self, task: &str) -> Option<StallCause> {
        self.status(task).await.stall.map(|stall| stall.cause())
    }

    /// Takes and acks the notices of `who`.
    async fn notices(&self, who: &str) -> Vec<(NoticeKind, StallCause)> {
        self.settle().await;
        let mut notices = Vec::new();
        for handoff in self.take(Poll { takes_notices: true, ..poll(who, "x") }).await {
            if let Some(Origin::Notice(notice)) = &handoff.origin {
                let ids = vec![Some(id(&handoff.id))];
                self.ack(name(who), ids, Ending::Ack, person("owner")).await.unwrap();
                notices.push((notice.kind(), notice.stall()));
            }
        }
        notices
    }

    /// The causes that `lead` is told of, once this many seconds have passed.
    async fn told_after(&self, seconds: u32) -> Vec<StallCause> {
        self.advance(seconds * SECOND).await;
        self.notices("lead").await.into_iter().map(|(_, cause)| cause).collect()
    }
}

fn retry(id: &str, of: &str, to: &str) -> Handoff {
    Handoff { retry_of: of.into(), ..task(id, to) }
}

#[tokio::test]
async fn a_sender_is_told_after_30_seconds_and_once_for_each_cause_in_30_minutes() {
    let hub = Hub::new().await;
    let _keeper = hub.working().await;
    hub.say("another", Blocked).await;
    assert_eq!(hub.stall("t1").await, None);
    hub.say("x", Error).await;
    assert_eq!((hub.stall("t1").await, hub.stall("queued").await), (Some(Error), None));
    assert_eq!(hub.outcome("t1").await, Outcome::Working);
    assert_eq!(hub.told_after(29).await, []);
    assert_eq!(hub.told_after(1).await, [Error]);

    hub.say("x", Stopped).await;
    assert_eq!(hub.told_after(30).await, [Stopped]);
    hub.say("x", Error).await;
    assert_eq!(hub.told_after(1769).await, []);
    assert_eq!(hub.told_after(1).await, [Error]);
    assert_eq!(hub.told_after(7200).await, [], "one stall is told of once");
    hub.say("x", Unspecified).await;
    assert_eq!(hub.stall("t1").await, None);
}

#[tokio::test]
async fn a_stall_that_ends_leaves_no_notice_behind() {
    let hub = Hub::new().await;
    let _keeper = hub.working().await;
    for (cause, seconds) in [(Stopped, 29), (Blocked, 31)] {
        hub.say("x", cause).await;
        hub.advance(seconds * SECOND).await;
        hub.say("x", Unspecified).await;
        assert_eq!(hub.told_after(60).await, []);
    }
    hub.say("x", Error).await;
    hub.advance(MINUTE).await;
    assert_ne!(hub.status("t1").await.stall.unwrap().notice, "");
    hub.send_all([answer("a1", "t1")]).await;
    assert_eq!((hub.stall("t1").await, hub.told_after(0).await), (None, vec![]));
    invariants::check(&hub.settle().await);
}

#[tokio::test]
async fn a_session_is_gone_once_it_leaves_or_loses_its_name_or_stays_cut_off() {
    for way in ["leaves", "loses its name", "is cut off"] {
        let hub = Hub::new().await;
        let keeper = hub.working().await;
        let listener = Registration { take_over: true, ..registration("bob", "y") };
        let listener = Claim { registration: listener, ..claim("bob", "y", Role::Lone, &[]) };
        let _listener = match way {
            "leaves" => hub.leave(name("bob"), instance("x")).await.map(|()| None).unwrap(),
            "loses its name" => Some(hub.join(listener).await),
            _ => None,
        };
        drop(keeper);
        assert_eq!(hub.told_after(29).await, []);
        assert_eq!(hub.stall("t1").await.is_some(), way != "is cut off");
        assert_eq!(hub.told_after(1).await, [Gone], "{way}");
        assert_eq!(hub.stall("queued").await, None);
    }
}

#[tokio::test]
async fn a_short_break_is_no_stall_and_a_session_that_comes_back_clears_a_long_one() {
    let hub = Hub::new().await;
    drop(hub.working().await);
    hub.advance(25 * SECOND).await;
    let keeper = hub.keeper("x").await;
    assert_eq!((hub.told_after(60).await, hub.stall("t1").await), (vec![], None));
    drop(keeper);
    assert_eq!(hub.told_after(30).await, [Gone]);
    let _keeper = hub.keeper("y").await;
    assert_eq!(hub.stall("t1").await, None);
}

#[tokio::test]
async fn a_listener_that_goes_stalls_nothing() {
    let hub = Hub::new().await;
    let listener = hub.join(claim("bob", "x", Role::Lone, &[])).await;
    hub.send_tasks(&["t1"]).await;
    hub.end("t1", Ending::Ack).await;
    drop(listener);
    assert_eq!((hub.told_after(60).await, hub.stall("t1").await), (vec![], None));
}

async fn outage(site: Site, comes_back: bool) {
    let hub = site.start().await;
    let _broken = hub.working().await;
    let site = hub.crash().await;
    site.clock.advance(10 * MINUTE);
    let hub = site.start().await;
    assert_eq!(hub.told_after(20).await, []);
    let _keeper = if comes_back { Some(hub.keeper("x").await) } else { None };
    assert_eq!(hub.told_after(11).await, Vec::from_iter((!comes_back).then_some(Gone)));
    assert_eq!(hub.open_tasks(None, 1).await, ["queued", "t1"]);
}

#[tokio::test]
async fn a_restart_of_the_hub_stalls_only_a_session_that_does_not_come_back() {
    for comes_back in [true, false] {
        outage(Site::sqlite(LIMITS), comes_back).await;
    }
}

#[tokio::test]
#[ignore = "needs XFER_TEST_POSTGRES"]
async fn a_restart_of_the_hub_on_postgres() {
    for comes_back in [true, false] {
        outage(Site::postgres(LIMITS).await, comes_back).await;
    }
}

#[tokio::test]
async fn a_retry_takes_over_the_thread_and_withdraws_the_old_task_once() {
    let hub = Hub::new().await;
    hub.register(registration("carol", "")).await.unwrap();
    let _keeper = hub.working().await;
    hub.say("x", Stopped).await;
    hub.advance(MINUTE).await;
    assert!(hub.try_send(retry("lost", "t1", "nobody")).await.is_err());
    assert_eq!(hub.stall("t1").await, Some(Stopped), "a refusal changes nothing");

    for is_duplicate in [false, true] {
        assert_eq!(hub.try_send(retry("t2", "t1", "carol")).await.unwrap().duplicate, is_duplicate);
    }
    let old = hub.status("t1").await;
    assert_eq!((old.outcome(), &*old.retried_as, old.stall), (Outcome::Cancelled, "t2", None));
    assert_eq!(hub.notices("bob").await, [(NoticeKind::Withdrawn, Unspecified)]);
    assert_eq!(hub.notices("lead").await, []);
    hub.send_all([Handoff { sender: "carol".into(), ..answer("a2", "t2") }]).await;
    assert_eq!(hub.status("a2").await.handoff().thread, "t1");
    let twice = hub.try_send(retry("t3", "t1", "carol")).await.unwrap_err();
    assert!(twice.message.contains("already sent again, as `t2`"), "{twice:?}");
}

#[tokio::test]
async fn only_its_own_sender_retries_a_task_and_only_a_failed_or_open_one() {
    let hub = Hub::new().await;
    hub.send_tasks(&["failed", "done"]).await;
    let note = Handoff { kind: Kind::Notification.into(), ..task("note", "bob") };
    hub.send_all([Handoff { failed: true, ..answer("a1", "failed") }, answer("a2", "done"), note])
        .await;
    for (who, handoff, reason) in [
        ("owner", retry("r", "done", "bob"), RefusalReason::Invalid),
        ("owner", retry("r", "note", "bob"), RefusalReason::Invalid),
        ("owner", retry("r", "unknown", "bob"), RefusalReason::Forbidden),
        ("eve", retry("r", "failed", "bob"), RefusalReason::Forbidden),
        (
            "owner",
            Handoff { sender: "bob".into(), ..retry("r", "failed", "bob") },
            RefusalReason::Forbidden,
        ),
    ] {
        let refusal = hub.send_by(who, Account::UNLIMITED, handoff).await.unwrap_err();
        assert_eq!(refusal.reason(), reason, "{refusal:?}");
    }
    hub.send_all([retry("r", "failed", "bob")]).await;
    assert_eq!(hub.outcome("failed").await, Outcome::Failed);
    assert_eq!(hub.open_tasks(None, 10).await, ["r"]);
}

#[tokio::test]
async fn a_job_is_running_from_when_its_member_takes_it() {
    let hub = Hub::new().await;
    hub.send_tasks(&["t1", "t2"]).await;
    hub.advance(MINUTE).await;
    let registration =
        Registration { process_id: 7, ..registration_at("bob", "x", "devbox", "/src/app") };
    let member = hub.join(Claim { registration, ..claim("bob", "x", Role::PoolMember, &[]) }).await;
    hub.advance(60 * MINUTE).await;
    let job = hub.status("t1").await;
    let running = job.running.unwrap();
    assert_eq!(running.member, "devbox:app[7]");
    assert_eq!(running.since.unwrap().seconds - job.accepted_at.unwrap().seconds, 60);
    assert_eq!(hub.status("t2").await.running, None);
    drop(member);
    hub.settle().await;
    assert_eq!(hub.status("t1").await.running, None);
}
