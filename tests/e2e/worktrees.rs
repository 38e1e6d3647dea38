//! `xfer listen --worktree`: each thread runs apart from the others, and its changes go back.

use std::fs;

use xfer_proto::v1::*;
use xfer_tests::{Process, Repo, Run, Stack, assert_has};

use crate::{
    changes::{read, two_machines, write},
    handlers::until_outcome,
};

/// Runs the last line of the document.
const HANDLER: &str = r#"tail -n 1 "$XFER_DOC" | sh"#;
const LISTEN: [&str; 8] =
    ["listen", "--as", "dev", "--shared", "--worktree", "--reply", "--exec", HANDLER];

fn member(stack: &Stack, checkout: &Repo, flags: &[&str]) -> Process {
    let listener = stack.xfer_in(&checkout.0, &LISTEN).args(flags).start();
    listener.stderr_with("listening");
    listener
}

/// Runs `xfer` on the laptop.
fn on(stack: &Stack, laptop: &Repo, args: &[&str]) -> String {
    stack.remote_xfer_in(&laptop.0, args).run().ok()
}

/// The last reply to `task`, once the pool has finished with it.
async fn answer(stack: &Stack, task: &str) -> Handoff {
    until_outcome(stack, task, Outcome::Done).await;
    let filter = ListHandoffsRequest { reply_to: task.into(), ..Default::default() };
    stack.api().history(filter).await.remove(0).handoff.unwrap()
}

async fn until_worktrees(checkout: &Repo, count: usize) {
    let listed = || checkout.git(&["worktree", "list"]).lines().count() - 1;
    xfer_tests::until("the worktrees are removed", async || listed() == count).await;
}

#[tokio::test]
async fn each_job_starts_from_the_senders_state_and_sends_back_only_its_own_changes() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let dev = dev.committed();
    let _member = member(&stack, &dev, &[]);
    on(&stack, &laptop, &["send", "dev", "--id", "t1", "-m", "git rev-parse HEAD > first"]);
    on(&stack, &laptop, &["send", "dev", "--id", "t2", "-m", "echo Looks fine"]);
    write(&laptop, "modified", "from the laptop");
    on(
        &stack,
        &laptop,
        &["send", "dev", "--id", "t3", "--with-changes", "-m", "cp modified third"],
    );

    assert_eq!(answer(&stack, "t2").await.changes, None);
    for (task, file) in [("t3", "third"), ("t1", "first")] {
        let id = answer(&stack, task).await.id;
        assert_has(&on(&stack, &laptop, &["apply", &id, "--here"]), &format!("1 file: {file}\n"));
    }
    assert_eq!(read(&laptop, "first").trim_ascii(), laptop.git(&["rev-parse", "HEAD"]).as_bytes());
    assert_eq!(read(&laptop, "third"), b"from the laptop");
    until_worktrees(&dev, 0).await;
    assert_eq!(dev.git(&["status", "--porcelain"]) + &dev.git(&["branch"]), "* main");
}

#[tokio::test]
async fn a_later_round_starts_from_the_last_answer_on_any_member() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let other = Repo(stack.path("other/app"));
    Repo(stack.path("origin")).git(&["clone", ".", other.path()]);
    let mut last = String::new();
    for (round, checkout) in [("1", &dev), ("2", &dev), ("3", &other), ("4", &dev)] {
        let mut listener = member(&stack, checkout, &[]);
        let (id, script) = (format!("t{round}"), format!("echo {round} >> rounds"));
        let start: &[&str] = match round {
            "1" => &["send", "dev"],
            "4" => &["reply", &last, "--task", "--with-changes"],
            _ => &["reply", &last, "--task"],
        };
        write(&laptop, "other", round);
        on(&stack, &laptop, &[start, &["--id", &id, "-m", &script]].concat());
        last = answer(&stack, &id).await.id;
        until_worktrees(checkout, 0).await;
        listener.terminate().ok();
        if round == "2" {
            on(&stack, &laptop, &["apply", &last, "--here"]);
        }
    }
    on(&stack, &laptop, &["apply", &last, "--here"]);
    assert_eq!(
        (read(&laptop, "rounds"), read(&laptop, "other")),
        (b"1\n2\n3\n4\n".into(), b"4".into())
    );

    // Without the last answer's files, a member that never had them must not start afresh.
    stack.sql("DELETE FROM chunks").await;
    fs::remove_dir_all(stack.path("docs")).unwrap();
    let _member = member(&stack, &other, &["--tries", "1"]);
    on(&stack, &laptop, &["reply", &last, "--task", "--id", "t5", "-m", "true"]);
    let reason = until_outcome(&stack, "t5", Outcome::Failed).await.reject_reason;
    assert_has(&reason, &format!("cannot fetch the changes of {last}"));
}

#[tokio::test]
async fn a_try_starts_afresh_a_question_keeps_its_work_and_a_failed_job_its_worktree() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let _member = member(&stack, &dev, &["--tries", "2"]);
    let flaky = r#"echo more >> modified; [ -e "$XFER_HOME/tried" ] && exit 0; touch litter "$XFER_HOME/tried"; git add . && git -c user.name=a -c user.email=a@b.example commit -qm Half; touch more-litter; exit 1"#;
    let asking = "echo half > work; xfer reply $XFER_ID --task --id q -m 'Go on?'";
    for (id, script) in [("flaky", flaky), ("asking", asking), ("bad", "touch clue; false")] {
        on(&stack, &laptop, &["send", "dev", "--id", id, "-m", script]);
    }
    until_outcome(&stack, "bad", Outcome::Failed).await;
    on(&stack, &laptop, &["reply", "q", "-m", "echo whole >> work"]);
    for task in ["flaky", "asking"] {
        let id = answer(&stack, task).await.id;
        assert_has(&on(&stack, &laptop, &["apply", &id, "--here"]), "Merged 1 file");
    }
    assert_eq!(read(&laptop, "modified"), b"modifiedmore\n");
    assert_eq!(read(&laptop, "work"), b"half\nwhole\n");
    until_worktrees(&dev, 1).await;
    assert!(dev.0.join(".xfer-worktrees/app-xfer-bad/clue").exists());
}

#[tokio::test]
async fn a_job_whose_commit_is_missing_fails_with_what_to_fetch_and_the_member_goes_on() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let (_member, laptop) = (member(&stack, &dev, &[]), laptop.committed());
    on(&stack, &laptop, &["send", "dev", "--id", "t1", "-m", "true"]);
    on(&stack, &laptop, &["send", "dev", "--id", "t2", "-m", "true", "--with-changes"]);
    let reason = until_outcome(&stack, "t1", Outcome::Failed).await.reject_reason;
    assert_has(&reason, &laptop.git(&["rev-parse", "HEAD"]));
    assert_has(&reason, &format!("`git -C {} fetch --all`", dev.path()));
    answer(&stack, "t2").await;
    assert_has(&stack.xfer(&LISTEN).run().fails(1), "--worktree needs a git checkout");
}

#[tokio::test]
async fn a_worktree_that_somebody_else_made_is_neither_reset_nor_removed() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let script = "[ -e tried ] || { touch tried; exit 1; }";
    on(&stack, &laptop, &["send", "dev", "--id", "t1", "--with-changes", "-m", script]);
    stack.xfer_in(&dev.0, &["apply", "t1"]).run().ok();
    let mut listener = member(&stack, &dev, &["--tries", "2"]);
    answer(&stack, "t1").await;
    listener.terminate().ok();
    assert!(dev.0.join(".xfer-worktrees/app-xfer-t1/tried").exists());
}

#[tokio::test]
async fn a_round_that_said_it_had_failed_adds_nothing_to_the_next() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let _member = member(&stack, &dev, &[]);
    let failing = "touch bad; xfer reply t1 --failed -m No --id no";
    on(&stack, &laptop, &["send", "dev", "--id", "t1", "-m", failing]);
    until_outcome(&stack, "t1", Outcome::Failed).await;
    on(&stack, &laptop, &["reply", "no", "--task", "--id", "t2", "-m", "touch good"]);
    let id = answer(&stack, "t2").await.id;
    assert_eq!(on(&stack, &laptop, &["apply", &id, "--here"]), "Merged 1 file: good\n");
}
