//! `xfer accept`.

use xfer_client::Client;
use xfer_proto::v1::{AcceptResponse, Workspace};

use super::Context;
use crate::{
    hub::Caller,
    ops::accept::{self, Subject},
    views::{output, people},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A handoff's id, or a start or end of it, for its thread; or a person, for all that they send
    /// to this machine's sessions [default: list what is held, and who is accepted]
    #[arg(value_name = "ID|PERSON", allow_hyphen_values = true)]
    subject: Option<String>,
    /// Stop accepting, and hold that mail again
    #[arg(long, requires = "subject")]
    remove: bool,
}

pub(super) async fn run(context: &Context, Args { subject, remove }: Args) -> anyhow::Result<()> {
    Caller::current().ensure_person("xfer accept")?;
    let (client, here) = (context.client()?, context.workdir()?.workspace());
    let Some(word) = subject else { return list(context, &client, &here).await };
    let (subject, handoffs) = accept::set(&client, &here, &word, remove).await?;
    let whose = match subject {
        Subject::Person(person) => format!("Mail from {person} to this machine's sessions"),
        Subject::PastPerson(person) => format!("The mail that was held from {person}"),
        Subject::Thread(id) => format!("The thread of {id}"),
    };
    let (state, effect) =
        if remove { ("no longer accepted", "Held again") } else { ("now accepted", "Let through") };
    let words = format!("{whose} is {state}. {effect}: {}.", people::handoffs(handoffs));
    context
        .report(&AcceptResponse { handoffs, people: client.accepted_people(&here).await? }, &words)
}

async fn list(context: &Context, client: &Client, here: &Workspace) -> anyhow::Result<()> {
    let (held, people) = (accept::held(client).await?, client.accepted_people(here).await?);
    if context.json {
        held.iter().try_for_each(output::json)?;
        return output::json(&AcceptResponse { people, ..AcceptResponse::default() });
    }
    if held.is_empty() {
        output::line("No mail is held.")?;
    } else {
        people::held_mail(&held).print()?;
        output::line(
            "\n`xfer show ID --doc` prints one. `xfer accept ID` lets its thread through, and \
             `xfer accept PERSON`\nall that they send. `xfer ack ID --reject REASON` refuses it.",
        )?;
    }
    let accepted = if people.is_empty() { "nobody".to_owned() } else { people.join(", ") };
    Ok(output::line(&format!("Accepted on this machine: {accepted}."))?)
}
