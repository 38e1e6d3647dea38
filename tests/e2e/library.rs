//! `xfer-client`, as another Rust program uses it.

use std::{fs, time::Duration};

use rustix::process::Signal;
use tokio::time::Instant;
use xfer_client::{Client, Code, Config, Error, Event, Inbox, Mail, Subscription, Upload, v1::*};
use xfer_tests::{Stack, api::task};

fn client(stack: &Stack) -> Client {
    let (sender, receiver) = (stack.sender.address.clone(), stack.receiver.address.clone());
    let token = Some(stack.owner_token());
    Client::new(Config { sender, receiver, token, ca_file: None, home: None }).unwrap()
}

fn inbox(stack: &Stack) -> Inbox {
    Inbox::new(&client(stack), "bob".parse().unwrap(), stack.path("mail")).unwrap()
}

async fn poll(inbox: &Inbox) -> Option<Mail> {
    inbox.poll(ReceiveRequest::default(), Instant::now()).await.unwrap().pop()
}

/// The next event but for heartbeats, in a few words.
async fn next(subscription: &mut Subscription) -> String {
    loop {
        return match subscription.next().await.unwrap() {
            Event::Connected => "connected".into(),
            Event::Disconnected(_) => "disconnected".into(),
            Event::Mail(mail) => format!("mail {}", mail.id),
            Event::Lost { id, state } => format!("{id} {}", state.word()),
            _ => continue,
        };
    }
}

#[tokio::test]
async fn a_poll_saves_its_mail_and_only_its_own_instance_controls_the_lease() {
    let stack = Stack::start().await;
    let (first, other) = (inbox(&stack).with_instance("first"), inbox(&stack));
    assert!(poll(&first).await.is_none());
    let id = client(&stack).send(task("t1", "bob")).await.unwrap().id;
    let mail = poll(&first).await.unwrap();
    assert_eq!(fs::read_to_string(&mail.envelope.doc_path).unwrap(), mail.handoff().document);

    let (later, hour) = (inbox(&stack).with_instance("first"), Duration::from_secs(3600));
    assert_eq!(later.extend(&[id], hour).await.unwrap(), []);
    assert_eq!(other.extend(&[id], hour).await.unwrap().len(), 1);
    assert_eq!(other.reject(id, "Not mine").await.unwrap(), State::Delivered);
    assert!(matches!(later.reject(id, "").await, Err(Error::Invalid(_))));
    assert!(poll(&other).await.is_none());
    later.release(&[id]).await.unwrap();
    assert_eq!(poll(&other).await.unwrap().id, id);
    assert_eq!(other.ack_done(&[id]).await.unwrap(), [State::Acked]);
}

#[tokio::test]
async fn a_subscription_keeps_its_mail_through_a_restart_and_hears_of_a_cancel() {
    let mut stack = Stack::start().await;
    let (client, inbox) = (client(&stack), inbox(&stack));
    let mut events = inbox.subscribe(SubscribeRequest { keep_leases: true, ..Default::default() });
    assert_eq!(next(&mut events).await, "connected");
    let id = client.send(task("t1", "bob")).await.unwrap().id;
    assert_eq!(next(&mut events).await, "mail t1");
    stack.receiver.restart();
    assert_eq!([next(&mut events).await, next(&mut events).await], ["disconnected", "connected"]);
    client.cancel(id, false).await.unwrap();
    assert_eq!(next(&mut events).await, "t1 cancelled");
}

#[tokio::test]
async fn errors_are_typed_and_a_deadline_ends_any_call() {
    let stack = Stack::start().await;
    let client = client(&stack);
    let Err(Error::Refused { refusal, .. }) = client.send(task("t1", "nobody")).await else {
        panic!("it was not refused");
    };
    assert_eq!(refusal.reason(), RefusalReason::UnknownRecipient);
    assert_eq!(
        client.status("t1".parse().unwrap()).await.unwrap_err().code(),
        Some(Code::NotFound)
    );

    stack.receiver.process.signal(Signal::STOP);
    let hurried = client.with_deadline(Instant::now() + Duration::from_millis(100));
    let sent = hurried.send(task("t2", "nobody")).await;
    assert!(matches!(sent, Err(Error::Unconfirmed { id, .. }) if &*id == "t2"), "{sent:?}");
    let (inbox, hour) =
        (inbox(&stack).through(&hurried), Instant::now() + Duration::from_secs(3600));
    assert!(inbox.poll(ReceiveRequest::default(), hour).await.unwrap_err().is_transient());
}

#[tokio::test]
async fn a_file_that_changes_is_never_passed_off_as_the_one_that_was_hashed() {
    let stack = Stack::start().await;
    let (client, log) = (client(&stack), stack.path("x.log"));
    stack.api().register("bob").await;
    fs::write(&log, "first").unwrap();
    let files = [Upload::open(&log).unwrap()];
    let send = async |id, now| {
        fs::write(&log, now).unwrap();
        client.send_with(task(id, "bob"), &files).await
    };
    assert!(matches!(send("t1", "other").await, Err(Error::Refused { .. })));
    assert!(matches!(send("t1", "fir").await, Err(Error::Attach { .. })));
    let id = send("t1", "first, and more").await.unwrap().id;

    let (copy, attachment) = (stack.path("copy"), files[0].attachment());
    let wrong = Attachment { sha256: "0".repeat(64), ..attachment.clone() };
    assert!(matches!(client.save_attachment(id, &wrong, &copy).await, Err(Error::Damaged { .. })));
    assert!(!copy.exists());
    client.save_attachment(id, attachment, &copy).await.unwrap();
    assert_eq!(fs::read_to_string(copy).unwrap(), "first");
}
