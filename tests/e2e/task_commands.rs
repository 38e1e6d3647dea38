//! Following tasks with the command: `tasks`, `wait`, `log` and `show`.

use xfer_proto::v1::*;
use xfer_tests::{Finished, Run, Stack, Store, api::*, assert_has, assert_lacks, until};

/// Runs `xfer LINE` as `name`. No argument has a space.
fn xfer(stack: &Stack, name: &str, line: &str) -> Finished {
    stack.xfer(&["--as", name]).args(line.split(' ')).run()
}

/// These columns of each row below the heading.
fn columns(table: &str, wanted: &[usize]) -> Vec<String> {
    let row = |row: &str| {
        let cells: Vec<_> = row.split("  ").map(str::trim).filter(|c| !c.is_empty()).collect();
        wanted.iter().map(|&at| cells[at]).collect::<Vec<_>>().join(" ")
    };
    table.lines().skip(1).map(row).collect()
}

async fn a_lead_can_tell_how_each_of_six_tasks_stands(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.register("away").await;
    let handler = "echo 'the disk is full' >&2; exit 1";
    let ci = stack.xfer(&["listen", "--as", "ci", "--tries", "1", "--exec", handler]).start();
    ci.stderr_with("listening");
    for id in ["one", "two", "hopeless", "abandoned"] {
        xfer(&stack, "lead", &format!("send bob -m Text --id {id}")).ok();
        xfer(&stack, "bob", "recv").ok();
    }
    xfer(&stack, "lead", "send ci -m Text --id rejected").ok();
    xfer(&stack, "lead", "send away -m Text --id expired --ttl 10ms").ok();
    for answer in ["one -m First", "two -m Second", "hopeless -m Impossible --failed"] {
        xfer(&stack, "bob", &format!("reply {answer}")).ok();
    }
    until("only one is open", async || xfer(&stack, "lead", "tasks").ok().lines().count() == 2)
        .await;

    assert_eq!(
        columns(&xfer(&stack, "lead", "tasks --all").ok(), &[0, 1]),
        [
            "expired failed (expired)",
            "rejected failed (rejected)",
            "abandoned working",
            "hopeless failed",
            "two done",
            "one done"
        ]
    );
    assert_eq!(columns(&xfer(&stack, "bob", "tasks").ok(), &[0, 2]), ["abandoned from lead"]);

    let waited =
        xfer(&stack, "lead", "wait one two hopeless rejected expired abandoned --timeout 200ms");
    for part in ["## one (bob) is done\n\nFirst\n", "Second", "hopeless (bob) failed\n\nImpossible"]
    {
        assert_has(&waited.stdout, part);
    }
    assert_eq!(waited.fails(3), "xfer: time ran out: abandoned is still working (bob)\n");

    xfer(&stack, "lead", "recv").fails(3);
    let notices = [(); 2].map(|()| xfer(&stack, "lead", "recv --notices --wait 30s").ok()).concat();
    for part in ["`rejected`", "the disk is full", "`expired`"] {
        assert_has(&notices, part);
    }
    xfer(&stack, "lead", "recv --notices").fails(3);
}

on_both_stores!(a_lead_can_tell_how_each_of_six_tasks_stands);

#[tokio::test]
async fn wait_prints_the_answer_that_stands_and_only_its_asker_acks_it() {
    let mut stack = Stack::with_agents(&["bob"]).await;
    xfer(&stack, "lead", "send bob -m Text --id t1").ok();
    xfer(&stack, "lead", "send bob -m Text --id t2").ok();
    xfer(&stack, "bob", "reply t1 -m Wrong --id a1").ok();
    xfer(&stack, "bob", "cancel a1").ok();
    xfer(&stack, "bob", "reply t1 -m Which? --task --id q1").ok();
    let mut waiter = stack.xfer(&["wait", "t1", "--as", "lead"]).start();
    waiter.stderr_with("a task from bob, q1, waits for you");
    stack.receiver.restart();
    xfer(&stack, "bob", "reply t1 -m Right --id a2").ok();
    assert_eq!(waiter.finish().ok(), "Right");
    assert_has(&xfer(&stack, "lead", "wait t2 t1 --any").ok(), "Right");

    xfer(&stack, "bob", "reply t2 -m No --failed --id a3").ok();
    assert_has(&xfer(&stack, "observer", "wait t2").fails(1), "t2 (bob) failed");
    let api = stack.api();
    assert_eq!([api.state("a2").await, api.state("a3").await], [State::Acked, State::Queued]);
    assert_has(&xfer(&stack, "lead", "wait missing").fails(1), "missing");
}

#[tokio::test]
async fn two_agents_that_wait_for_each_other_are_told() {
    let stack = Stack::with_agents(&["ann", "bob"]).await;
    let ask = |from, to, id| {
        stack.xfer(&["send", to, "-m", "Text", "--as", from, "--id", id, "--wait", "reply"]).start()
    };
    let (mut ann, bob) = (ask("ann", "bob", "t1"), ask("bob", "ann", "t2"));
    ann.stderr_with("a task from bob, t2, waits for you");
    bob.stderr_with("a task from ann, t1, waits for you");
    xfer(&stack, "bob", "reply t1 -m Sorry --failed").ok();
    let finished = ann.finish();
    assert_eq!(finished.stdout, "Sorry");
    finished.fails(1);
}

#[tokio::test]
async fn a_task_that_is_being_worked_on_can_be_withdrawn() {
    let stack = Stack::with_agents(&["bob"]).await;
    xfer(&stack, "lead", "send bob -m Text --id t1").ok();
    xfer(&stack, "bob", "recv").ok();
    assert_has(&xfer(&stack, "lead", "cancel t1").fails(1), "--working");
    xfer(&stack, "lead", "cancel t1 --working").ok();
    assert_has(&xfer(&stack, "lead", "wait t1").fails(1), "was cancelled");
    stack.xfer(&["listen", "--as", "bob", "--notices"]).start().stdout_with("`t1`");
    assert_eq!(xfer(&stack, "bob", "tasks").ok(), "bob has no open tasks.\n");
}

#[tokio::test]
async fn show_takes_the_start_or_end_of_an_id_where_only_one_fits() {
    let stack = Stack::with_agents(&["bob"]).await;
    stack.api().send_all(["job-17a", "job-29b", "job"].map(|id| task(id, "bob"))).await;
    for (part, id) in [("job-1", "job-17a"), ("29B", "job-29b"), ("job", "job")] {
        assert_eq!(xfer(&stack, "bob", &format!("show {part} --json")).json()["handoff"]["id"], id);
    }
    assert_has(&xfer(&stack, "bob", "show job-").fails(1), "job-29b, job-17a");
    assert_has(&xfer(&stack, "bob", "show 17").fails(1), "17");
}

#[tokio::test]
async fn show_gives_the_whole_conversation_and_work_passed_on_is_no_reply() {
    let stack = Stack::with_agents(&["bob", "cat"]).await;
    xfer(&stack, "ann", "send bob -m Text --id t1").ok();
    xfer(&stack, "bob", "send cat -m Text --id t2 --reply-to t1").ok();
    let shown = xfer(&stack, "ann", "show t1").ok();
    assert_has(&shown, "Passed on");
    assert_lacks(&shown, "Reply");
    assert_has(&xfer(&stack, "cat", "recv").ok(), "on behalf of `ann`");

    xfer(&stack, "cat", "reply t2 -m Done --id a2").ok();
    xfer(&stack, "bob", "reply t1 -m Done --id a1").ok();
    for id in ["t1", "a2"] {
        let shown = xfer(&stack, "ann", &format!("show {id}")).ok();
        assert_eq!(
            columns(shown.split_once("\n\n").unwrap().1, &[0, 4, 5]),
            ["t1 task done", "t2 passes on t1 done", "a2 reply queued", "a1 reply queued"]
        );
    }
}

#[tokio::test]
async fn the_log_has_outcomes_and_no_probes_and_can_be_followed() {
    let stack = Stack::with_agents(&["bob"]).await;
    xfer(&stack, "ann", "send bob -m Text --id t1").ok();
    stack.xfer(&["doctor"]).run().ok();
    for flags in ["-n 1", "--since 1h", "--since 2020-01-31"] {
        let log = xfer(&stack, "ann", &format!("log {flags}")).ok();
        assert_eq!(columns(&log, &[0, 4]), ["t1 waiting"]);
    }
    assert_lacks(&xfer(&stack, "ann", "log --since 1ms").ok(), "t1");
    assert_has(&xfer(&stack, "ann", "log --since yesterday").fails(2), "such as 2h");

    let follower = stack.xfer(&["log", "--follow"]).start();
    follower.stdout_with("t1");
    xfer(&stack, "bob", "ack t1").ok();
    follower.stdout_with("working");
    xfer(&stack, "ann", "send bob -m Text --id t2 --notify").ok();
    assert_eq!(
        columns(&follower.stdout_with("t2"), &[0, 4]),
        ["t1 waiting", "t1 working", "t2 queued"]
    );
}

#[tokio::test]
async fn send_says_where_its_recipient_will_edit_and_whether_it_wakes() {
    let stack = Stack::with_agents(&["bob"]).await;
    let app = stack.repo("app");
    let send = |flags: &[&str]| {
        stack.xfer_in(&app.0, &["send", "bob", "-m", "Text"]).args(flags).run().ok()
    };
    assert_has(&send(&[]), &format!("mailbox.\nThey will be told to edit {},", app.path()));
    assert_has(&send(&["--own-checkout"]), "told to edit their own checkout");
    assert_lacks(&send(&["--notify"]), "edit");
    let theirs = app.worktree(stack.path("theirs"), "topic");
    stack.xfer(&["agents", "add", "bob", "--cwd", theirs.path()]).run().ok();
    assert_has(&send(&[]), &format!("a sibling worktree, {}", theirs.path()));

    for (activity, listed, told) in [
        (Activity::Busy, "busy", "who is busy"),
        (Activity::Idle, "idle", "it will wake them"),
        (Activity::IdleUntilPrompted, "idle until prompted", "it will not wake them"),
    ] {
        let (instance_id, activity) = ("session".to_owned(), activity.into());
        let request =
            SubscribeRequest { instance_id, activity, watch_only: true, ..subscription("bob") };
        let api = stack.api();
        let _session = api.subscribe(request).await.unwrap();
        assert_has(&send(&[]), told);
        assert!(
            columns(&stack.xfer(&["agents"]).run().ok(), &[0, 1])
                .contains(&format!("bob {listed}"))
        );
    }
}
