//! `xfer listen --exec`.

use std::{fs, time::Duration};

use rustix::process::Signal;

use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate, System};
use xfer_proto::v1::*;
use xfer_tests::{Process, Run, Stack, api::*, assert_has, eventually, until};

/// Notes its start, and a child in a process group of its own, which waits for the file `ID.go`.
const HELD: &str = r#"echo $XFER_ID >> started
    bash -c 'set -m; (until [ -e $XFER_ID.go ]; do sleep 0.02; done) & echo $! > $XFER_ID.pid; wait'"#;

fn listen(stack: &Stack, name: &str, handler: &str) -> Process {
    listen_with(stack, &["--as", name, "--exec", handler])
}

fn listen_with(stack: &Stack, flags: &[&str]) -> Process {
    let listener = stack.xfer(&["listen"]).args(flags).start();
    listener.stderr_with("listening");
    listener
}

pub(crate) fn read(stack: &Stack, file: &str) -> String {
    fs::read_to_string(stack.path(file)).unwrap_or_default()
}

/// The process that the handler of `id` started, once it runs.
async fn child_of(stack: &Stack, id: &str) -> Pid {
    let file = format!("{id}.pid");
    let pid = eventually("the handler runs", async || read(stack, &file).trim().parse().ok()).await;
    fs::remove_file(stack.path(&file)).unwrap();
    pid
}

/// A zombie has ended.
fn is_running(pid: Pid) -> bool {
    let mut system = System::new().unwrap();
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie)
}

pub(crate) async fn until_outcome(stack: &Stack, id: &str, outcome: Outcome) -> HandoffStatus {
    let api = stack.api();
    let has_it = async || api.status(id).await.ok().filter(|status| status.outcome() == outcome);
    eventually(&format!("{id} is {}", outcome.word()), has_it).await
}

#[tokio::test]
async fn a_handler_gets_the_envelope_and_a_senders_text_never_runs() {
    let stack = Stack::start().await;
    let _bob = listen(
        &stack,
        "bob",
        r#"cat > input; printf '%s\n' "$XFER_NAME" "$XFER_ID" "$XFER_DOC" "$XFER_EDIT_DIR" > variables"#,
    );
    let trap = "$(touch ran); touch ran";
    fs::create_dir(stack.path(trap)).unwrap();
    stack
        .xfer(&["send", "bob", "-m", trap, "--cwd", trap, "--id", "t1", "--wait", "acked"])
        .run()
        .ok();

    let read = |name| fs::read_to_string(stack.path(name)).unwrap();
    let home = stack.home().display();
    assert_eq!(read("variables"), format!("bob\nt1\n{home}/docs/pi-xfer-t1.md\n{home}/{trap}\n"));
    assert_has(&read("input"), &format!("**Request**: {trap}"));
    assert!(!stack.path("ran").exists());
}

#[tokio::test]
async fn a_failing_handler_is_retried_then_rejected_and_the_next_handoff_goes_on() {
    let stack = Stack::start().await;
    let handler =
        r#"echo $XFER_ID >> runs; [ $XFER_ID = flaky ] && [ $(grep -c flaky runs) = 2 ] || exit 7"#;
    let (api, _bob) = (stack.api(), listen(&stack, "bob", handler));
    api.send_all([task("hopeless", "bob"), task("flaky", "bob")]).await;
    until("the second is acked", async || api.state("flaky").await == State::Acked).await;

    assert_eq!(
        fs::read_to_string(stack.path("runs")).unwrap(),
        "hopeless\n".repeat(3) + &"flaky\n".repeat(2)
    );
    let rejected = api.status("hopeless").await.unwrap();
    assert_eq!(rejected.state(), State::Rejected);
    assert_has(&rejected.reject_reason, "exit status: 7");
}

#[tokio::test]
async fn the_chain_limit_stops_a_ring_of_handlers() {
    let stack = Stack::start().await;
    let api = stack.api();
    let ring = [("a", "b"), ("b", "c"), ("c", "a")]
        .map(|(name, next)| listen(&stack, name, &format!("xfer send {next} -m Again || true")));
    for (lap, total) in [("t1", 33), ("t2", 66)] {
        api.send(task(lap, "a")).await.unwrap();
        let acked = ListHandoffsRequest { state: State::Acked.into(), ..Default::default() };
        until("the ring has stopped", async || api.history(acked.clone()).await.len() == total)
            .await;
        assert_eq!(api.history(Default::default()).await.len(), total);
    }
    ring[2].stderr_with("more than 32 replies deep");
}

#[tokio::test]
async fn cancelled_mail_never_starts_and_a_cancelled_handler_is_stopped() {
    let stack = Stack::start().await;
    let (api, _bob) = (stack.api(), listen(&stack, "bob", HELD));
    api.send_all(["t1", "t2", "t3", "t4"].map(|id| task(id, "bob"))).await;
    let child = child_of(&stack, "t1").await;
    for id in ["t2", "t3", "t1"] {
        api.cancel(id).await.unwrap();
    }
    child_of(&stack, "t4").await;
    assert!(!is_running(child));
    assert_eq!(read(&stack, "started"), "t1\nt4\n");
}

#[tokio::test]
async fn mail_that_is_cancelled_while_a_handler_winds_down_never_starts() {
    let stack = Stack::start().await;
    let handler = format!("trap 'until [ -e down ]; do sleep 0.02; done' TERM; {HELD}");
    let (api, _bob) = (stack.api(), listen(&stack, "bob", &handler));
    api.send_all(["t1", "t2", "t3"].map(|id| task(id, "bob"))).await;
    child_of(&stack, "t1").await;
    api.cancel("t1").await.unwrap();
    until("the next is offered", async || api.state("t2").await == State::Delivered).await;
    api.cancel("t2").await.unwrap();
    fs::write(stack.path("down"), "").unwrap();
    child_of(&stack, "t3").await;
    assert_eq!(read(&stack, "started"), "t1\nt3\n");
}

#[tokio::test]
async fn a_handler_is_stopped_when_its_handoff_expires() {
    let stack = Stack::start().await;
    let bob = listen(&stack, "bob", HELD);
    stack.xfer(&["send", "bob", "-m", "Text", "--id", "t1", "--ttl", "4s"]).run().ok();
    let child = child_of(&stack, "t1").await;
    bob.stderr_with("t1 expired; stopping its handler");
    until("the handler has ended", async || !is_running(child)).await;
}

#[tokio::test]
async fn a_listener_keeps_its_name_and_its_job_across_a_restart() {
    let mut stack = Stack::start().await;
    let _bob = listen(&stack, "bob", HELD);
    stack.api().send(task("t1", "bob")).await.unwrap();
    let child = child_of(&stack, "t1").await;
    stack.receiver.restart();
    let api = stack.api();
    until("it is back", async || api.agent("bob").await.unwrap().online).await;
    stack.xfer(&["recv", "--as", "bob"]).run().fails(1);
    assert!(is_running(child));
    fs::write(stack.path("t1.go"), "").unwrap();
    until_outcome(&stack, "t1", Outcome::Done).await;
    assert_eq!(read(&stack, "started"), "t1\n");
}

#[tokio::test]
#[ignore = "waits 45 s for the receiver to drop a silent stream"]
async fn a_suspended_listener_keeps_its_job() {
    let stack = Stack::start().await;
    let (api, bob) = (stack.api(), listen(&stack, "bob", HELD));
    api.send(task("t1", "bob")).await.unwrap();
    child_of(&stack, "t1").await;
    bob.signal(Signal::STOP);
    until("its stream is dropped", async || {
        tokio::time::sleep(Duration::from_millis(250)).await;
        !api.agent("bob").await.unwrap().online
    })
    .await;
    assert_eq!(api.receive(poll("bob")).await.unwrap_or_default(), []);
    bob.signal(Signal::CONT);
    until("it is back", async || api.agent("bob").await.unwrap().online).await;
    fs::write(stack.path("t1.go"), "").unwrap();
    until_outcome(&stack, "t1", Outcome::Done).await;
    assert_eq!(read(&stack, "started"), "t1\n");
}

#[tokio::test]
async fn a_handler_and_its_children_end_before_a_new_listener_runs_the_job() {
    let stack = Stack::start().await;
    // It is slow to end, and notes when it has.
    let handler = format!("trap 'sleep 0.5; echo ended >> started; exit 0' TERM; {HELD}");
    let mut bob = listen(&stack, "bob", &handler);
    stack.api().send(task("t1", "bob")).await.unwrap();
    let mut child = child_of(&stack, "t1").await;
    for signal in [Signal::KILL, Signal::TERM] {
        bob.signal(signal);
        until("the listener has gone", async || !bob.is_running()).await;
        bob = listen(&stack, "bob", &handler);
        let old = std::mem::replace(&mut child, child_of(&stack, "t1").await);
        assert!(!is_running(old));
    }
    assert_eq!(read(&stack, "started"), "t1\nended\nt1\nended\nt1\n");
    assert_eq!(stack.api().state("t1").await, State::Delivered);
}

#[tokio::test]
async fn a_handler_that_ignores_the_signal_is_killed_at_its_timeout() {
    let stack = Stack::start().await;
    let handler = "trap '' TERM; sleep 60 & echo $! > t1.pid; wait";
    let _bob =
        listen_with(&stack, &["--as", "bob", "--exec", handler, "--timeout", "2s", "--tries", "1"]);
    stack.api().send(task("t1", "bob")).await.unwrap();
    let child = child_of(&stack, "t1").await;
    let status = until_outcome(&stack, "t1", Outcome::Failed).await;
    assert_eq!(status.reject_reason, "the handler failed with a timeout after 2s");
    assert!(!is_running(child));
}

#[tokio::test]
async fn a_listener_that_is_taken_over_stops_its_failing_handler() {
    let stack = Stack::start().await;
    let mut old = listen(&stack, "bob", &format!("{HELD}; exit 1"));
    stack.api().send(task("t1", "bob")).await.unwrap();
    let child = child_of(&stack, "t1").await;
    let _new =
        listen_with(&stack, &["--as", "bob", "--take-over", "--exec", "echo new >> started"]);
    until_outcome(&stack, "t1", Outcome::Done).await;
    assert!(!is_running(child));
    assert_has(&old.finish().fails(1), "taken over");
    assert_eq!(read(&stack, "started"), "t1\nnew\n");
}

#[tokio::test]
async fn a_command_that_cannot_run_stops_the_listener_and_the_mail_stays() {
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all([task("t1", "bob"), task("t2", "bob")]).await;
    let failure = |exec| stack.xfer(&["listen", "--as", "bob", "--exec", exec]).run().fails(1);
    assert_has(failure("my-agnet").lines().last().unwrap(), "my-agnet");
    assert_has(&failure("echo 'unclosed"), "--exec is not a valid command");
    assert_has(&stack.xfer(&["recv", "--as", "bob"]).run().ok(), "`t1`");
    assert_has(&stack.xfer(&["recv", "--as", "bob"]).run().ok(), "`t2`");
}

#[tokio::test]
async fn a_task_for_its_own_checkout_runs_in_the_listeners() {
    let stack = Stack::start().await;
    let (theirs, ours) = (stack.repo("app"), stack.repo("lib"));
    let handler = r#"cd "${XFER_EDIT_DIR:?}" && pwd"#;
    for (name, of_listener, of_sender) in
        [("a", None, Some("--own-checkout")), ("b", Some("--own-checkout"), None)]
    {
        let mut listen =
            stack.xfer_in(&ours.0, &["listen", "--as", name, "--reply", "--exec", handler]);
        let listener = listen.args(of_listener).start();
        listener.stderr_with("listening");
        let mut send = stack.xfer_in(&theirs.0, &["send", name, "-m", "Where?", "--wait", "reply"]);
        assert_eq!(send.args(of_sender).run().ok().trim_end(), ours.path());
    }
}

#[tokio::test]
async fn another_process_under_its_name_does_not_move_a_listeners_checkout() {
    let stack = Stack::start().await;
    let near = stack.repo("app");
    let far = xfer_tests::Repo::new(stack.path("far/app"), "https://git.example/acme/app.git");
    let listen = ["listen", "--as", "bob", "--reply", "--exec", "echo $XFER_EDIT_DIR"];
    let bob = stack.remote_xfer_in(&far.0, &listen).start();
    bob.stderr_with("listening");
    let mut mcp = xfer_tests::Mcp::start(&mut stack.xfer_in(&near.0, &["mcp", "--as", "bob"]));
    mcp.call("agents", serde_json::json!({}));
    stack.xfer_in(&near.0, &["agents", "add", "bob", "--cwd", "."]).run().ok();
    let send = ["send", "bob", "-m", "Where?", "--wait", "reply"];
    assert_eq!(stack.xfer_in(&near.0, &send).run().ok().trim_end(), far.path());
}

#[tokio::test]
async fn the_sender_gets_the_end_of_what_a_failing_handler_said() {
    let stack = Stack::start().await;
    let handler = r"seq 5000 >&2; printf '\033[31mno such branch\033[0m\n' >&2; exit 1";
    let bob = listen_with(&stack, &["--as", "bob", "--tries", "1", "--exec", handler]);
    let said = stack.xfer(&["send", "bob", "-m", "Text", "--wait", "reply"]).run().fails(1);
    assert_has(&said, "4999 5000 no such branch");
    assert_has(&bob.stderr_with("failed for good"), "\n1\n2\n3\n");
}

#[tokio::test]
async fn a_handler_takes_no_mail_but_its_answers_and_its_own_ack_does_not_stop_it() {
    let stack = Stack::start().await;
    let _oracle = listen_with(&stack, &["--as", "oracle", "--reply", "--exec", "echo 42"]);
    let handler = r#"echo $XFER_ID >> started; [ $XFER_ID = t1 ] || exit 0
        xfer recv 2> refusal; xfer ack t1 >&2; xfer send oracle -m 'What?' --wait reply"#;
    let _bob = listen_with(&stack, &["--as", "bob", "--reply", "--exec", handler]);
    let send = ["send", "bob", "-m", "Text", "--id", "t1", "--wait", "reply"];
    assert_eq!(stack.xfer(&send).run().ok(), "42\n");
    assert_has(&read(&stack, "refusal"), "a handler takes no mail");
    stack.xfer(&["send", "bob", "-m", "Text", "--id", "t2", "--wait", "acked"]).run().ok();
    assert_eq!(read(&stack, "started"), "t1\nt2\n");
}

#[tokio::test]
async fn a_task_that_was_answered_before_a_crash_is_not_run_again() {
    let stack = Stack::start().await;
    let handler = format!("xfer reply $XFER_ID -m Done; {HELD}");
    let (api, mut bob) = (stack.api(), listen(&stack, "bob", &handler));
    api.send(task("t1", "bob")).await.unwrap();
    child_of(&stack, "t1").await;
    bob.kill();
    let _bob = listen(&stack, "bob", &handler);
    until("it is acked", async || api.state("t1").await == State::Acked).await;
    assert_eq!(read(&stack, "started"), "t1\n");
}

#[tokio::test]
async fn what_a_finished_handler_leaves_running_holds_up_nothing() {
    let stack = Stack::start().await;
    let handler = "(until [ -e go ]; do sleep 0.02; done; echo late >&2) & echo Started";
    let bob = listen_with(&stack, &["--as", "bob", "--reply", "--exec", handler]);
    for _ in 0..2 {
        let answer = stack.xfer(&["send", "bob", "-m", "Text", "--wait", "reply"]).run().ok();
        assert_eq!(answer, "Started\n");
    }
    fs::write(stack.path("go"), "").unwrap();
    bob.stderr_with("late\nlate\n");
}

#[tokio::test]
async fn a_handler_that_acks_and_then_fails_still_fails_its_task() {
    let stack = Stack::start().await;
    let handler = "xfer ack $XFER_ID; echo 'out of credit' >&2; exit 1";
    let _bob = listen_with(&stack, &["--as", "bob", "--tries", "1", "--exec", handler]);
    let asked = stack.xfer(&["send", "bob", "-m", "Text", "--wait", "reply"]).run();
    assert_has(&asked.stdout, "out of credit");
    asked.fails(1);
}

#[tokio::test]
async fn a_handler_that_turns_its_checkout_into_another_project_runs_on() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    // Long enough for the listener to notice.
    let handler = "echo run >>\"$XFER_HOME/runs\"; \
                   git remote set-url origin https://git.example/other/lib.git; sleep 5; echo Done";
    let listen = ["listen", "--as", "bob", "--reply", "--exec", handler];
    let bob = stack.xfer_in(&app.0, &listen).start();
    bob.stderr_with("listening");
    api.send(task("t1", "bob")).await.unwrap();
    until_outcome(&stack, "t1", Outcome::Done).await;
    assert_eq!(read(&stack, "runs"), "run\n");
}
