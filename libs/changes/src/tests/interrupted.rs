//! Merges that are killed, fail, or race with the user.

use super::*;

/// A reply that edits, adds, deletes, commits, and turns a file and a folder into each other.
fn with_reply() -> (Pair, Sent) {
    let pair = Pair::new();
    pair.laptop.write("file", "mine").write("folder/deep/file", "mine").write("gone", "mine");
    let worktree = pair.hand_over();
    worktree.write("src/a", &TEN_LINES.replace('2', "dev")).git("commit -q -m Work src/a");
    worktree
        .write("file/inside", "dev")
        .write("folder", "dev")
        .remove("gone")
        .write("new/a", "dev");
    pair.laptop.write("src/a", &TEN_LINES.replace('9', "laptop"));
    let reply = worktree.send("r1");
    (pair, reply)
}

#[test]
fn a_kill_at_any_step_leaves_all_or_nothing_after_the_next_call() {
    let (pair, reply) = with_reply();
    let (laptop, before) = (&pair.laptop, pair.laptop.state());
    reply.merge(laptop).unwrap();
    let after = laptop.state();
    let mut kills = 0;
    for step in 0.. {
        if laptop.state() == after {
            // The undo is killed at that step too, and so is the call that takes it back.
            at_step(step, kill, || undo(&laptop.0, None).unwrap());
            at_step(step / 2, kill, || laptop.pack().unwrap());
            drop(undo(&laptop.0, None));
        }
        assert_eq!(laptop.state(), before, "step {step}");
        if at_step(step, kill, || reply.merge(laptop).unwrap()).is_some() {
            break;
        }
        kills += 1;
        at_step(step / 2, kill, || laptop.pack().unwrap());
        laptop.pack().unwrap();
        assert!([&before, &after].contains(&&laptop.state()), "step {step}");
        reply.merge(laptop).unwrap();
        assert_eq!(laptop.state(), after, "step {step}");
    }
    assert!(kills > 10);
}

#[test]
fn a_save_during_a_merge_is_kept() {
    for step in 0..11 {
        let (pair, reply) = with_reply();
        let file = pair.laptop.0.join("src/a");
        let save = move || {
            let saved = fs::read_to_string(&file).unwrap().replace('6', "saved");
            // Some editors write in place, and some replace the file.
            let draft = if step % 2 == 0 { file.clone() } else { file.with_extension("draft") };
            fs::write(&draft, saved).and_then(|()| fs::rename(draft, &file)).unwrap();
        };
        at_step(step, save, || reply.merge(&pair.laptop).unwrap()).unwrap();
        assert_eq!(pair.laptop.read("src/a"), "1\ndev\n3\n4\n5\nsaved\n7\n8\nlaptop\n10\n");
    }
}

#[test]
fn what_is_saved_after_a_kill_is_kept_when_the_merge_is_taken_back() {
    let (pair, reply) = with_reply();
    assert!(at_step(7, kill, || reply.merge(&pair.laptop)).is_none());
    pair.laptop.write("new/a", "edited since").write("gone", "written since");
    pair.laptop.pack().unwrap();
    assert_eq!(["new/a", "gone"].map(|p| pair.laptop.read(p)), ["edited since", "written since"]);
    let files = pair.laptop.files();
    let rescued = files.iter().find(|(path, _)| path.to_string_lossy().starts_with("gone.before"));
    assert_eq!(rescued.unwrap().1, &Entry::File("mine".into()));
}

#[test]
fn a_lock_that_git_left_behind_changes_nothing() {
    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        let (pair, reply) = with_reply();
        let before = pair.laptop.write(lock, "").state();
        let error = reply.merge(&pair.laptop).unwrap_err();
        assert_says(&error, "nothing was changed");
        assert_says(&error, lock);
        assert_eq!(pair.laptop.state(), before);
        assert!(!pair.laptop.has("new"));
        reply.merge(pair.laptop.remove(lock)).unwrap();
    }
}
