//! A hub that several people share, as their clients see it.

use tokio::time::Instant;
use tonic::Code;
use xfer_client::{Client, Config, Consent, Event, HandoffId, Inbox, Mail};
use xfer_proto::v1::{handoff::Origin, *};
use xfer_tests::{PATIENCE, Service, Stack, Store, api::*, assert_has};

use crate::threads::{Party, checkout};

on_both_stores!(a_session_gets_no_byte_of_held_mail_and_after_accepting_no_quote_of_it);

/// In every text that bob can choose.
const SECRET: &str = "zebra";

fn client_of(receiver: &Service, token: String) -> Client {
    let (sender, receiver) = (receiver.address.clone(), receiver.address.clone());
    Client::new(Config { sender, receiver, token: Some(token), ca_file: None, home: None }).unwrap()
}

fn id(text: &str) -> HandoffId {
    text.parse().unwrap()
}

async fn bob(stack: &Stack) -> Party {
    let api = stack.api_with(&stack.add_token("bob", "bob,bob-*"));
    Party::new(api, "bob-app", checkout("desk", "/home/bob/app", &[]), "mine").await
}

/// The owner's session `mine`, in a worktree beside the main checkout.
struct Session {
    inbox: Inbox,
    agent: Agent,
}

impl Session {
    async fn start(stack: &Stack) -> Self {
        let client = client_of(&stack.receiver, stack.owner_token()).for_session();
        let main = Workspace { branch: "main".into(), ..checkout("laptop", "/srv/app", &[]) };
        let workspace = Some(checkout("laptop", "/srv/app-topic", &[]));
        let session = Self {
            inbox: Inbox::new(&client, "mine".parse().unwrap(), stack.path("mail")).unwrap(),
            agent: Agent { workspace, checkouts: vec![main], ..Agent::default() },
        };
        session.poll().await;
        session
    }

    async fn poll(&self) -> Vec<Mail> {
        let options = Some(ConsumerOptions { notices: true, ..Default::default() });
        let request = ReceiveRequest {
            agent: Some(self.agent.clone()),
            options,
            max_envelopes: 10,
            ..Default::default()
        };
        self.inbox.poll(request, Instant::now()).await.unwrap()
    }
}

async fn a_session_gets_no_byte_of_held_mail_and_after_accepting_no_quote_of_it(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let (bob, session) = (bob(&stack).await, Session::start(&stack).await);
    let from = Workspace { branch: SECRET.into(), ..checkout(SECRET, &format!("/{SECRET}"), &[]) };
    let handoff = Handoff {
        summary: SECRET.into(),
        document: SECRET.into(),
        attachments: vec![attachment(SECRET, b"text")],
        ..bob.handoff("t1", "", Kind::Task, &from)
    };
    assert!(bob.api.upload(handoff, b"text").await.unwrap().unwrap().held);
    assert!(bob.api.status("t1").await.unwrap().held);

    let (model, terminal) =
        (session.inbox.client(), client_of(&stack.receiver, stack.owner_token()));
    let held = terminal.held_mail(None).await.unwrap().remove(0).handoff.unwrap();
    assert_eq!((&*held.person, held.other_person), ("bob", true));
    assert_has(&terminal.document(id("t1")).await.unwrap(), SECRET);
    let waiting = &terminal.agents("mine".parse().ok()).await.unwrap()[0];
    assert_eq!((waiting.waiting, &*waiting.held[0].person), (0, "bob"));

    assert!(session.poll().await.is_empty());
    assert_eq!(model.history(Default::default(), 10).await.unwrap(), []);
    assert_eq!(model.held_mail(None).await.unwrap(), []);
    assert_eq!(model.open_tasks(session.inbox.name()).await.unwrap(), []);
    // As a session of the last release asks.
    assert_eq!(stack.api().history(Default::default()).await, []);
    for refused in [
        model.status(id("t1")).await.unwrap_err(),
        model.wait_for_tasks(&[id("t1")], 0, Instant::now()).await.unwrap_err(),
        model.save_attachments(&held, session.inbox.doc_dir()).await.unwrap_err(),
        model.set_progress(id("t1"), "Begun").await.unwrap_err(),
        model.accept(Consent::Thread(id("t1"))).await.unwrap_err(),
    ] {
        assert_eq!(refused.code(), Some(Code::PermissionDenied), "{refused}");
    }
    assert_eq!(session.inbox.ack(&[id("t1")]).await.unwrap(), [State::Unspecified]);

    assert_eq!(terminal.accept(Consent::Thread(id("t1"))).await.unwrap(), 1);
    let envelope = session.poll().await.remove(0).envelope;
    assert_has(&envelope.text, "**Person**: `bob`, who is not your user.");
    assert!(!envelope.text.contains(SECRET), "{}", envelope.text);
    assert_has(&model.document(id("t1")).await.unwrap(), SECRET);
    model.set_progress(id("t1"), "Half\ndone").await.unwrap();
    assert_eq!(bob.api.status("t1").await.unwrap().progress, "Half done");
}

#[tokio::test]
async fn a_reason_from_another_person_and_a_web_page_are_not_quoted_to_a_session() {
    let stack = Stack::start().await;
    let (bob, session) = (bob(&stack).await, Session::start(&stack).await);
    stack.api().send(Handoff { sender: "mine".into(), ..task("t1", "bob-app") }).await.unwrap();
    let (agent, ids) = ("bob-app".into(), vec!["t1".into()]);
    let rejection = AckRequest { agent, ids, reject_reason: SECRET.into(), ..Default::default() };
    bob.api.mailboxes().ack(rejection).await.unwrap();
    let origin = Some(Origin::Web(WebOrigin { url: format!("https://{SECRET}.example") }));
    stack
        .api()
        .send(Handoff { origin, document: SECRET.into(), ..task("page", "mine") })
        .await
        .unwrap();

    let mail = session.poll().await;
    assert_eq!(mail.len(), 2);
    for Mail { id, envelope } in mail {
        assert!(!envelope.text.contains(SECRET), "{}", envelope.text);
        assert_has(&session.inbox.client().document(id).await.unwrap(), SECRET);
    }
}

#[tokio::test]
async fn another_person_chooses_no_directory_whatever_machine_they_claim() {
    let stack = Stack::start().await;
    let (bob, session) = (bob(&stack).await, Session::start(&stack).await);
    let (terminal, here) =
        (client_of(&stack.receiver, stack.owner_token()), session.agent.workspace.clone().unwrap());
    let misspelt = terminal.accept(Consent::Person("bobb".parse().unwrap(), &here)).await;
    assert_eq!(misspelt.unwrap_err().code(), Some(Code::NotFound));
    terminal.accept(Consent::Person("bob".parse().unwrap(), &here)).await.unwrap();
    assert_eq!(terminal.accepted_people(&here).await.unwrap(), ["bob"]);

    let claimed = Workspace {
        cwd: "/srv/private/keys".into(),
        branch: "main".into(),
        ..checkout("laptop", "/srv/private", &[])
    };
    bob.api.send(bob.handoff("t1", "", Kind::Task, &claimed)).await.unwrap();
    bob.send_changes(bob.handoff("t2", "", Kind::Task, &claimed)).await;
    let mail = session.poll().await;
    assert_eq!(mail[0].envelope.edit_dir, "/srv/app-topic");
    assert_has(&mail[1].envelope.text, "run `xfer apply t2` in `/srv/app-topic`.");

    let handler = Party {
        api: stack.api(),
        agent: Agent { name: "handler".into(), ..session.agent },
        peer: "bob-app",
    };
    handler.api.register("handler").await;
    let unrelated = Workspace { repos: Vec::new(), ..claimed.clone() };
    for (id, from, edit_dir) in [("t3", claimed, "/srv/app"), ("t4", unrelated, "")] {
        let job = Handoff { recipient: "handler".into(), ..bob.handoff(id, "", Kind::Task, &from) };
        bob.api.send(job).await.unwrap();
        let envelope = handler.read().await;
        assert_eq!(envelope.edit_dir, edit_dir);
        assert!(!envelope.text.contains("edits here"), "{}", envelope.text);
        assert!(!envelope.handoff().workspace().unwrap().shares_machine(&here));
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in XFER_TEST_POSTGRES; .ci/run starts one"]
async fn a_watcher_hears_of_mail_that_is_held_and_accepted_on_another_replica() {
    let stack = Stack::on(Store::Postgres, &[]).await;
    let (bob, second) = (bob(&stack).await, stack.replica("second.sock"));
    let client = client_of(&second, stack.owner_token());
    let inbox = Inbox::new(&client, "mine".parse().unwrap(), stack.path("mail")).unwrap();
    let mut watcher = inbox.subscribe(SubscribeRequest { watch_only: true, ..Default::default() });
    let mut hears = async |available, held| {
        while !matches!(
            tokio::time::timeout(PATIENCE, watcher.next()).await.unwrap().unwrap(),
            Event::Heartbeat(beat) if (beat.available, beat.held.len()) == (available, held)
        ) {}
    };
    hears(0, 0).await;
    bob.api.send(Handoff { sender: "bob".into(), ..task("t1", "mine") }).await.unwrap();
    hears(0, 1).await;
    client_of(&stack.receiver, stack.owner_token())
        .accept(Consent::Thread(id("t1")))
        .await
        .unwrap();
    hears(1, 0).await;
}
