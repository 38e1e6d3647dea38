//! A checkout's unpushed work goes to another machine, and comes back.

use std::{fs, os::unix::fs::PermissionsExt};

use xfer_tests::{Repo, Run, Stack, assert_has, assert_lacks};

const ORIGIN: &str = "https://git.example/acme/app.git";

/// The laptop's clone and the dev box's. The laptop's commands are the remote ones.
pub(crate) async fn two_machines(stack: &Stack) -> [Repo; 2] {
    stack.api().register("dev").await;
    let origin = Repo::init(stack.path("origin"), &[]);
    for name in ["modified", "staged", "deleted", "renamed", "script", "other"] {
        write(&origin, name, name);
    }
    write(&origin, ".gitignore", ".env\n");
    let origin = origin.committed();
    ["laptop/app", "dev/src/app"].map(|dir| {
        let clone = Repo(stack.path(dir));
        origin.git(&["clone", ".", clone.path()]);
        clone.git(&["remote", "set-url", "origin", ORIGIN]);
        clone
    })
}

pub(crate) fn write(repo: &Repo, name: &str, contents: impl AsRef<[u8]>) {
    fs::write(repo.0.join(name), contents).unwrap();
}

pub(crate) fn read(repo: &Repo, name: &str) -> Vec<u8> {
    fs::read(repo.0.join(name)).unwrap()
}

pub(crate) fn state(repo: &Repo) -> [String; 3] {
    [&["log", "--format=%H"][..], &["status", "--porcelain=v2"], &["diff", "--binary"]]
        .map(|args| repo.git(args))
}

#[tokio::test]
async fn work_goes_to_the_dev_box_and_comes_back_to_a_laptop_that_moved_on() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let laptop = laptop.committed().committed();
    write(&laptop, "staged", "in the index");
    laptop.git(&["add", "staged"]);
    laptop.git(&["mv", "renamed", "new name"]);
    for name in ["modified", "staged", "new", ".env"] {
        write(&laptop, name, "from the laptop");
    }
    write(&laptop, "binary", [0, 159, 255, 13, 10]);
    fs::remove_file(laptop.0.join("deleted")).unwrap();
    fs::set_permissions(laptop.0.join("script"), PermissionsExt::from_mode(0o755)).unwrap();
    let sent = state(&laptop);

    let send = ["send", "dev", "-m", "Finish it", "--with-changes", "--id", "t1"];
    let said = stack.remote_xfer_in(&laptop.0, &send).run().ok();
    assert_has(&said, "Packed 2 unpushed commits and 8 uncommitted files.");
    assert_has(&said, "Untracked: binary\n  Untracked: new\n");
    assert_lacks(&said, ".env");
    let again = stack.remote_xfer_in(&laptop.0, &send).arg("--json").run().json();
    assert_eq!(again["accepted"]["duplicate"], true);
    assert_eq!(state(&laptop), sent);

    let envelope = stack.xfer_in(&dev.0, &["recv", "--as", "dev", "--json"]).run().json();
    assert_eq!(envelope.get("editDir"), None);
    let text = envelope["text"].as_str().unwrap();
    assert_has(text, &format!("`xfer apply t1` in `{}`", dev.path()));
    assert_lacks(text, "did not travel");
    let worktree = Repo(stack.path("dev/src/app/.xfer-worktrees/app-xfer-t1"));
    assert_eq!(
        stack.xfer_in(&dev.0, &["apply", "t1"]).run().ok(),
        format!("{}\n", worktree.path())
    );
    assert_eq!(state(&worktree), sent);
    assert_eq!(read(&worktree, "binary"), read(&laptop, "binary"));
    assert!(!worktree.0.join(".env").exists());
    assert_eq!(dev.git(&["status", "--porcelain"]), "");

    write(&worktree, "modified", "from the dev box");
    let worktree = worktree.committed();
    write(&worktree, "new", "from the dev box");
    write(&worktree, ".env", "from the dev box");
    write(&laptop, "other", "meanwhile");
    stack
        .xfer_in(&worktree.0, &["reply", "t1", "-m", "Done", "--with-changes", "--id", "r1"])
        .run()
        .ok();

    assert_has(&stack.remote_xfer_in(&laptop.0, &["recv"]).run().ok(), "`xfer apply r1 --here`");
    let merged =
        stack.remote_xfer_in(laptop.0.join("services"), &["apply", "r1", "--here"]).run().ok();
    assert_has(&merged, "Merged 3 files: modified, new, services/api/version");
    assert_eq!(state(&laptop)[0], state(&worktree)[0]);
    assert_eq!(laptop.git(&["status", "--porcelain"]), " M new\n M other");
    assert_eq!(
        ["modified", "new", "other", ".env"].map(|name| read(&laptop, name)),
        ["from the dev box", "from the dev box", "meanwhile", "from the laptop"].map(str::as_bytes)
    );
}

#[tokio::test]
async fn apply_finds_the_checkout_and_a_later_envelope_names_the_worktree() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    write(&laptop, "new", "Text");
    let send = ["send", "dev", "-m", "Finish it", "--with-changes", "--id", "t1"];
    stack.remote_xfer_in(laptop.0.join("services"), &send).run().ok();

    let elsewhere = stack.repo("blog");
    let error = stack.xfer_in(&elsewhere.0, &["apply", "t1"]).run().fails(1);
    assert_has(&error, "no checkout of git.example/acme/app is known here");
    let apply =
        || stack.xfer_in(&elsewhere.0, &["apply", "t1", "--checkouts", "../dev"]).run().ok();
    let path = apply();
    assert_eq!(apply(), path);

    let envelope = stack.xfer_in(&dev.0, &["recv", "--as", "dev", "--json"]).run().json();
    assert_eq!(envelope["editDir"], format!("{}/services", path.trim_end()));
}

#[tokio::test]
async fn a_handler_applies_works_and_replies_to_a_sender_that_waits() {
    let stack = Stack::start().await;
    let [laptop, _] = two_machines(&stack).await;
    let handler = r#"dir=${XFER_EDIT_DIR:-$(xfer apply "$XFER_ID")} && cd "$dir" &&
        echo two >>new && xfer reply "$XFER_ID" -m Done --with-changes --id r1"#;
    let _listener =
        stack.xfer(&["listen", "--as", "dev", "--checkouts", "dev", "--exec", handler]).start();
    write(&laptop, "new", "one\n");
    let send = ["send", "dev", "-m", "Go on", "--with-changes", "--wait", "reply"];
    let waited = stack.remote_xfer_in(&laptop.0, &send).run();
    assert_has(&waited.stderr, "`xfer apply r1 --here` merges its changes");
    assert_eq!(waited.ok().trim_end(), "Done");
    stack.remote_xfer_in(&laptop.0, &["apply", "r1", "--here"]).run().ok();
    assert_eq!(read(&laptop, "new"), b"one\ntwo\n");
}

#[tokio::test]
async fn what_has_no_changes_says_so() {
    let stack = Stack::start().await;
    stack.api().register("dev").await;
    let send = ["send", "dev", "-m", "Text", "--id", "t1"];
    assert_has(&stack.xfer(&send).arg("--with-changes").run().fails(1), "is not in a git checkout");
    stack.xfer(&send).run().ok();
    assert_has(&stack.xfer(&["apply", "t1"]).run().fails(1), "t1 came with no changes");
}

#[tokio::test]
async fn three_rounds_stay_in_one_worktree_which_is_pruned_at_the_end() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let lead =
        |line: &str| stack.remote_xfer_in(&laptop.0, &line.split(' ').collect::<Vec<_>>()).run();
    let worker = |repo: &Repo, line: &str| {
        stack.xfer_in(&repo.0, &line.split(' ').collect::<Vec<_>>()).env("XFER_NAME", "dev").run()
    };
    write(&laptop, "new", "lead 1");
    write(&laptop, ".env.local", "KEY=made-up");
    let shown = lead("send dev --with-changes --dry-run").ok();
    assert_has(&shown, "Untracked: new\n  Not carried: what usually holds a secret");
    assert_eq!(stack.api().history(Default::default()).await, []);
    lead("send dev -m One --with-changes --id t1").ok();
    let worktree = Repo(worker(&dev, "apply t1").ok().trim_end().into());
    assert_has(&worker(&dev, "prune").ok(), "since the task t1 is still open");

    for round in 1..=3 {
        assert_eq!(worker(&dev, &format!("apply t{round}")).ok().trim_end(), worktree.path());
        assert_eq!(read(&worktree, "new"), format!("lead {round}").as_bytes());
        write(&worktree, "new", format!("dev {round}"));
        let reply = format!("reply t{round} -m Done --with-changes --id r{round}");
        let wrong_place = worker(&dev, &reply).fails(1);
        assert_has(&wrong_place, &format!("this thread's work is in {}", worktree.path()));
        assert_has(
            &worker(&worktree, &reply).ok(),
            &format!("the task t{round}, which is now done"),
        );

        lead(&format!("apply r{round} --here")).ok();
        assert_eq!(read(&laptop, "new"), format!("dev {round}").as_bytes());
        if round < 3 {
            write(&laptop, "new", format!("lead {}", round + 1));
            lead(&format!("reply r{round} -m Again --task --with-changes --id t{}", round + 1))
                .ok();
        }
    }
    assert_has(&lead("reply r3 -m Again?").ok(), "no answer will come. To ask for one");
    write(&worktree, "afterthought", "dev");
    assert_has(&worker(&dev, "prune").ok(), "work that was not sent: afterthought.");
    fs::remove_file(worktree.0.join("afterthought")).unwrap();
    assert_has(&stack.xfer(&["prune"]).run().ok(), &format!("Removed {}.", worktree.path()));
    assert!(!worktree.0.exists());
    assert_eq!(dev.git(&["show", "refs/xfer/removed/t1:new"]), "dev 3");
}

#[tokio::test]
async fn a_conflict_is_refused_then_marked_on_request_then_undone() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    for name in ["modified", "other"] {
        write(&laptop, name, "laptop\n");
    }
    stack
        .remote_xfer_in(&laptop.0, &["send", "dev", "-m", "Go", "--with-changes", "--id", "t1"])
        .run()
        .ok();
    write(&dev, "modified", "dev\n");
    let before = state(&dev);
    let apply = |args: &[&str]| stack.xfer_in(&dev.0, &["apply"]).args(args).run();
    assert_has(&apply(&["t1", "--here"]).fails(1), "Apply again with --conflicts");
    assert_eq!(state(&dev), before);

    let marked = apply(&["t1", "--here", "--conflicts"]);
    assert_has(&marked.stdout, "Conflicts to resolve: modified\n");
    marked.fails(1);
    assert_eq!(read(&dev, "other"), b"laptop\n");
    assert!(read(&dev, "modified").starts_with(b"<<<<<<< "));
    assert_has(&apply(&["--undo"]).ok(), "Undid the merge of t1.");
    assert_eq!(state(&dev), before);
}

#[tokio::test]
async fn progress_and_a_question_leave_a_task_open_and_its_replier_is_told() {
    let stack = Stack::with_agents(&["dev"]).await;
    let xfer = |args: &[&str]| stack.xfer(args).run();
    xfer(&["send", "dev", "-m", "Go", "--id", "t1", "--as", "lead"]).ok();
    assert_has(&xfer(&["reply", "t1", "--progress", "10% done"]).ok(), "which stays open");
    xfer(&["reply", "t1", "--progress", "-m", "30% done"]).ok();
    assert_has(&xfer(&["show", "t1"]).ok(), "30% done (");
    xfer(&["recv", "--as", "lead"]).fails(3);
    assert_has(
        &xfer(&["reply", "t1", "--task", "-m", "Which?"]).ok(),
        "stays open until you answer",
    );
    assert_has(&xfer(&["reply", "t1", "--failed", "-m", "No"]).ok(), "ends the task t1 as failed");
    assert_has(&xfer(&["reply", "t1", "-m", "Yes"]).ok(), "had ended already");
    xfer(&["reply", "t1", "--progress", "40% done"]).fails(1);
}

#[tokio::test]
async fn a_cancelled_round_never_arrives_and_edits_that_stay_behind_are_named() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let lead = |args: &[&str]| stack.remote_xfer_in(&laptop.0, args).run().ok();
    let again = |id| lead(&["reply", "r1", "--task", "-m", "Again", "--with-changes", "--id", id]);
    lead(&["send", "dev", "-m", "Go", "--with-changes", "--id", "t1"]);
    let apply = |id| stack.xfer_in(&dev.0, &["apply", id]).run();
    let worktree = Repo(apply("t1").ok().trim_end().into());
    write(&worktree, "modified", "dev");
    let said = stack.xfer(&["reply", "t1", "-m", "Done", "--id", "r1"]).run().ok();
    assert_has(&said, &format!("Edits to 1 file in {} did not go along", worktree.path()));

    write(&laptop, "passwords", "made up");
    again("t2");
    lead(&["cancel", "t2"]);
    write(&laptop, ".git/info/exclude", "passwords\n");
    again("t3");
    assert_has(&apply("t2").fails(1), "was cancelled by its sender");
    apply("t3").ok();
    assert!(!worktree.0.join("passwords").exists());
}
