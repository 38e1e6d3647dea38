//! Who holds a name, and whose mail it is.

use futures_util::future::{join_all, try_join_all};
use tonic::Code;
use xfer_proto::v1::*;
use xfer_tests::{Stack, Store, api::*, assert_has, until};

on_both_stores!(
    a_mistyped_recipient_is_refused_with_a_suggestion,
    a_second_subscriber_is_refused_or_takes_over,
    of_many_take_overs_at_once_one_is_left,
    an_instance_replaces_its_own_stream,
    mail_waits_for_the_project_that_it_was_sent_to,
    a_reply_waits_for_the_project_that_sent_the_task,
    registering_keeps_what_it_leaves_unset,
    removing_an_agent_needs_force_while_mail_waits,
    the_directory_comes_in_pages,
);

fn planner_of(project: &str) -> SubscribeRequest {
    let agent = Agent { workspace: Some(workspace(project)), ..agent("planner") };
    SubscribeRequest { agent: Some(agent), ..SubscribeRequest::default() }
}

async fn a_mistyped_recipient_is_refused_with_a_suggestion(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("engineer").await;
    api.register("designer").await;
    let refusal = api.send(task("t1", "enginer")).await.unwrap_err();
    assert_eq!(refusal.reason(), RefusalReason::UnknownRecipient);
    assert_has(&refusal.message, "Did you mean `engineer`?");
    assert_eq!(api.agents().await.len(), 2);
}

async fn a_second_subscriber_is_refused_or_takes_over(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let mut first = api.subscribe(subscription("api")).await.unwrap();
    assert_eq!(api.subscribe(subscription("api")).await.err().unwrap().code(), Code::AlreadyExists);
    assert_eq!(api.receive(poll("api")).await.unwrap_err().code(), Code::AlreadyExists);
    api.send(task("t1", "api")).await.unwrap();
    assert_eq!(id_of(&first.next().await), "t1");

    let mut second =
        api.subscribe(SubscribeRequest { take_over: true, ..subscription("api") }).await.unwrap();
    assert_eq!(first.end().await.code(), Code::Aborted);
    assert_eq!(id_of(&second.next().await), "t1");
    assert!(api.agent("api").await.unwrap().online);
    drop(second);
    until("the name is free", async || !api.agent("api").await.unwrap().online).await;
}

async fn of_many_take_overs_at_once_one_is_left(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let take_over = || api.subscribe(SubscribeRequest { take_over: true, ..subscription("api") });
    let mut subscribers = try_join_all((0..20).map(|_| take_over())).await.unwrap();
    api.send(task("t1", "api")).await.unwrap();
    let outcomes = join_all(subscribers.iter_mut().map(Subscriber::envelope));
    let outcomes =
        tokio::time::timeout(xfer_tests::PATIENCE, outcomes).await.expect("a loser was not told");
    let ends: Vec<_> =
        outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.code())).collect();
    assert_eq!(ends, [Code::Aborted; 19]);
}

async fn an_instance_replaces_its_own_stream(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let instance = |id: &str| SubscribeRequest { instance_id: id.into(), ..subscription("api") };
    let old = api.subscribe(instance("one")).await.unwrap();
    let mut new = api.subscribe(instance("one")).await.unwrap();
    // The old stream's end must not free the name under the new one.
    drop(old);
    assert_eq!(api.subscribe(instance("two")).await.err().unwrap().code(), Code::AlreadyExists);
    api.send(task("t1", "api")).await.unwrap();
    assert_eq!(id_of(&new.next().await), "t1");
}

async fn mail_waits_for_the_project_that_it_was_sent_to(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    drop(api.subscribe(planner_of("a")).await.unwrap());
    api.send(task("t1", "planner")).await.unwrap();

    let refused = api.subscribe(planner_of("b")).await.err().unwrap();
    assert_eq!(refused.code(), Code::FailedPrecondition);
    assert_has(refused.message(), "git.example/acme/a");
    let polling = ReceiveRequest { agent: planner_of("b").agent, ..ReceiveRequest::default() };
    assert_eq!(api.receive(polling).await.unwrap_err().code(), Code::FailedPrecondition);

    assert_eq!(id_of(&api.subscribe(planner_of("a")).await.unwrap().next().await), "t1");
    let taking = SubscribeRequest { take_over: true, ..planner_of("b") };
    assert_eq!(id_of(&api.subscribe(taking).await.unwrap().next().await), "t1");
}

async fn a_reply_waits_for_the_project_that_sent_the_task(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    api.register("bob").await;
    api.send(Handoff { sender: "planner".into(), ..task_from(workspace("a"), "t1", "bob") })
        .await
        .unwrap();
    api.send(Handoff { sender: "bob".into(), reply_to: "t1".into(), ..task("r1", "planner") })
        .await
        .unwrap();
    assert_eq!(
        api.subscribe(planner_of("b")).await.err().unwrap().code(),
        Code::FailedPrecondition
    );
    assert_eq!(id_of(&api.subscribe(planner_of("a")).await.unwrap().next().await), "r1");
}

async fn registering_keeps_what_it_leaves_unset(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let checkout = Workspace { cwd: "/home/b/app".into(), ..workspace("app") };
    let elsewhere = Workspace { machine: "desk".into(), ..workspace("shop") };
    let full = Agent {
        description: "Plans\nwork".into(),
        workspace: Some(elsewhere),
        checkouts: vec![checkout],
        ..agent("Planner")
    };
    api.mailboxes()
        .register_agent(RegisterAgentRequest { agent: Some(full), ..Default::default() })
        .await
        .unwrap();
    api.register("planner").await;

    let listed = api.agent("planner").await.unwrap().agent.unwrap();
    assert_eq!(
        (&*listed.description, &*listed.workspace.unwrap().cwd),
        ("Plans work", "/srv/shop")
    );
    assert_eq!(listed.checkouts, []);
    api.send(task_from(workspace("app"), "t1", "planner")).await.unwrap();
    assert_eq!(api.receive(poll("planner")).await.unwrap()[0].edit_dir, "/home/b/app");
}

async fn removing_an_agent_needs_force_while_mail_waits(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    let mut bob =
        api.subscribe(SubscribeRequest { max_unacked: 1, ..subscription("bob") }).await.unwrap();
    api.send_all([task("a", "bob"), task("b", "bob")]).await;
    bob.next().await;
    let remove = async |force| {
        api.mailboxes().remove_agent(RemoveAgentRequest { name: "bob".into(), force }).await
    };
    assert_eq!(remove(false).await.unwrap_err().code(), Code::FailedPrecondition);
    remove(true).await.unwrap();

    assert_eq!(bob.end().await.code(), Code::Aborted);
    assert_eq!([api.state("a").await, api.state("b").await], [State::Cancelled; 2]);
    assert_eq!(remove(true).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(api.receive(poll("bob")).await.unwrap(), []);
}

async fn the_directory_comes_in_pages(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let api = stack.api();
    for name in ["b", "a_1", "a-2", "c", "a.3"] {
        api.register(name).await;
    }
    let (mut pages, mut request) =
        (Vec::new(), ListAgentsRequest { page_size: 2, ..Default::default() });
    while pages.is_empty() || !request.page_token.is_empty() {
        let page = api.mailboxes().list_agents(request.clone()).await.unwrap().into_inner();
        pages.push(
            page.agents.into_iter().map(|status| status.agent.unwrap().name).collect::<Vec<_>>(),
        );
        request.page_token = page.next_page_token;
    }
    assert_eq!(pages, [&["a-2", "a.3"][..], &["a_1", "b"], &["c"]]);
}
