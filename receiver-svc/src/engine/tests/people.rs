//! Mail from other people: what is held for a session, and what passes.

use std::time::Duration;

use xfer_proto::v1::{
    Agent, Handoff, HeldMail, Kind, NoticeKind, RefusalReason, Workspace, handoff::Origin,
};

use super::fixture::*;
use crate::mailbox::{Account, Actor, Claim, Consent, Ending, Limits, Poll, Registration, Role};

/// A poll by the owner's session on `machine`.
fn session_on(who: &str, machine: &str) -> Poll {
    let registration =
        Registration { actor: session_of("owner"), ..registration_at(who, "", machine, "/app") };
    Poll { registration, takes_notices: true, ..poll(who, "") }
}

fn session(who: &str) -> Poll {
    session_on(who, "laptop")
}

/// The owner's session has the mailbox `bob`.
async fn hub_with(limits: Limits) -> Hub {
    let hub = Hub::with_limits(limits).await;
    hub.take(session("bob")).await;
    hub
}

fn link(id: &str, sender: &str, recipient: &str, parent: &str) -> Handoff {
    Handoff { sender: sender.into(), reply_to: parent.into(), ..task(id, recipient) }
}

impl Hub {
    async fn is_held(&self, by: &str, handoff: Handoff) -> bool {
        self.send_by(by, Account::UNLIMITED, handoff).await.unwrap().held
    }

    async fn consent(&self, consent: Consent, is_given: bool) -> u32 {
        self.set_consent(name("owner"), consent, is_given).await.unwrap()
    }
}

fn ann_on(machine: &str) -> Consent {
    Consent::Person { sender: name("ann"), machine: machine.into() }
}

#[tokio::test]
async fn held_mail_wakes_no_watcher_until_its_thread_is_accepted() {
    let hub = Hub::new().await;
    let mut watcher = hub.join(claim("bob", "w", Role::Watcher, &[])).await;
    assert!(
        hub.is_held("ann", task("t1", "bob")).await && hub.is_held("ann", task("t2", "bob")).await
    );
    let beat = hub.news(&mut watcher).await.heartbeat.unwrap();
    assert_eq!((beat.waiting, beat.available, beat.arrivals), (0, 0, 0));
    assert_eq!(beat.held, [HeldMail { person: "ann".into(), handoffs: 2 }]);

    // The watcher's polls do not say that they are a session's, even when its stream has broken.
    drop(watcher);
    hub.send_tasks(&["mine"]).await;
    assert_eq!(hub.take_ids(poll("bob", "w")).await, ["mine"]);

    let mut watcher = hub.join(claim("bob", "w", Role::Watcher, &[])).await;
    assert_eq!(hub.consent(Consent::Thread(id("t1")), true).await, 1);
    let beat = hub.news(&mut watcher).await.heartbeat.unwrap();
    assert_eq!((beat.available, beat.arrivals, beat.held[0].handoffs), (1, 2, 1));
    assert_eq!(hub.take_ids(poll("bob", "w")).await, ["t1"]);
    hub.send_all([answer("a1", "t1")]).await;
    let round_two = Handoff { kind: Kind::Task.into(), ..link("t3", "lead", "bob", "a1") };
    assert!(!hub.is_held("ann", round_two).await);
}

#[tokio::test]
async fn a_person_is_accepted_for_one_machine_until_that_is_ended() {
    let hub = hub_with(LIMITS).await;
    hub.take(session_on("carol", "desk")).await;
    assert!(hub.is_held("ann", task("t1", "bob")).await);
    assert_eq!(hub.consent(ann_on("laptop"), true).await, 1);
    assert_eq!(hub.take_ids(session("bob")).await, ["t1"]);
    assert!(!hub.is_held("ann", task("t2", "bob")).await);
    assert!(
        hub.is_held("ann", task("t3", "carol")).await
            && hub.is_held("ben", task("t4", "bob")).await
    );

    assert_eq!(hub.consent(ann_on("laptop"), false).await, 1);
    assert!(hub.status("t2").await.held && !hub.status("t1").await.held);
    assert!(hub.is_held("ann", task("t5", "bob")).await);
}

#[tokio::test]
async fn answers_and_questions_pass_only_while_the_task_is_open() {
    let hub = hub_with(LIMITS).await;
    hub.register(registration("anns", "")).await.unwrap();
    hub.send_all([link("t1", "bob", "anns", "")]).await;
    let back =
        |id, parent, kind: Kind| Handoff { kind: kind.into(), ..link(id, "anns", "bob", parent) };
    assert!(!hub.is_held("ann", back("q1", "t1", Kind::Task)).await);
    hub.send_all([link("yes", "bob", "anns", "q1")]).await;
    assert!(!hub.is_held("ann", back("q2", "yes", Kind::Task)).await);
    assert!(hub.is_held("ann", back("unrelated", "", Kind::Task)).await);
    assert!(!hub.is_held("ann", back("a1", "t1", Kind::Notification)).await);
    assert!(hub.is_held("ann", back("more", "t1", Kind::Task)).await);

    let replies = Poll { reply_to: Some(id("t1")), ..session("bob") };
    assert_eq!(hub.take_ids(replies).await, ["q1", "a1"]);
}

#[tokio::test]
async fn passing_work_on_lends_nobody_the_owners_trust() {
    let hub = hub_with(LIMITS).await;
    for who in ["relay", "anns"] {
        hub.register(registration(who, "")).await.unwrap();
    }
    hub.is_held("ann", task("hers", "relay")).await;
    hub.send_all([task("mine", "anns")]).await;
    hub.is_held("ann", link("bounced", "anns", "relay", "mine")).await;
    for (by, passed_on, person) in [
        ("owner", link("p1", "relay", "bob", "hers"), "ann"),
        ("ann", link("p2", "anns", "bob", "mine"), "owner"),
        ("owner", link("p3", "relay", "bob", "bounced"), "ann"),
    ] {
        assert!(hub.is_held(by, passed_on.clone()).await, "{}", passed_on.id);
        assert_eq!(hub.status(&passed_on.id).await.handoff().person, person);
    }
    assert_eq!(hub.consent(ann_on("laptop"), true).await, 3);
}

#[tokio::test]
async fn held_mail_has_its_own_room_and_ties_the_name_to_no_project() {
    let hub = hub_with(Limits { mailbox_handoffs: 1, held_handoffs: 2, ..LIMITS }).await;
    for (by, id) in [("ann", "a1"), ("ann", "a2"), ("ben", "b1")] {
        assert!(hub.is_held(by, task(id, "bob")).await);
    }
    let refusal = hub.send_by("ann", Account::UNLIMITED, task("a3", "bob")).await.unwrap_err();
    assert!(refusal.reason() == RefusalReason::Full && refusal.message.contains("xfer accept ann"));

    let workspace =
        Some(Workspace { cwd: "/shop".into(), project: "shop".into(), ..Workspace::default() });
    let mut elsewhere = session("bob");
    elsewhere.registration.agent =
        Agent { name: "bob".into(), workspace, ..Agent::default() }.into();
    assert_eq!(hub.take_ids(elsewhere).await, NONE);
    hub.send_tasks(&["mine"]).await;
}

#[tokio::test]
async fn a_listener_takes_everyones_mail_in_order_and_a_session_holds_it_again() {
    let hub = hub_with(LIMITS).await;
    for (by, id) in [("ann", "t1"), ("owner", "t2"), ("ben", "t3")] {
        hub.is_held(by, task(id, "bob")).await;
    }
    let mut listener = hub.subscribe(claim("bob", "x", Role::Lone, &[]), 64, false).await.unwrap();
    assert_eq!(hub.news(&mut listener).await.ids, ["t1", "t2", "t3"]);
    assert!(!hub.is_held("ann", task("t4", "bob")).await);
    drop(listener);
    hub.settle().await;
    assert_eq!(hub.take_ids(session("bob")).await, ["t2"]);
}

#[tokio::test]
async fn a_session_shares_no_pool_with_a_program() {
    let hub = Hub::new().await;
    let _program = hub.join(claim("bob", "x", Role::PoolMember, &[])).await;
    let registration = Registration { actor: session_of("owner"), ..registration("bob", "y") };
    let joining = Claim { registration, ..claim("bob", "y", Role::PoolMember, &[]) };
    assert!(hub.subscribe(joining, 1, false).await.is_err());
}

#[tokio::test]
async fn a_session_and_a_program_that_both_wait_leave_the_store_alone() {
    let hub = hub_with(LIMITS).await;
    let (wait, before) = (Duration::from_millis(300), hub.site.clock.store_calls());
    let (one, other) =
        tokio::join!(hub.receive(session("bob"), wait), hub.receive(poll("bob", ""), wait));
    assert!(one.unwrap().0.is_empty() && other.unwrap().0.is_empty());
    assert!(hub.site.clock.store_calls() - before < 20);
}

#[tokio::test]
async fn a_session_is_told_when_its_user_ends_its_task_by_hand() {
    let hub = hub_with(LIMITS).await;
    hub.send_tasks(&["failed", "rejected", "own"]).await;
    hub.take(session("bob")).await;
    hub.end("failed", Ending::Ack).await;
    hub.send_tasks(&["unseen"]).await;
    let by_hand = |id, task| Handoff { by_hand: true, failed: true, ..answer(id, task) };
    hub.send_all([by_hand("a1", "failed"), by_hand("a2", "unseen"), answer("a3", "own")]).await;
    hub.end("rejected", rejection("No", "")).await;

    let notices = hub.take(session("bob")).await.into_iter().map(|notice| match notice.origin {
        Some(Origin::Notice(about)) => (notice.reply_to, about.kind()),
        other => panic!("{other:?}"),
    });
    let expected = ["failed", "rejected"].map(|task| (task.to_owned(), NoticeKind::EndedByHand));
    assert_eq!(notices.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_session_reads_another_persons_mail_only_once_something_has_let_it_in() {
    let hub = hub_with(LIMITS).await;
    hub.register(registration("pool", "")).await.unwrap();
    for (id, recipient) in
        [("refused", "bob"), ("accepted", "bob"), ("job", "pool"), ("queued", "pool")]
    {
        hub.is_held("ann", task(id, recipient)).await;
    }
    hub.end("refused", rejection("No", "")).await;
    hub.consent(Consent::Thread(id("accepted")), true).await;
    hub.take(Poll { max_envelopes: 1, ..poll("pool", "") }).await;
    let store = hub.settle().await;
    let readable = |actor: Actor| {
        let mail = store.records.iter().filter(|record| !record.is_notice());
        mail.filter(|record| record.is_readable_by(actor))
            .map(|r| r.id.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(readable(session_of("owner")), ["accepted", "job"]);
    assert_eq!([person("owner"), session_of("ann")].map(|actor| readable(actor).len()), [4, 4]);
}

#[tokio::test]
async fn a_person_can_accept_only_so_many() {
    let hub = Hub::new().await;
    let accept =
        |machine: usize| hub.set_consent(name("owner"), ann_on(&format!("m{machine}")), true);
    futures_util::future::try_join_all((0..xfer_proto::limits::ACCEPTED).map(accept))
        .await
        .unwrap();
    accept(0).await.unwrap();
    assert!(
        accept(usize::MAX).await.unwrap_err().to_string().contains("limit of 1000 accepted people")
    );
}

#[tokio::test]
async fn an_accepted_thread_is_forgotten_with_its_first_handoff() {
    let hub = hub_with(LIMITS).await;
    let _watcher = hub.join(claim("bob", "w", Role::Watcher, &[])).await;
    hub.is_held("ann", task("t1", "bob")).await;
    hub.consent(Consent::Thread(id("t1")), true).await;
    hub.end("t1", Ending::Done).await;
    assert_eq!(hub.advance(31 * DAY).await.records, []);
    assert!(hub.is_held("ann", task("t1", "bob")).await);
}
