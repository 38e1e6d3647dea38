//! An engine on a scratch store, and the calls that tests make most.

use std::{
    env,
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use tempfile::TempDir;
use xfer_proto::{
    HandoffId, Name,
    v1::{
        Activity, Agent, Handoff, HandoffStatus, Heartbeat, Outcome, Receipt, Refusal,
        ServiceOrigin, State, Workspace, handoff::Origin,
    },
};

use crate::{
    auth::{Scope, owner},
    clock::Clock,
    engine::{Engine, EngineHandle, Event, SendOrder, Subscription},
    mailbox::{
        Account, Actor, Claim, Ending, Error, Incoming, InstanceId, Limits, Mailbox, Needs, Poll,
        Registration, Role,
    },
    moment::Moment,
    store::{self, Filter, Location, Options, Snapshot},
};

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) const LIMITS: Limits = Limits {
    store_bytes: 1 << 30,
    token_bytes: 1 << 28,
    token_mailboxes: 100,
    mailbox_handoffs: 100_000,
    mailbox_bytes: 1 << 30,
    held_handoffs: 100,
    held_bytes: 1 << 27,
    reply_depth: 32,
    retention: Duration::from_secs(7 * 24 * 60 * 60),
};

struct Readings {
    wall: Moment,
    monotonic: Duration,
    store_calls: u64,
}

pub(super) struct ManualClock(Mutex<Readings>);

impl ManualClock {
    pub(super) fn advance(&self, by: Duration) {
        let mut now = self.0.lock().unwrap();
        (now.wall, now.monotonic) = (now.wall.plus(by), now.monotonic + by);
    }

    pub(super) fn set_back(&self, by: Duration) {
        let mut now = self.0.lock().unwrap();
        now.wall = now.wall.minus(by);
    }

    /// Each transaction and each read begins by asking the time.
    pub(super) fn store_calls(&self) -> u64 {
        self.0.lock().unwrap().store_calls
    }
}

impl Clock for ManualClock {
    fn wall(&self, _: Moment) -> Moment {
        let mut now = self.0.lock().unwrap();
        now.store_calls += 1;
        now.wall
    }

    fn monotonic(&self) -> Duration {
        self.0.lock().unwrap().monotonic
    }
}

/// A store, and what its replicas share.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) location: Location,
    pub(super) clock: Arc<ManualClock>,
    limits: Limits,
    _dir: Arc<TempDir>,
}

impl Site {
    pub(super) fn sqlite(limits: Limits) -> Self {
        let dir = Arc::new(TempDir::new().unwrap());
        let now = Readings {
            wall: Moment(1_800_000_000_000_000),
            monotonic: Duration::ZERO,
            store_calls: 0,
        };
        let location = Location::Sqlite(dir.path().join("xfer.db"));
        Self { location, clock: ManualClock(now.into()).into(), limits, _dir: dir }
    }

    pub(super) async fn postgres(limits: Limits) -> Self {
        let server =
            env::var("XFER_TEST_POSTGRES").expect("XFER_TEST_POSTGRES names a test server");
        let (client, connection) =
            tokio_postgres::connect(&server, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let database = format!("xfer_{}", fastrand::u64(..));
        client.batch_execute(&format!("CREATE DATABASE {database}")).await.unwrap();
        let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
        Self { location: Location::parse(&url).unwrap(), ..Self::sqlite(limits) }
    }

    pub(super) async fn start(&self) -> Hub {
        let (location, clock) = (self.location.clone(), Arc::clone(&self.clock));
        let options = Options { max_bytes: self.limits.store_bytes, ..Options::default() };
        let store = tokio::task::spawn_blocking(move || store::open(location, &options, clock));
        let clock = Arc::clone(&self.clock);
        let engine = Engine::start(store.await.unwrap().unwrap(), self.limits, clock).unwrap();
        Hub { handle: engine.handle(), engine, site: self.clone() }
    }
}

/// One replica.
pub(super) struct Hub {
    handle: EngineHandle,
    engine: Engine,
    pub(super) site: Site,
}

impl Deref for Hub {
    type Target = EngineHandle;

    fn deref(&self) -> &EngineHandle {
        &self.handle
    }
}

pub(super) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(super) fn id(text: &str) -> HandoffId {
    text.parse().unwrap()
}

pub(super) fn instance(text: &str) -> InstanceId {
    InstanceId::of(text).unwrap()
}

/// A task from the service `lead`.
pub(super) fn task(id: &str, recipient: &str) -> Handoff {
    Handoff {
        id: id.into(),
        sender: "lead".into(),
        recipient: recipient.into(),
        document: format!("# Task {id}\n"),
        origin: Some(Origin::Service(ServiceOrigin {})),
        ..Handoff::default()
    }
}

/// From `bob` to `lead`.
pub(super) fn answer(id: &str, parent: &str) -> Handoff {
    Handoff { sender: "bob".into(), reply_to: parent.into(), ..task(id, "lead") }
}

pub(super) fn incoming(mut handoff: Handoff, account: Account) -> Incoming {
    Incoming::new(handoff.check().unwrap(), handoff, account, owner()).unwrap()
}

/// That person at a terminal, or a program of theirs.
pub(super) fn person(who: &str) -> Actor {
    Actor { person: name(who), is_session: false }
}

pub(super) fn session_of(who: &str) -> Actor {
    Actor { is_session: true, ..person(who) }
}

pub(super) fn registration(who: &str, instance: &str) -> Registration {
    Registration {
        name: name(who),
        agent: Agent { name: who.into(), ..Agent::default() }.into(),
        account: Account::UNLIMITED,
        actor: person("owner"),
        instance: InstanceId::of(instance),
        activity: Activity::Unspecified,
        session: None,
        process_id: 0,
        take_over: false,
    }
}

/// The same, working in the project `app`.
pub(super) fn registration_at(who: &str, instance: &str, machine: &str, cwd: &str) -> Registration {
    let workspace = Workspace {
        cwd: cwd.into(),
        machine: machine.into(),
        project: "app".into(),
        ..Workspace::default()
    };
    let agent = Agent { name: who.into(), workspace: Some(workspace), ..Agent::default() };
    Registration { agent: agent.into(), ..registration(who, instance) }
}

pub(super) fn poll(who: &str, instance: &str) -> Poll {
    let registration = registration(who, instance);
    Poll {
        lessee: registration.instance.unwrap_or_else(InstanceId::anonymous),
        registration,
        keeps_entry: false,
        must_exist: false,
        reply_to: None,
        takes_notices: false,
        lease: 30 * SECOND,
        max_envelopes: 1000,
        max_text: None,
    }
}

pub(super) fn claim(who: &str, instance: &str, role: Role, held_ids: &[&str]) -> Claim {
    Claim {
        registration: registration(who, instance),
        role,
        held_ids: held_ids.iter().map(|held| id(held)).collect(),
    }
}

pub(super) fn rejection(reason: &str, by: &str) -> Ending {
    Ending::Reject { reason: reason.into(), by: InstanceId::of(by) }
}

impl Hub {
    /// On SQLite, with the mailbox `bob`.
    pub(super) async fn new() -> Self {
        Self::with_limits(LIMITS).await
    }

    pub(super) async fn with_limits(limits: Limits) -> Self {
        let hub = Site::sqlite(limits).start().await;
        hub.register(registration("bob", "")).await.unwrap();
        hub
    }

    /// Stops as a killed receiver would: the store still has its streams, and takes it for alive.
    pub(super) async fn crash(self) -> Site {
        self.site.location.tamper("CREATE TABLE before_crash AS SELECT * FROM replicas").await;
        let id = self.replica.0;
        self.engine.stop().await;
        let undo = format!(
            "INSERT INTO replicas SELECT * FROM before_crash WHERE id = {id}; DROP TABLE before_crash"
        );
        self.site.location.tamper(&undo).await;
        self.site
    }

    /// Lets the engine catch up with the clock, with closed streams and with other replicas.
    pub(super) async fn settle(&self) -> Snapshot {
        self.catch_up().await;
        self.reader.snapshot().await
    }

    /// As [`Self::settle`], without the cost of reading every handoff.
    pub(super) async fn catch_up(&self) -> Vec<Mailbox> {
        let mut before = self.reader.mailboxes().await;
        loop {
            let names = before.iter().map(|mailbox| mailbox.name).collect();
            self.call(Needs { names, ..Needs::default() }, |_| Ok(())).await.unwrap();
            // A transaction's deliveries are pushed after its calls are answered.
            self.call(Needs::default(), |_| Ok(())).await.unwrap();
            let after = self.reader.mailboxes().await;
            if after == before {
                return after;
            }
            before = after;
        }
    }

    pub(super) async fn advance(&self, by: Duration) -> Snapshot {
        self.settle().await;
        self.site.clock.advance(by);
        self.settle().await
    }

    pub(super) async fn send_as(
        &self,
        account: Account,
        handoff: Handoff,
    ) -> Result<Receipt, Refusal> {
        self.send_by("owner", account, handoff).await
    }

    /// With the token of the person `who`.
    pub(super) async fn send_by(
        &self,
        who: &str,
        account: Account,
        mut handoff: Handoff,
    ) -> Result<Receipt, Refusal> {
        let incoming =
            Incoming::new(handoff.check().unwrap(), handoff, account, name(who)).unwrap();
        self.accept(&SendOrder::default(), vec![incoming], ()).await.unwrap().remove(0)
    }

    pub(super) async fn try_send(&self, handoff: Handoff) -> Result<Receipt, Refusal> {
        self.send_as(Account::UNLIMITED, handoff).await
    }

    pub(super) async fn send_all(&self, handoffs: impl IntoIterator<Item = Handoff>) {
        let burst = handoffs.into_iter().map(|handoff| incoming(handoff, Account::UNLIMITED));
        for outcome in self.accept(&SendOrder::default(), burst.collect(), ()).await.unwrap() {
            outcome.unwrap();
        }
    }

    /// Tasks for `bob`.
    pub(super) async fn send_tasks(&self, ids: &[&str]) {
        self.send_all(ids.iter().map(|id| task(id, "bob"))).await;
    }

    pub(super) async fn take(&self, poll: Poll) -> Vec<Handoff> {
        let (mail, _) = self.receive(poll, Duration::ZERO).await.unwrap();
        mail.into_iter().map(|mail| mail.into_handoff()).collect()
    }

    pub(super) async fn take_ids(&self, poll: Poll) -> Vec<String> {
        self.take(poll).await.into_iter().map(|handoff| handoff.id).collect()
    }

    /// As `bob`.
    pub(super) async fn end(&self, handoff: &str, ending: Ending) -> State {
        self.ack(name("bob"), vec![Some(id(handoff))], ending, person("owner")).await.unwrap()[0]
    }

    pub(super) async fn withdraw(
        &self,
        handoff: &str,
        even_if_working: bool,
    ) -> Result<bool, Error> {
        let record = self.reader.records(vec![id(handoff)]).await.unwrap().remove(0);
        self.cancel(&record, even_if_working).await
    }

    pub(super) async fn status(&self, handoff: &str) -> HandoffStatus {
        self.reader.statuses(vec![id(handoff)]).await.unwrap().remove(0).1
    }

    pub(super) async fn outcome(&self, handoff: &str) -> Outcome {
        self.status(handoff).await.outcome()
    }

    /// Newest first, fetched `page` at a time.
    pub(super) async fn open_tasks(
        &self,
        party: impl Into<Option<Name>> + Copy,
        page: usize,
    ) -> Vec<String> {
        let (mut ids, mut before) = (Vec::new(), None);
        loop {
            let filter = Filter {
                sender: None,
                recipient: None,
                party: party.into(),
                reply_to: None,
                id_part: None,
                only_tasks: true,
                only_open: true,
                only_held: false,
                state: None,
                scope: Scope::everyone(),
                before,
            };
            let found = self.reader.history(filter, page).await.unwrap();
            let Some((last, _)) = found.last() else { return ids };
            before = Some(last.seq);
            ids.extend(found.into_iter().map(|(_, status)| status.handoff.unwrap().id));
        }
    }

    /// With room for one handoff.
    pub(super) async fn join(&self, claim: Claim) -> Subscription {
        self.subscribe(claim, 1, false).await.unwrap()
    }

    /// All that has come on `subscription`, once the engine has settled.
    pub(super) async fn news(&self, subscription: &mut Subscription) -> News {
        self.settle().await;
        News::of(subscription)
    }
}

#[derive(Default)]
pub(super) struct News {
    pub(super) ids: Vec<String>,
    /// For each of `ids`, the directory of the agent that it is rendered for.
    pub(super) cwds: Vec<String>,
    pub(super) lost: Vec<(String, State)>,
    pub(super) heartbeat: Option<Heartbeat>,
    pub(super) end: Option<Error>,
}

impl News {
    pub(super) fn of(subscription: &mut Subscription) -> Self {
        let mut news = Self::default();
        while let Some(event) = subscription.try_next().filter(|_| news.end.is_none()) {
            match event {
                Ok(Event::Mail(mail, agent)) => {
                    news.ids.push(mail.id.to_string());
                    news.cwds.push(agent.workspace.clone().unwrap_or_default().cwd);
                }
                Ok(Event::Heartbeat(heartbeat)) => {
                    news.lost.extend(
                        heartbeat.lost_leases.iter().map(|lost| (lost.id.clone(), lost.state())),
                    );
                    news.heartbeat = Some(heartbeat);
                }
                Err(cause) => news.end = Some(cause),
            }
        }
        news
    }
}

pub(super) const NONE: [&str; 0] = [];
