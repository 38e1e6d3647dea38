//! The store as a thing on disk: its format, its copies, its size and its damage.

use std::{fs, os::unix::fs::FileExt, path::Path, process::Command};

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{
    Api, Run, Service, Stack, Store, api::*, assert_has, eventually, owner_token, program, scratch,
};

on_both_stores!(
    a_newer_store_is_refused,
    a_live_store_copies_to_sqlite_and_back,
    a_changed_byte_is_reported_rather_than_delivered,
);

fn refusal_to_open(home: &Path, store: &str) -> String {
    program("receiver-svc", home)
        .args(["--listen", "unix:second.sock", "--store", store])
        .run()
        .fails(1)
}

fn file_of(stack: &Stack) -> &str {
    stack.store.strip_prefix("sqlite:").unwrap()
}

/// Everything that the store will tell of itself.
async fn contents(api: &Api) -> (Vec<AgentStatus>, Vec<HandoffStatus>) {
    let mut handoffs = Vec::new();
    for status in api.history(Default::default()).await {
        handoffs.push(api.status(&status.handoff.unwrap().id).await.unwrap());
    }
    (api.agents().await, handoffs)
}

async fn a_newer_store_is_refused(store: Store) {
    let mut stack = Stack::on(store, &[]).await;
    stack.receiver.process.terminate().ok();
    stack.sql("UPDATE format SET version = 99").await;
    let bytes = || stack.store.strip_prefix("sqlite:").map(|path| fs::read(path).unwrap());
    let before = bytes();
    assert_has(&refusal_to_open(stack.home(), &stack.store), "has format 99");
    assert!(bytes() == before);
}

async fn a_live_store_copies_to_sqlite_and_back(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all((0..100).map(|n| task_from(workspace("app"), &format!("t{n}"), "bob"))).await;
    api.ack("bob", &["t0"]).await.unwrap();

    let copy = |from: &str, to: &str| {
        program("receiver-svc", stack.home()).args(["--store", from, "--copy-to", to]).run()
    };
    let (backup, restored) =
        (Store::Sqlite.create(stack.home()).await, store.create(stack.home()).await);
    stack.xfer(&["up", "--store", &stack.store, "--copy-to", &backup]).run().ok();
    copy(&backup, &restored).ok();
    assert_has(&copy(&backup, &restored).fails(1), "not empty");
    assert_has(&copy("sqlite:missing.db", &backup).fails(1), "missing.db");

    let second = Stack::launch(scratch(), restored, &[], None);
    assert_eq!(contents(&second.api()).await, contents(&api).await);
    second.api().send(task("after", "bob")).await.unwrap();
    let mail = second.api().receive(poll("bob")).await.unwrap();
    assert_eq!((mail.len(), id_of(&mail[0]), id_of(&mail[99])), (100, "t1", "after"));
}

async fn a_changed_byte_is_reported_rather_than_delivered(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all([task("t1", "bob"), task("t2", "bob")]).await;
    stack.sql("UPDATE documents SET body = substr(body, 2) WHERE seq = 1").await;
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["t2"]);
    let status = api.status("t1").await.unwrap_err();
    assert_eq!(status.code(), Code::DataLoss);
    assert_has(status.message(), "handoff t1 fails its checksum");
    assert_has(&api.history(Default::default()).await[1].reject_reason, "damaged");
}

#[tokio::test]
async fn a_damaged_file_is_refused_and_left_as_it_is() {
    let mut stack = Stack::start().await;
    stack.api().register("bob").await;
    stack.api().send_all((0..200).map(|_| task("", "bob"))).await;
    assert_has(&refusal_to_open(stack.home(), &stack.store), "another receiver is using it");
    stack.receiver.process.terminate().ok();

    let (path, sound) = (file_of(&stack), fs::read(file_of(&stack)).unwrap());
    let damages: [fn(&fs::File); 4] = [
        |file| file.set_len(0).unwrap(),
        |file| file.set_len(40_000).unwrap(),
        |file| file.write_all_at(&[7; 100], 0).unwrap(),
        |file| file.write_all_at(&[7; 50_000], 100_000).unwrap(),
    ];
    for damage in damages {
        fs::write(path, &sound).unwrap();
        damage(&fs::File::options().write(true).open(path).unwrap());
        let before = fs::read(path).unwrap();
        assert_has(&refusal_to_open(stack.home(), &stack.store), "the store is damaged");
        assert!(fs::read(path).unwrap() == before);
    }
    rusqlite::Connection::open(stack.path("other.db"))
        .unwrap()
        .execute_batch("CREATE TABLE notes (text)")
        .unwrap();
    assert_has(&refusal_to_open(stack.home(), "sqlite:other.db"), "another program's database");
}

/// Sends `bob` large documents until one is refused, and returns the ids of the others.
async fn fill(api: &Api, prefix: &str) -> Vec<String> {
    let (mut transfer, mut ids) = (api.open().await.unwrap(), Vec::new());
    for id in (0..1000).map(|number| format!("{prefix}-{number}")) {
        match transfer
            .exchange(Handoff { document: "x".repeat(200 << 10), ..task(&id, "bob") })
            .await
        {
            Ok(_) => ids.push(id),
            Err(refusal) => {
                assert_eq!(refusal.reason(), RefusalReason::Full);
                return ids;
            }
        }
    }
    panic!("the store never filled");
}

#[tokio::test]
async fn a_full_store_takes_acks_and_gives_finished_documents_up_for_new_mail() {
    let stack = Stack::on(Store::Sqlite, &["--max-store-bytes", "8MiB"]).await;
    let api = stack.api();
    api.register("bob").await;
    let first = fill(&api, "first").await;
    assert!((35..=40).contains(&first.len()), "{}", first.len());
    api.ack("bob", &first[1..]).await.unwrap();
    assert!(fill(&api, "second").await.len() >= first.len() - 2);

    let length = async |id| api.status(id).await.unwrap().handoff.unwrap().document.len();
    assert_eq!([length(&first[0]).await, length(&first[1]).await], [200 << 10, 0]);
}

#[tokio::test]
#[ignore = "needs Linux user namespaces, to mount a small disk; .ci/run has them"]
async fn a_full_disk_refuses_new_mail_keeps_what_it_has_and_recovers() {
    let home = scratch();
    let mut command: Command = program("unshare", home.path());
    let script = r#"mkdir disk && mount -t tmpfs -o size=48m none disk && exec receiver-svc --store sqlite:disk/xfer.db "$@""#;
    command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    let receiver = Service::start(command, "unix:receiver.sock");
    let token = owner_token(home.path());
    let api = Api::new(&receiver.address, &receiver.address, &token);
    api.register("bob").await;
    api.send_all([task("t1", "bob"), task("t2", "bob")]).await;

    let hog = format!("/proc/{}/cwd/disk/hog", receiver.process.id());
    assert_eq!(
        fs::write(&hog, vec![1; 48 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    assert_has(&api.send(task("t3", "bob")).await.unwrap_err().message, "disk is full");
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["t1", "t2"]);
    assert_eq!(api.ack("bob", &["t1"]).await.unwrap(), [State::Acked]);
    assert_eq!(api.status("t1").await.unwrap().handoff.unwrap().document, "# Task t1\n");
    fs::remove_file(hog).unwrap();
    eventually("mail is taken again", async || api.send(task("t3", "bob")).await.ok()).await;

    // When xfer itself fills the disk, acks make the room.
    let own = fill(&api, "first").await;
    api.ack("bob", &own).await.unwrap();
    assert!(own.len() > 50 && fill(&api, "second").await.len() >= own.len() - 2);
}
