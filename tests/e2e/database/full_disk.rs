//! PostgreSQL's disk fills, and then has room again.

use std::time::{Duration, Instant};

use xfer_proto::v1::*;
use xfer_tests::{Postgres, api::*, assert_has, until};

use super::{is_ready, stack_on};

/// Autovacuum would free space at a time of its own.
const SETTINGS: &[&str] = &["autovacuum=off", "fsync=off"];

#[tokio::test]
#[ignore = "needs PostgreSQL's programs, and Linux user namespaces to mount a small disk; .ci/run has both"]
async fn a_full_disk_steadily_fails_readiness_and_refuses_mail_until_there_is_room() {
    let mut server = Postgres::start(SETTINGS, |_| {});
    let script = r#"mkdir disk && mount -t tmpfs -o size=24m,mode=700 none disk && exec "$@""#;
    server.crash();
    server.launch_under(&[
        "unshare",
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
    ]);
    let admin = Postgres::connect(&server.url()).await;
    let disk = server.path("disk");
    admin
        .batch_execute(&format!("CREATE TABLESPACE small LOCATION '{}'", disk.display()))
        .await
        .unwrap();
    admin.batch_execute("CREATE DATABASE postgres_small TABLESPACE small").await.unwrap();
    let stack = stack_on(server.url() + "_small");
    let api = stack.api();
    api.register("bob").await;
    api.send(task("t1", "bob")).await.unwrap();

    admin.batch_execute("CREATE TABLE hog (filler text) TABLESPACE small").await.unwrap();
    let fill = "INSERT INTO hog SELECT repeat('x', 1000) FROM generate_series(1, 30000)";
    admin.batch_execute(fill).await.unwrap_err();
    let large = |id| Handoff { document: "x".repeat(100_000), ..task(id, "bob") };
    assert_has(&api.send(large("t2")).await.unwrap_err().message, "disk is full");

    // Long enough for several rounds of maintenance, which needs no room, and of looking for room.
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(5) {
        assert!(!is_ready(&stack));
        assert_eq!(api.send(task("t3", "bob")).await.unwrap_err().reason(), RefusalReason::Full);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_has(&stack.receiver.http_get("/healthz"), "200 OK");
    stack.receiver.process.stderr_with("disk is full");

    admin.batch_execute("DROP TABLE hog").await.unwrap();
    until("it is ready", async || is_ready(&stack)).await;
    api.send(large("t2")).await.unwrap();
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["t1", "t2"]);
}
