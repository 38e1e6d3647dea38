//! `xfer listen --shared --reply`, left to itself while things go wrong.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use xfer_proto::v1::*;
use xfer_tests::{Process, Run, Stack, api::*, assert_has, assert_lacks, eventually, until};

use crate::handlers::{read, until_outcome};

fn member(stack: &Stack, dir: &str, handler: &str) -> Process {
    let dir = stack.path(dir).join("app");
    fs::create_dir_all(&dir).unwrap();
    let listen = ["listen", "--as", "fixer", "--shared", "--reply", "--exec", handler];
    let listener = stack.xfer_in(dir, &listen).start();
    listener.stderr_with("listening");
    listener
}

async fn send_jobs(stack: &Stack, count: usize) -> Vec<String> {
    let ids: Vec<_> = (0..count).map(|number| format!("j{number}")).collect();
    stack.api().send_all(ids.iter().map(|id| task(id, "fixer"))).await;
    ids
}

async fn until_paused(stack: &Stack, members: usize) {
    let api = stack.api();
    until("they pause", async || api.agent("fixer").await.unwrap().paused.len() == members).await;
}

async fn answers(stack: &Stack, task: &str) -> Vec<HandoffStatus> {
    stack.api().history(ListHandoffsRequest { reply_to: task.into(), ..Default::default() }).await
}

#[tokio::test]
async fn a_member_at_its_usage_limit_pauses_and_fails_no_job() {
    let stack = Stack::start().await;
    let _limited = member(&stack, "limited", "echo 'Usage limit reached'; exit 75");
    let jobs = send_jobs(&stack, 10).await;
    let listed = eventually("the pause is shown", async || {
        Some(stack.xfer(&["agents"]).run().stderr).filter(|said| said.contains("is paused for"))
    });
    let listed = listed.await;
    assert_has(&listed, stack.path("limited").to_str().unwrap());
    assert_has(&listed, "exit status: 75: Usage limit reached");
    let status = eventually("it is in the status", async || {
        Some(stack.xfer(&["status"]).run().ok()).filter(|said| said.contains("paused for another"))
    });
    let status = status.await;
    for part in [", until 20", "limited/app\n", "Usage limit reached\n", "log: ~/run-logs/j0.log\n"]
    {
        assert_has(&status, part);
    }
    let _healthy = member(&stack, "healthy", "echo Fixed");
    for job in jobs {
        until_outcome(&stack, &job, Outcome::Done).await;
    }
}

#[tokio::test]
async fn a_backlog_waits_while_every_run_fails() {
    let stack = Stack::start().await;
    let handler = r#"[ -e "$XFER_HOME/back" ] && echo Fixed"#;
    let _members = ["one", "two"].map(|dir| member(&stack, dir, handler));
    let jobs = send_jobs(&stack, 4).await;
    until_paused(&stack, 2).await;
    assert_eq!(stack.api().agent("fixer").await.unwrap().waiting, 4);
    fs::write(stack.path("back"), "").unwrap();
    for job in jobs {
        until_outcome(&stack, &job, Outcome::Done).await;
    }
}

#[tokio::test]
async fn a_lone_listener_runs_a_job_again_after_exit_75_without_using_a_try() {
    let stack = Stack::start().await;
    let handler = "echo $XFER_ID $XFER_KIND >> runs; [ -e seen ] || { touch seen; exit 75; }";
    let bob = stack.xfer(&["listen", "--as", "fixer", "--tries", "1", "--exec", handler]).start();
    bob.stderr_with("listening");
    send_jobs(&stack, 2).await;
    until_outcome(&stack, "j1", Outcome::Done).await;
    assert_eq!(read(&stack, "runs"), "j0 task\nj0 task\nj1 task\n");
}

#[tokio::test]
async fn a_member_whose_directory_is_deleted_exits_and_the_mail_stays() {
    let stack = Stack::start().await;
    let mut homeless = member(&stack, "gone", r#"cd "$XFER_EDIT_DIR""#);
    fs::remove_dir(stack.path("gone/app")).unwrap();
    let jobs = send_jobs(&stack, 2).await;
    assert_has(&homeless.finish().fails(1), "directory is gone, so the mail stays");
    assert_eq!(stack.api().agent("fixer").await.unwrap().waiting as usize, jobs.len());
}

#[tokio::test]
async fn a_job_that_names_a_missing_tool_fails_and_the_pool_lives() {
    let stack = Stack::start().await;
    let handler = r#"tail -n 1 "$XFER_DOC" | sh"#;
    let mut members = ["one", "two"].map(|dir| member(&stack, dir, handler));
    let send = |script| stack.xfer(&["send", "fixer", "-m", script, "--wait", "reply"]).run();
    assert_has(&send("no-such-tool").fails(1), "no-such-tool");
    assert_eq!(send("echo Fine").ok(), "Fine\n");
    assert!(members.iter_mut().all(Process::is_running));

    drop(members);
    stack.api().register("other").await;
    stack.api().send(task("t1", "other")).await.unwrap();
    let misspelt = ["listen", "--as", "other", "--shared", "--exec", "my-agnet --fast"];
    assert_has(&stack.xfer(&misspelt).run().fails(1), "so the mail stays");
}

#[tokio::test]
async fn the_sender_gets_the_end_of_both_outputs_and_the_log_has_them_whole() {
    let stack = Stack::start().await;
    let handler = "seq 5000; echo 'Credit balance is too low'; seq 9000 >&2; exit 1";
    let listen = ["listen", "--as", "fixer", "--reply", "--tries", "1", "--exec", handler];
    let bob = stack.xfer(&listen).start();
    bob.stderr_with("listening");
    send_jobs(&stack, 1).await;
    let reason = until_outcome(&stack, "j0", Outcome::Failed).await.reject_reason;
    assert_has(&reason, "8999 9000 | ");
    assert!(reason.ends_with("5000 Credit balance is too low"), "{reason}");
    assert_has(&stack.xfer(&["show", "j0"]).run().ok(), "run-logs/j0.log");
    let log = read(&stack, "run-logs/j0.log");
    assert_eq!(log.lines().count(), 1 + 5001 + 9000 + 1);
    assert!(log.ends_with("it ended with exit status: 1]\n"));
}

#[tokio::test]
async fn a_worker_reads_the_task_from_its_input_and_a_note_starts_no_run() {
    let stack = Stack::start().await;
    let _member = member(&stack, "one", r#"echo $XFER_ID >> "$XFER_HOME/started"; cat"#);
    let send = ["send", "fixer", "-m", "Title\n\nThe details", "--id", "t1", "--wait", "reply"];
    let input = stack.xfer(&send).run().ok();
    assert!(input.ends_with("Title\n\nThe details\n"), "{input}");
    assert_has(&input, "Your output is sent as the answer, so send no reply yourself");
    assert_lacks(&input, "then send one reply");

    let answer = answers(&stack, "t1").await.remove(0).handoff.unwrap().id;
    stack.xfer(&["reply", &answer, "-m", "Thanks!", "--wait", "acked"]).run().ok();
    assert_eq!(read(&stack, "started"), "t1\n");
}

#[tokio::test]
async fn a_question_leaves_its_task_open_and_its_answer_or_refusal_carries_it_on() {
    let stack = Stack::start().await;
    let handler = r#"case $XFER_KIND in
        task) xfer reply $XFER_ID --task --id q-$XFER_ID -m 'Which colour?' ;;
        *) echo "For $XFER_TASK:"; cat ;; esac"#;
    let _member = member(&stack, "one", handler);
    for id in ["t1", "t2"] {
        stack.xfer(&["send", "fixer", "-m", "Paint the shed", "--id", id]).run().ok();
        until_outcome(&stack, id, Outcome::Working).await;
    }
    stack.xfer(&["reply", "q-t1", "-m", "Green"]).run().ok();
    until_outcome(&stack, "t1", Outcome::Done).await;
    let answer = stack.xfer(&["wait", "t1"]).run().ok();
    for part in ["For t1:", "Green", "Paint the shed", "Which colour?"] {
        assert_has(&answer, part);
    }

    stack.xfer(&["ack", "q-t2", "--reject", "No idea"]).run().ok();
    assert_has(&stack.xfer(&["wait", "t2"]).run().stdout, "got no answer: No idea");
    assert_eq!(stack.api().status("t2").await.unwrap().outcome(), Outcome::Failed);
}

#[tokio::test]
async fn an_answer_waits_for_the_hub_even_through_a_restart_of_its_listener() {
    let wait = r#"echo $XFER_ID >> "$XFER_HOME/started"; until [ -e go ]; do sleep 0.02; done"#;
    for replies_itself in [false, true] {
        let mut stack = Stack::start().await;
        let end = if replies_itself { "xfer reply $XFER_ID -m Fixed" } else { "echo Fixed" };
        let handler = format!("{wait}; {end}");
        let mut listener = member(&stack, "one", &handler);
        stack.xfer(&["send", "fixer", "-m", "Text", "--id", "t1"]).run().ok();
        until("it runs", async || read(&stack, "started") == "t1\n").await;
        stack.sender.process.kill();
        stack.receiver.process.kill();
        fs::write(stack.path("one/app/go"), "").unwrap();
        if replies_itself {
            until("its reply waits", async || read(&stack, "run-logs/t1.log").contains("trying"))
                .await;
        } else {
            until("the answer is saved", async || saved_answers(&stack) == 1).await;
            listener.kill();
        }
        stack.receiver.restart();
        stack.sender.restart();
        let _successor = (!replies_itself).then(|| member(&stack, "one", &handler));
        assert_eq!(stack.xfer(&["wait", "t1"]).run().ok().trim_end(), "Fixed");
        until("nothing is left to send", async || saved_answers(&stack) == 0).await;
        assert_eq!((answers(&stack, "t1").await.len(), &*read(&stack, "started")), (1, "t1\n"));
    }
}

fn saved_answers(stack: &Stack) -> usize {
    let listed = |dir| fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    listed(stack.path("listeners"))
        .flat_map(listed)
        .filter(|file| file.ends_with("t1.json"))
        .count()
}

#[tokio::test]
async fn a_member_that_is_killed_with_its_supervisor_does_not_run_beside_its_old_handler() {
    let stack = Stack::start().await;
    let handler = r#"cd "$XFER_HOME"; echo start >> events; echo $PPID > supervisor
        until [ -e go ]; do sleep 0.02; done; echo end >> events"#;
    let mut first = member(&stack, "one", handler);
    send_jobs(&stack, 1).await;
    let supervisor = eventually("it runs", async || read(&stack, "supervisor").trim().parse().ok());
    let supervisor = Pid::from_raw(supervisor.await).unwrap();
    // Stopped first, so that neither lives to clean up after the other.
    first.signal(Signal::STOP);
    kill_process(supervisor, Signal::KILL).unwrap();
    first.signal(Signal::KILL);
    until("it has gone", async || !first.is_running()).await;

    let second = member(&stack, "one", handler);
    second.stderr_with("waiting for the handler of an earlier listener");
    fs::write(stack.path("go"), "").unwrap();
    until_outcome(&stack, "j0", Outcome::Done).await;
    assert_eq!(read(&stack, "events"), "start\nend\nstart\nend\n");
}

#[tokio::test]
#[ignore = "needs the last release's programs in XFER_RELEASED_BIN_DIR; .ci/run builds them"]
async fn a_listener_from_the_last_release_goes_on_after_its_program_is_replaced() {
    let stack = Stack::start().await;
    let installed = stack.path("installed");
    fs::copy(xfer_tests::released("xfer", stack.home()).get_program(), &installed).unwrap();
    let mut listen = xfer_tests::program(installed.to_str().unwrap(), stack.home());
    let handler = "[ $XFER_ID = j0 ] && echo Fixed";
    let old = listen.args(["listen", "--as", "fixer", "--tries", "1", "--exec", handler]).start();
    old.stderr_with("listening");
    fs::remove_file(&installed).unwrap();
    std::os::unix::fs::symlink(stack.xfer(&[]).get_program(), &installed).unwrap();
    send_jobs(&stack, 2).await;
    until_outcome(&stack, "j0", Outcome::Done).await;
    assert_has(&until_outcome(&stack, "j1", Outcome::Failed).await.reject_reason, "exit status: 1");
}
