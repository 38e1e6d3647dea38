//! The commands as people and scripts use them.

use std::{fs, process::Stdio, time::Duration};

use xfer_proto::v1::*;
use xfer_tests::{Proxy, Run, Stack, api::*, assert_has, assert_lacks, program, scratch, until};

#[test]
fn with_nothing_running_an_error_names_the_next_step() {
    let home = scratch();
    let xfer = |args: &[&str]| program("xfer", home.path()).args(args).run();
    let advice = format!(
        "nothing is listening at unix:{}/receiver.sock; start it with `xfer up`",
        home.path().display()
    );
    assert_has(&xfer(&["recv"]).fails(4), &advice);
    assert_has(&xfer(&["send", "bob", "-m", "Text", "--id", "t1"]).fails(4), "retry with --id t1");
    assert_has(&xfer(&["send", "bob", "missing.md"]).fails(1), "missing.md: No such file");
    assert_has(&xfer(&["send", "bob", "/dev/zero"]).fails(1), "limit of 3 MiB");
    assert_has(&xfer(&["send", "bob", "-m", "Text", "--ttl", "soon"]).fails(2), "--ttl");
    assert_has(&xfer(&["completions", "bash"]).ok(), "--own-checkout");
}

#[tokio::test]
async fn json_is_the_contracts_message_and_a_refusal_exits_1() {
    let stack = Stack::start().await;
    stack.xfer(&["agents", "add", "bob", "--describe", "Fixes things"]).run().ok();
    let send = |to| {
        stack
            .xfer(&["send", to, "-m", "- Text", "--id", "t1", "--as", "ci", "--notify", "--json"])
            .run()
    };
    let refused = send("bop");
    assert_has(&refused.stdout, r#""reason":"REFUSAL_REASON_UNKNOWN_RECIPIENT""#);
    assert_has(&refused.fails(1), "Did you mean `bob`?");
    assert!(send("bob").json()["accepted"]["acceptedAt"].is_string());

    let json = |args: &[&str]| stack.xfer(args).arg("--json").run().json();
    assert_eq!(json(&["agents"])["agent"]["description"], "Fixes things");
    assert_eq!(json(&["recv", "--as", "bob", "--no-ack"])["handoff"]["kind"], "KIND_NOTIFICATION");
    assert_eq!(json(&["show", "t1"])["state"], "STATE_DELIVERED");
    assert_eq!(json(&["ack", "t1", "--reject", "Not mine"])["states"][0], "STATE_REJECTED");
    assert_eq!(json(&["log", "--state", "rejected", "--from", "ci"])["rejectReason"], "Not mine");
    assert_has(&stack.xfer(&["ack", "t1"]).run().fails(1), "already rejected");
    assert_has(&stack.xfer(&["cancel", "t1"]).run().fails(1), "already rejected");
    assert_has(
        &stack.xfer(&["recv", "--as", "bob", "--wait", "10ms"]).run().fails(3),
        "no mail for bob",
    );
}

#[tokio::test]
async fn waiting_for_a_reply_prints_and_acks_it_and_leaves_other_mail() {
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("lead").await;
    api.send(task("other", "lead")).await.unwrap();
    let worker = stack
        .xfer(&[
            "listen",
            "--as",
            "bob",
            "--exec",
            "printf 'Yes.\\nReally.\\n' | xfer reply $XFER_ID --id r1",
        ])
        .start();
    worker.stderr_with("listening");
    let reply =
        stack.xfer(&["send", "bob", "-m", "Safe?", "--as", "lead", "--wait", "reply"]).run().ok();
    assert_eq!(reply, "Yes.\nReally.\n");
    assert_eq!([api.state("r1").await, api.state("other").await], [State::Acked, State::Queued]);
}

#[tokio::test]
async fn a_wait_ends_when_time_runs_out_or_the_handoff_fails() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    for what in ["acked", "reply"] {
        let send = |flags: &[&str]| {
            stack.xfer(&["send", "bob", "-m", "Text", "--wait", what]).args(flags).run()
        };
        assert_has(&send(&["--timeout", "50ms"]).fails(3), "came in time");
        assert_has(&send(&["--ttl", "50ms"]).fails(1), "expired");
    }
}

#[tokio::test]
async fn no_escape_sequence_of_a_sender_reaches_a_table_or_json() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let nasty = "a\x1b]0;title\x07\u{9b}31m\u{202e}b";
    stack.xfer(&["send", "bob", "-m", nasty, "--id", "t1", "--service"]).run().ok();
    for args in [
        &["log"][..],
        &["show", "t1"],
        &["show", "t1", "--json"],
        &["agents"],
        &["recv", "--as", "bob"],
    ] {
        let shown = stack.xfer(args).run().ok();
        assert!(!shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
    assert_eq!(stack.xfer(&["show", "t1", "--doc"]).run().ok(), nasty);
}

#[tokio::test]
async fn a_terminal_gets_colour_and_a_harmless_document() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    stack.xfer(&["send", "bob", "-m", "a\x1b[2J\rb", "--id", "t1", "--service"]).run().ok();
    let on_terminal = |args: &[&str]| {
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, []).unwrap().into_string().unwrap();
        let terminal = fs::File::options().write(true).open(name).unwrap();
        let mut command = stack.xfer(args);
        assert!(command.env("TERM", "xterm").stdout(terminal).status().unwrap().success());
        let mut shown = String::new();
        std::io::BufRead::read_line(
            &mut std::io::BufReader::new(fs::File::from(screen)),
            &mut shown,
        )
        .unwrap();
        shown
    };
    assert_eq!(on_terminal(&["show", "t1", "--doc"]), "a\\u001b[2J\\u000db\r\n");
    assert_has(&on_terminal(&["log"]), "\x1b[1mID");
}

#[tokio::test]
async fn a_document_that_cannot_be_saved_stays_unacked() {
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("bob").await;
    api.send(task("t1", "bob")).await.unwrap();
    for command in ["recv", "listen"] {
        assert_has(
            &stack.xfer(&[command, "--as", "bob", "--doc-dir", "token/docs"]).run().fails(1),
            "cannot save",
        );
    }
    assert_eq!(api.state("t1").await, State::Delivered);
}

#[tokio::test]
async fn listen_outlives_a_restart_and_ends_when_taken_over() {
    let mut stack = Stack::start().await;
    let mut first = stack.xfer(&["listen", "--as", "bob"]).start();
    first.stderr_with("listening as bob");
    assert_has(&stack.xfer(&["listen", "--as", "bob"]).run().fails(1), "--take-over");
    stack.receiver.restart();
    stack.api().send(task("t1", "bob")).await.unwrap();
    first.stdout_with("`t1`");

    let mut second = stack.xfer(&["listen", "--as", "bob", "--take-over"]).start();
    assert_has(&first.finish().fails(1), "taken over");
    second.stderr_with("listening as bob");
    second.terminate().ok();
}

#[tokio::test]
async fn listen_ends_and_frees_its_name_when_its_reader_dies() {
    let stack = Stack::start().await;
    let (api, mut listen) = (stack.api(), stack.xfer(&["listen", "--as", "bob"]));
    let mut listener = listen.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let is_online = async || api.agent("bob").await.is_some_and(|bob| bob.online);
    until("it holds the name", is_online).await;
    drop(listener.stdout.take());
    until("the name is free", async || !is_online().await).await;
    assert!(listener.wait().unwrap().success());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn both_ends_notice_a_proxy_that_goes_silent() {
    let stack = Stack::start().await;
    let (api, proxy) =
        (stack.api(), Proxy::start(stack.path("proxy.sock"), &stack.receiver.address));
    let listener = stack
        .xfer(&["listen", "--as", "bob"])
        .env("XFER_RECEIVER", proxy.address.to_string())
        .start();
    listener.stderr_with("listening as bob");
    let behind_proxy = xfer_tests::Api::new(&proxy.address, &proxy.address, &stack.owner_token());
    let _never_returns = behind_proxy.subscribe(subscription("carol")).await.unwrap();

    proxy.silence();
    api.send_all([task("t1", "bob"), task("t2", "bob")]).await;
    let name_is_freed = until("the silent holder is dropped", async || {
        tokio::time::sleep(Duration::from_millis(250)).await;
        !api.agent("carol").await.unwrap().online
    });
    tokio::time::timeout(Duration::from_secs(45), name_is_freed).await.unwrap();
    assert_has(&listener.stdout_with("`t2`"), "`t1`");
    until("the backlog is acked", async || api.agent("bob").await.unwrap().waiting == 0).await;
}

#[tokio::test]
async fn doctor_names_the_hop_that_fails_and_leaves_nothing_behind() {
    let mut stack = Stack::start().await;
    assert_lacks(&stack.xfer(&["doctor"]).run().ok(), "FAILED");
    assert_eq!(stack.api().agents().await, []);

    let token = stack.add_token("bob", "bob");
    stack.api().register("bob").await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    stack.xfer(&["doctor", "--as", "bob"]).env("XFER_TOKEN", &token).run().ok();
    assert_eq!(stack.api().state("t1").await, State::Queued);

    stack.sender.process.kill();
    let report = stack.xfer(&["doctor"]).run();
    assert_has(&report.stdout, "FAILED  this client to sender-svc");
    report.fails(4);
}

#[tokio::test]
async fn no_two_checkouts_share_a_default_name() {
    let stack = Stack::start().await;
    let dirs = ["one/My App", "two/My App", "日本語"]
        .map(|dir| xfer_tests::Repo::init(stack.path(dir), &[]).committed().0);
    for dir in dirs.iter().cloned().chain([dirs[0].join("services")]) {
        stack.xfer_in(dir, &["recv"]).run().fails(3);
    }
    let names = stack.api().agents().await.into_iter().map(|status| status.agent.unwrap().name);
    assert_eq!(
        names.map(|name| name.rsplit_once('-').unwrap().0.to_owned()).collect::<Vec<_>>(),
        ["agent", "my-app", "my-app"]
    );
}

#[tokio::test]
async fn a_message_can_be_piped_or_go_before_a_file_and_a_picture_is_no_document() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let sent = |id, flags: &[&str]| {
        stack.xfer(&["send", "bob", "--service", "--id", id]).args(flags).run_with("Piped\n").ok();
        stack.xfer(&["show", id, "--doc"]).run().ok()
    };
    fs::write(stack.path("plan.md"), "\u{feff}# Plan\n").unwrap();
    assert_eq!(sent("t1", &["-m", "-"]), "Piped\n");
    assert_eq!(sent("t2", &["plan.md", "-m", "Review this"]), "Review this\n\n# Plan\n");

    fs::write(stack.path("shot.png"), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").unwrap();
    assert_has(&stack.xfer(&["send", "bob", "shot.png"]).run().fails(1), "send it with --attach");
}

#[tokio::test]
async fn a_new_sender_gets_its_answer_where_it_ran_and_not_where_it_pointed() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let (app, _lib) = (stack.repo("app"), stack.repo("lib"));
    stack
        .xfer_in(&app.0, &["send", "bob", "-m", "Text", "--cwd", "../lib", "--id", "t1"])
        .run()
        .ok();
    stack.xfer(&["reply", "t1", "-m", "Done"]).run().ok();
    assert_has(&stack.xfer_in(&app.0, &["recv"]).run().ok(), "in reply to `t1`");
}

#[tokio::test]
async fn mail_that_cannot_be_printed_is_not_acked_and_a_signal_still_ends_listen() {
    use std::io::Write;
    let stack = Stack::start().await;
    let api = stack.api();
    api.register("bob").await;
    api.send(task("t1", "bob")).await.unwrap();
    for command in ["recv", "listen"] {
        let xfer = stack.xfer(&[]);
        let mut closed = std::process::Command::new("sh");
        closed.args(["-c", r#"exec "$0" "$1" --as bob >&-"#]).arg(xfer.get_program()).arg(command);
        assert_has(&closed.env("XFER_HOME", stack.home()).run().fails(1), "output is closed");
    }

    let (_unread, mut full) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&full, true).unwrap();
    while full.write(b"x").is_ok() {}
    rustix::io::ioctl_fionbio(&full, false).unwrap();
    let mut listen = stack.xfer(&["listen", "--as", "bob"]);
    let mut listener = listen.stdout(full).stderr(Stdio::null()).spawn().unwrap();
    until("it is saved", async || stack.path("docs/pi-xfer-t1.md").exists()).await;
    let pid = rustix::process::Pid::from_child(&listener);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    until("it has exited", async || listener.try_wait().unwrap().is_some()).await;
    assert!(!api.state("t1").await.is_final());
}
