//! Attachments in the services and the stores.

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Api, Run, Stack, Store, api::*, assert_has, program, scratch, until};

on_both_stores!(
    each_attachment_comes_back_as_it_was_sent_also_from_a_copy_of_the_store,
    a_kill_at_any_point_of_an_upload_leaves_a_whole_handoff_or_none,
);

fn with_file(id: &str, bytes: &[u8]) -> Handoff {
    Handoff {
        attachments: vec![attachment("file", bytes)],
        ..task_from(workspace("app"), id, "bob")
    }
}

async fn begin(api: &Api, handoff: Handoff) -> Box<Upload> {
    let Begun::Ready(upload) = api.begin_upload(handoff).await.unwrap() else {
        panic!("it was answered at once")
    };
    upload
}

async fn each_attachment_comes_back_as_it_was_sent_also_from_a_copy_of_the_store(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let files = [0, 1, 524_287, 524_288, 1_500_000, 0].map(noise);
    let attachments = files.iter().enumerate().map(|(n, bytes)| attachment(&n.to_string(), bytes));
    let handoff = Handoff { attachments: attachments.collect(), ..task("t1", "bob") };
    assert!(!api.upload(handoff.clone(), &files.concat()).await.unwrap().unwrap().duplicate);
    let again = api.begin_upload(handoff.clone()).await.unwrap();
    assert!(matches!(again, Begun::Answered(Ok(Receipt { duplicate: true, .. }))));
    assert_eq!(
        api.receive(poll("bob")).await.unwrap()[0].handoff.as_ref().unwrap().attachments,
        handoff.attachments
    );

    let copy = store.create(stack.home()).await;
    program("receiver-svc", stack.home())
        .args(["--store", &stack.store, "--copy-to", &copy])
        .run()
        .ok();
    let copied = Stack::launch(scratch(), copy, &[], None);
    for api in [api, copied.api()] {
        for (n, bytes) in files.iter().enumerate() {
            assert!(api.read_attachment("t1", &n.to_string()).await.unwrap() == *bytes, "file {n}");
        }
        assert_eq!(api.read_attachment("t1", "other").await.unwrap_err().code(), Code::NotFound);
    }
    stack.sql("UPDATE chunks SET body = substr(body, 2) WHERE number = 0").await;
    assert_eq!(stack.api().read_attachment("t1", "1").await.unwrap_err().code(), Code::DataLoss);
}

#[tokio::test]
async fn a_refusal_comes_before_the_upload_and_wrong_bytes_store_nothing() {
    let stack = Stack::on(Store::Sqlite, &["--max-mailbox-bytes", "2MiB"]).await;
    let (api, bytes) = (stack.api(), noise(1 << 20));
    api.register("bob").await;
    let declaring = |size| Handoff {
        attachments: vec![Attachment { size, ..attachment("file", &[]) }],
        ..task("t1", "bob")
    };
    for (handoff, reason) in [
        (declaring((64 << 20) + 1), RefusalReason::TooLarge),
        (declaring(3 << 20), RefusalReason::Full),
        (Handoff { recipient: "nobody".into(), ..declaring(1) }, RefusalReason::UnknownRecipient),
    ] {
        let begun = api.begin_upload(handoff).await.unwrap();
        assert!(
            matches!(begun, Begun::Answered(Err(refusal)) if refusal.reason() == reason),
            "{reason:?}"
        );
    }
    let refused = async |sent: &[u8]| api.upload(with_file("t1", &bytes), sent).await;
    assert_has(
        &refused(&vec![0; 1 << 20]).await.unwrap().unwrap_err().message,
        "did the file change?",
    );
    assert_has(
        &refused(&[&bytes[..], b"x"].concat()).await.unwrap().unwrap_err().message,
        "goes past",
    );
    assert_has(refused(&bytes[1..]).await.unwrap_err().message(), "ended early");
    assert_has(&api.send(with_file("t1", &bytes)).await.unwrap_err().message, "Upload");

    assert_eq!(api.history(Default::default()).await, []);
    let store = rusqlite::Connection::open(stack.store.strip_prefix("sqlite:").unwrap()).unwrap();
    let left = "SELECT (SELECT count(*) FROM chunks) + (SELECT count(*) FROM uploads)";
    until("nothing is left", async || store.query_row(left, [], |row| row.get(0)) == Ok(0)).await;
}

async fn a_kill_at_any_point_of_an_upload_leaves_a_whole_handoff_or_none(store: Store) {
    let mut stack = Stack::on(store, &[]).await;
    stack.api().register("bob").await;
    let bytes = noise(3 << 20);
    for (n, sent) in [0, 600_000, bytes.len() - 1, bytes.len()].into_iter().enumerate() {
        for victim in ["sender", "receiver"] {
            let id = format!("{victim}-{n}");
            let upload = begin(&stack.api(), with_file(&id, &bytes)).await;
            upload.push(&bytes[..sent]).await;
            if victim == "sender" { &mut stack.sender } else { &mut stack.receiver }.restart();
            drop(upload);

            let api = stack.api();
            if api.status(&id).await.is_ok() {
                assert!(
                    sent == bytes.len() && api.read_attachment(&id, "file").await.unwrap() == bytes
                );
            }
            api.upload(with_file(&id, &bytes), &bytes).await.unwrap().unwrap();
            assert!(api.read_attachment(&id, "file").await.unwrap() == bytes);
        }
    }
    assert_eq!(stack.api().agent("bob").await.unwrap().waiting, 8);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn the_largest_attachment_takes_little_memory_and_holds_up_no_mail() {
    let stack = Stack::start().await;
    let (api, bytes) = (stack.api(), noise(64 << 20));
    api.register("bob").await;
    api.upload(with_file("warm-up", b"x"), b"x").await.unwrap().unwrap();
    let peaks = || [&stack.sender, &stack.receiver].map(|service| service.process.peak_mib());
    let before = peaks();

    let upload = begin(&api, with_file("large", &bytes)).await;
    for (n, part) in bytes.chunks(16 << 20).enumerate() {
        api.send(task(&format!("small-{n}"), "bob")).await.unwrap();
        upload.push(part).await;
    }
    upload.finish().await.unwrap().unwrap();
    assert!(api.read_attachment("large", "file").await.unwrap() == bytes);
    let mail = api.receive(poll("bob")).await.unwrap();
    assert_eq!(ids_of(&mail), ["warm-up", "small-0", "small-1", "small-2", "small-3", "large"]);
    assert!(mail[5].handoff().document.starts_with(STAMP));
    let added = [0, 1].map(|service| peaks()[service] - before[service]);
    println!("MiB added to sender-svc and receiver-svc: {added:?}");
    assert!(added.iter().all(|&mib| mib < 32.0), "{added:?}");
}
