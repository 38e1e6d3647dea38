//! Several receivers on one PostgreSQL.

use std::time::{Duration, Instant};

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Postgres, Run, Stack, Store, api::*, eventually, program, scratch};

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn any_replica_serves_any_mailbox() {
    let stack = Stack::on(Store::Postgres, &[]).await;
    let second = stack.replica("second.sock");
    let (one, two) = (stack.api(), stack.api_of(&second));
    let mut bob =
        two.subscribe(SubscribeRequest { max_unacked: 1, ..subscription("bob") }).await.unwrap();
    let started = Instant::now();
    for id in (0..30).map(|number| format!("t{number}")) {
        assert!(one.send(task(&id, "bob")).await.unwrap().recipient_online);
        assert_eq!(id_of(&bob.next().await), id);
        one.ack("bob", &[id]).await.unwrap();
    }
    // The poll behind the notifications would need a minute.
    assert!(started.elapsed() < Duration::from_secs(20));

    assert_eq!(one.subscribe(subscription("bob")).await.err().unwrap().code(), Code::AlreadyExists);
    let _taker =
        one.subscribe(SubscribeRequest { take_over: true, ..subscription("bob") }).await.unwrap();
    assert_eq!(bob.end().await.code(), Code::Aborted);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn one_id_sent_through_two_replicas_at_once_is_one_handoff() {
    let stack = Stack::on(Store::Postgres, &[]).await;
    let second = stack.replica("second.sock");
    let (one, two) = (stack.api_of(&stack.receiver), stack.api_of(&second));
    one.register("bob").await;
    one.register("carol").await;
    for id in (0..50).map(|number| format!("t{number}")) {
        let from =
            |sender: &str, recipient| Handoff { sender: sender.into(), ..task(&id, recipient) };
        let (first, second) =
            tokio::join!(one.send(from("a", "bob")), two.send(from("b", "carol")));
        assert_eq!(first.and(second.clone()).unwrap_err().reason(), RefusalReason::IdConflict);
    }
    assert_eq!(one.agents().await.iter().map(|status| status.waiting).sum::<u32>(), 50);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn the_names_of_a_killed_replica_come_free_when_its_lease_ends() {
    let stack = Stack::on(Store::Postgres, &[]).await;
    let (api, mut second) = (stack.api(), stack.replica("second.sock"));
    let _held = stack.api_of(&second).subscribe(subscription("bob")).await.unwrap();
    second.process.kill();
    api.send(task("t1", "bob")).await.unwrap();
    let mut bob =
        eventually("the lease ends", async || api.subscribe(subscription("bob")).await.ok()).await;
    assert_eq!(id_of(&bob.next().await), "t1");
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn replicas_that_start_together_migrate_once() {
    let (home, store) = (scratch(), Postgres::shared_database().await);
    program("xfer", home.path()).args(["token", "add", "ci"]).run().ok();
    let start = |number| {
        let listen = format!("unix:{number}.sock");
        program("receiver-svc", home.path())
            .args(["--store", &store, "--tokens", "tokens", "--listen", &listen])
            .start()
    };
    for replica in &(0..6).map(start).collect::<Vec<_>>() {
        replica.stderr_with("listening");
    }
    assert_eq!(
        Postgres::connect(&store).await.query("SELECT * FROM format", &[]).await.unwrap().len(),
        1
    );
}
