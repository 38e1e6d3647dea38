//! `xfer mcp`. The official client is driven in `interop`.

use serde_json::json;
use xfer_proto::v1::*;
use xfer_tests::{Mcp, Stack, api::*, assert_has, assert_lacks, eventually, until};

#[tokio::test]
async fn a_server_that_cannot_tell_where_its_agent_works_asks_rather_than_guess() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    stack.api().register("bob").await;
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp"]));
    let mut send = |cwd: Option<&str>| {
        mcp.try_call("send", json!({ "recipient": "bob", "document": "Text", "cwd": cwd }))
    };
    assert_has(&send(None).unwrap_err(), "call again with `cwd`");
    assert_has(&send(Some("app")).unwrap_err(), "absolute");
    assert_has(&send(Some("/no/such/folder")).unwrap_err(), "No such file");
    send(Some(repo.path())).unwrap();
    let arrived = stack.api().receive(poll("bob")).await.unwrap();
    assert_eq!(
        arrived
            .iter()
            .map(|e| &e.handoff.as_ref().unwrap().workspace().unwrap().cwd)
            .collect::<Vec<_>>(),
        [repo.path()]
    );
}

#[tokio::test]
async fn a_task_and_its_reply_with_every_option() {
    let stack = Stack::start().await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    let worktree = repo.worktree(stack.path("app-work"), "work");
    let [mut lead, mut worker] = [("lead", &repo), ("worker", &worktree)]
        .map(|(name, repo)| Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", name])));
    until("both have registered", async || api.agents().await.len() == 2).await;

    let sent = lead.call(
        "send",
        json!({ "recipient": "worker", "document": "Do it", "id": "t1", "own_checkout": true }),
    );
    assert_lacks(&sent, "sibling");
    assert_has(
        &worker.call("receive", json!({ "wait_seconds": 5 })),
        "keep working in your own checkout",
    );
    assert_has(
        &lead.try_call("reply", json!({ "id": "t1", "document": "Mine?" })).unwrap_err(),
        "not to you",
    );
    worker.call("reply", json!({ "id": "t1", "document": "Which file?", "kind": "task" }));
    assert_has(&lead.call("receive", json!({ "reply_to": "t1" })), "(task), in reply to `t1`");
    let status = worker.call("status", json!({ "id": "t1" }));
    assert!(status.contains("working") && status.contains(" to lead"), "{status}");

    lead.call("send", json!({ "recipient": "worker", "document": "Never mind", "id": "t2", "kind": "notification" }));
    assert_has(&lead.call("cancel", json!({ "id": "t2" })), "never saw it");
    assert_eq!(worker.call("receive", json!({})), "No mail for worker.");
}

#[tokio::test]
async fn a_long_document_comes_whole_in_small_pages() {
    let stack = Stack::start().await;
    stack.api().register("bob").await;
    let document: String = (0..9000).map(|n| format!("🦀é{n}\n")).collect();
    stack.api().send(Handoff { document: document.clone(), ..task("t1", "bob") }).await.unwrap();
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp", "--as", "bob"]));

    let mut page = mcp.try_call("receive", json!({})).unwrap().split_off(1);
    let mut read = page[0].clone();
    while let Some(more) = page.get(1) {
        assert_has(more, &format!("offset {}", read.len()));
        page = mcp.try_call("read", json!({ "id": "t1", "offset": read.len() })).unwrap();
        assert!(page.concat().len() < 20_000);
        read += &page[0];
    }
    assert!(read == document);
    assert_has(&mcp.try_call("read", json!({ "id": "t1", "offset": 1 })).unwrap_err(), "`offset`");
}

#[tokio::test]
async fn mail_for_a_client_that_died_while_waiting_is_not_acked() {
    let stack = Stack::start().await;
    let api = stack.api();
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp", "--as", "bob"]));
    until("it has registered", async || api.agent("bob").await.is_some()).await;
    mcp.request("tools/call", json!({ "name": "receive", "arguments": { "wait_seconds": 30 } }));
    let mut server = mcp.hang_up();
    api.send(task("t1", "bob")).await.unwrap();
    eventually("the server exits", async || server.try_wait().unwrap()).await;
    assert!(!api.state("t1").await.is_final());
}

#[tokio::test]
async fn mail_stays_queued_for_a_client_that_closed_only_its_input() {
    let stack = Stack::start().await;
    let api = stack.api();
    let mut mcp = Mcp::start(&mut stack.xfer(&["mcp", "--as", "bob"]));
    until("it has registered", async || api.agent("bob").await.is_some()).await;
    mcp.request("tools/call", json!({ "name": "receive", "arguments": { "wait_seconds": 30 } }));
    mcp.close_input();
    assert_eq!(mcp.response()["result"]["content"], json!([]));
    api.send(task("t1", "bob")).await.unwrap();
    mcp.hang_up().wait().unwrap();
    assert_eq!(api.state("t1").await, State::Queued);
}

#[tokio::test]
async fn a_client_of_the_current_revision_needs_no_handshake() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    let mut mcp = Mcp::spawn(&mut stack.xfer(&["mcp"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "xfer-tests", "version": "0" },
        "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
    });
    mcp.request("server/discover", json!({ "_meta": meta }));
    let versions = mcp.response()["result"]["supportedVersions"].to_string();
    assert!(versions.contains("2026-07-28") && versions.contains("2024-11-05"), "{versions}");

    let mut call = json!({ "name": "agents", "arguments": {}, "_meta": meta });
    mcp.request("tools/call", call.clone());
    assert_eq!(mcp.response()["result"]["inputRequests"]["roots"]["method"], "roots/list");
    let uri = format!("file://{}", repo.path());
    call["inputResponses"] = json!({ "roots": { "roots": [{ "uri": uri }] } });
    mcp.request("tools/call", call);
    assert_has(&mcp.response()["result"]["content"].to_string(), "You are app-");
}

#[tokio::test]
async fn a_lead_lists_its_tasks_waits_for_several_and_withdraws_one() {
    let stack = Stack::start().await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    let [mut lead, mut worker] = ["lead", "worker"]
        .map(|name| Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", name])));
    until("both have registered", async || api.agents().await.len() == 2).await;
    for id in ["t1", "t2", "t3"] {
        lead.call("send", json!({ "recipient": "worker", "document": "Do it", "id": id }));
        worker.call("receive", json!({}));
    }
    worker.call("reply", json!({ "id": "t1", "document": "It is done." }));
    worker.call("reply", json!({ "id": "t2", "document": "No access.", "failed": true }));
    let open = worker.call("tasks", json!({}));
    assert!(open.contains("t3  working") && !open.contains("t1"), "{open}");
    assert_has(&lead.call("tasks", json!({ "all": true })), "t2  failed");

    let waited = lead.call("wait", json!({ "ids": ["t1", "t2", "t3"], "wait_seconds": 1 }));
    for part in ["t1 (worker) is done", "It is done.", "t2 (worker) failed", "t3 is still working"]
    {
        assert_has(&waited, part);
    }
    assert_eq!(lead.call("receive", json!({})), "No mail for lead.");

    lead.try_call("cancel", json!({ "id": "t3" })).unwrap_err();
    lead.call("cancel", json!({ "id": "t3", "working": true }));
    assert_has(&worker.call("receive", json!({})), "[Xfer notice]");
    assert_eq!(worker.call("tasks", json!({})), "worker has no open tasks.");
}

#[tokio::test]
async fn a_wait_for_many_answers_acks_only_those_that_fit_in_its_result() {
    let stack = Stack::with_agents(&["lead", "worker"]).await;
    let (api, mut left) = (stack.api(), (10..50).map(|n| format!("t{n}")).collect::<Vec<_>>());
    api.send_all(left.iter().map(|id| Handoff { sender: "lead".into(), ..task(id, "worker") }))
        .await;
    let answer = |id: &String| Handoff {
        sender: "worker".into(),
        reply_to: id.clone(),
        document: format!("{} End of {id}.", "é".repeat(300)),
        kind: Kind::Notification.into(),
        ..task(&format!("to-{id}"), "lead")
    };
    api.send_all(left.iter().map(answer)).await;

    let (mut lead, mut calls) = (Mcp::start(&mut stack.xfer(&["mcp", "--as", "lead"])), 0);
    while !left.is_empty() {
        let result = lead.call("wait", json!({ "ids": left }));
        assert!(result.len() <= 16_000, "{}", result.len());
        left.retain(|id| !result.contains(&format!("End of {id}.")));
        assert_eq!(result.contains("did not fit"), !left.is_empty());
        // This call waits for the acks of the last.
        lead.call("agents", json!({}));
        assert_eq!(api.agent("lead").await.unwrap().waiting as usize, left.len());
        calls += 1;
        assert!(calls <= 3);
    }
}

#[tokio::test]
async fn files_go_only_by_the_tool_that_asks_and_are_fetched_into_xfers_folder() {
    let stack = Stack::start().await;
    let (repo, picture) = (stack.repo("app"), stack.path("shot.png"));
    std::fs::write(&picture, b"\x89PNG\0\xff").unwrap();
    let mut mcp = Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", "bob"]));
    let task = json!({ "recipient": "bob", "document": "Look", "id": "t1", "attach": [picture] });
    mcp.request("tools/call", json!({ "name": "send", "arguments": task }));
    assert_has(&mcp.response().to_string(), "unknown field `attach`");
    mcp.call("send_files", task);

    assert_has(&mcp.call("receive", json!({})), "shot.png");
    let saved = mcp.call("attachments", json!({ "id": "t1" }));
    assert!(saved.starts_with(stack.path("docs").to_str().unwrap()), "{saved}");
    assert_eq!(std::fs::read(saved).unwrap(), b"\x89PNG\0\xff");
}

#[tokio::test]
async fn changes_go_to_a_new_worktree_and_come_back() {
    let stack = Stack::start().await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    let [mut lead, mut worker] = ["lead", "worker"]
        .map(|name| Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", name])));
    until("both have registered", async || api.agents().await.len() == 2).await;
    std::fs::write(repo.0.join("draft.txt"), "Half").unwrap();
    let task =
        json!({ "recipient": "worker", "document": "Finish", "id": "t1", "with_changes": true });
    assert_has(&lead.call("send_files", task), "draft.txt");

    let made = worker.call("apply", json!({ "id": "t1" }));
    let worktree = made.split_once(" are in ").unwrap().1.split_once(". Work").unwrap().0;
    assert_eq!(std::fs::read_to_string(format!("{worktree}/draft.txt")).unwrap(), "Half");
    std::fs::write(format!("{worktree}/draft.txt"), "Whole").unwrap();
    let answer = json!({ "reply_to": "t1", "document": "Done", "id": "a1", "with_changes": true, "cwd": worktree });
    worker.call("send_files", answer);

    assert_has(&lead.call("wait", json!({ "ids": ["t1"] })), "It carries changes");
    lead.call("apply", json!({ "id": "a1", "here": true }));
    assert_eq!(std::fs::read_to_string(repo.0.join("draft.txt")).unwrap(), "Whole");
}

#[tokio::test]
async fn a_task_that_goes_back_with_files_can_send_its_reader_here() {
    let stack = Stack::with_agents(&["bob"]).await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    api.send(task_from(workspace("app"), "t1", "bob")).await.unwrap();
    let mut mcp = Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", "bob"]));
    let back = json!({
        "reply_to": "t1", "document": "Look", "id": "t2", "kind": "task", "own_checkout": false,
        "attach": [repo.0.join("services/api/version")],
    });
    mcp.call("send_files", back);
    assert_eq!(api.status("t2").await.unwrap().handoff().edit_target(), EditTarget::Sender);
}

#[tokio::test]
async fn a_list_of_tasks_that_is_cut_short_says_so() {
    let stack = Stack::with_agents(&["bob"]).await;
    let long = |_| Handoff { summary: "検".repeat(200), ..task("", "bob") };
    stack.api().send_all((0..90).map(long)).await;
    let listed = Mcp::start(&mut stack.xfer(&["mcp", "--as", "bob"])).call("tasks", json!({}));
    assert!(listed.lines().count() < 90, "{listed}");
    assert_has(&listed, "`xfer tasks` lists more");
}
