//! A receiver finds the server that takes writes, whichever of its hosts that is.

use std::{fs, time::Duration};

use xfer_proto::v1::*;
use xfer_tests::{Postgres, Run, Service, api::*, assert_has, program, scratch, until};

use super::{
    is_ready,
    relay::{Relay, host_of, with_hosts},
    stack_on,
};

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn it_waits_for_the_primary_or_a_promotion_and_never_settles_on_a_standby() {
    let mut primary = Postgres::start(&[], |_| {});
    let standby = primary.standby();
    let hosts = format!("{},{}", host_of(&primary.url()), host_of(&standby.url()));
    let stack = stack_on(with_hosts(&primary.url(), &hosts));
    let api = stack.api();
    api.register("bob").await;

    primary.crash();
    stack.receiver.process.stderr_with("does not allow writes");
    assert!(!is_ready(&stack));
    primary.launch();
    api.send(task("t1", "bob")).await.unwrap();

    let promoted = Postgres::connect(&standby.url()).await;
    let has_copy =
        async || promoted.query("SELECT 1 FROM handoffs", &[]).await.is_ok_and(|r| r.len() == 1);
    until("the standby has the handoff", has_copy).await;
    let mut backup = program("receiver-svc", stack.home());
    let source = format!("{}?target_session_attrs=standby", standby.url());
    backup.args(["--store", &source, "--copy-to", "sqlite:backup.db"]).run().ok();

    primary.crash();
    promoted.batch_execute("SELECT pg_promote()").await.unwrap();
    api.send(task("t2", "bob")).await.unwrap();
    assert_eq!(ids_of(&api.receive(poll("bob")).await.unwrap()), ["t1", "t2"]);
    assert_eq!(api.state("t2").await, State::Delivered);
    assert!(is_ready(&stack));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn reads_and_writes_both_leave_a_former_primary_that_still_answers() {
    let former = Postgres::start(&[], |_| {});
    let next = former.standby();
    let hosts = format!("{},{}", host_of(&former.url()), host_of(&next.url()));
    let stack = stack_on(with_hosts(&former.url(), &hosts));
    let api = stack.api();
    api.register("bob").await;
    assert_eq!(api.agents().await.len(), 1);

    let (old, new) = (Postgres::connect(&former.url()).await, Postgres::connect(&next.url()).await);
    until("the standby has it", async || new.query_one("TABLE agents", &[]).await.is_ok()).await;
    new.batch_execute("SELECT pg_promote()").await.unwrap();
    old.batch_execute("ALTER SYSTEM SET default_transaction_read_only = on").await.unwrap();
    old.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    stack.receiver.process.stderr_with("read-only transaction");

    api.send(task("t1", "bob")).await.unwrap();
    assert_eq!(api.state("t1").await, State::Queued);
    new.query_one("TABLE handoffs", &[]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn it_leaves_a_host_that_falls_silent_and_starts_without_it() {
    let url = Postgres::shared_database().await;
    let first = Relay::start("127.0.0.1:0", &url, Duration::ZERO).await;
    let second = Relay::start("127.0.0.1:0", &url, Duration::from_millis(100)).await;
    let stack = stack_on(with_hosts(&url, &format!("{},{}", first.address, second.address)));
    let api = stack.api();
    api.register("bob").await;

    first.fall_silent();

    api.send(task("t1", "bob")).await.unwrap();
    let replica = stack.replica("second.sock");
    assert_eq!(stack.api_of(&replica).state("t1").await, State::Queued);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs XFER_TEST_POSTGRES, and Linux user namespaces for a hosts file; .ci/run has both"]
async fn it_tries_the_next_address_of_a_name_when_the_first_is_silent() {
    let (home, url) = (scratch(), Postgres::shared_database().await);
    let silent = Relay::start("127.0.0.1:0", &url, Duration::ZERO).await;
    let port = silent.address.port();
    Relay::start(&format!("127.0.0.2:{port}"), &url, Duration::ZERO).await;
    silent.fall_silent();
    fs::write(home.path().join("hosts"), "127.0.0.1 db.test\n127.0.0.2 db.test\n").unwrap();

    let mut receiver = program("unshare", home.path());
    let script = r#"mount --bind hosts /etc/hosts && exec receiver-svc "$@""#;
    receiver.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    receiver.env("XFER_STORE", with_hosts(&url, &format!("db.test:{port}")) + "?sslmode=disable");
    Service::start(receiver, "unix:receiver.sock");

    assert!(silent.round_trips() > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn with_no_host_to_be_had_the_error_gives_each_ones_cause() {
    let (home, url) = (scratch(), Postgres::shared_database().await);
    let silent = Relay::start("127.0.0.1:0", &url, Duration::ZERO).await;
    silent.fall_silent();
    let hosts = format!("{},{}", silent.address, host_of(&url));
    let store = with_hosts(&url, &hosts) + "_mistyped?connect_timeout=3";

    let mut receiver = program("receiver-svc", home.path());
    let error = receiver.args(["--store", &store, "--listen", "unix:receiver.sock"]).run().fails(1);

    assert_has(&error, &format!("port {}: it does not answer", silent.address.port()));
    assert_has(&error, "_mistyped\" does not exist");
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn a_database_outage_fails_readiness_and_a_handoff_rides_it_out() {
    let mut server = Postgres::start(&[], |_| {});
    let stack = stack_on(server.url());
    let api = stack.api();
    api.register("bob").await;
    let mut transfer = api.open().await.unwrap();
    server.crash();
    transfer.push(task("t1", "bob"));
    until("it is not ready", async || stack.receiver.http_get("/readyz").contains("503")).await;
    assert_has(&stack.receiver.http_get("/healthz"), "200 OK");

    server.launch();
    outcome(transfer.answer().await.unwrap()).unwrap();
    assert!(is_ready(&stack));
    assert_eq!(api.state("t1").await, State::Queued);
}
