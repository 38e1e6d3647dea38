//! When mail is shown, acked and woken for.

use std::{collections::BTreeMap, fs};

use xfer_tests::{api::*, assert_has, assert_lacks};

use super::*;

#[tokio::test]
async fn mail_comes_at_a_prompt_after_tools_and_at_a_stop_and_the_next_event_acks_it() {
    let stack = Stack::start().await;
    let (api, mut bob) = (stack.api(), Session::bob(&stack).await);
    assert_eq!(bob.prompt(), "");
    until_activity(&stack, "bob", Activity::Busy).await;
    for event in ["UserPromptSubmit", "PostToolBatch", "Stop"] {
        api.send(task(event, "bob")).await.unwrap();
        let output: Value = serde_json::from_str(&bob.fire(event)).unwrap();
        let context = &output["hookSpecificOutput"];
        assert_eq!(context["hookEventName"], event);
        assert_has(context["additionalContext"].as_str().unwrap(), &format!(": Task {event}"));
        assert!(output["systemMessage"].as_str().unwrap().ends_with(&format!(": Task {event}")));
        assert_eq!(api.state(event).await, State::Delivered);
        assert_eq!(bob.fire("PostToolBatch"), "");
        until_state(&stack, event, State::Acked).await;
    }
    assert_has(&bob.fire("Stop"), "have not answered");
    bob.fire("Stop");
    until_activity(&stack, "bob", Activity::IdleUntilPrompted).await;
}

#[tokio::test]
async fn it_shows_only_what_fits_whole_and_the_rest_comes_next_time() {
    let stack = Stack::start().await;
    let (api, bob) = (stack.api(), Session::bob(&stack).await);
    let long = |n| Handoff { summary: "*".repeat(1000), ..task(&format!("t{n}"), "bob") };
    api.send_all((0..10).map(long)).await;
    let mut shown = 0;
    while shown < 10 {
        let output: Value = serde_json::from_str(&bob.fire("Stop")).unwrap();
        let text = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
        assert!(text.chars().count() < 10_000);
        assert_has(text, &format!("`t{shown}`"));
        shown += text.matches("[Xfer from").count();
    }
    assert_lacks(&bob.fire("Stop"), "[Xfer from");
    until_state(&stack, "t9", State::Acked).await;
}

#[tokio::test]
async fn mail_that_could_not_be_printed_comes_at_the_next_event() {
    let stack = Stack::start().await;
    let bob = Session::bob(&stack).await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    let mut hook = bob.hook().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    drop(hook.stdout.take());
    let input = bob.input("PostToolBatch").to_string();
    hook.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert!(hook.wait().unwrap().success());
    assert_has(&bob.fire("PostToolBatch"), "Task t1");
    assert_eq!(stack.api().state("t1").await, State::Delivered);
}

#[tokio::test]
async fn one_waiter_is_kept_and_its_wake_up_carries_no_mail() {
    let stack = Stack::start().await;
    let mut bob = Session::bob(&stack).await;
    let mut first = bob.waiter();
    until_activity(&stack, "bob", Activity::Idle).await;
    let mut second = bob.waiter();
    first.finish().quiet();

    let receipt = stack.api().send(task("t1", "bob")).await.unwrap();
    assert_eq!(receipt.recipient_activity(), Activity::Idle);
    assert_lacks(&second.finish().fails(2), "t1");
    assert_has(&bob.prompt(), "Task t1");
}

#[tokio::test]
async fn a_waiter_and_the_name_go_when_the_runtime_is_killed() {
    let stack = Stack::start().await;
    let bob = Session::bob(&stack).await;
    let mut waiter = bob.waiter();
    until_activity(&stack, "bob", Activity::Idle).await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    waiter.finish().fails(2);
    let mut waiter = bob.waiter();
    assert_has(&bob.fire("UserPromptSubmit"), "Task t1");

    bob.end().await;
    waiter.finish().quiet();
    assert_eq!(ids_of(&stack.api().receive(poll("bob")).await.unwrap()), ["t1"]);
}

#[tokio::test]
async fn at_its_limit_of_wake_ups_a_session_says_that_mail_waits_for_a_prompt() {
    let stack = Stack::start().await;
    let bob = Session::new(&stack, "claude", "s1", stack.home());
    let mut bob = bob.with("XFER_NAME", "bob").with("XFER_MAX_WAKES", 1);
    bob.start().await;
    let _waiter = bob.waiter();
    stack.api().send(task("t1", "bob")).await.unwrap();
    until_state(&stack, "t1", State::Delivered).await;
    assert_has(&bob.fire("PostToolBatch"), "Task t1");
    stack.api().send(task("t2", "bob")).await.unwrap();
    let stop = bob.fire("Stop");
    assert!(stop.contains("limit of wake-ups") && !stop.contains("t2"), "{stop}");
    assert_has(&bob.prompt(), "Task t2");
}

#[tokio::test]
async fn a_tool_takes_mail_for_its_session_but_not_for_a_subagent() {
    let stack = Stack::start().await;
    let mut bob = Session::new(&stack, "codex", "s1", stack.home()).with("XFER_NAME", "bob");
    bob.start().await;
    bob.prompt();
    let (api, mut mcp) = (stack.api(), Mcp::start(&mut stack.xfer(&["mcp"])));
    api.send_all([task("t1", "bob"), task("t2", "bob")]).await;
    assert_has(&bob.call(&mut mcp, "child", "receive", json!({})), "subagent takes no mail");
    assert_has(&bob.xfer(&["recv"]).env("CODEX_THREAD_ID", "child").run().fails(1), "subagent");

    assert_has(&bob.call(&mut mcp, "s1", "receive", json!({})), "Task t1");
    assert_has(&bob.xfer(&["recv"]).run().ok(), "Task t2");
    assert_eq!(api.state("t1").await, State::Delivered);
    bob.call(&mut mcp, "s1", "read", json!({ "id": "t1" }));
    until_state(&stack, "t1", State::Acked).await;
}

#[tokio::test]
async fn a_hook_that_finds_no_mail_writes_nothing() {
    let stack = Stack::start().await;
    let mut bob = Session::bob(&stack).await;
    let written = |dir: &Path| {
        let files = fs::read_dir(dir).unwrap().flatten();
        let stamps = files.map(|file| (file.path(), file.metadata().unwrap().modified().unwrap()));
        stamps.collect::<BTreeMap<_, _>>()
    };
    let sessions = written(&stack.path("sessions"));
    assert_eq!(bob.prompt(), "");
    until_activity(&stack, "bob", Activity::Busy).await;
    let store = written(stack.home());
    (0..10).for_each(|_| assert_eq!(bob.fire("PostToolBatch"), ""));
    assert_eq!(written(stack.home()), store);
    assert_eq!(bob.fire("Stop"), "");
    assert_eq!(written(&stack.path("sessions")), sessions);
}
