//! What sender-svc puts on a document, and what it must never put there.

use std::{fs, process::Command};

use xfer_proto::v1::*;
use xfer_tests::{Api, Run, Service, Stack, api::*, assert_has, program};

fn host() -> String {
    Command::new("uname").arg("-n").run().ok().trim().to_owned()
}

fn at(cwd: &str) -> Workspace {
    Workspace { cwd: cwd.into(), ..Workspace::default() }
}

/// What arrives when `handoff` goes through `api`.
async fn arrival(api: &Api, handoff: Handoff) -> Envelope {
    api.register("bob").await;
    api.send(handoff).await.unwrap();
    api.receive(poll("bob")).await.unwrap().remove(0)
}

fn other_sender(stack: &Stack, listen: &str, flags: &[&str]) -> (Service, Api) {
    let mut command = program("sender-svc", stack.home());
    command.args(flags);
    let sender = Service::start(command, listen);
    let address = sender.address.to_string().replace("0.0.0.0", "127.0.0.1").parse().unwrap();
    (sender, Api::new(&address, &stack.receiver.address, &stack.owner_token()))
}

#[tokio::test]
async fn a_file_from_a_checkout_reaches_listen_stamped_and_otherwise_unchanged() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    repo.git(&["switch", "-c", "fix/login"]);
    let document = "# Fix the login\n\n- café ☕\n\ttabbed  \nno final newline";
    fs::write(repo.0.join("task.md"), document).unwrap();
    let listener = stack.xfer(&["listen", "--as", "bob"]).start();
    listener.stderr_with("listening as bob");
    stack.xfer_in(&repo.0, &["send", "bob", "task.md", "--id", "t1", "--wait", "acked"]).run().ok();

    let (cwd, host, saved) = (repo.path(), host(), stack.path("docs/pi-xfer-t1.md"));
    let commit = &repo.git(&["rev-parse", "HEAD"])[..7];
    listener.stdout_with(&format!(
        "**Request**: Fix the login\n\n**Doc**: `{}`\n\n\
         **Sender cwd**: `{cwd}` (project app on machine {host}) — make all file edits here unless \
         the doc says otherwise.\n\n**Sender checkout**: branch `fix/login` at `{commit}` of \
         `git.example/acme/app`, with uncommitted changes.\n\n",
        saved.display()
    ));
    let stamp =
        format!("<!-- xfer:sender-cwd cwd={cwd} project=app machine={host} branch=fix/login -->\n");
    assert_eq!(fs::read_to_string(saved).unwrap(), stamp + document);
}

#[tokio::test]
async fn a_new_branch_or_remote_shows_in_the_next_handoff_of_an_open_stream() {
    let stack = Stack::start().await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    api.register("bob").await;
    let mut transfer = api.open().await.unwrap();
    for branch in ["one", "two", "three"] {
        repo.git(&["switch", "-c", branch]);
        repo.git(&["remote", "set-url", "origin", &format!("git.example:{branch}")]);
        transfer.exchange(task_from(at(repo.path()), branch, "bob")).await.unwrap();
        let handoff = api.status(branch).await.unwrap().handoff.unwrap();
        assert_eq!(handoff.workspace().unwrap().repos, [format!("git.example/{branch}")]);
        assert_has(
            &handoff.document,
            &format!("project=app machine={} branch={branch} -->\n", host()),
        );
    }
}

#[tokio::test]
async fn what_the_caller_says_wins_and_is_not_mixed_with_other_facts() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    let caller = Workspace { project: "shop".into(), branch: "other".into(), ..at(repo.path()) };
    let handoff = arrival(&stack.api(), task_from(caller, "t1", "bob")).await.handoff.unwrap();
    let stamped = handoff.workspace().unwrap();
    assert_eq!((&*stamped.project, &*stamped.branch, &*stamped.commit), ("shop", "other", ""));
    assert_eq!(stamped.repos, ["git.example/acme/app"]);
}

#[tokio::test]
async fn local_files_never_describe_a_caller_on_another_machine() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    let (_shared, through_shared) = other_sender(&stack, "0.0.0.0:0", &["--plaintext"]);
    let refusal = through_shared.send(task_from(at(repo.path()), "", "bob")).await.unwrap_err();
    assert_has(&refusal.message, "`agent.machine` must be set");

    for (api, machine) in [(through_shared, host()), (stack.api(), "far-away".to_owned())] {
        let caller = Workspace { machine, ..at(repo.path()) };
        let handoff = arrival(&api, task_from(caller.clone(), "", "bob")).await.handoff.unwrap();
        assert_eq!(handoff.workspace(), Some(&Workspace { project: "app".into(), ..caller }));
    }
}

#[tokio::test]
async fn a_sidecar_stamps_its_workdir_on_callers_with_no_origin() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    let (_sidecar, api) = other_sender(&stack, "127.0.0.1:0", &["--workdir", repo.path()]);
    let handoff =
        arrival(&api, Handoff { origin: None, ..task("t1", "bob") }).await.handoff.unwrap();
    assert_has(
        &handoff.document,
        &format!("cwd={} project=app machine={} branch=main -->", repo.path(), host()),
    );
    assert_eq!(arrival(&api, task("t2", "bob")).await.handoff.unwrap().document, "# Task t2\n");

    let shared = ["--listen", "0.0.0.0:0", "--plaintext", "--workdir", repo.path()];
    assert_has(&program("sender-svc", stack.home()).args(shared).run().fails(1), "--workdir");
}

#[tokio::test]
async fn windows_paths_pass_through_unmangled() {
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("bob").await;
    let sender = Workspace {
        cwd: r"C:\src\My App\services\api".into(),
        root: r"C:\src\My App".into(),
        ..workspace("app")
    };
    api.send(task_from(sender, "t1", "bob")).await.unwrap();
    let own =
        Workspace { cwd: r"\\nas\work\app".into(), machine: "desk".into(), ..workspace("app") };
    let agent = Some(Agent { workspace: Some(own), ..agent("bob") });
    let envelope = api
        .receive(ReceiveRequest { agent, doc_dir: r"D:\docs\".into(), ..poll("bob") })
        .await
        .unwrap()
        .remove(0);

    assert_eq!(
        (&*envelope.doc_path, &*envelope.edit_dir),
        (r"D:\docs\pi-xfer-t1.md", r"\\nas\work\app\services\api")
    );
    assert_has(
        &envelope.text,
        r"**Sender cwd**: `C:\src\My App\services\api` (project My App on machine laptop)",
    );
    assert_has(
        &envelope.handoff.unwrap().document,
        r"cwd=C:\src\My App\services\api project=My%20App ",
    );
}

#[tokio::test]
async fn a_saved_handoff_with_a_byte_order_mark_gets_one_new_stamp_or_none() {
    let stack = Stack::start().await;
    let document = "\u{feff}<!-- xfer:sender-cwd cwd=/old project=old machine=old -->\r\n# Plan\r\n\r\nText\r\n";
    for (handoff, stamp) in
        [(task_from(workspace("app"), "t1", "bob"), STAMP), (task("t2", "bob"), "")]
    {
        let arrived = arrival(&stack.api(), Handoff { document: document.into(), ..handoff })
            .await
            .handoff
            .unwrap();
        assert_eq!(arrived.document, format!("{stamp}# Plan\r\n\r\nText\r\n"));
        assert_eq!(arrived.summary, "Plan");
    }
}

#[tokio::test]
async fn utf16_reads_like_its_utf8_twin_and_other_bytes_are_refused() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let text = "# Café 🦀\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let send = |bytes: &[u8]| {
        stack.xfer(&["send", "bob", "-", "--service", "--id", "twin"]).run_with(bytes)
    };
    assert_has(&send(&utf16(u16::to_le_bytes)).ok(), "Sent twin");
    for twin in [utf16(u16::to_be_bytes), text.into()] {
        assert_has(&send(&twin).ok(), "Already sent twin");
    }
    assert_eq!(stack.xfer(&["show", "twin", "--doc"]).run().ok(), text);
    for unclear in [&b"caf\xe9"[..], b"h\0i\0"] {
        assert_has(&send(unclear).fails(1), "save it as UTF-8");
    }
    assert_has(&send(b"# Log\nok\0").fails(1), "line 2 has a NUL byte");
}
