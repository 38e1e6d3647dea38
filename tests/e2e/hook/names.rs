//! Which session has which name.

use std::fs;

use xfer_tests::{api::*, assert_has, assert_lacks};

use super::*;

#[tokio::test]
async fn an_ended_sessions_mail_goes_to_the_next_to_start_and_not_to_one_that_runs() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    let [first, second, mut third] =
        ["s1", "s2", "s3"].map(|id| Session::new(&stack, "claude", id, &app.0));
    let name = first.start().await;
    assert_eq!(name, stack.xfer_in(&app.0, &["name"]).run().ok().trim());
    assert_eq!(
        [second.start().await, third.start().await],
        [format!("{name}-2"), format!("{name}-3")]
    );
    first.end().await;
    second.end().await;

    api.send(task("t1", &format!("{name}-2"))).await.unwrap();
    assert_lacks(&third.prompt(), "t1");
    let mut next = Session::new(&stack, "codex", "s4", &app.0);
    next.start().await;
    assert_has(&next.prompt(), "Task t1");
}

#[tokio::test]
async fn a_resumed_session_has_its_name_again_or_is_told_of_another() {
    let stack = Stack::start().await;
    let app = stack.repo("app");
    let session = |id| Session::new(&stack, "claude", id, &app.0);
    let (first, second) = (session("s1"), session("s2"));
    let names = [first.start().await, second.start().await];
    first.end().await;
    second.end().await;

    let second = session("s2");
    assert_eq!(second.start().await, names[1]);
    let (newcomer, mut first) = (session("s3"), session("s1"));
    assert_eq!(newcomer.start().await, names[0]);
    first.start().await;
    assert_has(&first.prompt(), &format!("name is {0}-3, not {0}.", names[0]));
}

#[tokio::test]
async fn the_name_that_codexs_daemon_inherited_is_only_its_first_sessions() {
    let stack = Stack::start().await;
    let session = |id| Session::new(&stack, "codex", id, stack.home()).with("XFER_NAME", "first");
    let first = session("s1");
    assert_eq!(first.start().await, "first");
    first.end().await;
    stack.api().send(task("t1", "first")).await.unwrap();
    let mut second = session("s2");
    assert_ne!(second.start().await, "first");
    assert_lacks(&second.prompt(), "t1");
    assert_eq!(session("s1").start().await, "first");
}

#[tokio::test]
async fn a_session_that_resumes_another_conversation_takes_its_name() {
    let stack = Stack::start().await;
    let earlier = Session::new(&stack, "claude", "s1", stack.home());
    earlier.start().await;
    earlier.xfer(&["name", "reviewer"]).run().ok();
    earlier.end().await;
    let mut session = Session::new(&stack, "claude", "s2", stack.home());
    assert_ne!(session.start().await, "reviewer");
    session.id = "s1".into();
    assert_eq!(session.start().await, "reviewer");
}

#[tokio::test]
async fn a_session_keeps_its_mail_when_its_folder_is_renamed() {
    let stack = Stack::start().await;
    let app = xfer_tests::Repo::init(stack.path("app"), &[]);
    let before = Session::new(&stack, "claude", "s1", &app.0);
    let name = before.start().await;
    before.end().await;
    stack.api().send(task("t1", &name)).await.unwrap();

    fs::rename(&app.0, stack.path("shop")).unwrap();
    let mut resumed = Session::new(&stack, "claude", "s1", stack.path("shop"));
    assert_eq!(resumed.start().await, name);
    assert_has(&resumed.prompt(), "Task t1");
}

#[tokio::test]
async fn name_renames_a_session_without_open_tasks_and_elsewhere_the_checkout() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    stack.xfer_in(&app.0, &["name", "lead"]).run().ok();
    let session = |id| Session::new(&stack, "claude", id, &app.0);
    let (first, mut second) = (session("s1"), session("s2"));
    assert_eq!([first.start().await, second.start().await], ["lead", "lead-2"]);

    assert_has(&second.xfer(&["name", "lead"]).run().fails(1), "belongs to another agent");
    second.xfer(&["name", "tester"]).run().ok();
    assert_eq!([first.name(), second.name()], ["lead", "tester"]);
    assert!(!api.agent("lead-2").await.unwrap().online);

    api.send(task("t1", "tester")).await.unwrap();
    assert_has(&second.prompt(), "Task t1");
    assert_has(&second.xfer(&["name", "other"]).run().fails(1), "open tasks");
}

#[tokio::test]
async fn a_sessions_shell_answers_and_acks_only_its_own_mail_unless_it_gives_another_name() {
    let stack = Stack::with_agents(&["carol"]).await;
    let bob = Session::bob(&stack).await;
    bob.xfer(&["send", "carol", "-m", "Go", "--id", "t1"]).run().ok();
    for args in [&["reply", "t1", "-m", "Done"][..], &["ack", "t1"]] {
        assert_has(&bob.xfer(args).run().fails(1), "was sent to carol, not to you");
    }
    assert_eq!(stack.api().state("t1").await, State::Queued);
    bob.xfer(&["reply", "t1", "-m", "Done", "--as", "carol"]).run().ok();
}

#[tokio::test]
async fn a_one_shot_takes_mail_only_under_a_given_name_that_is_free() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    let one_shot =
        |id| Session::new(&stack, "claude", id, &app.0).with("CLAUDE_CODE_SESSION_ATTENDED", 0);
    let mut unnamed = one_shot("s1");
    let name = unnamed.name();
    api.register(&name).await;
    api.send(task("t1", &name)).await.unwrap();
    assert_eq!(unnamed.fire("SessionStart") + &unnamed.prompt() + &unnamed.fire("Stop"), "");
    unnamed.waiter().finish().quiet();
    assert_has(&unnamed.xfer(&["recv"]).run().fails(1), "one-shot");
    assert_has(&unnamed.prompt(), "Task t1");

    let bob = Session::bob(&stack).await;
    api.send(task("t2", "bob")).await.unwrap();
    assert_eq!(one_shot("s2").with("XFER_NAME", "bob").prompt(), "");
    api.cancel("t2").await.unwrap();
    bob.end().await;
    let mut named = one_shot("s3").with("XFER_NAME", "bob");
    named.start().await;
    api.send(task("t3", "bob")).await.unwrap();
    assert_has(&named.prompt(), "Task t3");
}

#[tokio::test]
async fn a_session_that_enters_a_worktree_has_moved_but_one_that_is_sent_there_is_a_guest() {
    let stack = Stack::start().await;
    let lead = stack.repo("app");
    let [own, next] = ["own", "next"].map(|name| lead.worktree(stack.path(name), name));
    let mut worker = Session::new(&stack, "claude", "s1", &own.0);
    let name = worker.start().await;
    let send = |flags: &[&str]| {
        stack.xfer_in(&lead.0, &["send", &name, "-m", "Go"]).args(flags).run().ok()
    };
    let edit_dir = |worker: &Session| {
        send(&["--own-checkout"]);
        worker.xfer(&["recv", "--json"]).run().json()["editDir"].as_str().unwrap().to_owned()
    };

    send(&[]);
    assert_has(&worker.prompt(), lead.path());
    worker.cwd = lead.0.clone();
    worker.fire("PostToolBatch");
    assert_eq!((worker.name(), edit_dir(&worker)), (name.clone(), own.path().to_owned()));
    worker.cwd = next.0.clone();
    worker.fire("PostToolBatch");
    assert_eq!((worker.name(), edit_dir(&worker)), (name.clone(), next.path().to_owned()));
}
