//! One token cannot fill the store or keep it busy.

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Stack, Store, api::*, assert_has};

on_both_stores!(a_token_that_registers_large_agents_is_refused_and_others_are_served);

async fn a_token_that_registers_large_agents_is_refused_and_others_are_served(store: Store) {
    let stack = Stack::on(store, &["--max-store-bytes", "64MiB"]).await;
    let [runaway, other] = ["runaway", "other"]
        .map(|label| stack.api_with(&stack.add_token(label, &format!("{label}*"))));
    let long = Workspace {
        cwd: "/x".repeat(500),
        root: "/x".repeat(500),
        subdirectory: "x".repeat(1000),
        ..workspace("app")
    };
    let register = async |number: usize| {
        let agent =
            Agent { checkouts: vec![long.clone(); 256], ..agent(&format!("runaway-{number}")) };
        let request = RegisterAgentRequest { agent: Some(agent), ..Default::default() };
        runaway.mailboxes().register_agent(request).await.err()
    };
    let mut refusals = Vec::new();
    for number in 0..100 {
        refusals.extend(register(number).await);
    }
    // A quarter of the store holds about twenty of them.
    assert!((75..85).contains(&refusals.len()), "{}", refusals.len());
    assert_eq!(refusals[0].code(), Code::ResourceExhausted);
    assert_has(refusals[0].message(), "past its share of the store, 16777216 bytes");

    other.register("other").await;
    let large = |sender: &str| Handoff {
        sender: sender.into(),
        document: "x".repeat(3 << 20),
        ..task("", "other")
    };
    assert_eq!(runaway.send(large("runaway-0")).await.unwrap_err().reason(), RefusalReason::Full);
    other.send(large("other")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn among_10000_names_a_mistyped_one_costs_no_more_than_a_right_one() {
    const SENDS: usize = 4000;
    let stack = Stack::start().await;
    let api = stack.api();
    let from = |number| Handoff { sender: format!("worker-{number}"), ..task("", "sink") };
    api.register("sink").await;
    api.send_all((0..10_000).map(from)).await;
    assert_has(
        &api.send(task("", "wroker-17")).await.unwrap_err().message,
        "Did you mean `worker-17`",
    );

    let cost = async |recipient| {
        let before = stack.receiver.process.cpu_time();
        let stream = async |_| {
            let mut transfer = api.open().await.unwrap();
            (0..SENDS).for_each(|_| transfer.push(task("", recipient)));
            for _ in 0..SENDS {
                assert_eq!(outcome(transfer.answer().await.unwrap()).is_ok(), recipient == "sink");
            }
        };
        futures_util::future::join_all([0, 1].map(stream)).await;
        stack.receiver.process.cpu_time() - before
    };
    let (accepted, refused) = (cost("sink").await, cost("wroker-17").await);
    // Processor time, so that a busy machine does not matter. A search for near names at every
    // refusal would cost a hundred times more.
    assert!(refused < 2 * accepted, "{refused:?} against {accepted:?}");
}
