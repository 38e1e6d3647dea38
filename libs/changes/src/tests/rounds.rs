//! The base of a merge, over several rounds and threads.

use xfer_checkout::Exchange;
use xfer_proto::v1::{Workspace, handoff::Origin};

use super::*;

/// The laptop has sent an edit and a new file, and the dev box has merged them into its checkout.
fn begun() -> Pair {
    let pair = Pair::new();
    pair.laptop.write("src/a", &TEN_LINES.replace('2', "two")).write("notes", "mine");
    pair.laptop.send("t1").merge(&pair.dev).unwrap();
    pair
}

const WAYS_TO_PUT_AWAY: [&[&str]; 4] = [
    &["stash -u"],
    &["stash"],
    &["stash push src/a"],
    &["switch -q -c side", "add -A", "commit -q -m Aside", "switch -q main"],
];

#[test]
fn work_that_the_peer_has_put_away_is_not_taken_from_its_owner() {
    for (lines, thread) in WAYS_TO_PUT_AWAY.iter().flat_map(|way| [(way, "t1"), (way, "t2")]) {
        let pair = begun();
        pair.hand_back(&pair.dev).unwrap();
        lines.iter().for_each(|line| drop(pair.dev.git(line)));
        for id in ["r2", "r3"] {
            let reply = pair.dev.write("h", id).try_send(thread, id, ["dev", "laptop"]).unwrap();
            assert_eq!(reply.merge(&pair.laptop).unwrap().files, [Path::new("h")], "{lines:?}");
        }
    }
}

#[test]
fn a_checkout_that_put_the_work_away_gets_all_of_it_back() {
    let cleaned = [&["reset --hard"][..], &["checkout .", "clean -fd"]];
    for lines in WAYS_TO_PUT_AWAY.into_iter().chain(cleaned) {
        let pair = begun();
        lines.iter().for_each(|line| drop(pair.laptop.git(line)));
        pair.laptop.write("unrelated", "since");
        assert_says(pair.hand_back(pair.dev.write("h", "dev")).unwrap(), "is back in: ");
        assert_eq!(pair.laptop.files(), pair.dev.write("unrelated", "since").files(), "{lines:?}");
    }
}

#[test]
fn an_edit_over_work_that_was_put_away_is_merged_with_it_or_refused() {
    let pair = begun();
    pair.dev.git("stash");
    pair.hand_back(pair.dev.write("src/a", &TEN_LINES.replace('9', "nine"))).unwrap();
    assert_eq!(pair.laptop.read("src/a"), TEN_LINES.replace('2', "two").replace('9', "nine"));

    pair.dev.write("src/a", &TEN_LINES.replace('2', "zwei"));
    assert_says(pair.dev.pack().err().unwrap(), "edited again: src/a. Bring that work back");
    pair.dev.git("stash drop");
    pair.hand_back(&pair.dev).unwrap();
    assert_eq!(pair.laptop.files(), pair.dev.files());
}

#[test]
fn an_older_stash_does_not_hide_that_an_edit_was_taken_back() {
    let pair = Pair::new();
    pair.dev.write("src/b", "long ago").git("stash");
    pair.hand_back(pair.dev.write("src/b", "dev").write("scratch", "dev")).unwrap();
    pair.hand_back(pair.dev.write("src/b", "reworded")).unwrap();
    assert_eq!(pair.laptop.read("src/b"), "reworded");

    let reply = pair.dev.write("src/b", "b").remove("scratch").send("r3");
    assert_says(&reply.packed, "since an earlier round: scratch, src/b");
    reply.merge(&pair.laptop).unwrap();
    assert_eq!(pair.laptop.git("status --porcelain"), "");
}

#[test]
fn what_its_owner_has_taken_back_meanwhile_stays_so() {
    for (edit, notes) in [(TEN_LINES, Some("mine")), (&*TEN_LINES.replace('2', "two"), None)] {
        let pair = begun();
        pair.laptop.write("src/a", edit).remove("notes");
        notes.iter().for_each(|notes| _ = pair.laptop.write("notes", notes));
        assert_eq!(pair.hand_back(pair.dev.write("h", "dev")).unwrap().files, [Path::new("h")]);
    }
}

#[test]
fn a_round_that_was_never_merged_comes_with_the_next_and_changes_nothing_after_it() {
    let pair = begun();
    let first = pair.dev.write("one", "dev").write("scratch", "dev").send("r1");
    pair.hand_back(pair.dev.remove("scratch").write("two", "dev")).unwrap();
    assert_eq!(pair.laptop.files(), pair.dev.files());
    assert!(first.merge(&pair.laptop).unwrap().files.is_empty());
}

#[test]
fn rounds_go_to_one_worktree_and_survive_a_collection_of_garbage() {
    let pair = Pair::new();
    let worktree = pair.laptop.write("src/b", "0").send("t1").worktree(&pair.dev).unwrap();
    for round in ["1", "2", "3"] {
        for repo in [&pair.laptop, &pair.dev] {
            repo.git("reflog expire --expire=now --all");
            repo.git("gc -q --prune=now");
        }
        pair.hand_back(worktree.write("src/b", &format!("dev {round}"))).unwrap();
        let sent = pair.laptop.write("src/b", round).send(round);
        assert_eq!(sent.worktree(&pair.dev).unwrap().0, worktree.0);
        assert_eq!(worktree.read("src/b"), round);
    }
}

#[test]
fn work_that_is_passed_on_comes_back_by_either_way() {
    let pair = begun();
    pair.dev.git("clone -q . ../third");
    let third = Repo(pair.dev.0.with_file_name("third"));
    pair.dev
        .write("notes", "dev")
        .try_send("t1", "on", ["dev", "third"])
        .unwrap()
        .merge(&third)
        .unwrap();
    let last = third.write("notes", "third").try_send("t1", "r1", ["third", "laptop"]).unwrap();
    for repo in [&pair.laptop, &pair.dev] {
        last.merge(repo).unwrap();
        assert_eq!(repo.files(), third.files());
    }
}

/// The handoff `sent`, as the hub would return it.
fn as_stored(sent: &Sent, from: &Repo) -> Handoff {
    let origin =
        Workspace { root: from.0.to_str().unwrap().into(), ..xfer_checkout::describe(&from.0) };
    let changes = Some(sent.packed.changes.clone());
    Handoff { origin: Some(Origin::Agent(origin)), changes, ..sent.handoff.clone() }
}

#[test]
fn another_branch_that_lacks_the_threads_commit_is_refused() {
    for has_record in [true, false] {
        let pair = Pair::new();
        pair.laptop.git("switch -q -c topic");
        let task = pair.laptop.write("src/a", "topic").commit().send("t1");
        let mut reply = task.worktree(&pair.dev).unwrap().write("src/b", "dev").commit().send("r1");
        if !has_record {
            fs::remove_dir_all(pair.laptop.0.join(".git/xfer")).unwrap();
            reply.thread.sent = vec![Handoff { changes: None, ..as_stored(&task, &pair.laptop) }];
        }
        pair.laptop.git("switch -q main");
        let before = pair.laptop.write("untracked", "mine").state();
        let error = reply.merge(&pair.laptop).unwrap_err();
        assert_says(&error, "work is on branch topic");
        assert_says(&error, "now on branch main");
        assert_eq!(pair.laptop.state(), before);

        pair.laptop.git("switch -q -c next topic");
        reply.merge(&pair.laptop).unwrap();
        assert_eq!(pair.laptop.git("status --porcelain"), "?? untracked");
    }
}

#[test]
fn a_thread_that_0_2_began_goes_on() {
    let pair = Pair::new();
    let task =
        pair.laptop.write("src/b", "one").write("notes", "mine").write("kept", "mine").send("t1");
    let worktree = task.worktree(&pair.dev).unwrap();
    // That version kept nothing of a send, and one line for a worktree.
    let repository = xfer_checkout::repository(&worktree.0).unwrap();
    let [Exchange { snapshot, .. }] = &xfer_checkout::exchanges(&repository)[..] else { panic!() };
    fs::write(repository.git_dir.join("xfer-applied"), format!("t1 laptop {snapshot}\n")).unwrap();
    for git_dir in [repository.git_dir, pair.laptop.0.join(".git")] {
        fs::remove_dir_all(git_dir.join("xfer")).unwrap();
    }
    assert_eq!(pair.dev.worktrees().find("t1", &[]).unwrap().unwrap().root, worktree.0);

    // Its replies named no `held`, and did not show their sender what was gone.
    let mut reply = worktree.write("src/b", "two").remove("kept").send("r1");
    reply.packed.changes.held.clear();
    reply.thread.sent = vec![as_stored(&task, &pair.laptop)];
    assert_says(reply.merge(&pair.laptop).unwrap(), "undone or put away: kept");
    assert_eq!(["src/b", "kept"].map(|path| pair.laptop.read(path)), ["two", "mine"]);

    pair.hand_back(worktree.write("src/b", "three").remove("notes")).unwrap();
    assert_eq!((pair.laptop.read("src/b"), pair.laptop.has("notes")), ("three".into(), false));
}

#[test]
fn a_state_that_comes_round_again_is_a_new_round() {
    let pair = begun();
    for text in ["one", "two", "one", "two"] {
        pair.hand_back(pair.dev.write("src/b", text)).unwrap();
        assert_eq!(pair.laptop.read("src/b"), text);
    }
}

#[test]
fn a_commit_that_was_dropped_here_does_not_come_back() {
    let pair = Pair::new();
    let (worktree, head) = (pair.hand_over(), pair.laptop.git("rev-parse HEAD"));
    pair.hand_back(worktree.write("leak", "dev").commit()).unwrap();
    pair.laptop.git("reset -q --hard HEAD~");
    pair.laptop.send("t2").merge(&worktree).unwrap();
    pair.hand_back(worktree.write("src/b", "dev")).unwrap();
    assert_eq!(pair.laptop.git("rev-parse HEAD"), head);
    assert_eq!(pair.laptop.git("status --porcelain"), " M src/b");
}

#[test]
fn work_of_two_rounds_that_crossed_and_conflicted_can_be_put_away_too() {
    let pair = Pair::new();
    let theirs = pair.laptop.write("src/b", "laptop").send("t1");
    pair.dev.write("src/b", "dev").write("notes", "dev").send("r1");
    theirs.merge(pair.dev.write("src/b", "laptop")).unwrap();
    pair.dev.git("stash -u");
    assert_says(pair.dev.pack().unwrap(), "as the last round had them: notes, src/b");
}

#[test]
fn work_is_put_away_beside_a_commit_to_its_file_but_not_under_one() {
    for (line, carried) in
        [('9', "1\ntwo\n3\n4\n5\n6\n7\n8\nown\n10\n"), ('2', "1\nown\n3\n4\n5\n6\n7\n8\n9\n10\n")]
    {
        let pair = begun();
        let own = TEN_LINES.replace(line, "own");
        pair.dev.write("src/a", &own).git("commit -q -m Own src/a");
        pair.dev.write("src/a", &own.replace('2', "two").replace('5', "private")).git("stash");
        pair.hand_back(&pair.dev).unwrap();
        assert_eq!(pair.laptop.read("src/a"), carried);
    }
}

#[test]
fn the_same_stash_a_second_time_is_put_away_too() {
    let pair = begun();
    let second = pair.laptop.send("t2");
    for _ in 0..2 {
        second.merge(&pair.dev).unwrap();
        pair.dev.git("stash");
    }
    assert!(pair.hand_back(&pair.dev).unwrap().files.is_empty());
}
