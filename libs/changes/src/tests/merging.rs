use super::*;
use crate::commits::Commits;

#[test]
fn edits_of_both_sides_to_uncommitted_work_are_kept() {
    let pair = Pair::new();
    pair.laptop.write("draft", TEN_LINES).write("scrap", "x").write("src/b", "unfinished");
    let worktree = pair.hand_over();
    worktree.write("draft", &TEN_LINES.replace("2\n", "dev\n")).remove("scrap").write("src/b", "b");
    pair.laptop.write("draft", &TEN_LINES.replace("9\n", "laptop\n")).write("mine", "y");
    let (head, index, _) = pair.laptop.state();

    assert_eq!(
        pair.hand_back(&worktree).unwrap().to_string(),
        "Merged 3 files: draft, scrap, src/b\nDeleted: scrap"
    );
    assert_eq!(pair.laptop.read("draft"), "1\ndev\n3\n4\n5\n6\n7\n8\nlaptop\n10\n");
    assert_eq!(pair.laptop.git("status --porcelain"), "?? draft\n?? mine");
    assert_eq!((head, index), (pair.laptop.state().0, pair.laptop.state().1));
    assert!(pair.hand_back(&worktree).unwrap().files.is_empty());
}

#[test]
fn commits_come_back_as_commits_where_head_can_move_forward() {
    let pair = Pair::new();
    pair.laptop.write("src/b", "begun").git("add src/b");
    let worktree = pair.hand_over();
    let head = worktree.write("src/b", "finished").commit().git("rev-parse HEAD");
    pair.laptop.write("src/a", "staged meanwhile").git("add src/a");
    assert_eq!(pair.hand_back(&worktree).unwrap().commits, Commits::FastForwarded(head.clone()));
    assert_eq!(pair.laptop.git("rev-parse main"), head);
    assert_eq!(pair.laptop.git("status --porcelain"), "M  src/a");
}

#[test]
fn commits_come_back_as_edits_where_both_sides_committed() {
    let pair = Pair::new();
    let worktree = pair.hand_over();
    let theirs = worktree.write("src/b", "dev").commit().git("rev-parse HEAD");
    let ours = pair.laptop.write("src/a", "laptop").commit().git("rev-parse HEAD");
    assert_eq!(pair.hand_back(&worktree).unwrap().commits, Commits::LeftOut(theirs));
    assert_eq!(pair.laptop.git("rev-parse HEAD"), ours);
    assert_eq!(pair.laptop.git("status --porcelain"), " M src/b");
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let pair = Pair::new();
    let worktree = pair.hand_over();
    worktree.write("src/a", "fine").write("src/b", "dev").write("notes", "dev").commit();
    let before = pair.laptop.write("src/b", "laptop").write("notes", "laptop").state();
    assert_says(pair.hand_back(&worktree).unwrap_err(), "app: notes, src/b.");
    assert_eq!(pair.laptop.state(), before);
}

#[test]
fn an_ignored_file_is_never_overwritten() {
    for (ours, theirs, named) in [
        ("prod.env", "prod.env", "prod.env"),
        ("prod.env", "prod.env/inside", "prod.env"),
        ("build/out", "build", "build"),
        ("src/prod.env", "src", "src"),
    ] {
        let pair = Pair::new();
        let worktree = pair.hand_over();
        worktree.write(".gitignore", "").write(theirs, "theirs").git("add -A");
        let before = pair.laptop.write(ours, "precious").state();
        assert_says(pair.hand_back(&worktree).unwrap_err(), &format!("track here: {named}."));
        assert_eq!(pair.laptop.state(), before);
    }
}

#[test]
fn a_file_that_only_the_peer_ignores_is_not_taken_as_deleted() {
    let pair = Pair::new();
    pair.laptop.write("notes.txt", "mine");
    pair.dev.write(".git/info/exclude", "*.txt\n");
    pair.hand_back(pair.hand_over().write("src/b", "dev")).unwrap();
    assert_eq!([pair.laptop.read("notes.txt"), pair.laptop.read("src/b")], ["mine", "dev"]);
}

#[test]
fn a_checkout_that_did_not_send_the_task_gets_all_of_the_work() {
    let pair = Pair::new();
    pair.laptop.write("src/a", "laptop");
    let worktree = pair.hand_over();
    let reply = worktree.write("src/b", "dev").send("r1");
    pair.laptop.git("worktree add -q ../other");
    let other = Repo(pair.laptop.0.with_file_name("other"));
    reply.merge(&other).unwrap();
    assert_eq!(other.files(), worktree.files());
}

#[test]
fn on_request_a_conflict_is_marked_and_the_rest_is_merged() {
    let pair = Pair::new();
    let worktree = pair.hand_over();
    let reply = worktree.write("src/a", "fine").write("src/b", "dev\n").send("r1");
    pair.laptop.write("src/b", "laptop\n");
    let merged = reply.apply(|it| it.merge_into(&pair.laptop.0, OnConflict::Mark)).unwrap();
    assert_eq!(merged.conflicts, [Path::new("src/b")]);
    assert_eq!(pair.laptop.read("src/a"), "fine");
    assert_says(pair.laptop.read("src/b"), "\nlaptop\n=======\ndev\n>>>>>>> ");
    assert_eq!(pair.laptop.git(&format!("show {}:src/b", reply.packed.changes.snapshot)), "dev");

    assert_says(pair.laptop.read("src/b"), "^{/sender}\n");
    assert_says(pair.laptop.pack().unwrap(), "Still with conflict markers: src/b");

    // What was resolved stays so in the next round.
    pair.laptop.write("src/b", "both\n");
    pair.hand_back(worktree.write("src/a", "finer")).unwrap();
    assert_eq!([pair.laptop.read("src/a"), pair.laptop.read("src/b")], ["finer", "both\n"]);
}

#[test]
fn what_is_inside_a_submodule_is_never_replaced() {
    let pair = Pair::new();
    pair.laptop.git(&format!("submodule add -q {}/origin lib", pair.dir.path().display()));
    pair.laptop.commit().write("lib/unsaved", "precious");
    let worktree = pair.hand_over();
    worktree.git("rm -q --cached lib");
    let before = pair.laptop.state();
    for entry in [Entry::Link("src".into()), Entry::File("text".into())] {
        let error = pair.hand_back(worktree.put(Path::new("lib"), &entry)).unwrap_err();
        assert_says(error, "does not track here: lib.");
        assert_eq!(pair.laptop.state(), before);
    }
    pair.hand_back(worktree.remove("lib")).unwrap();
    assert_eq!(pair.laptop.read("lib/unsaved"), "precious");
}

#[test]
fn an_edit_that_git_is_told_not_to_see_is_kept() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let pair = Pair::new();
        pair.laptop.git(&format!("update-index {flag} src/b"));
        let before = pair.laptop.write("src/b", "hidden").state();
        let error = pair.hand_back(pair.hand_over().write("src/b", "dev")).unwrap_err();
        assert_says(error, "told not to see: src/b");
        assert_eq!(pair.laptop.state(), before);
    }
}

#[test]
fn a_merged_file_keeps_its_permissions() {
    let pair = Pair::new();
    let mode = |path| pair.laptop.0.join(path).metadata().unwrap().permissions().mode() & 0o777;
    for path in ["src/a", "src/b"] {
        fs::set_permissions(pair.laptop.0.join(path), PermissionsExt::from_mode(0o600)).unwrap();
    }
    let worktree = pair.hand_over();
    worktree.write("src/a", "edited").put(Path::new("src/b"), &Entry::Program("run".into()));
    pair.hand_back(&worktree).unwrap();
    assert_eq!([mode("src/a"), mode("src/b")], [0o600, 0o700]);
}

#[test]
fn what_was_staged_meanwhile_is_merged_with_a_commit_to_the_same_file() {
    let pair = Pair::new();
    let worktree = pair.hand_over();
    worktree.write("src/a", &TEN_LINES.replace('2', "dev")).commit();
    pair.laptop.write("src/a", &TEN_LINES.replace('9', "laptop")).git("add src/a");
    pair.hand_back(&worktree).unwrap();
    assert_eq!(pair.laptop.git("status --porcelain"), "M  src/a");
    assert_eq!(pair.laptop.git("diff --cached --numstat"), "1\t1\tsrc/a");
    assert_eq!(pair.laptop.read("src/a"), TEN_LINES.replace('2', "dev").replace('9', "laptop"));
}
