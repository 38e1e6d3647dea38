//! Times single calls: the commands, the hook, MCP, and the RPCs on a full store.

use std::{fs, process::Command, time::Instant};

use serde_json::json;
use xfer_proto::v1::*;
use xfer_tests::{Api, Mcp, Postgres, Stack, api, scratch};

use crate::{
    load::{Job, quantile},
    report::{Report, Target},
    sessions::Session,
    timing::{CALLS, QUICK, time},
    xfer::Xfer,
};

const BACKLOG: usize = 100_000;

fn succeed(mut command: Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

pub(crate) async fn commands(report: &Report) {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    let xfer = |line: &str| {
        let mut command = stack.xfer_in(&repo.0, &line.split(' ').collect::<Vec<_>>());
        command.env("XFER_NAME", "lead");
        command
    };
    let run =
        async |line: &str| time(async |n| succeed(xfer(&line.replace('#', &n.to_string())))).await;
    let mut mcp = Mcp::start(&mut xfer("mcp"));
    stack.api().register("lead").await;

    report.heading("Commands in a small repository", ["ms", "", ""]);
    for (size, document_bytes, target) in
        [("4 KiB", 4 << 10, QUICK), ("3 MiB", 3 << 20, Target::None)]
    {
        let document = Job { document_bytes, ..Job::STANDARD }.document(0);
        fs::write(stack.path("task.md"), &document).unwrap();
        let show = |what: &str, ms| report.value(&format!("{what}, {size}"), ms, target);
        let id = format!("{document_bytes}-#");
        show("xfer send", run(&format!("send lead ../task.md --id {id}")).await);
        show("xfer recv", run("recv").await);
        show("xfer show --doc", run(&format!("show {id} --doc")).await);

        let arguments = json!({ "recipient": "lead", "document": document });
        show("MCP send", time(async |_| drop(mcp.call("send", arguments.clone()))).await);
        show("MCP receive", time(async |_| drop(mcp.call("receive", json!({})))).await);
        let read = |n: usize| json!({ "id": format!("{document_bytes}-0"), "offset": n * 100 });
        show("MCP read", time(async |n| drop(mcp.call("read", read(n)))).await);

        let name = format!("agent-{document_bytes}");
        let session = Session::start(&stack, &name, &[]).await;
        let mut times = Vec::new();
        for _ in 0..CALLS {
            succeed(xfer(&format!("send {name} ../task.md")));
            let started = Instant::now();
            let output = session.fire(&stack, "PostToolBatch");
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            xfer_tests::assert_has(&output, "Xfer from lead");
        }
        show("xfer hook, with mail", quantile(&mut times, 0.5));
    }
    for line in [
        "reply 4096-# -m Done --id reply-#",
        "cancel reply-#",
        "ack 4096-#",
        "show 4096-#",
        "log",
        "agents",
        "doctor",
    ] {
        let command = line.split(' ').next().unwrap();
        report.value(&format!("xfer {command}"), run(line).await, Target::None);
    }
}

pub(crate) async fn across_replicas(report: &Report) {
    let server = Postgres::start(&[], |_| {});
    let stack = Stack::launch(scratch(), server.url(), &[], None);
    let second = stack.replica("second.sock");
    let mut bob = stack.api_of(&second).subscribe(api::subscription("bob")).await.unwrap();
    let transfer = stack.api().open().await.unwrap();
    let ms = time(async |_| {
        transfer.push(Handoff { document: Job::STANDARD.document(0), ..api::task("", "bob") });
        bob.next().await;
    });
    report.value("From one replica to a subscriber on another, ms", ms.await, Target::AtMost(20.0));
}

/// `xfer` holds a million handoffs.
pub(crate) async fn rpcs(report: &Report, xfer: &Xfer) {
    let api = xfer.stack.api();
    let show = |what: &str, ms| report.value(what, ms, Target::None);
    report.heading("RPCs on that full store", ["ms", "", ""]);
    show("RegisterAgent", time(async |n| api.register(&format!("idle-{n}")).await).await);
    let task = |id: String, recipient: &str| Handoff {
        id,
        recipient: recipient.into(),
        document: Job::STANDARD.document(0),
        ..xfer.task()
    };
    api.send_all((0..BACKLOG).map(|n| task(format!("deep-{n:06}"), "idle-0"))).await;
    let deep = |n: usize| format!("deep-{:06}", BACKLOG - 1 - n);

    show(
        "Transfer, on a new stream",
        time(async |_| api.send_all([task(String::new(), "idle-1")]).await).await,
    );
    show("GetHandoff", time(async |n| drop(api.status(&deep(n)).await.unwrap())).await);
    show("CancelHandoff", time(async |n| assert!(!api.cancel(&deep(n)).await.unwrap())).await);
    show("ListAgents", time(async |_| drop(api.agents().await)).await);
    histories(report, xfer, &api).await;

    let one = ReceiveRequest { max_envelopes: 1, ..api::poll("idle-0") };
    show(
        "Receive, backlog of 100,000",
        time(async |_| drop(api.receive(one.clone()).await.unwrap())).await,
    );
    show(
        "Ack",
        time(async |n| drop(api.ack("idle-0", &[format!("deep-{n:06}")]).await.unwrap())).await,
    );
    let subscription =
        SubscribeRequest { take_over: true, max_unacked: 256, ..api::subscription("idle-0") };
    let subscribe = async || api.subscribe(subscription.clone()).await.unwrap();
    show(
        "Subscribe to its first envelope",
        time(async |_| drop(subscribe().await.next().await)).await,
    );

    let (started, mut subscriber, mut acked) = (Instant::now(), subscribe().await, 0);
    while acked < BACKLOG / 2 {
        acked += api
            .ack("idle-0", &api::ids_of(&subscriber.burst().await.unwrap()))
            .await
            .unwrap()
            .len();
    }
    show("Draining half of it (handoffs/s)", acked as f64 / started.elapsed().as_secs_f64());
    let started = Instant::now();
    api.mailboxes()
        .remove_agent(RemoveAgentRequest { name: "idle-0".into(), force: true })
        .await
        .unwrap();
    show("RemoveAgent, cancelling the other half", started.elapsed().as_secs_f64() * 1000.0);
}

async fn histories(report: &Report, xfer: &Xfer, api: &Api) {
    let (all, stranger) = (
        ListHandoffsRequest::default,
        xfer.stack.api_with(&xfer.stack.add_token("team", "team-*")),
    );
    let open = |party: &str| ListHandoffsRequest { party: party.into(), only_open: true, ..all() };
    for (filter, api, request) in [
        ("open tasks, of a million", api, open("lead")),
        ("open tasks, of a few", api, open("idle-1")),
        ("open tasks, of none", api, open("idle-2")),
        ("the end of an id", api, ListHandoffsRequest { id_part: "p-000001".into(), ..all() }),
        ("no filter", api, all()),
        ("a busy recipient", api, ListHandoffsRequest { recipient: "worker-3".into(), ..all() }),
        ("a sender with none", api, ListHandoffsRequest { sender: "nobody".into(), ..all() }),
        ("a token that sees none", &stranger, all()),
        ("reply_to", api, ListHandoffsRequest { reply_to: "deep-000001".into(), ..all() }),
        ("queued, of 100,000", api, ListHandoffsRequest { state: State::Queued.into(), ..all() }),
        ("acked, behind those", api, ListHandoffsRequest { state: State::Acked.into(), ..all() }),
        ("rejected", api, ListHandoffsRequest { state: State::Rejected.into(), ..all() }),
    ] {
        let ms =
            time(async |_| drop(api.mailboxes().list_handoffs(request.clone()).await.unwrap()))
                .await;
        let target = if request.only_open { QUICK } else { Target::None };
        report.value(&format!("ListHandoffs, {filter}"), ms, target);
    }
}
