//! An agent named `counter` that answers each task with the number of words in its document.
//!
//! Run it beside `xfer up`, then: `xfer send counter README.md --wait reply`

use xfer_client::{
    Client, Config, Event, Inbox, answer_to,
    v1::{Handoff, Kind, ServiceOrigin, SubscribeRequest, handoff::Origin},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (client, documents) = (Client::new(Config::from_env()?)?, tempfile::tempdir()?);
    let inbox = Inbox::new(&client, "counter".parse()?, &documents)?;
    let mut subscription = inbox.subscribe(SubscribeRequest::default());
    loop {
        let Event::Mail(mail) = subscription.next().await? else { continue };
        let task = mail.handoff();
        if task.kind() == Kind::Task && task.takes_replies() {
            let words = xfer_proto::stamp::strip(&task.document).split_whitespace().count();
            let document = format!("{words} words\n");
            let origin = Some(Origin::Service(ServiceOrigin {}));
            client.send(Handoff { document, origin, ..answer_to(task)? }).await?;
        }
        inbox.ack(&[mail.id]).await?;
    }
}
