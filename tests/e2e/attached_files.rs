//! `--attach`, and the saving of attachments by the command.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use xfer_proto::v1::*;
use xfer_tests::{Proxy, Run, Stack, api::noise, assert_has};

use crate::handlers::until_outcome;

#[tokio::test]
async fn each_file_is_saved_as_it_was_sent_before_the_ack() {
    let stack = Stack::with_agents(&["bob"]).await;
    let files = [("shot é.png", noise(2_500_000)), ("empty", Vec::new()), ("x.log", noise(9))];
    let mut send = stack.xfer(&["send", "bob", "--id", "t1"]);
    for (name, bytes) in &files {
        fs::write(stack.path(name), bytes).unwrap();
        send.arg("--attach").arg(stack.path(name));
    }
    send.run_with("").ok();
    assert_has(&send.run_with("").ok(), "Already sent");

    // A file in the way of their folder.
    fs::create_dir(stack.path("blocked")).unwrap();
    fs::write(stack.path("blocked/pi-xfer-t0.files"), "").unwrap();
    stack.xfer(&["send", "bob", "--id", "t0", "--attach", "x.log"]).run_with("").ok();

    let envelope = stack.xfer(&["recv", "--as", "bob"]).run().ok();
    assert_has(&envelope, "Attached: shot é.png, empty, x.log");
    assert_has(&envelope, "pi-xfer-t1.files");
    let later = stack.xfer(&["show", "t1", "--attachments", "--doc-dir", "later"]).run().ok();
    assert_eq!(later.lines().count(), files.len());
    for ((name, bytes), path) in files.iter().zip(later.lines()) {
        assert!(fs::read(stack.path("docs/pi-xfer-t1.files").join(name)).unwrap() == *bytes);
        assert!(fs::read(path).unwrap() == *bytes);
    }

    // A file that cannot be saved does not hold up the mail behind it.
    let blocked = stack.xfer(&["recv", "--as", "bob", "--doc-dir", "blocked"]).run().ok();
    assert_has(&blocked, "not every attachment was saved: cannot save");
    assert_has(&blocked, "`xfer show t0 --attachments`");
    assert_eq!(stack.api().state("t0").await, State::Acked);
}

#[tokio::test]
async fn a_handler_finds_the_files_and_its_answer_brings_others_back() {
    let stack = Stack::start().await;
    let handler = r#"tr a-z A-Z < "$XFER_ATTACHMENTS/stdin" > loud; xfer reply $XFER_ID -m Done --attach loud --id a1"#;
    let bob = stack.xfer(&["listen", "--as", "bob", "--exec", handler]).start();
    bob.stderr_with("listening");
    let send = ["send", "bob", "-m", "Shout", "--attach", "/dev/stdin", "--wait", "reply"];
    let saved = stack.path("docs/pi-xfer-a1.files/loud");
    assert_has(&stack.xfer(&send).run_with("piped").stderr, saved.to_str().unwrap());
    assert_eq!(fs::read_to_string(saved).unwrap(), "PIPED");
}

#[test]
fn what_cannot_be_attached_is_refused_before_any_call() {
    let home = xfer_tests::scratch();
    let refusal = |files: &[&str]| {
        let mut send = xfer_tests::program("xfer", home.path());
        send.args(["send", "bob", "-m", "Text"])
            .args(files.iter().flat_map(|file| ["--attach", file]));
        send.run().fails(1)
    };
    File::create(home.path().join("half")).unwrap().set_len(33 << 20).unwrap();
    fs::write(home.path().join("small"), "x").unwrap();
    assert_has(&refusal(&["half", "half"]), "the limit is 67108864");
    assert_has(&refusal(&["small"; 33]), "the limit is 32");
    assert_has(&refusal(&["small", "./small"]), "two files named small");
    assert_has(&refusal(&["/dev/zero"]), "limit of 64 MiB");
    assert_has(&refusal(&["."]), "it is a folder");
    assert_has(&refusal(&["missing"]), "cannot attach missing: No such file");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upload_that_breaks_starts_again_under_its_id() {
    let stack = Stack::with_agents(&["bob"]).await;
    let (api, proxy) = (stack.api(), Proxy::start(stack.path("proxy.sock"), &stack.sender.address));
    let bytes = noise(8 << 20);
    fs::write(stack.path("big"), &bytes).unwrap();
    let mut send = stack.xfer(&["send", "bob", "-m", "Text", "--attach", "big", "--json"]);
    let mut send = send.env("XFER_SENDER", proxy.address.to_string()).start();
    // Ever rarer cuts, so that some fall within an upload and one upload gets through.
    let mut pause = Duration::from_millis(10);
    while send.is_running() {
        proxy.cut();
        tokio::time::sleep(pause).await;
        pause = pause * 5 / 4;
    }
    let id = send.finish().json()["id"].as_str().unwrap().to_owned();
    assert_eq!(api.history(ListHandoffsRequest::default()).await.len(), 1);
    let path = stack.xfer(&["show", &id, "--attachments"]).run().ok();
    assert!(fs::read(path.trim_end()).unwrap() == bytes);
}

#[tokio::test]
async fn saved_copies_go_after_a_week_and_a_changed_one_is_fetched_again() {
    let stack = Stack::with_agents(&["bob"]).await;
    fs::write(stack.path("x.log"), "sent").unwrap();
    let take = |id| {
        stack.xfer(&["send", "bob", "-m", "Text", "--attach", "x.log", "--id", id]).run().ok();
        stack.xfer(&["recv", "--as", "bob"]).run().ok();
    };
    take("old");
    take("recent");
    fs::create_dir(stack.path("docs/mine")).unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 24 * 60 * 60);
    let aged =
        ["pi-xfer-old.files", "pi-xfer-old.md", "mine"].map(|name| stack.path("docs").join(name));
    for path in &aged {
        File::open(path).unwrap().set_modified(long_ago).unwrap();
    }
    take("new");
    assert_eq!(aged.map(|path| path.exists()), [false, true, true]);

    let copy = stack.path("docs/pi-xfer-recent.files/x.log");
    fs::write(&copy, "edit").unwrap();
    stack.xfer(&["show", "recent", "--attachments"]).run().ok();
    assert_eq!(fs::read_to_string(copy).unwrap(), "sent");
}

#[tokio::test]
#[ignore = "needs Linux user namespaces, to mount a small disk; .ci/run has them"]
async fn a_file_that_does_not_fit_the_disk_holds_up_no_mail() {
    let stack = Stack::with_agents(&["bob"]).await;
    fs::write(stack.path("big"), noise(6 << 20)).unwrap();
    for (id, attach) in [("t1", true), ("t2", false), ("t3", true), ("t4", false)] {
        let mut send = stack.xfer(&["send", "bob", "-m", "Text", "--id", id]);
        send.args(attach.then_some("--attach=big")).run().ok();
    }
    let script = "mkdir disk && mount -t tmpfs -o size=4m none disk && export XFER_DOC_DIR=disk &&
        xfer recv --as bob && xfer recv --as bob && exec xfer listen --as bob --tries 1 --exec true";
    let mut command = xfer_tests::program("unshare", stack.home());
    let bob = command.args(["--map-root-user", "--mount", "sh", "-c", script]).start();
    assert_has(&bob.stdout_with("`t2`"), "No space left on device");
    // A handler is not run without its files.
    let failed = until_outcome(&stack, "t3", Outcome::Failed).await;
    assert_has(&failed.reject_reason, "No space left on device");
    until_outcome(&stack, "t4", Outcome::Done).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_download_that_is_stopped_leaves_no_file() {
    let stack = Stack::with_agents(&["bob"]).await;
    fs::write(stack.path("big"), noise(24 << 20)).unwrap();
    stack.xfer(&["send", "bob", "-m", "Text", "--id", "t1", "--attach", "big"]).run().ok();
    let folder = stack.path("docs/pi-xfer-t1.files");
    let mut download = stack.xfer(&["show", "t1", "--attachments"]).start();
    let is_writing = || {
        let open = fs::read_dir(format!("/proc/{}/fd", download.id())).unwrap().flatten();
        open.flat_map(|fd| fs::read_link(fd.path())).any(|file| file.starts_with(&folder))
    };
    xfer_tests::until("it is under way", async || is_writing()).await;
    download.terminate();
    let left: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name()).collect();
    assert!(left.iter().all(|name| name == "big"), "{left:?}");
}
