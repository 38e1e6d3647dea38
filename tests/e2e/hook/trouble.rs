//! Whatever fails, the prompt goes through and no mail is lost.

use std::{fs, time::Instant};

use xfer_tests::{Proxy, Run, api::*, assert_has, assert_lacks, program, scratch};

use super::*;

#[test]
fn with_no_hub_it_says_so_once_and_never_blocks() {
    let home = scratch();
    let hook = |flags: &[&str], event: &str| {
        let input = json!({ "hook_event_name": event, "session_id": "s1", "cwd": home.path() });
        program("xfer", home.path()).args(flags).run_with(input.to_string())
    };
    let events = ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd"];
    let printed = events.map(|event| hook(&["hook", "--runtime", "codex"], event).quiet()).concat();
    assert_eq!(printed.matches("start it with `xfer up`").count(), 1, "{printed}");
    let mut codex = program("xfer", home.path());
    assert_has(
        &codex.args(["hook", "--runtime", "codex"]).run_with("not JSON").fails(0),
        "not an event",
    );
    let outdated = hook(&["hook"], "Stop").json();
    assert_has(outdated["systemMessage"].as_str().unwrap(), "run `xfer setup`");
    assert_has(&hook(&["--as", "bob", "hook", "--mistyped"], "Stop").fails(1), "--mistyped");
}

#[tokio::test]
async fn a_missing_folder_of_checkouts_stops_neither_the_prompt_nor_the_mail() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    let bob = Session::new(&stack, "claude", "s1", stack.home());
    let bob = bob.with("XFER_CHECKOUTS", stack.path("gone").display());
    let prompt = || bob.xfer(&["--as", "bob", "hook", "--runtime", "claude"]);
    let input = bob.input("UserPromptSubmit").to_string();
    until("the mail comes", async || prompt().run_with(&input).ok().contains("Task t1")).await;
}

#[tokio::test]
async fn with_an_unusable_documents_folder_the_mail_comes_with_the_cause() {
    let stack = Stack::start().await;
    fs::write(stack.path("docs"), "").unwrap();
    let mut bob = Session::bob(&stack).await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    let output = bob.prompt();
    assert_has(&output, "Task t1");
    assert_has(&output, "xfer cannot save");
}

/// A session named `bob` that reaches the hub only through `proxy`.
async fn remote_bob<'a>(stack: &'a Stack, proxy: &Proxy) -> Session<'a> {
    let bob = Session::new(stack, "claude", "s1", stack.home()).with("XFER_NAME", "bob");
    let bob = bob.with("XFER_RECEIVER", &proxy.address);
    bob.start().await;
    bob
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_document_stays_on_a_remote_hub_and_holds_up_no_mail() {
    let stack = Stack::start().await;
    let proxy = Proxy::start(stack.path("link.sock"), &stack.receiver.address);
    let bob = remote_bob(&stack, &proxy).await;
    let large = Handoff {
        document: format!("Task large\n{}", "x".repeat(3_000_000)),
        ..task("large", "bob")
    };
    stack.api().send_all([large, task("small", "bob")]).await;
    let mut shown = String::new();
    let has_both = async || {
        shown += &bob.fire("PostToolBatch");
        shown.contains("Task large") && shown.contains("Task small")
    };
    until("both have come", has_both).await;
    assert_has(&shown, "xfer show large --doc");
    assert_eq!(fs::read_dir(stack.path("docs")).unwrap().count(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stalled_remote_hub_holds_up_no_prompt_and_its_mail_comes_later() {
    let stack = Stack::start().await;
    let proxy = Proxy::start(stack.path("link.sock"), &stack.receiver.address);
    let mut bob = remote_bob(&stack, &proxy).await;
    proxy.stall(true);
    stack.api().send(task("t1", "bob")).await.unwrap();
    let started = Instant::now();
    assert_lacks(&bob.prompt(), "t1");
    // Far above the limit, so that a busy machine passes, and below that for a local hub.
    assert!(started.elapsed().as_millis() < 1900, "{:?}", started.elapsed());
    proxy.stall(false);
    until("the mail comes", async || bob.fire("PostToolBatch").contains("Task t1")).await;
}

#[tokio::test]
async fn when_its_keeper_is_killed_a_session_gets_its_name_and_its_unacked_mail_again() {
    let stack = Stack::start().await;
    let (api, mut bob) = (stack.api(), Session::bob(&stack).await);
    api.send(task("t1", "bob")).await.unwrap();
    assert_has(&bob.prompt(), "Task t1");

    let mut sockets = fs::read_dir(stack.path("sessions")).unwrap().flatten().map(|f| f.path());
    let socket = sockets.find(|file| file.extension().is_some_and(|e| e == "sock")).unwrap();
    bob.signal_keeper("bob", Signal::KILL);
    until("it is offline", async || !api.agent("bob").await.unwrap().online).await;

    until("the mail comes again", async || bob.fire("PostToolBatch").contains("Task t1")).await;
    assert_eq!(bob.name(), "bob");
    bob.end().await;
    until("its socket is gone", async || !socket.exists()).await;
}

#[tokio::test]
async fn a_session_outlives_a_restart_of_the_hub_and_is_not_shown_its_mail_twice() {
    let mut stack = Stack::start().await;
    let process = Command::new("cat").stdin(Stdio::piped()).start();
    let fire = |stack: &Stack, event: &str| {
        let mut hook = stack.xfer(&["hook", "--runtime", "claude", "--as", "bob"]);
        let input = json!({ "hook_event_name": event, "session_id": "s1", "prompt_id": "1" });
        hook.env("CLAUDE_PID", process.id().to_string()).run_with(input.to_string()).quiet()
    };
    stack.api().register("bob").await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    until("the mail comes", async || fire(&stack, "UserPromptSubmit").contains("Task t1")).await;
    stack.receiver.process.kill();
    assert_lacks(&fire(&stack, "PostToolBatch"), "Task t1");
    stack.receiver.restart();
    until_state(&stack, "t1", State::Acked).await;
    assert_lacks(&fire(&stack, "Stop"), "Task t1");
}

#[tokio::test]
#[ignore = "needs Linux user namespaces, to be a first process; .ci/run has them"]
async fn a_script_that_is_a_containers_first_process_gets_its_mail() {
    let stack = Stack::with_agents(&["bob"]).await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    let event = r#"{"hook_event_name":"UserPromptSubmit","session_id":"one"}"#;
    // What a slow start makes late is shown at the next event.
    let script =
        format!("for _ in $(seq 50); do echo '{event}' | xfer hook --runtime codex --as bob; done");
    let mut container = program("unshare", stack.home());
    container.args(["--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", &script]);
    assert_has(&container.run().ok(), "Task t1");
}
