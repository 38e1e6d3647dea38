//! A checkout's unpushed work goes to another machine, and comes back.

use std::{fs, os::unix::fs::PermissionsExt};

use xfer_tests::{Repo, Run, Stack, assert_has, assert_lacks};

const ORIGIN: &str = "https://git.example/acme/app.git";

/// The laptop's clone and the dev box's. The laptop's commands are the remote ones.
async fn two_machines(stack: &Stack) -> [Repo; 2] {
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

fn write(repo: &Repo, name: &str, contents: impl AsRef<[u8]>) {
    fs::write(repo.0.join(name), contents).unwrap();
}

fn read(repo: &Repo, name: &str) -> Vec<u8> {
    fs::read(repo.0.join(name)).unwrap()
}

fn state(repo: &Repo) -> [String; 3] {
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
    let worktree = Repo(stack.path("dev/src/app-xfer-t1"));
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
