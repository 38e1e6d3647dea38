//! Whatever one token does, or a caller with none, another person's work goes on.

use std::{fs, io::Read, net::TcpStream, process::Command};

use futures_util::future::join_all;
use svc_base::{Address, CALL_BYTES, CONNECTION_BYTES};
use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{
    Api, Authority, PATIENCE, Run, Service, Stack, Store,
    api::*,
    assert_has,
    floods::{BYSTANDER, Bystander, FLOODER, Flood},
    free_port, owner_token, program, scratch,
};

on_both_stores!(
    idle_uploads_take_no_turn_from_others,
    a_thousand_open_look_ups_get_nobody_else_refused
);

fn flooder(stack: &Stack) -> Api {
    stack.api_with(&stack.add_token(FLOODER, "hog*"))
}

async fn bystander(stack: &Stack) -> (Api, Bystander<impl Fn() -> Command>) {
    let token = stack.add_token(BYSTANDER, BYSTANDER);
    let api = stack.api_with(&token);
    let xfer = move || {
        let mut command = stack.remote_xfer_in(stack.home(), &[]);
        command.env("XFER_TOKEN", &token);
        command
    };
    (api.clone(), Bystander::new(&api, stack.home(), xfer).await)
}

async fn assert_works(bystander: &Bystander<impl Fn() -> Command>) {
    for outcome in bystander.work().await {
        outcome.unwrap();
    }
}

/// Both services on loopback, each with that limit.
async fn with_max_connections(limit: &str) -> Stack {
    let (dir, flags) = (scratch(), ["--max-connections", limit]);
    let store = Store::Sqlite.create(dir.path()).await;
    let mut stack = Stack::launch(dir, store, &flags, Some("127.0.0.1:0"));
    let mut sender = program("sender-svc", stack.home());
    sender.args(["--receiver", &stack.receiver.address.to_string()]).args(flags);
    stack.sender = Service::start(sender, "127.0.0.1:0");
    stack
}

async fn idle_uploads_take_no_turn_from_others(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let flood = Flood::idle_uploads(&flooder(&stack)).await;
    assert_works(&bystander(&stack).await.1).await;
    assert_eq!(flood.answered(), 32);
}

async fn a_thousand_open_look_ups_get_nobody_else_refused(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let (_, bystander) = bystander(&stack).await;
    let flood = Flood::look_ups(&flooder(&stack)).await;
    assert_works(&bystander).await;
    flood.end();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn the_open_tasks_of_a_name_that_a_token_cannot_see_cost_no_more_than_a_page() {
    let stack = Stack::with_agents(&["busy"]).await;
    let (owner, outsider) = (stack.api(), flooder(&stack));
    outsider.send(Handoff { sender: FLOODER.into(), ..task("own", "busy") }).await.unwrap();
    owner.send_all((0..20_000).map(|_| task("", "busy"))).await;
    let cost = async |api: &Api, expected| {
        let request =
            ListHandoffsRequest { party: "busy".into(), only_open: true, ..Default::default() };
        let before = stack.receiver.process.cpu_time();
        for _ in 0..100 {
            let page = api.mailboxes().list_handoffs(request.clone()).await.unwrap();
            assert_eq!(page.get_ref().statuses.len(), expected);
        }
        stack.receiver.process.cpu_time() - before
    };
    let (page, search) = (cost(&owner, 100).await, cost(&outsider, 1).await);
    // Processor time, so that a busy machine does not matter.
    assert!(search < 3 * page, "{search:?} against {page:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn past_its_share_of_streams_only_that_token_is_refused() {
    let stack = Stack::start().await;
    let services = [&stack.sender.process, &stack.receiver.process];
    let before = services.map(|service| service.resident_mib());
    let flood = Flood::idle_streams(&flooder(&stack), 24_500).await;
    assert_eq!(flood.answered(), 24_000);
    assert_works(&bystander(&stack).await.1).await;
    for (service, before) in services.into_iter().zip(before) {
        assert_within(service.peak_mib() - before, 24_000, CALL_BYTES);
    }
}

#[track_caller]
fn assert_within(mib: f64, count: usize, bytes_each: usize) {
    let each = mib * f64::from(1 << 20) / count as f64;
    println!("each took {each:.0} bytes");
    assert!(each <= bytes_each as f64, "the memory bound allows {bytes_each}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_persons_tokens_have_one_share_between_them() {
    let stack = with_max_connections("4").await;
    let laptop = stack.add_token("laptop", "laptop");
    stack.xfer(&["token", "mine", "laptop"]).run().ok();
    let flood = Flood::idle_streams(&stack.api(), 20).await;
    assert_busy(&stack.api_with(&laptop).open().await.err().unwrap());
    let opened = flooder(&stack).transfers().transfer(futures_util::stream::empty()).await;
    assert_eq!(opened.unwrap().metadata().get("xfer-person").unwrap(), FLOODER);
    flood.end();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn connections_with_no_valid_token_and_one_persons_many_keep_nobody_out() {
    let stack = with_max_connections("28").await;
    let (token, mut open) = (stack.add_token(FLOODER, FLOODER), Vec::new());
    let (_, bystander) = bystander(&stack).await;
    for _ in 0..40 {
        let api = stack.api_with(&token);
        for opened in [api.open().await.map(drop), api.open_acks().await.map(drop)] {
            drop(opened.inspect_err(|status| assert_has(status.message(), "--max-connections")));
        }
        open.push(api);
    }
    let Address::Tcp { host, port, .. } = &stack.receiver.address else { unreachable!() };
    let mut silent = TcpStream::connect((host.as_str(), *port)).unwrap();
    for _ in 0..300 {
        let api = stack.api_with("xfer_wrong");
        assert_eq!(api.open().await.err().unwrap().code(), Code::Unauthenticated);
        assert_eq!(api.status("any").await.unwrap_err().code(), Code::Unauthenticated);
        open.push(api);
    }
    assert_works(&bystander).await;
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn subscribers_that_read_nothing_hold_up_no_mail_of_another_person() {
    let stack = Stack::start().await;
    let (token, (api, _)) = (stack.add_token(FLOODER, "hog*"), bystander(&stack).await);
    let large = |sender: &str, recipient: &str| Handoff {
        sender: sender.into(),
        document: "x".repeat(3 << 20),
        ..task("", recipient)
    };
    let (mut alice, mut stuck) =
        (api.subscribe(subscription(BYSTANDER)).await.unwrap(), Vec::new());
    // Each takes a document for its response and one for its queue, until the memory for both is full.
    for name in (0..36).map(|number| format!("hog-{number}")) {
        let flooder = stack.api_with(&token);
        let request = SubscribeRequest { max_unacked: 1024, ..subscription(&name) };
        stuck.extend(flooder.subscribe(request).await.inspect_err(assert_busy));
        flooder
            .send_all([large(FLOODER, &name), large(FLOODER, &name), large(FLOODER, &name)])
            .await;
    }
    api.send(Handoff { id: "large".into(), ..large(BYSTANDER, BYSTANDER) }).await.unwrap();
    // A receipt and the delivery that it makes possible are one transaction.
    assert_eq!(api.state("large").await, State::Delivered);
    assert_eq!(id_of(&alice.next().await), "large");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_port_that_serves_both_services_is_shared_out_too() {
    let (home, at) = (scratch(), format!("127.0.0.1:{}", free_port()));
    let xfer = |args: &[&str]| program("xfer", home.path()).args(args).run().ok();
    let hub = program("xfer", home.path()).args(["up", "--no-tcp", "--share", &at]).start();
    hub.stdout_with("xfer is up");
    let (laptop, address) = (scratch(), format!("https://{at}"));
    let code = xfer(&["invite", "guest"]);
    program("xfer", laptop.path()).args(["join", code.trim()]).run().ok();
    let mut files = fs::read_dir(&laptop).unwrap().map(|file| file.unwrap().path());
    let ca_file = files.find(|file| file.extension().is_some_and(|end| end == "pem"));
    let [(_, flooder), (token, api)] = [FLOODER, BYSTANDER].map(|label| {
        let (token, address) = (xfer(&["token", "add", label]), address.parse().unwrap());
        let api = Api::trusting(ca_file.as_deref(), &address, &address, token.trim());
        (token, api)
    });
    let on_laptop = || {
        let mut command = program("xfer", laptop.path());
        command.env("XFER_TOKEN", token.trim());
        command
    };
    let bystander = Bystander::new(&api, laptop.path(), on_laptop).await;

    let uploads = Flood::idle_uploads(&flooder).await;
    let streams = Flood::idle_streams(&flooder, 17_000).await;
    assert_works(&bystander).await;
    assert_eq!((uploads.answered(), streams.answered()), (32, 17_000));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn a_connection_that_has_carried_large_messages_keeps_no_more_than_the_bound_allows() {
    const CONNECTIONS: usize = 100;
    let home = scratch();
    let authority = Authority::new(home.path().join("ca.pem"));
    authority.certify("localhost", home.path());
    let mut command = program("receiver-svc", home.path());
    command.args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"]);
    let receiver = Service::start(command, "127.0.0.1:0");
    let address = receiver.address.to_string().replace("127.0.0.1", "localhost").parse().unwrap();
    let use_one = async |_| {
        let token = owner_token(home.path());
        let api = Api::trusting(Some(&authority.ca_file), &address, &address, &token);
        let api = api.on_one_connection();
        let handoff = Handoff { document: "x".repeat(1 << 20), ..task("same", "sink") };
        api.register("sink").await;
        api.send(handoff).await.unwrap();
        api.status("same").await.unwrap();
        api
    };
    let mut open = join_all((0..2).map(&use_one)).await;
    let before = receiver.process.resident_mib();
    for number in 0..CONNECTIONS {
        open.push(use_one(number).await);
    }
    assert_within(receiver.process.resident_mib() - before, CONNECTIONS, CONNECTION_BYTES);
}
