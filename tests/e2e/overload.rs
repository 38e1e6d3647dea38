//! Clients that misbehave cost only themselves, and bounded memory.

use std::{
    io::Read,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures_util::{
    StreamExt,
    future::join_all,
    stream::{self, FuturesUnordered},
};
use rustix::process::Signal;
use svc_base::dial::{self, Bearer};
use tonic::{Code, Request, Streaming, client::Grpc, service::interceptor::InterceptedService};
use xfer_proto::{Codec, v1::*};
use xfer_tests::{Service, Stack, Store, api::*, assert_has, eventually, program, until};

fn large(recipient: &str) -> TransferRequest {
    TransferRequest {
        handoff: Some(Handoff { document: "x".repeat(3 << 20), ..task("", recipient) }),
    }
}

async fn assert_others_are_served(stack: &Stack) {
    let (api, name) = (stack.api(), format!("other-{}", fastrand::u32(..)));
    let mut other = api.subscribe(subscription(&name)).await.unwrap();
    api.send(task(&name, &name)).await.unwrap();
    assert_eq!(id_of(&other.next().await), name);
}

#[track_caller]
fn assert_memory_below(stack: &Stack, mib: f64) {
    assert!(stack.peak_mib() < mib, "the services reached {} MiB", stack.peak_mib());
}

/// Sends `count` large documents on a connection of its own, as fast as they are taken.
async fn flood(stack: &Stack, recipient: &'static str, count: usize) {
    let answers = stack
        .api()
        .transfers()
        .transfer(stream::repeat_with(|| large(recipient)).take(count))
        .await;
    let receipts = answers.unwrap().into_inner().map(|answer| outcome(answer.unwrap()).unwrap());
    assert_eq!(receipts.count().await, count);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn a_subscriber_that_stops_reading_leaves_its_backlog_on_disk() {
    let stack = Stack::start().await;
    let _stuck = stack
        .api()
        .subscribe(SubscribeRequest { max_unacked: 1024, ..subscription("stuck") })
        .await
        .unwrap();
    flood(&stack, "stuck", 160).await;
    assert_others_are_served(&stack).await;
    let delivered = ListHandoffsRequest { state: State::Delivered.into(), ..Default::default() };
    assert!(stack.api().history(delivered).await.len() < 8);
    assert_memory_below(&stack, 400.0);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn a_flood_of_large_documents_leaves_room_for_a_small_one() {
    let stack = Stack::start().await;
    stack.api().register("sink").await;
    let meanwhile = async {
        let waiting = async || stack.api().agent("sink").await.unwrap().waiting;
        until("the flood has begun", async || waiting().await > 0).await;
        assert_others_are_served(&stack).await;
        assert!(waiting().await < 320, "the small handoff waited for the whole flood");
    };
    tokio::join!(join_all((0..16).map(|_| flood(&stack, "sink", 20))), meanwhile);
    assert_memory_below(&stack, 700.0);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn a_caller_that_never_reads_its_answers_is_held_back() {
    const OFFERED: usize = 1_000_000;
    let stack = Stack::start().await;
    for api in [stack.api(), stack.api_of(&stack.receiver)] {
        let taken = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&taken);
        let requests = stream::repeat_with(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            TransferRequest {
                handoff: Some(Handoff { document: "x".repeat(200), ..task("", "not a name") }),
            }
        });
        let _unread = api.transfers().transfer(requests.take(OFFERED)).await.unwrap();
        let mut before = usize::MAX;
        until("its requests are no longer read", async || {
            assert_others_are_served(&stack).await;
            std::mem::replace(&mut before, taken.load(Ordering::Relaxed)) == before
        })
        .await;
        assert!(before < OFFERED / 4, "{before}");
    }
    assert_memory_below(&stack, 200.0);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn silent_connections_keep_nobody_out_and_are_dropped() {
    let stack = Stack::start().await;
    let connect = |socket| {
        (0..200).map(move |_| socket).map(|socket| UnixStream::connect(stack.path(socket)).unwrap())
    };
    let silent: Vec<UnixStream> = connect("sender.sock").chain(connect("receiver.sock")).collect();
    assert_others_are_served(&stack).await;
    assert_memory_below(&stack, 200.0);
    for mut connection in silent {
        connection.set_read_timeout(Some(xfer_tests::PATIENCE)).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
}

/// A stack whose sender-svc serves probes.
async fn probed_stack() -> Stack {
    let mut stack = Stack::start().await;
    stack.sender.process.kill();
    let mut sender = program("sender-svc", stack.home());
    sender.args(["--ops-listen", "127.0.0.1:0"]);
    stack.sender = Service::start(sender, "unix:sender.sock");
    stack.api().register("sink").await;
    stack
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn many_streams_of_large_documents_are_held_back_and_the_memory_returns() {
    let stack = probed_stack().await;
    // They are all one handoff, which spares the disk.
    let request = || TransferRequest {
        handoff: Some(Handoff { id: "same".into(), ..large("sink").handoff.unwrap() }),
    };
    let send_two = async || {
        let answers = stack.api().transfers().transfer(stream::repeat_with(request).take(2)).await;
        let answers = answers.unwrap().into_inner();
        assert_eq!(answers.map(|answer| outcome(answer.unwrap()).unwrap()).count().await, 2);
    };
    let meanwhile = async {
        until("the first has arrived", async || stack.api().status("same").await.is_ok()).await;
        assert_has(&stack.sender.http_get("/healthz"), "200 OK");
        assert_others_are_served(&stack).await;
    };
    tokio::join!(join_all((0..150).map(|_| send_two())), meanwhile);
    for service in [&stack.sender, &stack.receiver] {
        let process = &service.process;
        assert!(process.peak_mib() < 350.0, "{} MiB", process.peak_mib());
        until("the memory is back", async || process.resident_mib() < 100.0).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn past_the_calls_that_can_be_held_back_a_refusal_is_safe_to_retry() {
    let stack = probed_stack().await;
    let api = stack.api();
    let transfers = join_all((0..400).map(|_| api.open())).await;
    let handoff = || Handoff { document: "x".repeat(600 << 10), ..task("same", "sink") };

    stack.receiver.process.signal(Signal::STOP);
    let send = async |mut transfer: Transfer| {
        transfer.push(handoff());
        transfer.answer().await
    };
    let mut answers: FuturesUnordered<_> = transfers.into_iter().flatten().map(send).collect();
    assert_busy(&answers.next().await.unwrap().unwrap_err());
    assert_has(&stack.sender.http_get("/healthz"), "200 OK");
    stack.receiver.process.signal(Signal::CONT);

    let (accepted, refused): (Vec<_>, Vec<_>) =
        answers.collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
    assert!(accepted.len() >= 256, "{}", accepted.len());
    refused.iter().for_each(|answer| assert_busy(answer.as_ref().unwrap_err()));
    assert!(api.send(handoff()).await.unwrap().duplicate);
    assert!(stack.sender.process.peak_mib() < 400.0, "{} MiB", stack.sender.process.peak_mib());
}

type RawClient = Grpc<InterceptedService<tonic::transport::Channel, Bearer>>;

/// A client on a connection of its own, for calls that the generated one cannot make.
async fn receiver_client(stack: &Stack) -> RawClient {
    let channel = dial::channel(&stack.receiver.address, None).unwrap();
    let bearer = Bearer::new(&stack.owner_token()).unwrap();
    let mut client = Grpc::new(InterceptedService::new(channel, bearer));
    client.ready().await.unwrap();
    client
}

/// None where the service has closed the connection to make room.
async fn ask_without_reading(
    client: &mut RawClient,
    id: &str,
) -> Option<Streaming<GetHandoffResponse>> {
    client.ready().await.unwrap();
    let request = Request::new(GetHandoffRequest { id: id.into(), omit_document: false });
    let path = "/xfer.v1.MailboxService/GetHandoff".parse().unwrap();
    Some(client.server_streaming(request, path, Codec::default()).await.ok()?.into_inner())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_poll_that_is_told_to_call_again_then_finds_its_mail() {
    let stack = Stack::with_agents(&["sink"]).await;
    let api = stack.api();
    for id in ["big", "mail"] {
        api.send(Handoff { document: "x".repeat(3 << 20), ..task(id, "sink") }).await.unwrap();
    }
    api.ack("sink", &["big"]).await.unwrap();

    let (mut client, mut unread) = (receiver_client(&stack).await, Vec::new());
    until("there is no room for a response", async || {
        unread.extend(ask_without_reading(&mut client, "big").await);
        api.status("big").await.inspect_err(assert_busy).is_err()
            && api.receive(poll("sink")).await.inspect_err(assert_busy).is_err()
    })
    .await;
    drop((unread, client));
    let answered = async || api.receive(poll("sink")).await.inspect_err(assert_busy).ok();
    assert_eq!(ids_of(&eventually("there is room", answered).await), ["mail"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn responses_that_nobody_reads_are_bounded_and_give_way() {
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("sink").await;
    api.send(Handoff { document: "x".repeat(3 << 20), ..task("big", "sink") }).await.unwrap();

    let (mut client, mut unread) = (receiver_client(&stack).await, Vec::new());
    for _ in 0..200 {
        unread.extend(ask_without_reading(&mut client, "big").await);
    }
    assert_others_are_served(&stack).await;
    eventually("a reader gets the document", async || {
        api.status("big").await.inspect_err(assert_busy).ok()
    })
    .await;
    let peak = stack.receiver.process.peak_mib();
    assert!(peak < 300.0, "{peak} MiB");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn waiting_polls_with_large_agents_leave_room_for_ordinary_ones() {
    let stack = Stack::start().await;
    let api = stack.api();
    let checkout = Workspace { cwd: format!("/srv/{}", "a/".repeat(500)), ..workspace("app") };
    let checkout =
        Workspace { repos: vec![format!("git.example/{}", "a".repeat(240)); 10], ..checkout };
    let request = ReceiveRequest {
        agent: Some(Agent { checkouts: vec![checkout; 256], ..agent("hog") }),
        wait: Some(prost_types::Duration { seconds: 50, nanos: 0 }),
        keep_entry: true,
        ..poll("hog")
    };
    let mut polls: FuturesUnordered<_> = (0..150).map(|_| api.receive(request.clone())).collect();
    for _ in 0..90 {
        assert_busy(&polls.next().await.unwrap().unwrap_err());
    }
    assert_others_are_served(&stack).await;
    assert_memory_below(&stack, 400.0);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn idle_streams_keep_nothing_of_the_large_documents_that_they_carried() {
    let (stack, mut idle) = (Stack::start().await, Vec::new());
    let api = stack.api();
    for name in (0..50).map(|number| format!("agent-{number}")) {
        let mut subscriber = api.subscribe(subscription(&name)).await.unwrap();
        let mut transfer = api.open().await.unwrap();
        transfer.exchange(large(&name).handoff.unwrap()).await.unwrap();
        subscriber.next().await;
        idle.push((subscriber, transfer));
    }
    for service in [&stack.sender, &stack.receiver] {
        until("the memory is back", async || service.process.resident_mib() < 100.0).await;
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn a_request_of_millions_of_empty_entries_is_refused_before_it_is_decoded() {
    let stack = Stack::start().await;
    let before = stack.receiver.process.peak_mib();
    // prost writes these bytes as field 1, the agent. In that, field 4 is a checkout.
    let request = Request::new([4 << 3 | 2, 0_u8].repeat(2_000_000));
    let path = "/xfer.v1.MailboxService/RegisterAgent".parse().unwrap();
    let codec = Codec::<_, RegisterAgentResponse>::default();
    let mut client = receiver_client(&stack).await;
    let status = client.unary(request, path, codec).await.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument);
    assert_has(status.message(), "`agent.checkouts` has too many entries");
    assert!(stack.receiver.process.peak_mib() < before + 32.0);
}

#[tokio::test]
async fn past_the_limits_on_connections_and_calls_a_caller_is_told_why() {
    let stack = Stack::on(Store::Sqlite, &["--max-connections", "2"]).await;
    let (first, second) = (stack.api(), stack.api());
    let mut open = Vec::new();
    for (api, name) in [(&first, "a"), (&first, "b"), (&first, "c"), (&second, "d")] {
        open.push(api.subscribe(subscription(name)).await.unwrap());
    }
    for (api, cause) in [(&first, "open calls"), (&stack.api(), "--max-connections")] {
        let status = api.status("any").await.unwrap_err();
        assert_busy(&status);
        assert_has(status.message(), cause);
    }
    drop((open, second));
    until("there is room again", async || stack.api().receive(poll("e")).await.is_ok()).await;
}
