//! The command tells uncommitted changes as git does, and runs no program that a repository names.

use std::process::Command;

use xfer_tests::{Repo, Run, Stack};

async fn dirty(stack: &Stack, repo: &Repo) -> Option<bool> {
    stack.api().register("bob").await;
    let sent = stack.xfer_in(&repo.0, &["send", "bob", "-m", "Text", "--json"]).run().json();
    let status = stack.api().status(sent["id"].as_str().unwrap()).await.unwrap();
    status.handoff.unwrap().workspace().unwrap().dirty
}

/// Runs a line of shell, in which `git` reaches only local paths.
fn shell(stack: &Stack, repo: &Repo, line: &str) {
    let git = "git() { command git -c user.name=t -c user.email=t@xfer.example \"$@\"; }";
    let mut sh = Command::new("sh");
    sh.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", stack.home())
        .env("GIT_ALLOW_PROTOCOL", "file");
    sh.args(["-ec", &format!("{git}; {line}")]).current_dir(&repo.0).run().ok();
}

async fn assert_agrees_with_git(options: &[&str], lines: &[&str]) {
    let stack = Stack::start().await;
    stack.repo("lib");
    for (number, line) in lines.iter().enumerate() {
        let repo = Repo::init(stack.path(&format!("app{number}")), options).committed();
        shell(&stack, &repo, &format!("f=services/api/version; {line}"));
        let said = dirty(&stack, &repo).await;
        assert_eq!(said, Some(!repo.git(&["status", "--porcelain"]).is_empty()), "{line}");
    }
}

const PLAIN: [&str; 4] = ["true", "echo >>$f", "touch new", "echo >>$f; git add $f"];

#[tokio::test]
async fn every_kind_of_change_counts_and_nothing_else_does() {
    let add_submodule = "git submodule add ../lib; git commit -m Lib";
    let others = [
        "rm $f",
        "chmod +x $f",
        "touch -t 200101010000 $f",
        "mkdir -p empty/too",
        "mkfifo pipe",
        "touch new; git add -N new",
        "touch new; git add new; git rm -f new",
        "git commit --allow-empty -m A; git reset --soft HEAD~",
        "echo >>$f; git commit -am A; git reset --soft HEAD~",
        "git switch --orphan new",
        "git switch --orphan new; touch new",
        "mkdir out; touch out/a; echo '*' >out/.gitignore",
        "touch a.log; echo '*.log' >../ignore; git config core.excludesFile ~/ignore",
        "touch new; git config status.showUntrackedFiles no",
        "git config core.autocrlf true; printf 'a\\r\\n' >$f; git commit -am A; touch $f",
        "git update-index --split-index",
        "git update-index --index-version 4; echo >>$f",
        "git sparse-checkout set --sparse-index docs",
        "git init nested",
        add_submodule,
        &format!("{add_submodule}; echo >>lib/$f"),
        &format!("{add_submodule}; git -C lib commit --allow-empty -m A"),
        &format!("{add_submodule}; git submodule deinit lib"),
    ];
    assert_agrees_with_git(&[], &[&PLAIN[..], &others].concat()).await;
    assert_agrees_with_git(&["--object-format=sha256"], &PLAIN).await;
}

#[tokio::test]
async fn changes_count_in_a_checkout_that_is_scanned_on_several_threads() {
    let lines =
        PLAIN.map(|line| format!("seq 1200 | xargs touch; git add .; git commit -m Many; {line}"));
    assert_agrees_with_git(&[], &lines.each_ref().map(String::as_str)).await;
}

#[tokio::test]
#[ignore = "needs git 2.45 or later; .ci/run installs one"]
async fn changes_count_in_a_reftable_repository() {
    assert_agrees_with_git(&["--ref-format=reftable"], &PLAIN).await;
}

#[tokio::test]
async fn no_program_that_the_repository_configures_is_run() {
    let stack = Stack::start().await;
    stack.repo("lib");
    let ran = stack.path("ran");
    let trap = format!("'touch {}; false'", ran.display());
    let filter = |key| {
        format!(
            "echo '* filter=x' >$(git rev-parse --git-path info/attributes); git config filter.x.{key} {trap}; \
             touch -t 200101010000 services/api/version"
        )
    };
    for line in [
        format!("git config core.fsmonitor {trap}"),
        filter("clean"),
        filter("process"),
        format!("git submodule add ../lib; git commit -m Lib; cd lib; {}", filter("clean")),
        format!(
            "git config remote.origin.url ../lib; git config remote.origin.promisor true; \
             git config remote.origin.uploadpack {}; git read-tree --empty; \
             rm -f .git/objects/$(git rev-parse HEAD^{{tree}} | sed 's|..|&/|')",
            trap
        ),
    ] {
        let repo = Repo::init(stack.path(&format!("app{}", fastrand::u32(..))), &[]).committed();
        shell(&stack, &repo, &line);
        dirty(&stack, &repo).await;
        assert!(!ran.exists(), "{line}");
        // The trap is live: git itself falls into it.
        shell(&stack, &repo, &format!("git status || true; rm {}", ran.display()));
    }
}

#[tokio::test]
async fn a_touched_file_that_needs_its_filter_is_not_called_changed() {
    let stack = Stack::start().await;
    let repo = Repo::init(stack.path("app"), &[]).committed();
    let line = "git config filter.big.clean cksum; echo 'art filter=big' >.gitattributes; \
                echo pixels >art; git add .; git commit -m Art; touch -t 200101010000 art";
    shell(&stack, &repo, line);
    assert_eq!(dirty(&stack, &repo).await, None);
    shell(&stack, &repo, "echo more >>art");
    assert_eq!(dirty(&stack, &repo).await, Some(true));
}
