//! Looking back at handoffs, and how long that is possible.

use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Api, Stack, Store, api::*, until};

on_both_stores!(
    every_filter_agrees_with_the_whole_history,
    a_page_stays_within_its_size,
    retention_drops_documents_then_records_but_never_unfinished_mail,
);

async fn ids(api: &Api, request: ListHandoffsRequest) -> Vec<String> {
    api.history(request).await.into_iter().map(|status| status.handoff.unwrap().id).collect()
}

async fn every_filter_agrees_with_the_whole_history(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let (api, mut random) = (stack.api(), fastrand::Rng::with_seed(7422));
    let names = ["team-a", "team-b", "ops", "rare"];
    for name in names {
        api.register(name).await;
    }
    let mut name =
        |number: usize| if number % 400 == 7 { "rare" } else { names[random.usize(..3)] };
    let sent: Vec<Handoff> = (0..900)
        .map(|n| Handoff { sender: name(n).into(), ..task(&format!("t{n}"), name(n + 100)) })
        .collect();
    api.send_all(sent.clone()).await;
    for handoff in sent.iter().step_by(9) {
        api.ack(&handoff.recipient, &[&handoff.id]).await.unwrap();
    }
    api.cancel("t10").await.unwrap();

    let all = api.history(ListHandoffsRequest::default()).await;
    let handoff = |status: &HandoffStatus| status.handoff.clone().unwrap();
    assert!(
        all.iter()
            .map(|status| handoff(status).id)
            .eq(sent.iter().rev().map(|sent| sent.id.clone()))
    );
    assert!(all.iter().all(|status| handoff(status).document.is_empty()));

    let team = stack.api_with(&stack.add_token("team", "team-*,rare"));
    for (api, hidden) in [(&api, ""), (&team, "ops")] {
        for (sender, recipient) in
            [("", ""), ("rare", ""), ("", "ops"), ("ops", "team-b"), ("none", "")]
        {
            for state in [State::Unspecified, State::Queued, State::Acked, State::Cancelled] {
                let expected = all
                    .iter()
                    .filter(|status| state == State::Unspecified || status.state() == state);
                let expected = expected.map(handoff).filter(|handoff| {
                    ["", &handoff.sender].contains(&sender)
                        && ["", &handoff.recipient].contains(&recipient)
                        && (handoff.sender != hidden || handoff.recipient != hidden)
                });
                let (sender, recipient) = (sender.into(), recipient.into());
                let request = ListHandoffsRequest {
                    sender,
                    recipient,
                    state: state.into(),
                    page_size: 70,
                    ..Default::default()
                };
                assert_eq!(
                    ids(api, request.clone()).await,
                    expected.map(|h| h.id).collect::<Vec<_>>(),
                    "{request:?}"
                );
            }
        }
    }
}

async fn a_page_stays_within_its_size(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    let wordy = |n| Handoff { summary: "🦀".repeat(1000), ..task(&format!("t{n}"), "bob") };
    api.send_all((0..300).map(wordy)).await;
    let request = ListHandoffsRequest { page_size: 1000, ..ListHandoffsRequest::default() };
    let page = api.mailboxes().list_handoffs(request.clone()).await.unwrap().into_inner();
    assert!(prost::Message::encoded_len(&page) <= 1 << 20);
    assert_eq!(ids(&api, request).await.len(), 300);
}

async fn retention_drops_documents_then_records_but_never_unfinished_mail(store: Store) {
    let mut stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send_all(["recent", "old", "ancient", "unfinished"].map(|id| task(id, "bob"))).await;
    api.ack("bob", &["recent", "old", "ancient"]).await.unwrap();
    let days = |count: u64| count * 24 * 3600 * 1_000_000;
    for (id, age) in [("recent", 6), ("old", 8), ("ancient", 31), ("unfinished", 400)] {
        stack
            .sql(&format!(
                "UPDATE handoffs SET changed_at = changed_at - {} WHERE id = '{id}'",
                days(age)
            ))
            .await;
    }
    stack.sql(&format!("UPDATE mailboxes SET last_seen = last_seen - {}", days(31))).await;
    stack.receiver.restart();

    let api = stack.api();
    until("retention has run", async || {
        api.status("ancient").await.is_err_and(|s| s.code() == Code::NotFound)
    })
    .await;
    let document = async |id| api.status(id).await.unwrap().handoff.unwrap().document;
    assert_eq!([document("recent").await, document("old").await], ["# Task recent\n", ""]);
    assert_eq!(document("unfinished").await, "# Task unfinished\n");
    assert!(api.agent("bob").await.is_some() && api.agent("ci").await.is_none());
    assert!(api.send(task("old", "bob")).await.unwrap().duplicate);
}
