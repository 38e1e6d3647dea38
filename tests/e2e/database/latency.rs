//! What a distant database costs, and that writes sent without waiting still stand or fall together.

use std::time::Duration;

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Api, Postgres, Stack, Store, api::*, assert_has};

use super::{
    relay::{Relay, with_hosts},
    stack_on,
};

/// The first sends prepare statements, and any other may meet the receiver's maintenance.
async fn assert_five_round_trips(relay: &Relay, api: &Api, recipient: &str) {
    let mut counts = Vec::new();
    while counts.last().is_none_or(|trips| !(1..=5).contains(trips)) {
        assert!(counts.len() < 12, "sends to {recipient} took {counts:?} round trips");
        // Long enough that nothing which the last send looked up is still fresh.
        tokio::time::sleep(Duration::from_millis(2300)).await;
        let before = relay.round_trips();
        api.send(task(&format!("{recipient}-{}", counts.len()), recipient)).await.unwrap();
        counts.push(relay.round_trips() - before);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn a_lone_send_takes_at_most_five_round_trips() {
    let url = Postgres::shared_database().await;
    let relay = Relay::start("127.0.0.1:0", &url, Duration::from_millis(20)).await;
    let stack = stack_on(with_hosts(&url, &relay.address.to_string()));
    let (owner, scoped) = (stack.api(), stack.api_with(&stack.add_token("ci", "ci")));
    owner.register("away").await;
    owner.register("other").await;
    let _online = owner.subscribe(subscription("online")).await.unwrap();

    for (api, recipient) in [(&owner, "away"), (&owner, "online"), (&scoped, "other")] {
        assert_five_round_trips(&relay, api, recipient).await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn a_write_that_fails_on_the_way_to_the_commit_fails_the_send_and_leaves_nothing() {
    let stack = Stack::on(Store::Postgres, &[]).await;
    let api = stack.api_of(&stack.receiver);
    api.register("bob").await;
    stack.sql("ALTER TABLE documents ADD CONSTRAINT no_documents CHECK (false)").await;

    let mut transfer = api.open().await.unwrap();
    transfer.push(task("t1", "bob"));
    let failure = transfer.answer().await.unwrap_err();

    assert_eq!(failure.code(), Code::Unavailable);
    assert_has(failure.message(), "no_documents");
    assert_eq!(api.status("t1").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(api.agent("bob").await.unwrap().waiting, 0);
    stack.sql("ALTER TABLE documents DROP CONSTRAINT no_documents").await;
    api.send(task("t1", "bob")).await.unwrap();
    assert_eq!(api.state("t1").await, State::Queued);
}
