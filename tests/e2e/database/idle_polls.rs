//! Polls that wait cost a distant database nothing.

use std::time::Duration;

use tokio::task::JoinSet;
use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Postgres, Service, api::*, program, until};

use super::{
    relay::{Relay, with_hosts},
    stack_on,
};

const POLLS: usize = 1000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn a_thousand_idle_polls_hold_up_no_send_and_cost_no_listener_its_name() {
    let url = Postgres::shared_database().await;
    let relay = Relay::start("127.0.0.1:0", &url, Duration::from_millis(20)).await;
    let stack = stack_on(with_hosts(&url, &relay.address.to_string()));
    let mut near = program("receiver-svc", stack.home());
    near.args(["--store", &url]);
    let near = Service::start(near, "unix:near.sock");
    let (api, other) = (stack.api(), stack.api_of(&near));
    let mut bob = api.subscribe(subscription("bob")).await.unwrap();

    let (before, mut polls) = (relay.round_trips(), JoinSet::new());
    for number in 0..POLLS {
        let (api, wait) = (stack.api(), Duration::from_secs(50).try_into().ok());
        polls.spawn(async move {
            api.receive(ReceiveRequest { wait, ..poll(&format!("idle-{number}")) }).await
        });
    }
    let all = ListAgentsRequest { page_size: 1000, ..Default::default() };
    until("all polls wait", async || {
        !other
            .mailboxes()
            .list_agents(all.clone())
            .await
            .unwrap()
            .into_inner()
            .next_page_token
            .is_empty()
    })
    .await;
    for id in (0..20).map(|number| format!("t{number}")) {
        api.send(task(&id, "bob")).await.unwrap();
        assert_eq!(id_of(&bob.next().await), id);
    }
    let trips = relay.round_trips() - before;
    assert!(trips < POLLS, "{trips} round trips: the polls make calls of their own");
    assert_eq!(other.receive(poll("bob")).await.unwrap_err().code(), Code::AlreadyExists);

    other.send(task("wake", "idle-500")).await.unwrap();
    assert_eq!(ids_of(&polls.join_next().await.unwrap().unwrap().unwrap()), ["wake"]);
}
