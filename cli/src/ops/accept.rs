//! Lets other people's mail through to this person's sessions, and finds what is held for them.

use anyhow::{Context as _, bail};
use xfer_client::{Client, Code, Consent};
use xfer_proto::{
    HandoffId, Name,
    v1::{AgentStatus, HandoffStatus, State, Workspace},
};

use super::lookup;

pub(crate) enum Subject {
    Person(Name),
    /// The mail that is held from one who has no token any more.
    PastPerson(Name),
    Thread(HandoffId),
}

/// Accepts the person or the thread that `word` names or, with `remove`, stops doing so. Returns
/// which it was, and how many handoffs that let through or held again.
///
/// A person comes first, since a sender could choose an id that is someone else's label.
pub(crate) async fn set(
    client: &Client,
    here: &Workspace,
    word: &str,
    remove: bool,
) -> anyhow::Result<(Subject, u32)> {
    let change = async |consent| {
        if remove { client.stop_accepting(consent).await } else { client.accept(consent).await }
    };
    if let Ok(person) = word.parse::<Name>()
        && (!remove || client.accepted_people(here).await?.iter().any(|it| *it == *person))
    {
        match change(Consent::Person(person, here)).await {
            Err(error) if error.code() == Some(Code::NotFound) => {}
            moved => return Ok((Subject::Person(person), moved?)),
        }
        // Mail stays held after its token is revoked, or is made the owner's own.
        let mut threads = held(client).await?;
        threads.retain(|status| {
            status.handoff().other_person && status.handoff().sent_by() == &*person
        });
        if !threads.is_empty() {
            let mut moved = 0;
            for status in threads {
                moved += change(Consent::Thread(status.handoff().id.parse()?)).await?;
            }
            return Ok((Subject::PastPerson(person), moved));
        }
    }
    let unknown = || {
        let who = if remove { "whom this machine accepts" } else { "on this hub" };
        format!("{word} is neither a handoff nor a person {who}; `xfer accept` lists both")
    };
    let status = match lookup::find(client, word.parse().ok().with_context(unknown)?).await {
        Err(error) if code_of(&error) == Some(Code::NotFound) => bail!(unknown()),
        status => status?,
    };
    let id = status.handoff().id.parse()?;
    if !remove && matches!(status.state(), State::Rejected | State::Cancelled | State::Expired) {
        bail!("{id} is {} already, so it cannot be let through", status.state().word());
    }
    Ok((Subject::Thread(id), change(Consent::Thread(id)).await?))
}

fn code_of(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref().and_then(xfer_client::Error::code)
}

/// The mail that is held for this person's agents, newest first for each.
pub(crate) async fn held(client: &Client) -> anyhow::Result<Vec<HandoffStatus>> {
    let mut found = Vec::new();
    for AgentStatus { agent, held, .. } in client.agents(None).await? {
        if let Some(agent) = agent.filter(|_| !held.is_empty()) {
            found.extend(client.held_mail(Some(agent.name.parse()?)).await?);
        }
    }
    Ok(found)
}
