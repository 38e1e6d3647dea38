//! What the command does, and says, when a service is away or cannot be reached.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use xfer_proto::v1::*;
use xfer_tests::{Run, Stack, assert_has, assert_lacks, free_port, program, scratch};

#[tokio::test]
async fn sends_are_stored_once_while_the_receiver_is_away_and_the_sender_rolls() {
    let mut stack = Stack::start().await;
    stack.api().register("bob").await;
    stack.sender.process.terminate();
    let sends = [(); 4].map(|()| stack.xfer(&["send", "bob", "-m", "Text"]).start());
    sends.iter().for_each(|send| drop(send.stderr_with("trying again")));
    stack.receiver.process.terminate();
    stack.sender.restart();
    stack.sender.process.stderr_with("waiting for receiver-svc");
    let mut agents = stack.xfer(&["agents"]).start();
    agents.stderr_with("trying again");
    stack.sender.process.terminate();
    stack.sender.restart();
    stack.receiver.restart();

    for mut send in sends {
        send.finish().ok();
    }
    assert_has(&agents.finish().ok(), "bob");
    assert_eq!(stack.api().history(ListHandoffsRequest::default()).await.len(), 4);
}

#[tokio::test]
async fn a_send_says_that_the_receiver_is_down_while_the_sender_still_waits_for_it() {
    let mut stack = Stack::with_agents(&["bob"]).await;
    stack.receiver.process.kill();
    let mut send = stack.xfer(&["send", "bob", "-m", "Text"]).start();
    let said = send.stderr_with("trying again");
    assert_has(&said, "receiver.sock");
    // That would be sender-svc's own report, after half a minute.
    assert_lacks(&said, "waited");
    stack.receiver.restart();
    send.finish().ok();
}

#[tokio::test]
async fn a_wait_for_mail_outlasts_a_restart_of_both_services() {
    let mut stack = Stack::start().await;
    let mut recv = stack.xfer(&["recv", "--as", "bob", "--wait", "5m"]).start();
    let api = stack.api();
    xfer_tests::until("it waits", async || api.agent("bob").await.is_some()).await;
    stack.sender.process.kill();
    stack.receiver.process.kill();
    recv.stderr_with("trying again");
    stack.receiver.restart();
    stack.sender.restart();
    stack.xfer(&["send", "bob", "-m", "Text", "--id", "t1"]).run().ok();
    assert_has(&recv.finish().ok(), "`t1`");
}

#[tokio::test]
async fn a_wait_keeps_to_its_time_against_a_frozen_receiver() {
    let stack = Stack::start().await;
    stack.receiver.process.signal(Signal::STOP);
    let started = Instant::now();
    assert_has(&stack.xfer(&["recv", "--wait", "2s"]).run().fails(4), "does not answer");
    assert!(started.elapsed() < Duration::from_secs(15));
}

#[test]
fn a_hub_that_is_down_elsewhere_is_not_cured_by_starting_one_here() {
    let (home, address) = (scratch(), format!("127.0.0.1:{}", free_port()));
    let mut agents = program("xfer", home.path());
    agents.arg("agents").env("XFER_SENDER", &address).env("XFER_RECEIVER", &address);
    let said = agents.run().fails(4);
    assert_has(&said, "that hub, or the tunnel to it, is down");
    assert_lacks(&said, "xfer up");
}
