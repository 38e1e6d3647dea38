//! Breaks every part of a running system at random, then checks what its clients saw.
//!
//! `XFER_FAULT_SEED`, `XFER_FAULT_HANDOFFS` and `XFER_FAULT_COUNT` set the run. The seed fixes the
//! mail and the order of the faults; their timing is the machine's.

mod clients;
mod history;
mod workers;

use std::{
    env,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use rustix::process::Signal;
use tokio::task::{JoinSet, block_in_place};
use xfer_tests::{Api, Postgres, Proxy, Service, Store, owner_token, program, scratch, until};

use self::clients::{NAMES, POLLED, POOL, World};

const SENDERS: usize = 4;

/// A sender-svc and a receiver-svc, with a proxy before each.
struct Pair {
    services: [Service; 2],
    proxies: [Proxy; 2],
}

impl Pair {
    fn start(home: &Path, store: &str, number: usize) -> Self {
        let start = |name: &str, flags: [&str; 2]| {
            let mut command = program(name, home);
            command.args(flags);
            let service = Service::start(command, &format!("unix:{name}-{number}.sock"));
            (Proxy::start(home.join(format!("{name}-{number}.proxy")), &service.address), service)
        };
        let (to_receiver, receiver) = start("receiver-svc", ["--store", store]);
        let (to_sender, sender) =
            start("sender-svc", ["--receiver", &to_receiver.address.to_string()]);
        Self { services: [sender, receiver], proxies: [to_sender, to_receiver] }
    }
}

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

async fn strike(
    pairs: &mut [Pair],
    database: Option<&mut Postgres>,
    world: &World,
    random: &mut fastrand::Rng,
) {
    let (pair, side) = (&mut pairs[random.usize(..pairs.len())], random.usize(..2));
    let (service, proxy) = (&mut pair.services[side], &pair.proxies[side]);
    let a_while = tokio::time::sleep(Duration::from_millis(random.u64(20..300)));
    match (random.u8(..8), database) {
        (0, _) => proxy.cut(),
        (1, _) => {
            proxy.stall(true);
            a_while.await;
            proxy.stall(false);
        }
        (2, _) => {
            service.process.signal(Signal::STOP);
            a_while.await;
            service.process.signal(Signal::CONT);
        }
        (3, _) => world.take_over[random.usize(..NAMES)].notify_one(),
        (4, _) => block_in_place(|| {
            service.process.terminate().ok();
            service.restart();
        }),
        (5, Some(database)) => block_in_place(|| {
            database.crash();
            database.launch();
        }),
        _ => block_in_place(|| service.restart()),
    }
}

async fn run(mut database: Option<Postgres>) {
    let seed = setting("XFER_FAULT_SEED", 1);
    let (handoffs, faults) =
        (setting("XFER_FAULT_HANDOFFS", 4000), setting("XFER_FAULT_COUNT", 30));
    let (home, mut random) = (scratch(), fastrand::Rng::with_seed(seed as u64));
    let (store, replicas) = match &database {
        Some(database) => (database.url(), 2),
        None => (Store::Sqlite.create(home.path()).await, 1),
    };
    let mut pairs: Vec<Pair> =
        (0..replicas).map(|number| Pair::start(home.path(), &store, number)).collect();
    let token = owner_token(home.path());
    let routes = pairs
        .iter()
        .map(|pair| Api::new(&pair.proxies[0].address, &pair.proxies[1].address, &token));
    let (history, receipts, uploads, failed_runs, take_over) = Default::default();
    let world = Arc::new(World {
        history,
        routes: routes.collect(),
        receipts,
        uploads,
        failed_runs,
        keep_sending: true.into(),
        take_over,
    });

    let (mut senders, mut subscribers) = (JoinSet::new(), JoinSet::new());
    for name in 0..NAMES {
        world.routes[0].register(&clients::name(name)).await;
        subscribers.spawn(Arc::clone(&world).keep_subscribed(name, random.fork()));
    }
    for name in [POOL, POLLED] {
        world.routes[0].register(&clients::name(name)).await;
    }
    for _ in 0..3 {
        subscribers.spawn(Arc::clone(&world).work_in_pool(random.fork()));
        subscribers.spawn(Arc::clone(&world).poll(random.fork()));
    }
    subscribers.spawn(Arc::clone(&world).fail_in_pool(random.fork()));
    senders.spawn(Arc::clone(&world).upload(SENDERS, random.fork()));
    for sender in 0..SENDERS {
        senders.spawn(Arc::clone(&world).send(sender, random.fork()));
    }
    // Mail has to flow again after each fault before the next one strikes.
    for _ in 0..faults {
        let enough = world.receipts.load(Relaxed) + handoffs.div_ceil(faults);
        strike(&mut pairs, database.as_mut(), &world, &mut random).await;
        until("mail flows", async || world.receipts.load(Relaxed) >= enough).await;
        assert!(
            senders.try_join_next().or_else(|| subscribers.try_join_next()).is_none(),
            "a client failed"
        );
    }
    world.keep_sending.store(false, Relaxed);
    senders.join_all().await;
    let api = Api::new(&pairs[0].services[0].address, &pairs[0].services[1].address, &token);
    until("all mail is acked", async || api.agents().await.iter().all(|agent| agent.waiting == 0))
        .await;
    assert!(subscribers.try_join_next().is_none(), "a subscriber failed");
    let rejections = world.read_notices(&api).await;
    let uploads = world.uploads.load(Relaxed);
    assert!(rejections > 0 && uploads > 0, "{rejections} rejections and {uploads} uploads");
    assert!(world.failed_runs.load(Relaxed) > 1, "the failing member got too few jobs");

    let events = world.history.0.lock().unwrap();
    let broken: Vec<_> = history::check(&events).into_iter().take(20).collect();
    assert_eq!(broken, [], "with seed {seed}");
    println!(
        "seed {seed}: {} handoffs, {uploads} more with attachments, {rejections} rejected, \
         {faults} faults, {} events",
        world.receipts.load(Relaxed),
        events.len()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_sqlite() {
    run(None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn on_two_replicas_of_postgres() {
    run(Some(Postgres::start(&[], |_| {}))).await;
}
