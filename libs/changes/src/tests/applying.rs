use super::*;

#[test]
fn a_second_apply_finds_the_first_and_no_existing_folder_is_touched() {
    let pair = Pair::new();
    pair.laptop.write("notes", "new");
    pair.dev.write("src/b", "the dev box's own");
    let beside = Repo(pair.dev.0.with_file_name(""));
    beside.write("app-xfer-t1/mine", "mine");
    let before = pair.dev.state();

    let worktree = pair.hand_over();
    assert_eq!(worktree.0, beside.0.join("app-xfer-t1-2"));
    assert_eq!(worktree.git("branch --show-current"), "xfer-t1-2");
    worktree.write("notes", "worked on");
    assert_eq!(pair.hand_over().read("notes"), "worked on");
    assert_eq!((pair.dev.state(), beside.read("app-xfer-t1/mine")), (before, "mine".into()));
}

#[test]
fn a_missing_base_says_what_to_fetch_and_leaves_nothing() {
    let pair = Pair::new();
    let pushed =
        Repo(pair.dir.path().join("origin")).write("src/c", "c").commit().git("rev-parse HEAD");
    pair.laptop.git("pull -q");
    let sent = pair.laptop.write("notes", "new").send("t1", "laptop", None);
    let error = sent.worktree(&pair.dev).unwrap_err();
    assert_says(
        error,
        &format!("lacks commit {pushed}, which the changes build on. Run `git fetch"),
    );
    assert_eq!(fs::read_dir(pair.dev.0.parent().unwrap()).unwrap().count(), 1);

    pair.dev.git("fetch -q");
    assert_eq!(sent.worktree(&pair.dev).unwrap().state(), pair.laptop.state());
}

#[test]
fn work_from_before_the_first_commit_goes_there_and_back() {
    let Pair { laptop, dev, dir } = Pair::new();
    let [laptop, dev] = [laptop, dev].map(|repo| {
        repo.git("init -q --object-format=sha256 ../new");
        Repo(repo.0.with_file_name("new"))
    });
    let pair = Pair { laptop, dev, dir };
    pair.laptop.write("staged", "1").git("add staged");
    pair.laptop.write("untracked", "2");
    let worktree = pair.hand_over();
    assert_eq!(worktree.git("status --porcelain"), "A  staged\n?? untracked");
    pair.hand_back(worktree.write("untracked", "3").commit()).unwrap();
    assert_eq!(pair.laptop.state(), worktree.state());
}

#[test]
fn sparse_checkouts_lose_no_file() {
    let pair = Pair::new();
    for repo in [&pair.laptop, &pair.dev] {
        repo.git("sparse-checkout set --sparse-index docs");
    }
    pair.laptop.write("docs/new", "new");
    let worktree = pair.hand_over();
    assert_eq!([worktree.read("src/b"), worktree.read("docs/new")], ["b", "new"]);
    pair.hand_back(worktree.write("src/b", "edited").write("src/c", "added")).unwrap();
    assert_eq!([pair.laptop.read("src/b"), pair.laptop.read("src/c")], ["edited", "added"]);
}
