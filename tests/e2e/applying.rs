//! `xfer apply` when it is killed, runs beside itself, or meets a sandbox or a full disk.

use std::{env, fs, path::Path, process::Command};

use rustix::process::Signal;
use xfer_tests::{Repo, Run, Stack, assert_has, until};

use crate::changes::{read, state, two_machines, write};

const FILES: usize = 3000;

fn fill(repo: &Repo, first: &str, last: &str) {
    fs::create_dir_all(repo.0.join("many")).unwrap();
    (0..FILES).for_each(|n| write(repo, &format!("many/{n}"), format!("{first}\n\n\n\n{last}\n")));
}

fn count(repo: &Repo, text: &str) -> usize {
    let has_it =
        |n: &usize| fs::read(repo.0.join(format!("many/{n}"))).is_ok_and(|b| b == text.as_bytes());
    (0..FILES).filter(has_it).count()
}

fn send(stack: &Stack, from: &Repo) -> String {
    let send = ["send", "dev", "-m", "Go", "--with-changes", "--id", "t1"];
    stack.remote_xfer_in(&from.0, &send).run().ok()
}

/// Runs `script` in `dir`, with `xfer` on the path and mounts of its own.
fn with_mounts(stack: &Stack, dir: &Path, script: &str) -> Command {
    let xfer = stack.xfer_in(dir, &[]);
    let mut command = Command::new("unshare");
    command.env_clear().envs(xfer.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(dir).args(["--map-root-user", "--mount", "sh", "-ec", script]);
    command
}

#[tokio::test]
async fn a_merge_that_is_interrupted_is_made_whole_by_the_next() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    fill(&laptop, "first", "last");
    laptop.git(&["add", "many"]);
    let laptop = laptop.committed();
    dev.git(&["pull", laptop.path()]);
    fill(&laptop, "laptop", "last");
    send(&stack, &laptop);
    fill(&dev, "first", "dev");
    let apply = || stack.xfer_in(&dev.0, &["apply", "t1", "--here"]);

    for signal in [Signal::INT, Signal::KILL] {
        let mut merging = apply().start();
        // No wait between looks, since all the files are swapped in a few hundredths of a second.
        while merging.is_running() && !read(&dev, "many/0").starts_with(b"laptop") {}
        merging.signal(signal);
        merging.finish();
        assert_eq!(count(&dev, "first\n\n\n\ndev\n") + count(&dev, "laptop\n\n\n\ndev\n"), FILES);
        if signal == Signal::INT {
            assert_eq!(count(&dev, "laptop\n\n\n\ndev\n"), FILES);
        }
        apply().run().ok();
        assert_eq!(count(&dev, "laptop\n\n\n\ndev\n"), FILES);
        stack.xfer_in(&dev.0, &["apply", "--undo"]).run().ok();
        assert_eq!(count(&dev, "first\n\n\n\ndev\n"), FILES);
    }
}

#[tokio::test]
async fn applying_at_once_and_after_a_kill_makes_one_whole_worktree() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    fill(&laptop, "first", "last");
    send(&stack, &laptop);
    let worktree = Repo(dev.0.join(".xfer-worktrees/app-xfer-t1"));
    let apply = || stack.xfer_in(&dev.0, &["apply", "t1"]).start();

    let mut killed = apply();
    until("the worktree is begun", async || worktree.0.exists()).await;
    killed.kill();
    for mut applying in [apply(), apply(), apply()] {
        assert_eq!(applying.finish().ok().trim_end(), worktree.path());
    }
    assert_eq!(state(&worktree), state(&laptop));
    assert_eq!(dev.git(&["worktree", "list"]).lines().count(), 2);
    assert_eq!(dev.git(&["branch", "--list", "xfer-*"]).lines().count(), 1);
}

#[tokio::test]
#[ignore = "needs Linux user namespaces, to mount a small disk; .ci/run has them"]
async fn a_full_disk_changes_nothing_wherever_it_fills() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    write(&laptop, "modified", "committed");
    let laptop = laptop.committed();
    write(&laptop, "large", vec![b'x'; 200 << 10]);
    send(&stack, &laptop);
    write(&dev, "other", "unsaved");
    // Each try has 16 KiB more room, until the merge fits.
    let script = r#"mkdir disk; mount -t tmpfs -o size=8m none disk; cp -a app disk; cd disk/app
        look() { git rev-parse HEAD; git --no-optional-locks status --porcelain; cat modified other; }
        before=$(look); cat /dev/zero >../filler 2>/dev/null || true
        until xfer apply t1 --here; do test "$(look)" = "$before"; truncate -s -16K ../filler; done
        look"#;
    let finished = with_mounts(&stack, dev.0.parent().unwrap(), script).run();
    assert_has(&finished.stderr, "nothing was changed");
    assert_has(&finished.ok(), " M other\n?? large\ncommittedunsaved");
}

#[tokio::test]
#[ignore = "needs Linux user namespaces, to mount as a sandbox does; .ci/run has them"]
async fn mounts_of_a_sandbox_or_a_container_stop_nothing() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    for name in [".bashrc", "new"] {
        write(&laptop, name, "laptop");
    }
    let script = "mount --bind /dev/null .bashrc; mount --bind /dev/null other
        mount --bind -o ro .git .git; xfer send dev -m Go --with-changes --id t1";
    let said = with_mounts(&stack, &laptop.0, script).run().ok();
    assert_has(&said, "Not carried: what is no ordinary file: other, .bashrc");
    assert_has(&said, "The checkout has no record of this round");

    // The folder around the checkout is read-only, and its git directory is a mount of its own.
    let script = r#"mount --bind -o ro . .; cd "$PWD"; mount --bind app app
        mount -o remount,bind,rw app; cd app; mount --bind .git .git
        cat "$(xfer apply t1)/new"; xfer apply t1 --here; git status --porcelain; xfer apply --undo"#;
    let said = with_mounts(&stack, dev.0.parent().unwrap(), script).run().ok();
    assert_has(&said, "laptopMerged 1 file: new\n?? new\nUndid");
    assert_eq!(dev.git(&["status", "--porcelain"]), "");

    // The hub's copy of the task stands in for the record that could not be written.
    let worktree = Repo(dev.0.join(".xfer-worktrees/app-xfer-t1"));
    write(&worktree, "new", "dev");
    let reply = ["reply", "t1", "-m", "Done", "--with-changes", "--id", "r1"];
    stack.xfer_in(&worktree.0, &reply).run().ok();
    stack.xfer_in(&laptop.0, &["apply", "r1", "--here"]).run().ok();
    assert_eq!(read(&laptop, "new"), b"dev");
}

#[tokio::test]
#[ignore = "needs the last release's programs in XFER_RELEASED_BIN_DIR; .ci/run builds them"]
async fn changes_that_the_last_release_sent_delete_nothing_that_it_did_not_show() {
    let stack = Stack::start().await;
    let [laptop, dev] = two_machines(&stack).await;
    let old = Path::new(&env::var_os("XFER_RELEASED_BIN_DIR").unwrap()).join("xfer");
    let run_old = |new: Command| {
        let mut command = Command::new(&old);
        command.env_clear().envs(new.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(new.get_current_dir().unwrap()).args(new.get_args()).run().ok()
    };
    let send = |id| stack.remote_xfer_in(&laptop.0, &["send", "dev", "-m", "Go", "--id", id]);
    let reply =
        |to, id| stack.xfer_in(&dev.0, &["reply", to, "-m", "Done", "--with-changes", "--id", id]);
    for name in ["modified", "new"] {
        write(&laptop, name, "laptop");
    }
    let mut first = send("t1");
    first.arg("--with-changes");
    run_old(first);
    run_old(stack.xfer_in(&dev.0, &["apply", "t1", "--here"]));
    write(&dev, "modified", "dev");
    run_old(reply("t1", "r1"));
    dev.git(&["stash", "--include-untracked"]);
    run_old(send("t2"));
    write(&dev, "other", "dev");
    run_old(reply("t2", "r2"));
    run_old(reply("t1", "r3"));

    let apply = |id| stack.remote_xfer_in(&laptop.0, &["apply", id, "--here"]).run().ok();
    assert_eq!(apply("r2"), "Merged 1 file: other\n");
    assert_has(&apply("r3"), "undone or put away: modified, new");
    assert_eq!(apply("r1"), "Merged 1 file: modified\n");
    assert_eq!(["modified", "new"].map(|name| read(&laptop, name)), [&b"dev"[..], b"laptop"]);
}
