use std::process::Command;

use super::*;
use crate::Unsent;

#[test]
fn a_second_apply_finds_the_first_and_no_existing_folder_is_touched() {
    let pair = Pair::new();
    pair.laptop.write("notes", "new");
    pair.dev.write("src/b", "the dev box's own");
    let beside = Repo(pair.dev.0.join(WORKTREES));
    pair.dev.write(&format!("{WORKTREES}/app-xfer-t1/mine"), "mine");
    let before = pair.dev.state();

    let worktree = pair.hand_over();
    assert_eq!(worktree.0, beside.0.join("app-xfer-t1-2"));
    assert_eq!(pair.dev.git("status --porcelain"), " M src/b");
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
    let sent = pair.laptop.write("notes", "new").send("t1");
    let error = sent.worktree(&pair.dev).unwrap_err();
    assert_says(&error, &format!("lacks commit {pushed}, which the changes build on. Run `git -C"));
    assert!(!pair.dev.has(WORKTREES));

    follow_advice(&error);
    assert_eq!(sent.worktree(&pair.dev).unwrap().state(), pair.laptop.state());
}

fn follow_advice(error: &Error) {
    let said = error.to_string();
    let shell = Command::new("sh").args(["-c", said.split('`').nth(1).unwrap()]).output().unwrap();
    assert!(shell.status.success(), "{said}\n{shell:?}");
}

#[test]
fn a_shallow_or_single_branch_clone_gets_advice_that_works() {
    for (options, branch) in
        [("--depth 1", "main"), ("--depth 1", "side"), ("--single-branch", "side")]
    {
        let pair = Pair::new();
        let origin = Repo(pair.dir.path().join("origin"));
        origin.git(&format!("switch -q -C {branch}"));
        origin.write("src/c", "pushed").commit().git("switch -q main");
        pair.laptop.git(&format!("pull -q origin {branch}"));
        pair.laptop.git("fetch -q");
        origin.write("src/d", "later").commit();
        pair.dev.git(&format!("clone -q {options} file://{} ../narrow", origin.0.display()));
        let narrow = Repo(pair.dev.0.with_file_name("narrow"));

        let sent = pair.laptop.write("notes", "new").send("t1");
        follow_advice(&sent.merge(&narrow).unwrap_err());
        sent.merge(&narrow).unwrap();
        assert_eq!(["notes", "src/c", "src/d"].map(|p| narrow.read(p)), ["new", "pushed", "later"]);
    }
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
fn sparse_checkouts_stay_sparse_and_lose_no_file() {
    let pair = Pair::new();
    for repo in [&pair.laptop, &pair.dev] {
        repo.git("sparse-checkout set --sparse-index docs");
    }
    let worktree = pair.laptop.write("docs/new", "new").write("far/new", "far").send("t1");
    let worktree = worktree.worktree(&pair.dev).unwrap();
    assert_eq!(worktree.files(), pair.laptop.files());
    worktree.git("sparse-checkout disable");
    worktree.write("src/a", "committed").git("commit -q -m Work src/a");
    pair.hand_back(worktree.write("src/b", "edited").write("src/c", "added")).unwrap();
    assert_eq!([pair.laptop.read("src/b"), pair.laptop.read("src/c")], ["edited", "added"]);
    assert!(!pair.laptop.has("src/a"));
    assert_eq!(pair.laptop.git("show HEAD:src/a"), "committed");
    assert_eq!(pair.laptop.git("status --porcelain"), " M src/b\n?? docs/\n?? far/\n?? src/c");

    undo(&pair.laptop.0, None).unwrap();
    assert_eq!(pair.laptop.git("status --porcelain"), "?? docs/\n?? far/");
    assert!(!pair.laptop.has("src"));
}

#[test]
fn a_sparse_partial_clone_needs_no_network() {
    let pair = Pair::new();
    let origin = Repo(pair.dir.path().join("origin"));
    origin.write("docs/a", "docs").commit().git("config uploadpack.allowFilter true");
    pair.laptop.git("pull -q");
    pair.dev.git(&format!(
        "clone -q --sparse --filter=blob:none file://{} ../partial",
        origin.0.display()
    ));
    let partial = Repo(pair.dev.0.with_file_name("partial"));
    partial.git("sparse-checkout set docs");
    fs::remove_dir_all(&origin.0).unwrap();

    pair.laptop.write("docs/a", "edited").write("src/a", &TEN_LINES.replace('2', "two"));
    let sent = pair.laptop.send("t1");
    let worktree = sent.worktree(&partial).unwrap();
    assert_eq!(worktree.git("status --porcelain"), " M docs/a\n M src/a");
    assert!(!worktree.has("src/b"));
    pair.hand_back(worktree.write("docs/b", "new")).unwrap();
    assert_eq!([pair.laptop.read("docs/b"), pair.laptop.read("src/b")], ["new", "b"]);
    sent.merge(&partial).unwrap();
    assert_eq!(partial.git("status --porcelain"), " M docs/a\n M src/a");
}

#[test]
fn without_its_program_lfs_leaves_pointers_and_names_them() {
    let pair = Pair::new();
    pair.laptop.write(".gitattributes", "*.psd filter=lfs\n").write("art.psd", "pointer").commit();
    pair.dev.git("config filter.lfs.process no-such-lfs");
    pair.dev.git("config filter.lfs.required true");
    let sent = pair.laptop.send("t1");
    let made = sent.make(&pair.dev).unwrap();
    assert_says(made.warning.unwrap(), "is not installed, or could be a peer's code: art.psd");
    assert_eq!(Repo(made.root).read("art.psd"), "pointer");
    assert_says(sent.merge(&pair.dev).unwrap(), "peer's code: art.psd");
}

#[test]
#[ignore = "needs git-crypt"]
fn an_unlocked_git_crypt_repository_gets_its_files_in_the_clear() {
    let pair = Pair::new();
    let key = pair.dir.path().join("key");
    pair.laptop.git("crypt init");
    pair.laptop.git(&format!("crypt export-key {}", key.display()));
    pair.laptop.write(".gitattributes", "vault filter=git-crypt\n").write("vault", "one").commit();
    pair.dev.git(&format!("pull -q {}", pair.laptop.0.display()));
    pair.dev.git(&format!("crypt unlock {}", key.display()));
    pair.laptop.write("vault", "two");
    let worktree = pair.hand_over();
    assert_eq!(worktree.read("vault"), "two");
    pair.hand_back(worktree.write("vault", "three")).unwrap();
    assert_eq!(pair.laptop.read("vault"), "three");
}

#[test]
fn a_worktree_made_in_a_submodule_shows_in_no_status() {
    let pair = Pair::new();
    pair.dev.git(&format!("submodule add -q {}/origin vendor/lib", pair.dir.path().display()));
    let submodule = Repo(pair.dev.commit().0.join("vendor/lib"));
    let sent = pair.laptop.write("notes", "new").send("t1");
    let worktrees = pair.dev.worktrees();
    let made =
        sent.apply(|it| worktrees.apply(&it, &submodule.0, &submodule.0, OnConflict::Refuse));
    assert_eq!(Repo(made.unwrap().root).state(), pair.laptop.state());
    assert_eq!([&pair.dev, &submodule].map(|repo| repo.git("status --porcelain")), ["", ""]);
}

#[test]
fn a_worktree_that_was_deleted_by_hand_is_made_again() {
    let pair = Pair::new();
    pair.laptop.write("notes", "new");
    fs::remove_dir_all(pair.hand_over().0).unwrap();
    assert_eq!(pair.hand_over().state(), pair.laptop.state());
}

#[test]
fn a_worktree_is_removed_only_when_all_its_work_was_sent_and_comes_back_with_it() {
    let pair = Pair::new();
    let made = pair.laptop.write("notes", "new").send("t1").make(&pair.dev).unwrap();
    let worktree = Repo(made.root.clone());
    worktree.write("src/b", "dev").write("build/out", "made again");
    assert_eq!(made.remove().unwrap(), Err(Unsent::Files(vec!["src/b".into()])));
    worktree.send("r1");
    assert_eq!(worktree.commit().0, made.root);
    assert_eq!(made.remove().unwrap(), Err(Unsent::Commits));
    worktree.write("prod.env", "only here").send("r2");
    assert_eq!(made.remove().unwrap(), Err(Unsent::Files(vec!["prod.env".into()])));
    worktree.remove("prod.env").write("more", "dev").send("r3");
    pair.dev.write(".git/info/exclude", "*.log\n");
    worktree.write("notes.log", "ignored");

    let name = made.remove().unwrap().unwrap();
    assert!(!made.root.exists() && pair.dev.worktrees().list(&pair.dev.0).unwrap().is_empty());
    pair.dev.git("gc -q --prune=now");
    assert_eq!(pair.dev.git(&format!("show {name}:more")), "dev");
    assert_eq!(pair.dev.git(&format!("show {name}:notes.log")), "ignored");
    assert_eq!(pair.dev.git("branch --format=%(refname:short)"), "main");

    // The laptop never merged an answer, so the next one has to bring them all.
    let again = pair.laptop.write("notes", "second").send("t2").worktree(&pair.dev).unwrap();
    pair.hand_back(&again).unwrap();
    assert_eq!(["notes", "src/b", "more"].map(|p| pair.laptop.read(p)), ["second", "dev", "dev"]);
}
