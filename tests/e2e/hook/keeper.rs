//! The keeper as a process: one that is stuck, killed or outdated, and many at once.

use std::{collections::HashSet, fs, thread};

use xfer_tests::{api::*, assert_has, assert_lacks, released};

use super::*;

#[tokio::test]
async fn a_session_whose_keeper_is_stuck_or_gone_never_sends_under_a_siblings_name() {
    let stack = Stack::with_agents(&["bob"]).await;
    let (api, app) = (stack.api(), stack.repo("app"));
    let first = Session::new(&stack, "claude", "s1", &app.0);
    first.start().await;
    let second = Session::new(&stack, "codex", "s2", &app.0);
    let name = second.start().await;
    let mut mcp = Mcp::start(&mut stack.xfer_in(&app.0, &["mcp"]));
    let mut send =
        || second.call(&mut mcp, "s2", "send", json!({ "recipient": "bob", "document": "Hi" }));

    for (signal, cause) in [
        (Signal::STOP, "keeper does not answer"),
        (Signal::KILL, "keeper has stopped"),
        (Signal::TERM, "keeper has stopped"),
    ] {
        second.signal_keeper(&name, signal);
        if signal != Signal::STOP {
            let is_gone = async || second.xfer(&["name"]).run().stderr.contains(cause);
            until("the keeper has exited", is_gone).await;
        }
        assert_has(&send(), cause);
        assert_has(&second.xfer(&["send", "bob", "-m", "Hi"]).run().fails(1), cause);
        if signal == Signal::STOP {
            second.signal_keeper(&name, Signal::CONT);
        }
        assert_eq!(second.start().await, name);
    }
    assert_has(&send(), "Sent ");
    let sent = api.history(Default::default()).await;
    assert_eq!(sent.iter().map(|it| &it.handoff().sender).collect::<Vec<_>>(), [&name]);
}

#[tokio::test]
async fn each_of_many_sessions_in_a_checkout_acts_under_its_own_name_from_its_start() {
    let stack = Stack::start().await;
    let app = stack.repo("app");
    let session = |n: u32| Session::new(&stack, "claude", &format!("s{n}"), &app.0);
    let (mut sessions, mut names) = (Vec::new(), HashSet::new());
    // Ten start at once, and then twenty in turn.
    for numbers in std::iter::once(0..10).chain((10..30).map(|n| n..n + 1)) {
        let batch: Vec<_> = numbers.map(session).collect();
        thread::scope(|scope| {
            let start = |it: &Session| (it.fire("SessionStart"), it.name()).1;
            let starting: Vec<_> = batch.iter().map(|it| scope.spawn(move || start(it))).collect();
            names.extend(starting.into_iter().map(|it| it.join().unwrap()));
        });
        sessions.extend(batch);
        assert_eq!(names.len(), sessions.len());
    }
    assert_eq!(stack.api().agents().await.len(), 30);
}

#[tokio::test]
async fn a_session_that_has_no_name_yet_says_why_and_does_not_guess() {
    let stack = Stack::start().await;
    let token = stack.add_token("ci", "ci");
    let bob = Session::new(&stack, "claude", "s1", stack.home());
    let bob = bob.with("XFER_NAME", "bob").with("XFER_TOKEN", token);
    bob.fire("SessionStart");
    assert_has(&bob.xfer(&["name"]).run().fails(1), "keepers.log");
    assert_has(&fs::read_to_string(stack.path("keepers.log")).unwrap(), "cannot bring in mail");
}

#[tokio::test]
async fn keepers_share_a_bounded_log_that_doctor_names() {
    let stack = Stack::start().await;
    let log = stack.path("keepers.log");
    fs::write(&log, "An old line\n".repeat(100_000)).unwrap();
    let bob = Session::bob(&stack).await;
    bob.signal_keeper("bob", Signal::KILL);
    until("it is offline", async || !stack.api().agent("bob").await.unwrap().online).await;
    bob.start().await;

    let text = fs::read_to_string(&log).unwrap();
    assert_eq!(text.matches("holds the name bob").count(), 2, "{text}");
    assert_lacks(&text, "An old line");
    assert!(stack.path("keepers.log.old").exists());
    assert_has(&stack.xfer(&["doctor"]).run().ok(), log.to_str().unwrap());
}

#[tokio::test]
async fn another_tool_that_runs_claude_codes_hooks_is_not_kept_waiting_and_takes_no_name() {
    let stack = Stack::start().await;
    let bob = Session::bob(&stack).await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    // The second was started from the shell of a real session.
    for inherited in [&[][..], &[("CLAUDE_CODE_SESSION_ID", "s1".to_owned()), bob.env[0].clone()]] {
        for event in ["SessionStart", "UserPromptSubmit", "Stop", "stop"] {
            for flags in [&[][..], &["--wake"]] {
                let mut hook = stack.xfer(&["hook", "--runtime", "claude"]);
                hook.args(flags).env("CLAUDE_PROJECT_DIR", stack.home()).envs(inherited.to_vec());
                let input = json!({ "hook_event_name": event, "session_id": "the-editors" });
                assert_eq!(hook.run_with(input.to_string()).quiet(), "");
            }
        }
    }
    assert_eq!(
        fs::read_to_string(stack.path("keepers.log")).unwrap().matches("keeps a").count(),
        1
    );
    assert_has(&bob.fire("PostToolBatch"), "Task t1");
}

#[tokio::test]
async fn with_waking_turned_off_a_stop_says_nothing() {
    let stack = Stack::start().await;
    let mut bob = Session::new(&stack, "claude", "s1", stack.home()).with("XFER_MAX_WAKES", 0);
    let name = bob.start().await;
    bob.prompt();
    stack.api().send(task("t1", &name)).await.unwrap();
    assert_eq!(bob.fire("Stop"), "");
    assert_has(&bob.prompt(), "Task t1");
}

#[tokio::test]
#[ignore = "needs the last release's programs in XFER_RELEASED_BIN_DIR; .ci/run builds them"]
async fn the_last_releases_keeper_serves_until_a_prompt_replaces_it_and_no_mail_is_lost() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    let first = Session::new(&stack, "claude", "s1", &app.0);
    first.start().await;
    let mut session = Session::new(&stack, "codex", "s2", &app.0);
    let mut old_hook = released("xfer", stack.home());
    old_hook
        .args(["hook", "--runtime", "codex"])
        .run_with(session.input("SessionStart").to_string())
        .quiet();
    let mut old_mcp = Mcp::start(released("xfer", stack.home()).arg("mcp"));
    let name = format!("{}-2", first.name());
    until("it has a name", async || session.name() == name).await;
    let takings = || {
        fs::read_to_string(stack.path("keepers.log"))
            .unwrap()
            .matches(&format!("name {name}"))
            .count()
    };

    api.send(task("proven", &name)).await.unwrap();
    assert_has(&session.fire("PostToolUse"), "Task proven");
    session.fire("Stop");
    api.send(task("unproven", &name)).await.unwrap();
    assert_has(&session.fire("PostToolUse"), "Task unproven");
    api.send(task("waiting", &name)).await.unwrap();
    assert_eq!(takings(), 0);

    let shown = session.prompt();
    assert!(shown.contains("Task unproven") && shown.contains("Task waiting"), "{shown}");
    assert_lacks(&shown, "Task proven");
    assert_eq!((takings(), session.name()), (1, name.clone()));
    api.send(task("later", &name)).await.unwrap();
    assert_has(&session.call(&mut old_mcp, "s2", "receive", json!({})), "Task later");
    session.fire("Stop");
    for id in ["proven", "unproven", "waiting", "later"] {
        until_state(&stack, id, State::Acked).await;
    }
}
