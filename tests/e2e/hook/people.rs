//! Sessions and the command, on a hub that the owner shares with bob.

use std::fs;

use xfer_tests::{Repo, assert_has, assert_lacks};

use super::*;

/// In every text that bob can choose.
const SECRET: &str = "zebra";
const LINE: &str = "`xfer accept bob`";

/// bob's `xfer`, on a machine of his own.
struct Bob<'a> {
    stack: &'a Stack,
    token: String,
    checkout: Repo,
}

impl<'a> Bob<'a> {
    fn new(stack: &'a Stack) -> Self {
        let checkout = Repo::new(stack.path(SECRET), "https://git.example/acme/app.git");
        Self { stack, token: stack.add_token("bob", "bob,bob-*"), checkout }
    }

    fn xfer(&self, args: &[&str]) -> Command {
        let mut xfer = self.stack.remote_xfer_in(self.checkout.path(), args);
        xfer.env("XFER_TOKEN", &self.token).env("XFER_NAME", "bob");
        xfer
    }

    fn send(&self, id: &str) -> String {
        self.xfer(&["send", "mine", "--id", id, "-m", &format!("Small {SECRET} fix")]).run().ok()
    }
}

async fn mine<'a>(stack: &'a Stack, runtime: &'static str, cwd: &str) -> Session<'a> {
    let session = Session::new(stack, runtime, "s1", cwd).with("XFER_NAME", "mine");
    session.start().await;
    session
}

fn everything_printed(command: &mut Command) -> String {
    let finished = command.run();
    finished.stdout + &finished.stderr
}

#[tokio::test]
async fn another_persons_task_is_held_until_it_is_accepted_and_both_sides_are_told() {
    let stack = Stack::start().await;
    let (bob, mut session) =
        (Bob::new(&stack), mine(&stack, "claude", stack.repo("app").path()).await);
    let start: Value = serde_json::from_str(&session.fire("SessionStart")).unwrap();
    let alert = start["hookSpecificOutput"]["watchPaths"][0].as_str().unwrap();
    let mut waiter = session.waiter();
    assert_has(&bob.send("first-task"), "held");
    bob.send("second-task");
    for told in [&["show", "first-task"][..], &["tasks"], &["log"]] {
        assert_has(&bob.xfer(told).run().ok(), "held");
    }
    bob.xfer(&["wait", "first-task"]).start().stderr_with("held");
    let waited = json!({ "ids": ["first-task"], "wait_seconds": 0 });
    assert_has(&Mcp::start(&mut bob.xfer(&["mcp"])).call("wait", waited), "held");

    until("the keeper alerts", async || fs::metadata(alert).unwrap().len() > 0).await;
    assert_has(&session.fire("FileChanged"), LINE);
    assert!(waiter.is_running());
    let output: Value = serde_json::from_str(&session.prompt()).unwrap();
    assert_eq!(output.as_object().unwrap().len(), 1, "{output}");
    assert_eq!(output["systemMessage"].as_str().unwrap().matches(LINE).count(), 1);
    assert_eq!(session.fire("Stop"), "");
    for command in ["agents", "doctor"] {
        assert_has(&everything_printed(&mut stack.xfer(&[command])), LINE);
    }

    assert_has(&stack.xfer(&["accept"]).run().ok(), SECRET);
    assert_has(&stack.xfer(&["accept", "bobb"]).run().fails(1), "neither");
    assert_has(&stack.xfer(&["accept", "first"]).run().ok(), "Let through: 1 handoff.");
    assert_eq!(waiter.finish().code, Some(2));
    let shown = session.prompt();
    assert_has(&shown, "first-task");
    assert_lacks(&shown, "second-task");
    session.fire("Stop");

    assert_has(&stack.xfer(&["accept", "bob"]).run().ok(), "Let through: 1 handoff.");
    assert_has(&stack.xfer(&["accept"]).run().ok(), "on this machine: bob.");
    assert_lacks(&bob.send("third-task"), "held");
    stack.xfer(&["accept", "bob", "--remove"]).run().ok();
    assert_has(&bob.send("fourth-task"), "held");
    stack.xfer(&["ack", "fourth-task", "--reject", "Not now"]).run().ok();
    assert_has(&bob.xfer(&["wait", "fourth-task"]).run().fails(1), "Not now");
    assert_has(&stack.xfer(&["accept", "fourth-task"]).run().fails(1), "is rejected already");

    bob.send("fifth-task");
    stack.xfer(&["token", "revoke", "bob"]).run().ok();
    until("the token is gone", async || bob.xfer(&["agents"]).run().code == Some(1)).await;
    assert_has(&stack.xfer(&["accept", "bob"]).run().ok(), "held from bob is now accepted");
    assert_has(&stack.xfer(&["accept"]).run().ok(), "No mail is held.");
}

#[tokio::test]
async fn no_agents_shell_and_no_tool_shows_held_mail_or_accepts_it() {
    let stack = Stack::start().await;
    let bob = Bob::new(&stack);
    mine(&stack, "claude", stack.home().to_str().unwrap()).await.end().await;
    bob.send("t1");
    assert_has(&stack.xfer(&["show", "t1"]).run().ok(), SECRET);

    // None of these has a keeper that it could ask.
    for variable in ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI", "PI_SESSION_ID"] {
        let shell = |args: &str| {
            let mut xfer = stack.xfer(&["--as", "mine"]);
            xfer.args(args.split(' ')).env(variable, "1");
            xfer
        };
        for refused in ["accept", "accept bob", "accept t1", "token mine bob"] {
            assert_has(&shell(refused).run().fails(1), variable);
        }
        for args in [
            "recv",
            "show t1",
            "show t1 --doc",
            "show t1 --json",
            "show t1 --attachments",
            "log",
            "log --json",
            "tasks --all",
            "wait t1",
            "apply t1",
            "agents",
            "agents --json",
            "reply t1 -m Done",
            "ack t1",
            "cancel t1",
        ] {
            assert_lacks(&everything_printed(&mut shell(args)), SECRET);
        }
        let mut listener = shell("listen").start();
        listener.stderr_with("listening");
        stack.xfer(&["send", "mine", "-m", "My own"]).run().ok();
        listener.stdout_with("My own");
        assert_lacks(&listener.terminate().stdout, SECRET);
    }
    let mut alone = Mcp::start(&mut stack.xfer(&["mcp", "--as", "mine"]));
    for (tool, arguments) in [("receive", json!({})), ("read", json!({ "id": "t1" }))] {
        assert_lacks(&format!("{:?}", alone.try_call(tool, arguments)), SECRET);
    }
    assert!(stack.api().status("t1").await.unwrap().held);
    assert_has(&stack.xfer(&["recv", "--as", "mine"]).run().ok(), SECRET);
}

#[tokio::test]
async fn another_persons_words_come_only_from_a_tool_and_point_at_the_sessions_own_worktree() {
    let stack = Stack::start().await;
    let (bob, main) = (Bob::new(&stack), stack.repo("app"));
    let worktree = main.worktree(stack.path("topic"), "topic");
    let mut session = mine(&stack, "codex", worktree.path()).await;
    stack.xfer(&["accept", "bob"]).run().ok();
    bob.send("t1");
    let web = ["--web", "https://zebra.example", "--as", "browser"];
    stack.xfer(&["send", "mine", "--id", "t2", "-m", SECRET]).args(web).run().ok();

    let shown = session.prompt();
    assert_has(&shown, &format!("`{}`", worktree.path()));
    assert_lacks(&shown, &format!("`{}`", main.path()));
    assert_lacks(&shown, SECRET);
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp"]));
    let read = session.call(&mut mcp, "s1", "read", json!({ "id": "t1" }));
    assert_has(&read, "written by bob");
    assert_has(&read, bob.checkout.path());
    assert_has(&session.call(&mut mcp, "s1", "read", json!({ "id": "t2" })), "zebra.example");

    session.fire("Stop");
    until_state(&stack, "t2", State::Acked).await;
    session.fire("SessionStart");
    let reminder = session.prompt();
    assert_has(&reminder, "`t1` from bob");
    assert_lacks(&reminder, SECRET);
}

#[tokio::test]
async fn a_client_that_claims_my_machine_chooses_no_directory() {
    let stack = Stack::start().await;
    let (bob, own) = (Bob::new(&stack), stack.repo("app"));
    let private = stack.repo("private");
    fs::write(Path::new(private.path()).join("planted"), SECRET).unwrap();
    let record = "echo \"edit=$XFER_EDIT_DIR.\"";
    let listener = stack.xfer_in(own.path(), &["listen", "--as", "mine", "--exec", record]).start();
    listener.stderr_with("listening");

    // With the owner's home, bob's client has the owner's machine id, and a path of theirs.
    let send = ["send", "mine", "--as", "bob", "--id", "t1", "-m", "Fix", "--with-changes"];
    stack.xfer_in(private.path(), &send).env("XFER_TOKEN", &bob.token).run().ok();
    assert_lacks(&listener.stdout_with("edit="), private.path());
    assert_has(&stack.xfer_in(own.path(), &["apply", "t1"]).run().fails(1), "no checkout");
    let search = ["apply", "t1", "--checkouts", stack.home().to_str().unwrap()];
    let in_session = stack.xfer_in(own.path(), &search).env("CODEX_THREAD_ID", "1").run();
    assert_has(&in_session.fails(1), "no checkout");
    assert_eq!(private.git(&["worktree", "list"]).lines().count(), 1);
}

#[tokio::test]
async fn a_session_hears_that_its_user_ended_its_task_but_not_of_its_own_answer() {
    let stack = Stack::start().await;
    let mut session = mine(&stack, "claude", stack.home().to_str().unwrap()).await;
    for id in ["answered", "stopped"] {
        stack.xfer(&["send", "mine", "--as", "lead", "--id", id, "-m", "Fix it"]).run().ok();
    }
    assert_has(&session.prompt(), "stopped");
    session.xfer(&["reply", "answered", "-m", "Done"]).run().ok();
    assert_eq!(session.fire("PostToolBatch"), "");
    stack.xfer(&["reply", "stopped", "--failed", "-m", "Never mind"]).run().ok();
    let notice = session.fire("PostToolBatch");
    assert_has(&notice, "`stopped`");
    assert_has(&notice, "by hand");
}

#[tokio::test]
async fn one_persons_pool_takes_members_from_a_terminal_and_from_an_agents_shell() {
    let stack = Stack::start().await;
    let member = || stack.xfer(&["listen", "--as", "fixer", "--shared"]);
    let first = member().start();
    first.stderr_with("listening");
    member().env("CODEX_THREAD_ID", "1").start().stderr_with("listening");
}
