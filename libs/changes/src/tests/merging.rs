use super::*;
use crate::merge::Commits;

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
        "Merged 3 files: draft, scrap, src/b"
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
    assert_says(pair.hand_back(&worktree).unwrap_err(), "edits here: notes, src/b.");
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
        worktree.write(".gitignore", "").write(theirs, "theirs");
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
    let reply = worktree.write("src/b", "dev").send("r1", "dev", Some("laptop"));
    pair.laptop.git("worktree add -q ../other");
    let other = Repo(pair.laptop.0.with_file_name("other"));
    reply.merge(&other).unwrap();
    assert_eq!(other.files(), worktree.files());
}

#[test]
fn a_checkout_that_put_its_work_away_gets_all_of_it_back() {
    let pair = Pair::new();
    pair.laptop.git("switch -q -c topic");
    pair.laptop.write("src/a", "committed").commit().write("notes", "untracked");
    let worktree = pair.hand_over();
    pair.laptop.git("stash -u");
    pair.laptop.git("switch -q main");
    pair.hand_back(worktree.write("src/b", "dev")).unwrap();
    assert_eq!(pair.laptop.state(), worktree.state());
}

#[test]
fn work_can_go_back_and_forth_on_one_line() {
    let pair = Pair::new();
    pair.laptop.write("src/b", "one");
    let worktree = pair.hand_over();
    pair.hand_back(worktree.write("src/b", "two")).unwrap();
    pair.laptop.write("src/b", "three").send("r2", "laptop", Some("dev")).merge(&worktree).unwrap();
    pair.hand_back(worktree.write("src/b", "four")).unwrap();
    assert_eq!(pair.laptop.read("src/b"), "four");
}
