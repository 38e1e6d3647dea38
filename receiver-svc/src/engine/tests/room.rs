//! A full store, each token's share of it, retention and uploads.

use xfer_proto::v1::{Agent, Attachment, Handoff, RefusalReason, Workspace};

use super::fixture::*;
use crate::{
    engine::{PendingUpload, UploadStart},
    mailbox::{Account, CHUNK_BYTES, Denial, Ending, Error, Limits, Poll, Registration},
};

const MIB: usize = 1 << 20;

fn sized(id: &str, bytes: usize) -> Handoff {
    Handoff { document: "x".repeat(bytes), ..task(id, "bob") }
}

#[tokio::test]
async fn a_document_that_cannot_fit_is_refused_truly_and_drops_nothing() {
    let hub = Hub::with_limits(Limits { store_bytes: 2 * MIB as u64, ..LIMITS }).await;
    hub.send_all([sized("finished", 200_000), sized("unfinished", MIB)]).await;
    hub.end("finished", Ending::Done).await;
    let before = hub.settle().await;
    for (bytes, reason, cause) in [
        (2_900_000, RefusalReason::TooLarge, "over the whole store's limit of 2097152"),
        (1_500_000, RefusalReason::Full, "even without its finished documents"),
    ] {
        let refusal = hub.try_send(sized("large", bytes)).await.unwrap_err();
        assert!(refusal.reason() == reason && refusal.message.contains(cause), "{refusal:?}");
        assert_eq!(hub.settle().await, before);
    }
}

#[tokio::test]
async fn an_open_tasks_document_gives_way_last_and_a_full_store_loses_no_outcome() {
    let hub = Hub::with_limits(Limits { store_bytes: 4 * MIB as u64, ..LIMITS }).await;
    hub.send_all(["working", "done", "rejected"].map(|id| sized(id, MIB))).await;
    hub.end("working", Ending::Ack).await;
    hub.advance(SECOND).await;
    hub.end("done", Ending::Done).await;
    hub.send_all([sized("fourth", MIB)]).await;
    assert_eq!(hub.settle().await.documents, [1, 3, 4]);
    hub.send_all([sized("fifth", MIB)]).await;
    assert_eq!(hub.settle().await.documents, [3, 4, 5]);

    for bytes in [100_000, 1000, 10] {
        while hub.try_send(sized("", bytes)).await.is_ok() {}
    }
    hub.end("rejected", rejection("No", "")).await;
    assert!(hub.take(Poll { takes_notices: true, ..poll("lead", "") }).await[0].is_notice());
}

#[tokio::test]
async fn a_runaway_token_is_refused_and_others_are_served() {
    let limits =
        Limits { store_bytes: 16 << 20, token_bytes: 4 << 20, token_mailboxes: 30, ..LIMITS };
    let hub = Hub::with_limits(limits).await;
    let [runaway, other] = ["runaway", "other"].map(|label| Account::of_token(name(label)));
    let register = async |who: String, checkouts, account| {
        let checkouts =
            vec![Workspace { cwd: "/x".repeat(500), ..Workspace::default() }; checkouts];
        let agent = Agent { name: who.clone(), checkouts, ..Agent::default() }.into();
        hub.register(Registration { agent, account, ..registration(&who, "") }).await
    };
    let mut refused = Vec::new();
    for n in 0..500 {
        refused.extend(register(format!("large-{n}"), 256, runaway).await.err());
    }
    assert!(
        refused.len() > 480 && refused[0].to_string().contains("past its share"),
        "{refused:?}"
    );
    assert_eq!(
        hub.send_as(runaway, sized("t1", MIB)).await.unwrap_err().reason(),
        RefusalReason::Full
    );
    hub.send_as(other, sized("t1", MIB)).await.unwrap();

    hub.remove(name("large-0"), false).await.unwrap();
    register("large-0".into(), 256, runaway).await.unwrap();
    for n in 1..30 {
        register(format!("small-{n}"), 0, other).await.unwrap();
    }
    let refusal = register("one-more".into(), 0, other).await.unwrap_err();
    assert!(refusal.to_string().contains("limit of 30 mailboxes"), "{refusal}");
}

fn with_attachment(id: &str, bytes: usize) -> Handoff {
    let attachment = Attachment { name: "log".into(), size: bytes as u64, sha256: "0".repeat(64) };
    Handoff { attachments: vec![attachment], ..task(id, "bob") }
}

/// Has saved both of its chunks.
async fn upload(hub: &Hub, id: &str) -> PendingUpload {
    let incoming = incoming(with_attachment(id, MIB), Account::of_token(name("ci")));
    let Ok(UploadStart::Begun(mut upload)) = hub.begin_upload(incoming).await else {
        panic!("it did not begin")
    };
    for _ in 0..2 {
        upload.save(vec![7; CHUNK_BYTES]).await.unwrap();
    }
    upload
}

#[tokio::test]
async fn an_upload_that_is_dropped_stalls_or_loses_its_receiver_leaves_nothing() {
    let hub = Hub::new().await;
    let empty = hub.settle().await;
    drop(upload(&hub, "dropped").await);
    assert_eq!(hub.settle().await, empty);

    let stalled = upload(&hub, "stalled").await;
    assert_eq!(hub.advance(59 * SECOND).await.chunks.len(), 2);
    assert_eq!(hub.advance(5 * SECOND).await, empty);
    assert!(matches!(stalled.finish().await, Err(Error::Denied(Denial::UploadStalled))));

    let _orphan = upload(&hub, "orphan").await;
    assert_eq!(hub.crash().await.start().await.advance(MINUTE).await, empty);
}

#[tokio::test]
async fn attachments_count_against_the_limits_and_go_with_their_document() {
    let hub = Hub::with_limits(Limits { mailbox_bytes: 3 * MIB as u64, ..LIMITS }).await;
    let (first, twin) = (upload(&hub, "t1").await, upload(&hub, "t1").await);
    assert!(!first.finish().await.unwrap().duplicate && twin.finish().await.unwrap().duplicate);
    let too_much =
        hub.begin_upload(incoming(with_attachment("t2", 2 * MIB), Account::UNLIMITED)).await;
    assert!(matches!(too_much, Err(Error::Denied(Denial::Refused(_)))));

    hub.end("t1", Ending::Ack).await;
    assert_eq!(hub.advance(6 * DAY).await.chunks.len(), 2);
    let later = hub.advance(2 * DAY).await;
    assert_eq!((later.chunks.len(), later.documents.len(), later.records.len()), (0, 0, 1));
    let last = hub.advance(23 * DAY).await;
    assert!(last.records.is_empty() && last.usage.is_empty(), "{last:?}");
}

#[tokio::test]
async fn a_token_that_fills_the_store_gives_up_its_own_documents_first() {
    let limits = Limits { store_bytes: 8 * MIB as u64, token_bytes: 2 * MIB as u64, ..LIMITS };
    let hub = Hub::with_limits(limits).await;
    let [flooder, other] = ["flooder", "other"].map(|label| Account::of_token(name(label)));
    let send_and_end = async |account, id: String, ending| {
        hub.send_as(account, sized(&id, MIB / 4)).await.unwrap();
        hub.end(&id, ending).await;
        hub.site.clock.advance(SECOND);
    };
    send_and_end(Account::UNLIMITED, "open".into(), Ending::Ack).await;
    send_and_end(other, "closed".into(), Ending::Done).await;
    for n in 0..60 {
        send_and_end(flooder, format!("flood-{n}"), Ending::Ack).await;
    }
    for account in [Account::UNLIMITED, other] {
        send_and_end(account, format!("late{}", account.0), Ending::Ack).await;
    }
    let store = hub.settle().await;
    assert!(
        store.documents.len() < 32 && store.documents.starts_with(&[1, 2]),
        "{:?}",
        store.documents
    );
    super::invariants::check(&store);
}
