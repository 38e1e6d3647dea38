//! The envelope names the recipient's own matching checkout.

use std::fs;

use serde_json::Value;
use xfer_proto::v1::*;
use xfer_tests::{Repo, Run, Stack, api::*, assert_has, assert_lacks, until};

const ORIGIN: &str = "https://git.example/acme/app.git";

/// Sends from `services/api` on `fix/login`, on another machine.
fn send_from_afar(stack: &Stack, flags: &[&str]) {
    let sender = stack.path("laptop/app");
    if !sender.exists() {
        Repo::new(sender.clone(), "git@git.example:me/app-fork").git(&[
            "remote",
            "add",
            "upstream",
            "git@git.example:acme/app",
        ]);
        Repo(sender.clone()).git(&["switch", "-c", "fix/login"]);
    }
    let args = [&["send", "bob", "-m", "Fix the login"], flags].concat();
    stack.remote_xfer_in(sender.join("services/api"), &args).run().ok();
}

fn text(envelope: &Value) -> &str {
    envelope["text"].as_str().unwrap()
}

#[tokio::test]
async fn the_worktree_on_the_senders_branch_is_chosen_and_a_tie_is_not() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let main = Repo::new(stack.path("src/acme/app"), ORIGIN);
    let login = main.worktree(stack.path("trees/app-login"), "fix/login");
    main.worktree(stack.path("trees/app-search"), "search");
    let unrelated = Repo::new(stack.path("src/other/app"), "https://git.example/other/app.git");
    unrelated.git(&["switch", "-c", "fix/login"]);
    let recv = || {
        stack
            .xfer_in(&unrelated.0, &["recv", "--as", "bob", "--checkouts", "../..", "--json"])
            .run()
            .json()
    };

    send_from_afar(&stack, &[]);
    let envelope = recv();
    let expected = format!("{}/services/api", login.path());
    assert_eq!(envelope["editDir"], expected);
    assert_has(
        text(&envelope),
        &format!("**Your checkout**: `{expected}` is the same repository, on that branch."),
    );
    assert_has(
        text(&envelope),
        "says otherwise. If that path does not exist on this machine, locate",
    );

    let twin = Repo::new(stack.path("src/app-again"), ORIGIN);
    twin.git(&["switch", "-c", "fix/login"]);
    send_from_afar(&stack, &[]);
    let envelope = recv();
    assert_eq!(envelope.get("editDir"), None);
    assert_has(text(&envelope), &format!("`{}` (on `fix/login`), `{}`", twin.path(), login.path()));

    send_from_afar(&stack, &["--own-checkout"]);
    assert_eq!(recv()["editDir"], unrelated.path());
}

#[tokio::test]
async fn a_running_listen_notices_a_new_worktree() {
    let stack = Stack::start().await;
    let main = Repo::new(stack.path("app"), ORIGIN);
    let listener = stack.xfer_in(&main.0, &["listen", "--as", "bob"]).start();
    listener.stderr_with("listening as bob");
    send_from_afar(&stack, &[]);
    listener.stdout_with("but its branch differs: it is on `main`");

    let login = main.worktree(stack.path("app-login"), "fix/login");
    main.git(&["switch", "-c", "later"]);
    let api = stack.api();
    let branch = async || api.agent("bob").await.unwrap().agent.unwrap().workspace.unwrap().branch;
    until("listen has declared the change", async || branch().await == "later").await;
    send_from_afar(&stack, &[]);
    listener.stdout_with(&format!(
        "`{}/services/api` is the same repository, on that branch",
        login.path()
    ));
}

#[tokio::test]
async fn a_host_name_that_changed_is_still_local() {
    let stack = Stack::start().await;
    let api = stack.api();
    let on = |machine: &str| Workspace {
        machine: machine.into(),
        machine_id: "m1".into(),
        ..workspace("app")
    };
    let request = ReceiveRequest {
        agent: Some(Agent { workspace: Some(on("laptop.home")), ..agent("bob") }),
        ..poll("bob")
    };
    api.register("bob").await;
    api.send(task_from(on("dhcp-17.cafe"), "t1", "bob")).await.unwrap();
    let envelope = api.receive(request).await.unwrap().remove(0);
    assert_eq!(envelope.edit_dir, "/srv/app");
    assert_has(&envelope.text, "says otherwise.\n\n");
}

#[tokio::test]
async fn a_deleted_directory_is_reported_as_missing() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let repo = stack.repo("app");
    for _ in 0..2 {
        stack.xfer_in(&repo.0, &["send", "bob", "-m", "Text"]).run().ok();
    }
    assert_lacks(&stack.xfer(&["recv", "--as", "bob"]).run().ok(), "Warning");
    fs::remove_dir_all(&repo.0).unwrap();
    assert_has(
        &stack.xfer(&["recv", "--as", "bob"]).run().ok(),
        "missing on this machine. Do not fall back to your own",
    );
}

#[tokio::test]
async fn an_answer_does_not_send_the_lead_into_the_workers_checkout() {
    let stack = Stack::start().await;
    stack.api().register("worker").await;
    let lead = stack.repo("app");
    let worker = lead.worktree(stack.path("app-worker"), "work");
    stack.xfer_in(&lead.0, &["send", "worker", "-m", "Do it", "--id", "t1"]).run().ok();
    stack.xfer_in(&worker.0, &["reply", "t1", "-m", "Done"]).run().ok();

    let answer = stack.xfer_in(&lead.0, &["recv", "--json"]).run().json();
    assert_eq!(answer.get("editDir"), None);
    assert_has(text(&answer), ") — for reference only; keep working in your own checkout.\n\n");
}

#[tokio::test]
async fn another_project_gets_a_names_mail_only_with_take_over() {
    let stack = Stack::start().await;
    let (a, b) = (stack.repo("a"), stack.repo("b"));
    stack.xfer_in(&a.0, &["recv", "--as", "planner"]).run().fails(3);
    stack.api().send(task("t1", "planner")).await.unwrap();
    for command in ["recv", "listen"] {
        assert_has(
            &stack.xfer_in(&b.0, &[command, "--as", "planner"]).run().fails(1),
            "--take-over",
        );
    }
    assert_has(
        &stack.xfer_in(&b.0, &["recv", "--as", "planner", "--take-over"]).run().ok(),
        "`t1`",
    );
}

/// What `bob`, who has every checkout under `src`, is told of a task from `sender` on another machine.
fn told(stack: &Stack, sender: &Repo) -> Value {
    stack.remote_xfer_in(&sender.0, &["send", "bob", "-m", "Text"]).run().ok();
    stack.xfer(&["recv", "--as", "bob", "--checkouts", "src", "--json"]).run().json()
}

#[tokio::test]
async fn projects_from_one_template_do_not_match_and_forks_do() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let from_kit = |dir: &str, origin: &str| {
        let repo = Repo::new(stack.path(dir), &format!("https://git.example/{origin}"));
        repo.git(&["remote", "add", "upstream", "https://git.example/acme/kit"]);
        repo
    };
    let sender = from_kit("laptop/shop", "ann/shop");
    from_kit("src/blog", "ann/blog");
    let envelope = told(&stack, &sender);
    assert_eq!(envelope.get("editDir"), None);
    assert_has(text(&envelope), "confirm the repository before editing");

    let shop = from_kit("src/shop", "ann/shop");
    shop.git(&["switch", "-c", "topic"]);
    assert_eq!(told(&stack, &sender)["editDir"], shop.path());

    let fork = from_kit("src/kit", "bob/kit");
    assert_eq!(told(&stack, &from_kit("laptop/kit", "ann/kit"))["editDir"], fork.path());
}

#[tokio::test]
async fn a_checkout_that_lacks_the_senders_commits_gets_no_all_clear() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let (ours, sender) = (Repo::new(stack.path("src/app"), ORIGIN), Repo(stack.path("laptop")));
    ours.git(&["clone", ".", sender.path()]);
    sender.git(&["remote", "set-url", "origin", ORIGIN]);
    assert_lacks(text(&told(&stack, &sender)), "differ");

    let envelope = told(&stack, &sender.committed());
    let commit = ours.git(&["rev-parse", "--short=7", "HEAD"]);
    assert_has(text(&envelope), &format!("The commits differ: yours is `{commit}`. Fetch"));
    assert_has(text(&envelope), "`--with-changes`");
}

#[tokio::test]
async fn other_spellings_of_a_remote_match_the_https_clone() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let alias = |nickname| format!("[url \"git@git.example:\"]\n\tinsteadOf = {nickname}\n");
    let conditions = "[includeIf \"gitdir:~/laptop/\"]\n\tpath = by-folder\n\
                      [includeIf \"onbranch:main\"]\n\tpath = by-branch\n\
                      [includeIf \"hasconfig:remote.*.url:remote:*/*\"]\n\tpath = by-remote\n\
                      [includeIf \"gitdir:~/elsewhere/\"]\n\tpath = unused\n";
    fs::create_dir(stack.path(".ssh")).unwrap();
    for (file, contents) in [
        (".ssh/config", "Host work\n  HostName git.example\n".into()),
        (".gitconfig", alias("git@git.example-work:") + conditions),
        ("by-folder", alias("folder:")),
        ("by-branch", alias("branch:")),
        ("by-remote", alias("remote:")),
        ("unused", alias("unused:")),
    ] {
        fs::write(stack.path(file), contents).unwrap();
    }
    let (sender, ours) = (stack.repo("laptop/app"), stack.repo("src/app"));
    let matches = |theirs, https| {
        sender.git(&["remote", "set-url", "origin", theirs]);
        ours.git(&["remote", "set-url", "origin", https]);
        told(&stack, &sender)["editDir"] == ours.path()
    };
    for (theirs, https) in [
        ("git@work:acme/app", ORIGIN),
        ("git@git.example-work:acme/app", ORIGIN),
        ("folder:acme/app", ORIGIN),
        ("branch:acme/app", ORIGIN),
        ("remote:acme/app", ORIGIN),
        ("ssh://git@git.example:7999/proj/app", "https://git.example/scm/proj/app"),
        ("vs-ssh.visualstudio.com:v3/acme/shop/app", "https://acme.visualstudio.com/shop/_git/app"),
    ] {
        assert!(matches(theirs, https), "{theirs}");
    }
    assert!(!matches("unused:acme/app", ORIGIN));
}
