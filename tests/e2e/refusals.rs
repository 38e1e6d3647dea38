//! Bad input is refused by field and rule, stores nothing, and leaves its stream open.

use tonic::Code;
use xfer_proto::v1::{handoff::Origin, *};
use xfer_tests::{Stack, api::*, assert_has};

#[tokio::test]
async fn each_bad_field_is_named_in_order_on_one_stream() {
    use RefusalReason::{Invalid, TooLarge};
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("bob").await;
    let good = || task("", "bob");
    let from = |workspace| task_from(workspace, "", "bob");
    let bad = [
        (Invalid, "`document` must not be empty", Handoff { document: String::new(), ..good() }),
        (
            Invalid,
            "`document` must not be empty",
            Handoff { document: format!("\u{feff}{STAMP} \n"), ..good() },
        ),
        (Invalid, "`id` must be 1 to 64", Handoff { id: "../etc".into(), ..good() }),
        (Invalid, "`sender` must be 1 to 64", Handoff { sender: "a b".into(), ..good() }),
        (Invalid, "`recipient` must be 1 to 64", Handoff { recipient: String::new(), ..good() }),
        (Invalid, "`origin` must be set", Handoff { origin: None, ..good() }),
        (Invalid, "`kind` is not a known", Handoff { kind: 9, ..good() }),
        (Invalid, "`ttl` must be above zero", Handoff { ttl: Some(Default::default()), ..good() }),
        (
            Invalid,
            "`web.url` must name",
            Handoff { origin: Some(Origin::Web(Default::default())), ..good() },
        ),
        (
            Invalid,
            "`agent.cwd` must be an absolute",
            from(Workspace { cwd: "src".into(), ..workspace("app") }),
        ),
        (
            Invalid,
            "`agent.branch` must hold no control",
            from(Workspace { branch: "a\u{202e}b".into(), ..workspace("app") }),
        ),
        (
            Invalid,
            "`agent.machine` must be set",
            from(Workspace { machine: String::new(), ..workspace("not-here") }),
        ),
        (
            TooLarge,
            "`summary` has 1001 characters",
            Handoff { summary: "é".repeat(1001), ..good() },
        ),
        (TooLarge, "the limit is 3 MiB", Handoff { document: "x".repeat((3 << 20) + 1), ..good() }),
        (TooLarge, "the limit is 3 MiB", Handoff { document: "x".repeat(5 << 20), ..good() }),
        (TooLarge, "the limit is 3 MiB", Handoff { document: "x".repeat(16 << 20), ..good() }),
    ];
    for service in [api.clone(), stack.api_of(&stack.receiver)] {
        let mut transfer = service.open().await.unwrap();
        for (_, _, handoff) in &bad {
            transfer.push(handoff.clone());
            transfer.push(good());
        }
        for (reason, message, _) in &bad {
            let refusal = outcome(transfer.answer().await.unwrap()).unwrap_err();
            assert_has(&refusal.message, message);
            assert_eq!(refusal.reason(), *reason);
            outcome(transfer.answer().await.unwrap()).unwrap();
        }
    }
    assert_eq!(api.history(Default::default()).await.len(), 2 * bad.len());
}

#[tokio::test]
async fn a_request_past_the_hard_limit_ends_the_stream_after_the_earlier_answers() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let mut transfer = stack.api().open().await.unwrap();
    transfer.push(task("t1", "bob"));
    transfer.push(Handoff { document: "x".repeat(17 << 20), ..task("t2", "bob") });
    assert_eq!(transfer.answer().await.unwrap().id, "t1");
    assert_eq!(transfer.answer().await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn the_receiver_takes_no_document_whose_stamp_is_missing_or_false() {
    let stack = Stack::start().await;
    let direct = stack.api_of(&stack.receiver);
    direct.register("bob").await;
    let with = |document: String, handoff| Handoff { document, ..handoff };
    let from = |project| task_from(workspace(project), "", "bob");
    for handoff in [
        from("app"),
        with(format!("{STAMP}Text"), from("shop")),
        with(format!("{STAMP}{STAMP}Text"), from("app")),
        with(format!("\u{feff}{STAMP}Text"), task("", "bob")),
    ] {
        assert_has(&direct.send(handoff).await.unwrap_err().message, "send it to sender-svc");
    }
    direct.send(with(format!("{STAMP}Text"), from("app"))).await.unwrap();
}

#[tokio::test]
async fn a_bad_subscription_is_refused_by_field() {
    let stack = Stack::start().await;
    let with = |agent| SubscribeRequest { agent: Some(agent), ..SubscribeRequest::default() };
    for (field, request) in [
        ("`agent.name`", SubscribeRequest::default()),
        ("`doc_dir`", SubscribeRequest { doc_dir: "docs".into(), ..subscription("bob") }),
        (
            "`agent.workspace.cwd`",
            with(Agent { workspace: Some(Workspace::default()), ..agent("bob") }),
        ),
        (
            "`agent.checkouts`",
            with(Agent { checkouts: vec![workspace("app"); 257], ..agent("bob") }),
        ),
    ] {
        let status = stack.api().subscribe(request).await.err().unwrap();
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_has(status.message(), field);
    }
    assert_eq!(stack.api().agents().await, []);
}
