//! Stalled tasks as their senders and their people meet them.

use std::{env, fs, os::unix::fs::PermissionsExt, time::SystemTime};

use xfer_tests::{Store, api::*, assert_has, assert_lacks, eventually};

use super::*;
use crate::changes::{read, two_machines, write};

impl<'a> Session<'a> {
    /// A session that has begun a turn.
    async fn named(stack: &'a Stack, runtime: &'static str, name: &str) -> Self {
        let mut session = Self::new(stack, runtime, name, stack.home()).with("XFER_NAME", name);
        session.start().await;
        session.prompt();
        session
    }

    /// A Claude Code that has acked the task `for-NAME`, from `lead`.
    async fn at_work(stack: &'a Stack, name: &str) -> Self {
        let (session, id) = (Self::named(stack, "claude", name).await, format!("for-{name}"));
        stack.xfer(&["send", name, "--as", "lead", "--id", &id, "-m", "Fix it"]).run().ok();
        session.take(&id).await;
        session
    }

    async fn take(&self, id: &str) {
        assert_has(&self.fire("PostToolBatch"), id);
        self.fire("PostToolBatch");
        until_state(self.stack, id, State::Acked).await;
    }

    fn fire_with(&self, event: &str, field: &str, value: Value) -> String {
        let mut input = self.input(event);
        input[field] = value;
        self.hook().run_with(input.to_string()).quiet()
    }
}

async fn until_stalled(stack: &Stack, id: &str, cause: StallCause) -> Stall {
    let stall =
        async || stack.api().status(id).await.unwrap().stall.filter(|it| it.cause() == cause);
    eventually(&format!("{id} is stalled as {cause:?}"), stall).await
}

/// All the cases that need a notice share this one wait.
async fn each_stall_is_told_once_and_nothing_else_is(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let names = ["killed", "forgets", "fails", "blocked", "busy", "asks", "builds", "approved"];
    let mut sessions = Vec::new();
    for name in names {
        sessions.push(Session::at_work(&stack, name).await);
    }
    let [mut killed, forgets, fails, blocked, _busy, asks, builds, approved] =
        sessions.try_into().ok().unwrap();
    let ids = names.map(|name| format!("for-{name}"));
    let mut waiting = stack.xfer(&["wait", "--as", "lead"]).args(&ids).start();

    asks.xfer(&["reply", "for-asks", "--task", "-m", "Which login?"]).run().ok();
    assert_eq!(asks.fire("Stop"), "");
    assert_eq!(builds.fire_with("Stop", "background_tasks", json!([{ "id": "make" }])), "");
    assert_eq!(approved.fire("PermissionRequest"), "");
    until_stalled(&stack, "for-approved", StallCause::Blocked).await;
    approved.fire("PostToolBatch");
    killed.process.kill();
    assert_has(&forgets.fire("Stop"), "have not answered `for-forgets`");
    assert_eq!(forgets.fire("Stop"), "");
    let mut waker = fails.waiter();
    fails.fire_with("StopFailure", "error", json!("rate_limit"));
    blocked.fire("PermissionRequest");

    let mut lead = Mcp::start(&mut stack.xfer(&["mcp", "--as", "lead"]));
    let mut told = String::new();
    while told.matches("is stalled").count() < 4 {
        let result = lead.try_call("wait", json!({ "ids": ids })).unwrap();
        told.extend(result.into_iter().filter(|text| text.contains("`retry`")));
    }
    for stall in [
        "(killed) is stalled (gone)",
        "(forgets) is stalled (stopped)",
        "(fails) is stalled (error): its model failed: rate limit",
        "(blocked) is stalled (blocked)",
    ] {
        assert_has(&told, stall);
        waiting.stderr_with(stall);
    }
    assert_lacks(&lead.call("wait", json!({ "ids": ids, "wait_seconds": 1 })), "`retry`");
    assert!(waiting.is_running());
    assert_eq!(waiting.stderr().matches("is stalled").count(), 4);
    let shown = stack.xfer(&["show", "for-killed"]).run().ok();
    assert!(shown.contains("stalled (gone)") && !shown.contains("Finished"), "{shown}");
    let stalled = stack.xfer(&["log", "--state", "stalled"]).run().ok();
    assert_eq!(stalled.lines().count(), 1 + 4, "{stalled}");
    assert_has(&stack.xfer(&["recv", "--as", "lead", "--notices"]).run().ok(), "Which login?");

    waker.finish().fails(2);
    let woken = fails.fire_with("UserPromptSubmit", "prompt", json!("<task-notification>"));
    assert_has(&woken, "still owe `for-fails`");
    let is_cleared = async || stack.api().status("for-fails").await.unwrap().stall.is_none();
    until("its stall has cleared", is_cleared).await;
}

on_both_stores!(each_stall_is_told_once_and_nothing_else_is);

#[tokio::test]
async fn a_usage_limit_is_named_with_its_end_and_new_mail_does_not_wake_before_that() {
    let stack = Stack::start().await;
    let bob = Session::at_work(&stack, "bob").await;
    let mut waker = bob.waiter();
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    let line = json!({ "type": "assistant", "quotaLimits": { "resetsAt": end } });
    fs::write(stack.path("transcript"), format!("{line}\n")).unwrap();
    bob.fire_with("StopFailure", "transcript_path", json!(stack.path("transcript")));
    let detail = async || until_stalled(&stack, "for-bob", StallCause::Error).await.detail;
    until("the limit is named", async || detail().await.contains("which ends at 20")).await;
    let sent = stack.xfer(&["send", "bob", "--id", "later", "-m", "More"]).run().ok();
    assert_has(&sent, "hit a limit");
    // The keeper has heard of that mail by the time that it has answered this.
    bob.name();
    assert!(waker.is_running());
    assert_eq!(stack.api().state("later").await, State::Queued);
}

#[tokio::test]
async fn a_wake_up_that_fails_is_tried_again_and_the_sender_is_told_the_truth() {
    let stack = Stack::start().await;
    let (bin, programs) = (stack.path("bin"), env::var("PATH").unwrap());
    let folders = env::split_paths(&programs).filter(|folder| !folder.join("codex").exists());
    let path = env::join_paths(folders.chain([bin.clone()])).unwrap().into_string().unwrap();
    let bob = Session::new(&stack, "codex", "s1", stack.home());
    let mut bob = bob.with("XFER_NAME", "bob").with("PATH", path);
    bob.start().await;
    bob.prompt();
    until_activity(&stack, "bob", Activity::Busy).await;
    bob.fire("Stop");
    until_activity(&stack, "bob", Activity::IdleUntilPrompted).await;
    let sent = stack.xfer(&["send", "bob", "--id", "t1", "-m", "Fix it"]).run().ok();
    assert_has(&sent, "it will not wake them");
    assert_has(&until_stalled(&stack, "t1", StallCause::Error).await.detail, "cannot wake");

    fs::create_dir(&bin).unwrap();
    fs::write(bin.join("codex"), "#!/bin/sh\ntouch \"$0.ran\"\n").unwrap();
    fs::set_permissions(bin.join("codex"), fs::Permissions::from_mode(0o755)).unwrap();
    until_activity(&stack, "bob", Activity::Idle).await;
    assert!(bin.join("codex.ran").exists());
}

#[tokio::test]
async fn next_morning_status_shows_what_is_open_and_a_new_lead_is_told_what_it_has_out() {
    let stack = Stack::with_agents(&["idle"]).await;
    let lead = Session::named(&stack, "claude", "lead").await;
    let (gone, blocked) =
        (Session::at_work(&stack, "gone").await, Session::at_work(&stack, "zoe").await);
    let queued = lead.xfer(&["send", "idle", "--json", "-m", "Later"]).run().json();
    let queued = queued["id"].as_str().unwrap();
    gone.xfer(&["reply", "for-gone", "--progress", "Half of it"]).run().ok();
    lead.end().await;
    gone.end().await;
    let watching = stack.xfer_in("/", &["status", "--watch"]).start();
    watching.stdout_with("stalled (gone)");
    blocked.fire("PermissionRequest");
    watching.stdout_with("stalled (blocked)");

    let status = stack.xfer_in("/", &["status"]).run().ok();
    let firsts = status.lines().filter(|line| !line.starts_with("    "));
    let firsts: Vec<_> = firsts.filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(firsts[1..8], ["zoe", "for-zoe", "gone", "for-gone", "idle", &queued[28..], "lead"]);
    assert_has(&status, "Half of it");
    let json = stack.xfer(&["status", "--json"]).run().json();
    assert_eq!(json["tasks"].as_array().unwrap().len(), 3);
    assert_eq!(json["agents"][0]["session"]["runtime"], "claude");
    assert_has(&stack.xfer(&["agents"]).run().ok(), "stalled for-zoe: Fix it");

    let mut lead = Session::new(&stack, "claude", "s2", stack.home()).with("XFER_NAME", "lead");
    lead.start().await;
    let told = lead.prompt();
    assert!(told.contains("`for-gone` to gone") && told.contains(queued), "{told}");
}

#[tokio::test]
async fn a_pools_job_is_shown_as_running_with_its_member() {
    let stack = Stack::with_agents(&["fixer"]).await;
    let listen = ["listen", "--as", "fixer", "--shared", "--exec", "sleep 600"];
    let member = stack.xfer_in(&stack.repo("app").0, &listen).start();
    stack.api().send(task("t1", "fixer")).await.unwrap();
    until_state(&stack, "t1", State::Delivered).await;
    for command in [&["status"][..], &["show", "t1"]] {
        let shown = stack.xfer(command).run().ok();
        assert_has(&shown, "running");
        assert_has(&shown, &format!(":app[{}] ", member.id()));
    }
}

#[tokio::test]
async fn an_answer_that_a_person_waits_for_in_a_leads_checkout_goes_to_them_alone() {
    let stack = Stack::with_agents(&["bob"]).await;
    let app = stack.repo("app");
    let mut lead = Session::new(&stack, "claude", "s1", &app.0);
    let name = lead.start().await;
    let mut waker = lead.waiter();
    until_activity(&stack, &name, Activity::Idle).await;
    let ask = ["send", "bob", "--id", "t1", "-m", "Which port?", "--wait", "reply"];
    let mut asking = stack.xfer_in(&app.0, &ask).start();
    asking.stderr_with("Sent t1");
    stack.xfer(&["reply", "t1", "-m", "8080"]).run().ok();
    assert_eq!(asking.finish().ok(), "8080");
    assert_eq!(stack.xfer_in(&app.0, &ask).run().ok(), "8080");
    assert_eq!(stack.api().status("t1").await.unwrap().handoff().sender, format!("{name}-user"));
    assert!(waker.is_running());
    assert_eq!(lead.prompt(), "");
}

#[tokio::test]
async fn a_retry_is_refused_while_its_agent_may_go_on_and_tells_that_agent_to_stop() {
    let stack = Stack::with_agents(&["carol"]).await;
    let bob = Session::at_work(&stack, "bob").await;
    let retry =
        |flags: &[&str]| stack.xfer(&["retry", "for-bob", "--to", "carol"]).args(flags).run();
    assert_has(&retry(&[]).fails(1), "neither failed nor stalled");
    bob.fire("PermissionRequest");
    until_stalled(&stack, "for-bob", StallCause::Blocked).await;
    assert_has(&retry(&[]).fails(1), "may yet go on");
    assert_has(&retry(&["--force", "--as", "carol"]).fails(1), "not by you");
    assert_has(&retry(&["--force"]).ok(), "replaces for-bob");
    assert_has(&retry(&["--force"]).fails(1), "already sent again");
    assert_has(&bob.fire("PostToolBatch"), "was withdrawn");
    assert_has(&stack.xfer(&["wait", "for-bob"]).run().fails(1), "was sent again, as");
    assert_has(&stack.xfer(&["recv", "--as", "carol"]).run().ok(), "[Xfer from lead]");
}

#[tokio::test]
async fn a_retry_sends_the_stored_files_and_changes_in_the_same_thread() {
    let stack = Stack::with_agents(&["first"]).await;
    let [laptop, dev] = two_machines(&stack).await;
    write(&laptop, "modified", "as it was sent");
    fs::write(stack.path("notes.txt"), "Notes").unwrap();
    let on_laptop = |args: &[&str]| stack.remote_xfer_in(&laptop.0, args);
    let mut send = on_laptop(&["send", "first", "--json", "-m", "Fix it", "--with-changes"]);
    let sent = send.arg("--attach").arg(stack.path("notes.txt")).run().json();
    let old = sent["id"].as_str().unwrap();
    fs::remove_file(stack.path("notes.txt")).unwrap();
    write(&laptop, "other", "a later edit");
    stack.xfer(&["reply", &old[28..], "--failed", "-m", "No"]).run().ok();

    let retried = on_laptop(&["retry", &old[28..], "--to", "dev", "--json"]).run().json();
    let new = retried["id"].as_str().unwrap();
    let [before, after] =
        [stack.api().status(old).await.unwrap(), stack.api().status(new).await.unwrap()];
    let (id, recipient, retry_of) = (new.into(), "dev".into(), old.into());
    assert_eq!(*after.handoff(), Handoff { id, recipient, retry_of, ..before.handoff().clone() });
    stack.xfer_in(&dev.0, &["apply", &new[28..], "--here"]).run().ok();
    assert_eq!([read(&dev, "modified"), read(&dev, "other")], [&b"as it was sent"[..], b"other"]);

    write(&dev, "modified", "fixed");
    let reply = ["reply", &new[28..], "--with-changes", "--id", "answer", "-m", "Done"];
    stack.xfer_in(&dev.0, &reply).run().ok();
    assert_eq!(on_laptop(&["wait", &new[28..]]).run().ok(), "Done");
    on_laptop(&["apply", "answer", "--here"]).run().ok();
    assert_eq!(
        [read(&laptop, "modified"), read(&laptop, "other")],
        [&b"fixed"[..], b"a later edit"]
    );
}

#[tokio::test]
async fn the_retry_tool_gives_no_files_to_another_person() {
    let stack = Stack::with_agents(&["lead", "bob", "eve"]).await;
    stack.add_token("eve", "eve");
    fs::write(stack.path("notes.txt"), "Notes").unwrap();
    let send = ["send", "bob", "--as", "lead", "--id", "t1", "-m", "Look", "--attach", "notes.txt"];
    stack.xfer(&send).run().ok();
    stack.xfer(&["ack", "t1", "--reject", "No"]).run().ok();
    let is_known = async || stack.api().agent("eve").await.unwrap().other_person;
    until("the hub has read the token", is_known).await;
    let mut lead = Mcp::start(&mut stack.xfer(&["mcp", "--as", "lead"]));
    let refusal = lead.try_call("retry", json!({ "id": "t1", "to": "eve" })).unwrap_err();
    assert_has(&refusal, "another person's agent");
    assert_has(&lead.call("retry", json!({ "id": "t1" })), "and its files");
}

#[tokio::test]
async fn every_command_and_tool_takes_the_short_id_that_tables_print_and_no_other_part() {
    let stack = Stack::with_agents(&["lead", "bob"]).await;
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp", "--as", "lead", "--cwd", "."]));
    let new_task = || {
        stack.xfer(&["send", "lead", "--as", "lead", "-m", "Look"]).run().ok();
        let table = stack.xfer(&["tasks", "--as", "lead"]).run().ok();
        table.lines().nth(1).unwrap().split(' ').next().unwrap().to_owned()
    };
    for line in [
        "ack ID",
        "cancel ID",
        "show ID",
        "reply ID --progress Half",
        "retry ID --force",
        "send bob -m Yours --reply-to ID",
    ] {
        let line = line.replace("ID", &new_task());
        stack.xfer(&["--as", "lead"]).args(line.split(' ')).run().ok();
    }
    let id = new_task();
    assert_eq!(id.len(), 8);
    stack.xfer(&["cancel", &id[1..]]).run().fails(1);
    assert_has(&mcp.call("read", json!({ "id": id })), "Look");
    mcp.call("send", json!({ "recipient": "bob", "document": "Yours", "reply_to": id }));
    mcp.call("reply", json!({ "id": id, "document": "Seen" }));
    assert_has(&mcp.call("wait", json!({ "ids": [id] })), "Seen");
    assert_has(&mcp.call("receive", json!({ "reply_to": id })), "Seen");
    assert_has(&stack.xfer(&["log", "--reply-to", &id]).run().ok(), "Seen");
    mcp.call("cancel", json!({ "id": new_task() }));
}
