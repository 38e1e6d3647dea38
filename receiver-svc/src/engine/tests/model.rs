//! Random calls by several consumers and people, with crashes and a moving clock. After each step the store
//! must be sound, and must agree with what each subscriber has been told.

use std::{collections::BTreeSet, sync::mpsc, time::Duration};

use fastrand::Rng;
use xfer_proto::{
    HandoffId,
    v1::{Handoff, Kind, SessionStatus},
};

use super::{
    fixture::*,
    invariants,
    oracle::{self, Oracle},
    put_off::setback,
};
use crate::{
    engine::{SendOrder, Subscription},
    mailbox::{
        Account, Actor, Claim, Consent, Ending, Error, Limits, Needs, Poll, Record, Registration,
        Role, Session, StoreError, Task,
    },
    moment::Moment,
    store::Snapshot,
};

/// `lead` is never removed, so each of its tasks that fails must leave a notice.
const NAMES: [&str; 3] = ["lead", "bob", "carol"];
const INSTANCES: [&str; 4] = ["w", "x", "y", "z"];
const PEOPLE: [&str; 4] = ["owner", "owner", "ann", "ben"];
const WINDOW: u32 = 2;
const TIGHT: Limits =
    Limits { mailbox_handoffs: 8, held_handoffs: 3, token_bytes: 30_000, reply_depth: 3, ..LIMITS };

struct Subscriber {
    who: &'static str,
    instance: &'static str,
    role: Role,
    actor: Actor,
    /// None while it is disconnected.
    subscription: Option<Subscription>,
    /// What it believes that it has.
    held: BTreeSet<HandoffId>,
}

struct Model {
    random: Rng,
    hubs: Vec<Hub>,
    subscribers: Vec<Subscriber>,
    store: Snapshot,
    oracle: Oracle,
    sent: u32,
    /// In how many steps some mail was held.
    holding: u32,
    /// How many calls were refused, and how many polls found nothing.
    unchanged: u32,
    given_back: u32,
}

/// Whether a call may have changed the store.
type MayChange = bool;

fn unless_denied<T>(outcome: Result<T, Error>) -> MayChange {
    assert!(!matches!(outcome, Err(Error::Store(_))), "{:?}", outcome.err());
    outcome.is_ok()
}

impl Model {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    /// One of the latest handoffs.
    fn recent(&mut self) -> Option<Record> {
        self.random.choice(self.store.records.iter().rev().take(12)).cloned()
    }

    fn compose(&mut self) -> Handoff {
        self.sent += 1;
        let number =
            if self.random.u8(..20) == 0 { self.random.u32(..self.sent) } else { self.sent };
        let mut handoff =
            task(&format!("t{number}"), self.pick(&["bob", "bob", "carol", "nobody"]));
        handoff.ttl = (self.random.u8(..5) == 0).then(|| MINUTE.try_into().unwrap());
        if let Some(parent) =
            self.recent().filter(|parent| !parent.is_notice() && self.random.bool())
        {
            (handoff.sender, handoff.reply_to) =
                (parent.recipient.to_string(), parent.id.to_string());
            if self.random.u8(..5) > 0 {
                handoff.recipient = parent.sender.to_string();
            }
            (handoff.failed, handoff.by_hand) = (self.random.u8(..4) == 0, self.random.bool());
            handoff.set_kind(self.pick(&[Kind::Unspecified, Kind::Unspecified, Kind::Task]));
        }
        handoff
    }

    async fn step(&mut self) -> MayChange {
        let (who, by, at) =
            (self.pick(&NAMES), self.pick(&INSTANCES), self.random.usize(..self.hubs.len()));
        let account = self.pick(&[Account::UNLIMITED, Account::UNLIMITED, Account(1)]);
        let (sender, is_session) = (self.pick(&PEOPLE), self.random.u8(..4) > 0);
        let actor = Actor { is_session, ..person(self.pick(&["owner", "owner", "owner", "ann"])) };
        let (handoff, record, flag) = (self.compose(), self.recent(), self.random.bool());
        let (hub, ids) =
            (&self.hubs[at], record.iter().map(|record| record.id).collect::<Vec<_>>());
        match (self.random.u8(..56), record) {
            (0..4, Some(record)) => unless_denied(hub.cancel(&record, flag).await),
            (4..13, Some(record)) => {
                let endings = [Ending::Ack, Ending::Done, rejection("No", ""), rejection("No", by)];
                let ending = self.random.choice(endings).unwrap();
                unless_denied(hub.ack(record.recipient, vec![Some(record.id)], ending, actor).await)
            }
            (13, _) => unless_denied(hub.extend_leases(name(who), instance(by), ids, MINUTE).await),
            (14, _) => unless_denied(hub.release_leases(name(who), instance(by), Vec::new()).await),
            (15, _) if flag => unless_denied(hub.leave(name(who), instance(by)).await),
            (16, _) if who != "lead" && flag => {
                unless_denied(hub.remove(name(who), self.random.bool()).await)
            }
            (17..20 | 33..35, record) => {
                let reply_to = record.and_then(|record| record.reply_to).filter(|_| flag);
                let registration = Registration { actor, ..registration(who, by) };
                let poll = Poll {
                    registration,
                    reply_to,
                    takes_notices: true,
                    keeps_entry: true,
                    max_envelopes: 2,
                    ..poll(who, by)
                };
                self.poll(at, poll).await
            }
            (20..24, _) => self.subscribe(at).await,
            (24, _) => {
                let index = self.random.usize(..self.subscribers.len());
                self.subscribers[index].subscription.take().is_some()
            }
            (25..27, _) => {
                let by = self.pick(&[SECOND, 10 * SECOND, 31 * SECOND, 2 * MINUTE]);
                self.hubs[at].site.clock.advance(by);
                true
            }
            (27, _) if flag => {
                let site = self.hubs.remove(at).crash().await;
                self.hubs.push(site.start().await);
                true
            }
            (28, _) => self.send_beside_a_failing_call(at).await,
            (29..32, Some(record)) => {
                let consent = match self.random.bool() {
                    true => Consent::Thread(record.thread),
                    false => Consent::Person { sender: name(sender), machine: String::new() },
                };
                hub.set_consent(actor.person, consent.clone(), flag).await.unwrap();
                self.oracle.set_consent(&self.store, actor.person, consent, flag);
                true
            }
            (32, Some(record)) => unless_denied(hub.set_progress(&record, "Half".into()).await),
            (50.., _) => self.put_off(at, flag).await,
            _ => {
                hub.send_by(sender, account, handoff).await.is_ok_and(|receipt| !receipt.duplicate)
            }
        }
    }

    /// A session gets nothing that it did not ask for, and held mail keeps nothing else from it.
    async fn poll(&mut self, at: usize, poll: Poll) -> MayChange {
        let (Registration { name: who, actor, instance, .. }, is_for_replies) =
            (&poll.registration, poll.reply_to.is_some());
        let (who, actor, instance) = (*who, *actor, *instance);
        let mailbox_in = |store: &Snapshot| store.mailboxes.iter().find(|m| m.name == who).cloned();
        let before = mailbox_in(&self.store);
        let Ok((mail, _)) = self.hubs[at].receive(poll, Duration::ZERO).await else { return false };
        let store = self.hubs[at].reader().snapshot().await;
        let after = mailbox_in(&store).unwrap();
        if !is_for_replies {
            let session = (actor.is_session || after.watcher == instance)
                .then(|| Session { person: actor.person, machine: String::new() });
            for record in store.records.iter().filter(|r| mail.iter().any(|mail| mail.id == r.id)) {
                assert!(
                    session.iter().all(|session| self.oracle.may_have(session, record)),
                    "{record:?}"
                );
            }
            assert_eq!(after.session, session);
            assert!(mail.len() == 2 || after.available(true) == 0, "{after:?}");
        }
        !mail.is_empty() || before.is_none_or(|before| before.session != after.session)
    }

    /// A job that is given back fails only where that was its own fault.
    async fn put_off(&mut self, at: usize, failed: bool) -> MayChange {
        let connected = self.subscribers.iter_mut().filter(|s| s.subscription.is_some());
        let busy: Vec<_> = connected.filter(|subscriber| !subscriber.held.is_empty()).collect();
        let Some(subscriber) = self.random.choice(busy) else { return self.subscribe(at).await };
        let job = subscriber.held.pop_first().unwrap();
        let record = self.store.records.iter().find(|record| record.id == job).unwrap();
        let setback = setback(subscriber.instance, &job, record.attempts, failed);
        let answer = self.hubs[at].put_off(record.recipient, setback).await.unwrap();
        assert!(failed || (answer.pause.is_some() && !answer.state().is_final()), "{answer:?}");
        self.given_back += 1;
        true
    }

    async fn subscribe(&mut self, at: usize) -> MayChange {
        let index = self.random.usize(..self.subscribers.len());
        let Subscriber { who, instance, role, actor, ref held, .. } = self.subscribers[index];
        // A refusal takes a second of real time, so rivals are taken over.
        let mailbox = self.store.mailboxes.iter().filter(|mailbox| *mailbox.name == *who);
        let take_over = mailbox.into_iter().any(|mailbox| {
            let is_same_reader = mailbox.session.is_some() == actor.is_session;
            mailbox
                .subscribers()
                .any(|s| role != Role::PoolMember || s.role != role || !is_same_reader)
        });
        let session = Some(SessionStatus { stall: self.random.i32(0..5), ..Default::default() });
        let registration =
            Registration { take_over, actor, session, ..registration(who, instance) };
        let claim = Claim { registration, role, held_ids: held.iter().copied().collect() };
        self.subscribers[index].subscription =
            Some(self.hubs[at].subscribe(claim, WINDOW, true).await.unwrap());
        true
    }

    /// The failing call removes a mailbox first, and that must be undone.
    async fn send_beside_a_failing_call(&mut self, at: usize) -> MayChange {
        let (hub, (open, gate)) = (&self.hubs[at], mpsc::channel::<()>());
        drop(hub.call(Needs::default(), move |_| Ok(gate.recv().is_ok())));
        let failing = hub.call(Needs::mailbox(name("lead")), |set| {
            set.remove(name("lead"), true)?;
            Err::<(), _>(StoreError::Damaged("by the test".into()).into())
        });
        let note =
            Handoff { kind: Kind::Notification.into(), ..task(&format!("t{}", self.sent), "lead") };
        let sent = hub.accept(&SendOrder::default(), vec![incoming(note, Account::UNLIMITED)], ());
        drop(open);
        assert!(matches!(failing.await, Err(Error::Store(StoreError::Damaged(_)))));
        sent.await.unwrap()[0].is_ok()
    }

    async fn settle(&self) -> Snapshot {
        loop {
            let mut seen = Vec::new();
            for hub in self.hubs.iter().chain(&self.hubs[..self.hubs.len() - 1]) {
                seen.push(hub.catch_up().await);
            }
            seen.dedup();
            if seen.len() == 1 {
                return self.hubs[0].reader().snapshot().await;
            }
        }
    }

    /// Each connected subscriber has been given all its leases, and all the mail that it has room for.
    fn check_subscribers(&mut self, before: &Snapshot, now: Moment) {
        for subscriber in &mut self.subscribers {
            let Some(news) = subscriber.subscription.as_mut().map(News::of) else { continue };
            subscriber.held.retain(|held| news.lost.iter().all(|(lost, _)| **held != *lost));
            subscriber.held.extend(news.ids.iter().map(|given| id(given)));
            if news.end.is_some() {
                subscriber.subscription = None;
                continue;
            }
            let mailbox = self
                .store
                .mailboxes
                .iter()
                .find(|mailbox| *mailbox.name == *subscriber.who)
                .unwrap();
            let own = mailbox
                .subscribers()
                .find(|s| s.instance == instance(subscriber.instance))
                .unwrap();
            let mail = self.store.records.iter().filter(|record| record.recipient == mailbox.name);
            for record in mail.filter(|record| !record.state.is_final()) {
                let is_leased = own.has_lease(record.position);
                let session = Session { person: subscriber.actor.person, machine: String::new() };
                let is_allowed =
                    !subscriber.actor.is_session || self.oracle.may_have(&session, record);
                assert!(!is_leased || is_allowed, "leased to a session: {record:?}");
                assert!(
                    !is_leased || subscriber.held.contains(&record.id),
                    "never sent: {record:?}"
                );
            }
            let has_room = own.role != Role::Watcher && own.leases.len() < WINDOW as usize;
            let is_starved = oracle::has_mail_for(&self.store, mailbox, own, now);
            assert!(!has_room || !is_starved, "{mailbox:?}");
            assert!(own.pause().is_none_or(|pause| pause.until > now), "{own:?}");
            let was_paused = (before.mailboxes.iter().filter(|m| m.name == mailbox.name))
                .flat_map(|mailbox| &mailbox.consumers)
                .any(|c| c.instance == own.instance && c.pause().is_some());
            assert!(!was_paused || own.pause().is_none() || news.ids.is_empty(), "{own:?}");
            subscriber.held.retain(|held| {
                let record = self.store.records.iter().find(|record| record.id == *held).unwrap();
                !record.state.is_final() && own.has_lease(record.position)
            });
        }
    }

    async fn check_tasks(&self, before: &Snapshot) {
        for (old, new) in before
            .records
            .iter()
            .filter_map(|old| Some((old, self.store.records.iter().find(|new| new.id == old.id)?)))
        {
            assert!(!old.state.is_final() || new.state == old.state, "{old:?} became {new:?}");
            let is_final = matches!(old.task, Task::Done | Task::Failed | Task::Cancelled);
            assert!(!is_final || new.task == old.task, "{old:?} became {new:?}");
        }
        for task in self
            .store
            .records
            .iter()
            .filter(|task| task.task == Task::Failed && *task.sender == *"lead")
        {
            assert_eq!(invariants::failure_notices(&self.store, task), 1, "{task:?}");
        }
        let bob = name("bob");
        let open = self
            .store
            .records
            .iter()
            .rev()
            .filter(|task| task.task.is_open() && [task.sender, task.recipient].contains(&bob));
        assert_eq!(
            self.hubs[0].open_tasks(bob, 100).await,
            open.map(|task| task.id.to_string()).collect::<Vec<_>>()
        );
    }
}

async fn run(site: Site, replicas: usize, seed: u64, steps: usize) {
    let mut hubs = Vec::new();
    for _ in 0..replicas {
        hubs.push(site.start().await);
    }
    for who in NAMES {
        hubs[0].register(registration(who, "")).await.unwrap();
    }
    let subscribers = [
        ("bob", "w", Role::PoolMember, person("owner")),
        ("bob", "x", Role::PoolMember, person("owner")),
        ("bob", "y", Role::PoolMember, session_of("owner")),
        ("bob", "z", Role::Lone, session_of("ann")),
        ("carol", "x", Role::LoneKeepingLeases, person("owner")),
        ("carol", "y", Role::Watcher, session_of("owner")),
        ("lead", "z", Role::Lone, session_of("owner")),
    ];
    let subscribers = subscribers.map(|(who, instance, role, actor)| Subscriber {
        who,
        instance,
        role,
        actor,
        subscription: None,
        held: BTreeSet::new(),
    });
    let store = hubs[0].settle().await;
    let mut model = Model {
        random: Rng::with_seed(seed),
        hubs,
        subscribers: subscribers.into(),
        store,
        oracle: Oracle::default(),
        sent: 0,
        holding: 0,
        unchanged: 0,
        given_back: 0,
    };
    for step in 0..steps {
        println!("seed {seed}, step {step}");
        let may_change = model.step().await;
        let after = model.settle().await;
        let before = std::mem::replace(&mut model.store, after);
        if !may_change {
            assert_eq!(model.store, before, "a refusal or an empty poll changed the store");
            model.unchanged += 1;
        }
        invariants::check(&model.store);
        model.oracle.see_new_mail(&before, &model.store);
        model.oracle.check_held(&model.store);
        model.holding += u32::from(model.store.records.iter().any(Record::waits_for_consent));
        let now = model.hubs[0].call(Needs::default(), |set| Ok(set.now().steady)).await.unwrap();
        model.check_subscribers(&before, now);
        model.check_tasks(&before).await;
    }
    let failed = model.store.records.iter().filter(|record| record.task == Task::Failed).count();
    assert!(model.unchanged > 20 && failed > 0, "the run met too few refusals or failures");
    assert!(model.holding > 20, "the run held too little mail");
    assert!(model.given_back > 5, "the run gave back too few jobs");
}

#[tokio::test]
async fn random_calls_keep_the_store_sound() {
    for seed in 1..=6 {
        run(Site::sqlite(TIGHT), 1, seed, 400).await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn random_calls_on_two_replicas_keep_the_store_sound() {
    for seed in 1..=3 {
        run(Site::postgres(TIGHT).await, 2, seed, 400).await;
    }
}
