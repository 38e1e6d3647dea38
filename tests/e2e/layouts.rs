//! A workspace's description agrees with git in every layout. What cannot be read is absent.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use xfer_proto::v1::{handoff::Origin, *};
use xfer_tests::{Repo, Run, Stack, api::*, assert_lacks};

const ORIGIN: &str = "git@git.example:acme/app.git";
const APP: &[&str] = &["git.example/acme/app"];

/// What sender-svc alone, and then the command, say of `cwd`.
async fn described(stack: &Stack, cwd: &Path) -> [Workspace; 2] {
    let (api, id) = (stack.api(), fastrand::u64(..).to_string());
    api.register("bob").await;
    let bare = Workspace { cwd: cwd.to_str().unwrap().into(), ..Workspace::default() };
    api.send(task_from(bare, &id, "bob")).await.unwrap();
    let answer = stack.xfer_in(cwd, &["send", "bob", "-m", "Text", "--json"]).run().json();
    let origin = async |id: &str| match api.status(id).await.unwrap().handoff.unwrap().origin {
        Some(Origin::Agent(workspace)) => workspace,
        other => panic!("{other:?}"),
    };
    [origin(&id).await, origin(answer["id"].as_str().unwrap()).await]
}

fn facts(workspace: &Workspace) -> [String; 4] {
    [
        workspace.root.clone(),
        workspace.relative_cwd(),
        workspace.branch.clone(),
        workspace.commit.clone(),
    ]
}

fn facts_from_git(cwd: &Path) -> [String; 4] {
    [
        "rev-parse --show-toplevel",
        "rev-parse --show-prefix",
        "branch --show-current",
        "rev-parse -q --verify HEAD",
    ]
    .map(|line| Repo::git_in(cwd, &line.split(' ').collect::<Vec<_>>()))
    .map(|said| said.stdout.trim_end().trim_end_matches('/').to_owned())
}

async fn assert_agrees(stack: &Stack, cwd: &Path, project: &str, repos: &[&str]) {
    for workspace in described(stack, cwd).await {
        assert_eq!(facts(&workspace), facts_from_git(cwd), "{}", cwd.display());
        assert_eq!(workspace.project, project);
        assert_eq!(workspace.repos, repos);
    }
}

fn fifo(path: &Path) {
    drop(fs::remove_file(path));
    Command::new("mkfifo").arg(path).run().ok();
}

#[tokio::test]
async fn a_plain_checkout_in_each_state_of_head() {
    let stack = Stack::start().await;
    let repo = Repo::init(stack.path("My App"), &[]).with_origin(ORIGIN);
    assert_agrees(&stack, &repo.0, "My App", APP).await;
    let repo = repo.committed();
    let subdirectory = repo.0.join("services/api");
    for step in [
        "switch -c a-->b",
        "pack-refs --all",
        // The loose ref is now ahead of the packed one.
        "commit --allow-empty -m Later",
        "symbolic-ref refs/heads/alias refs/heads/main",
        "symbolic-ref HEAD refs/heads/alias",
        "switch --detach",
    ] {
        repo.git(&step.split(' ').collect::<Vec<_>>());
        assert_agrees(&stack, &subdirectory, "My App", APP).await;
    }
}

#[tokio::test]
async fn a_rebase_in_progress() {
    let stack = Stack::start().await;
    let repo = Repo::new(stack.path("app"), ORIGIN);
    let topic = repo.worktree(stack.path("topic"), "topic").committed();
    repo.committed();
    assert_eq!(Repo::git_in(&topic.0, &["rebase", "main"]).code, Some(1));
    assert_agrees(&stack, &topic.0, "app", APP).await;
}

#[tokio::test]
async fn linked_worktrees_take_the_name_and_remotes_of_their_repository() {
    let stack = Stack::start().await;
    let repo = Repo::new(stack.path("app"), ORIGIN);
    let worktree = repo.worktree(stack.path("app-login"), "fix/login").committed();
    assert_agrees(&stack, &worktree.0.join("services"), "app", APP).await;

    for (bare, project) in [("shop.git", "shop"), ("site/.bare", "site")] {
        repo.git(&["clone", "--bare", ".", stack.path(bare).to_str().unwrap()]);
        let bare = Repo(stack.path(bare));
        bare.git(&["remote", "set-url", "origin", ORIGIN]);
        let worktree = bare.worktree(stack.path(&format!("{project}-next")), "next");
        assert_agrees(&stack, &worktree.0, project, APP).await;
    }
    // The folder that holds a bare repository is no work tree.
    fs::write(stack.path("site/.git"), "gitdir: ./.bare\n").unwrap();
    assert!(described(&stack, &stack.path("site")).await.iter().all(|found| found.root.is_empty()));
}

#[tokio::test]
async fn a_submodule_is_itself_or_nothing_but_never_its_parent() {
    let stack = Stack::start().await;
    let (parent, library) = (Repo::new(stack.path("app"), ORIGIN), stack.repo("lib"));
    parent.git(&["submodule", "add", "--name", "lib", library.path(), "vendor/lib"]);
    let submodule = Repo(parent.0.join("vendor/lib"));
    submodule.git(&["switch", "-c", "lib-work"]);
    submodule.git(&["remote", "set-url", "origin", "https://git.example/acme/lib"]);
    assert_agrees(&stack, &submodule.0.join("services"), "lib", &["git.example/acme/lib"]).await;

    for pointer in ["gitdir: ../../.git/modules/gone\n", "nonsense", ""] {
        fs::write(submodule.0.join(".git"), pointer).unwrap();
        for found in described(&stack, &submodule.0).await {
            assert_eq!(
                (&*found.project, &*found.branch, &*found.commit, found.repos.len()),
                ("lib", "", "", 0)
            );
        }
    }
}

#[tokio::test]
async fn sha256_loose_and_packed() {
    let stack = Stack::start().await;
    let repo = Repo::init(stack.path("app"), &["--object-format=sha256"]).committed();
    assert_agrees(&stack, &repo.0, "app", &[]).await;
    repo.git(&["pack-refs", "--all"]);
    assert_agrees(&stack, &repo.0, "app", &[]).await;
}

#[tokio::test]
#[ignore = "needs git 2.45 or later; .ci/run installs one"]
async fn only_the_command_knows_a_reftable_branch() {
    let stack = Stack::start().await;
    let repo =
        Repo::init(stack.path("app"), &["-b", "dev", "--ref-format=reftable"]).with_origin(ORIGIN);
    assert_eq!(described(&stack, &repo.0).await.map(|found| found.branch), ["", "dev"]);
    let repo = repo.committed();
    let [by_service, by_command] = described(&stack, &repo.0).await;
    assert_eq!(facts(&by_command), facts_from_git(&repo.0));
    assert_eq!(facts(&by_service), [repo.path(), "", "", ""]);
    assert_eq!(by_service.repos, APP);
}

#[tokio::test]
async fn symbolic_links_stray_folders_and_no_git_at_all() {
    let stack = Stack::start().await;
    let repo = Repo::new(stack.path("app"), ORIGIN);
    symlink(repo.0.join("services"), stack.path("shortcut")).unwrap();
    fs::create_dir(repo.0.join("services/api/.git")).unwrap();
    assert_agrees(&stack, &stack.path("shortcut/api"), "app", APP).await;

    fs::create_dir(stack.path("notes")).unwrap();
    assert_agrees(&stack, &stack.path("notes"), "notes", &[]).await;
    assert!(
        described(&stack, &repo.0.join(".git/refs"))
            .await
            .iter()
            .all(|found| found.root.is_empty())
    );
}

#[tokio::test]
async fn remotes_come_origin_first_through_includes_and_aliases_without_secrets() {
    let stack = Stack::start().await;
    let repo = Repo::init(stack.path("app"), &[]).committed();
    repo.git(&["remote", "add", "fork", "ex:me/app"]);
    repo.git(&["remote", "add", "origin", "https://user:secret@git.example/acme/app.git"]);
    repo.git(&["remote", "add", "ssh", "git@git.example:acme/app"]);
    repo.git(&["config", "include.path", "more"]);
    fs::write(repo.0.join(".git/more"), "[remote \"old\"]\n\turl = git://old.example/app\n")
        .unwrap();
    fs::write(stack.path(".gitconfig"), "[url \"git@git.example:\"]\n\tinsteadOf = ex:\n").unwrap();
    assert_agrees(
        &stack,
        &repo.0,
        "app",
        &["git.example/acme/app", "git.example/me/app", "old.example/app"],
    )
    .await;
    assert_lacks(&format!("{:?}", stack.api().receive(poll("bob")).await), "secret");
}

#[tokio::test]
async fn damaged_git_files_cost_their_facts_and_never_the_send() {
    let stack = Stack::start().await;
    let outer = Repo::new(stack.path("outer"), "https://git.example/acme/outer");
    outer.git(&["switch", "-c", "outer-branch"]);
    let huge: fn(&Path) = |path| fs::File::create(path).unwrap().set_len(64 << 30).unwrap();
    let garbage: fn(&Path) = |path| fs::write(path, b"[\xff\0 ref: ../../HEAD").unwrap();
    // The file, and then whether the branch, the commit and the remotes can still be known.
    let files = [
        ("HEAD", [false, false, true]),
        ("refs/heads/main", [true, false, true]),
        ("config", [true, false, false]),
    ];
    for (file, known) in files {
        for damage in [fifo, huge, garbage] {
            let repo = Repo::new(outer.0.join(format!("app-{}", fastrand::u32(..))), ORIGIN);
            repo.git(&["pack-refs", "--all"]);
            let repo = repo.committed();
            let truth = ["main".to_owned(), repo.git(&["rev-parse", "HEAD"]), APP.concat()];
            damage(&repo.0.join(".git").join(file));
            for found in described(&stack, &repo.0).await {
                let expected = std::array::from_fn(|at| if known[at] { &*truth[at] } else { "" });
                assert_eq!(
                    [&*found.branch, &*found.commit, &*found.repos.concat()],
                    expected,
                    "{file}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_jujutsu_workspace_is_not_the_repository_around_it() {
    let stack = Stack::start().await;
    let workspace = Repo::new(stack.path("app"), ORIGIN).0.join("second");
    fs::create_dir_all(workspace.join(".jj/working_copy")).unwrap();
    fs::write(workspace.join(".jj/repo"), "../../.jj/repo").unwrap();
    for found in described(&stack, &workspace).await {
        assert_eq!(facts(&found), [workspace.to_str().unwrap(), "", "", ""]);
        assert_eq!((found.repos.len(), found.dirty), (0, None));
    }
}

#[tokio::test]
async fn a_work_tree_that_the_configuration_moves() {
    let stack = Stack::start().await;
    let repo = Repo::new(stack.path("app"), ORIGIN);
    repo.git(&["config", "core.worktree", "../services"]);
    assert_agrees(&stack, &repo.0.join("services/api"), "services", APP).await;
    assert!(described(&stack, &repo.0).await.iter().all(|found| found.root.is_empty()));
}

#[tokio::test]
async fn each_worktree_has_the_remotes_of_its_own_configuration() {
    let stack = Stack::start().await;
    let repo = Repo::init(stack.path("app"), &[]).committed();
    let worktree = repo.worktree(stack.path("app-login"), "login");
    repo.git(&["config", "extensions.worktreeConfig", "true"]);
    worktree.git(&["config", "--worktree", "remote.origin.url", ORIGIN]);
    assert_agrees(&stack, &worktree.0, "app", APP).await;
    assert_agrees(&stack, &repo.0, "app", &[]).await;
}
