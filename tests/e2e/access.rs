//! Tokens: what each opens, and what none does.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use futures_util::{StreamExt, stream};
use tonic::{Code, Status};
use xfer_proto::v1::*;
use xfer_tests::{
    Api, Run, Stack, Store, api::*, assert_has, assert_lacks, free_port, program, scratch,
};

/// What a call that concerns only `bob` and `ci` gave to its caller.
#[derive(Debug, PartialEq, Clone, Copy)]
enum Got {
    Failed(Code),
    Nothing,
    Something,
}

/// A task for `bob` with one attachment, which holds the letter `a`.
fn with_file(id: &str) -> Handoff {
    Handoff { attachments: vec![attachment("a.txt", b"a")], ..task(id, "bob") }
}

async fn attempt(api: &Api, rpc: &str) -> Result<bool, Status> {
    let mut mailboxes = api.mailboxes();
    Ok(match rpc {
        "Transfer" => api.open().await?.exchange(task("", "bob")).await.is_ok(),
        "Subscribe" => api.subscribe(subscription("bob")).await?.waiting > 0,
        "Receive" => !api.receive(poll("bob")).await?.is_empty(),
        "Ack" => api.ack("bob", &["to-ack"]).await? == [State::Acked],
        "AckStream" => api.open_acks().await?.exchange("bob", &["to-ack"]).await? == [State::Acked],
        "RegisterAgent" => {
            let request = RegisterAgentRequest {
                agent: Some(agent("bob")),
                take_over: true,
                ..Default::default()
            };
            mailboxes.register_agent(request).await.map(|_| true)?
        }
        "RemoveAgent" => mailboxes
            .remove_agent(RemoveAgentRequest { name: "bob".into(), force: true })
            .await
            .map(|_| true)?,
        "ListAgents" => {
            let agents =
                mailboxes.list_agents(ListAgentsRequest::default()).await?.into_inner().agents;
            agents.into_iter().any(|status| status.agent.unwrap().workspace.is_some())
        }
        "GetHandoff" => api.status("to-ack").await.map(|_| true)?,
        "ListHandoffs" => !mailboxes
            .list_handoffs(ListHandoffsRequest::default())
            .await?
            .into_inner()
            .statuses
            .is_empty(),
        "CancelHandoff" => api.cancel("to-cancel").await.map(|_| true)?,
        "SetProgress" => {
            let request = SetProgressRequest { id: "with-file".into(), progress: "Begun".into() };
            mailboxes.set_progress(request).await.map(|_| true)?
        }
        "Accept" => {
            let subject = Some(accept_request::Subject::Id("to-ack".into()));
            mailboxes.accept(AcceptRequest { subject, ..Default::default() }).await.map(|_| true)?
        }
        "Upload" => {
            let part = Some(upload_request::Part::Handoff(with_file("")));
            let uploading = api.transfers().upload(stream::iter([UploadRequest { part }])).await;
            let first = uploading?.into_inner().message().await?.and_then(|first| first.event);
            matches!(first, Some(upload_response::Event::Ready(_)))
        }
        "ReadAttachment" => {
            let request = ReadAttachmentRequest { id: "with-file".into(), name: "a.txt".into() };
            mailboxes.read_attachment(request).await?.into_inner().message().await?.is_some()
        }
        "WaitForTasks" => {
            let request = WaitForTasksRequest { ids: vec!["to-ack".into()], ..Default::default() };
            mailboxes.wait_for_tasks(request).await.map(|_| true)?
        }
        "ExtendLeases" => {
            let (agent, instance_id) = ("bob".into(), "poller".into());
            let request = ExtendLeasesRequest { agent, instance_id, ..Default::default() };
            mailboxes.extend_leases(request).await.map(|_| true)?
        }
        "ReleaseLeases" => {
            let (agent, instance_id) = ("bob".into(), "poller".into());
            let request = ReleaseLeasesRequest { agent, instance_id, ..Default::default() };
            mailboxes.release_leases(request).await.map(|_| true)?
        }
        "PutOff" => {
            let [agent, instance_id, id, reason] =
                ["bob", "poller", "with-file", "Away"].map(Into::into);
            let request = PutOffRequest { agent, instance_id, id, reason, ..Default::default() };
            mailboxes.put_off(request).await.map(|_| true)?
        }
        _ => panic!("{rpc} is in the contract but not in this test"),
    })
}

async fn got(api: &Api, rpc: &str) -> Got {
    attempt(api, rpc).await.map_or_else(
        |status| Got::Failed(status.code()),
        |any| if any { Got::Something } else { Got::Nothing },
    )
}

#[tokio::test]
async fn no_rpc_gives_anything_to_a_missing_wrong_revoked_or_foreign_token() {
    let denied = Got::Failed(Code::PermissionDenied);
    let table = [
        ("Transfer", Got::Nothing),
        ("Upload", Got::Nothing),
        ("ReadAttachment", Got::Failed(Code::NotFound)),
        ("WaitForTasks", Got::Failed(Code::NotFound)),
        ("SetProgress", Got::Failed(Code::NotFound)),
        ("Accept", Got::Failed(Code::NotFound)),
        ("ExtendLeases", denied),
        ("ReleaseLeases", denied),
        ("PutOff", denied),
        ("Receive", denied),
        ("Subscribe", denied),
        ("Ack", denied),
        ("AckStream", denied),
        ("RegisterAgent", denied),
        ("ListAgents", Got::Nothing),
        ("GetHandoff", Got::Failed(Code::NotFound)),
        ("ListHandoffs", Got::Nothing),
        ("CancelHandoff", Got::Failed(Code::NotFound)),
        ("RemoveAgent", denied),
    ];
    let contract: prost_types::FileDescriptorSet =
        prost::Message::decode(xfer_proto::DESCRIPTORS).unwrap();
    let rpcs =
        contract.file.iter().flat_map(|file| &file.service).flat_map(|service| &service.method);
    assert_eq!(rpcs.filter(|rpc| !table.iter().any(|(name, _)| *name == rpc.name())).count(), 0);

    let stack = Stack::start().await;
    let owner = stack.api();
    owner.register("bob").await;
    owner.send_all(["to-ack", "to-cancel"].map(|id| task_from(workspace("app"), id, "bob"))).await;
    let parts = [
        upload_request::Part::Handoff(with_file("with-file")),
        upload_request::Part::Chunk("a".into()),
    ];
    let requests = stream::iter(parts.map(|part| UploadRequest { part: Some(part) }));
    assert_eq!(owner.transfers().upload(requests).await.unwrap().into_inner().count().await, 2);
    let revoked = stack.add_token("old", "*");
    let mut open = stack.api_with(&revoked).subscribe(subscription("old")).await.unwrap();
    stack.xfer(&["token", "revoke", "old"]).run().ok();
    open.end().await;
    let (foreign, before) =
        (stack.add_token("other", "bo,bobby,bob-*"), owner.history(Default::default()).await);

    for (rpc, for_another_name) in table {
        let unknown = Got::Failed(Code::Unauthenticated);
        for (token, expected) in
            [("", unknown), ("wrong", unknown), (&revoked, unknown), (&foreign, for_another_name)]
        {
            let direct = Api::new(&stack.receiver.address, &stack.receiver.address, token);
            for api in [stack.api_with(token), direct] {
                assert_eq!(got(&api, rpc).await, expected, "{rpc} with {token:?}");
            }
        }
    }
    assert_eq!(owner.history(Default::default()).await, before);

    let rightful = stack.api_with(&stack.add_token("right", "ci,b*"));
    for (rpc, _) in table {
        assert_eq!(got(&rightful, rpc).await, Got::Something, "{rpc}");
    }
}

#[tokio::test]
async fn a_recipient_may_see_a_handoff_but_not_cancel_it_or_probe_its_id() {
    let stack = Stack::start().await;
    let bob = stack.api_with(&stack.add_token("bob", "bob"));
    bob.register("bob").await;
    stack.api().send(task("t1", "bob")).await.unwrap();
    assert_eq!(bob.state("t1").await, State::Queued);
    assert_eq!(bob.cancel("t1").await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(bob.send(task("t1", "bob")).await.unwrap_err().reason(), RefusalReason::Forbidden);
}

#[tokio::test]
async fn revoking_a_token_ends_its_streams_and_no_others() {
    let stack = Stack::start().await;
    let (owner, doomed) = (stack.api(), stack.api_with(&stack.add_token("doomed", "*")));
    let mut survivor = owner.subscribe(subscription("bob")).await.unwrap();
    let (mut subscriber, mut transfer) =
        (doomed.subscribe(subscription("carol")).await.unwrap(), doomed.open().await.unwrap());
    let mut acks = doomed.open_acks().await.unwrap();
    let revoking = async {
        xfer_tests::until("the poll waits", async || owner.agent("dave").await.is_some()).await;
        stack.xfer(&["token", "revoke", "doomed"]).run().ok();
    };
    let waiting = doomed
        .receive(ReceiveRequest { wait: Duration::from_secs(50).try_into().ok(), ..poll("dave") });
    let ends = async {
        [
            tokio::join!(waiting, revoking).0.unwrap_err(),
            subscriber.end().await,
            transfer.answer().await.unwrap_err(),
            acks.answer().await.unwrap_err(),
        ]
    };
    let ends = tokio::time::timeout(Duration::from_secs(10), ends).await.unwrap();
    assert_eq!(ends.map(|status| status.code()), [Code::Unauthenticated; 4]);

    owner.send(task("t1", "bob")).await.unwrap();
    assert_eq!(id_of(&survivor.next().await), "t1");
}

#[tokio::test]
async fn token_add_prints_only_the_token_and_the_file_keeps_only_its_hash() {
    let stack = Stack::start().await;
    let added = stack.xfer(&["token", "add", "ci", "--names", "ci, Build-*"]).run();
    assert_has(&added.stderr, stack.path("tokens").to_str().unwrap());
    let token = added.ok();
    assert_eq!(token.split_whitespace().count(), 1);
    let file = fs::read_to_string(stack.path("tokens")).unwrap();
    assert_lacks(&file, token.trim());
    insta::assert_snapshot!(stack.xfer(&["token", "list"]).run().ok(), @r"
    LABEL  NAMES       PERSON
    owner  *           owner
    ci     ci,build-*  ci
    ");
    assert_has(&stack.xfer(&["token", "add", "ci"]).run().fails(1), "revoke it first");

    // As an editor on Windows would save it, with a slip of the hand.
    let later = stack.add_token("later", "later");
    let file = fs::read_to_string(stack.path("tokens")).unwrap();
    fs::write(
        stack.path("tokens"),
        format!("\u{feff}# Ours\n\nslip\n{file}").replace('\n', "\r\n"),
    )
    .unwrap();
    stack.api_with(&later).register("later").await;
    stack.receiver.process.stderr_with("line 3 of");
}

#[tokio::test]
async fn the_owner_token_is_not_sent_to_a_port_and_the_config_file_supplies_another() {
    let home = scratch();
    let store = Store::Sqlite.create(home.path()).await;
    let stack = Stack::launch(home, store, &[], Some("127.0.0.1:0"));
    let addresses =
        format!("sender = '{}'\nreceiver = '{}'\n", stack.sender.address, stack.receiver.address);
    fs::write(stack.path("config.toml"), &addresses).unwrap();
    assert_has(&stack.xfer(&["agents"]).run().fails(1), "the call has no token");

    let token = stack.add_token("me", "*");
    fs::write(stack.path("config.toml"), format!("{addresses}token = '{token}'\n")).unwrap();
    stack.xfer(&["doctor"]).run().ok();
    assert_has(
        &stack.xfer(&["agents"]).env("XFER_TOKEN", "wrong").run().fails(1),
        "unknown or revoked",
    );

    fs::write(stack.path("config.toml"), format!("{addresses}token = {token}\n")).unwrap();
    let error = stack.xfer(&["agents"]).run().fails(1);
    assert_has(&error, "config.toml: line 3");
    assert_lacks(&error, &token);
}

#[test]
fn everything_in_the_home_folder_is_private() {
    let dir = scratch();
    let home = dir.path().join("state/xfer");
    let xfer = |args: &[&str]| {
        xfer_tests::program("xfer", dir.path()).env("XFER_HOME", &home).args(args).start()
    };
    let up = xfer(&["up", "--no-tcp"]);
    up.stdout_with("xfer is up");
    for args in
        [&["agents", "add", "bob"][..], &["send", "bob", "-m", "Text"], &["recv", "--as", "bob"]]
    {
        xfer(args).finish().ok();
    }
    let (mut paths, mut files) = (vec![home.clone()], 0);
    while let Some(path) = paths.pop() {
        let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
        paths.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        files += 1;
    }
    assert!(files > 10);
}

#[tokio::test]
async fn a_token_can_be_made_the_owners_when_it_is_added_or_later() {
    let stack = Stack::with_agents(&["bob"]).await;
    let person_of = async |token: &str, sender: &str| {
        let id = format!("task-{}", fastrand::u32(..));
        let handoff = Handoff { sender: sender.into(), ..task(&id, "bob") };
        stack.api_with(token.trim()).send(handoff).await.unwrap();
        stack.api().status(&id).await.unwrap().handoff.unwrap().person
    };
    let ci = stack.xfer(&["token", "add", "ci", "--mine"]).run().ok();
    let laptop = stack.add_token("laptop", "laptop");
    assert_eq!(
        [person_of(&ci, "ci").await, person_of(&laptop, "laptop").await],
        ["owner", "laptop"]
    );

    let mut subscriber = stack.api_with(&laptop).subscribe(subscription("laptop")).await.unwrap();
    assert_has(&stack.xfer(&["token", "mine", "laptop"]).run().stderr, "the person owner");
    // A client that is told this connects again, where a revoked one would give up.
    assert_eq!(subscriber.end().await.code(), Code::Unavailable);
    assert_eq!(person_of(&laptop, "laptop").await, "owner");

    stack.xfer(&["token", "mine", "ci", "--remove"]).run().ok();
    insta::assert_snapshot!(stack.xfer(&["token", "list"]).run().ok(), @r"
    LABEL   NAMES   PERSON
    owner   *       owner
    ci      ci      ci
    laptop  laptop  owner
    ");
    assert_has(&stack.xfer(&["token", "mine", "other"]).run().fails(1), "no token is labelled");
}

#[test]
fn ones_own_second_machine_joins_as_the_owner_in_two_commands() {
    let (hub, at) = (scratch(), format!("127.0.0.1:{}", free_port()));
    let on_hub = |args: &[&str]| program("xfer", hub.path()).args(args).run();
    let serving = program("xfer", hub.path()).args(["up", "--no-tcp", "--share", &at]).start();
    serving.stdout_with("xfer is up");
    on_hub(&["agents", "add", "bob"]).ok();
    for (invite, person) in
        [(&["invite", "laptop", "--mine"][..], "owner"), (&["invite", "alice"], "alice")]
    {
        let machine = scratch();
        let xfer = |args: &[&str]| program("xfer", machine.path()).args(args).run().ok();
        xfer(&["join", on_hub(invite).ok().trim()]);
        xfer(&["send", "bob", "-m", "Text"]);
        assert_eq!(on_hub(&["recv", "--as", "bob", "--json"]).json()["handoff"]["person"], person);
    }
}
