//! Changes an agent's name.

use anyhow::{Context as _, bail};
use xfer_proto::Name;

use super::{Actor, UNKNOWN_WORKDIR, actor::Role};
use crate::session::names;

/// Names the actor's session, or else its checkout. Returns the checkout's old name if mail still
/// waits for that.
pub(crate) async fn rename(actor: &Actor, name: Name) -> anyhow::Result<Option<Name>> {
    let workdir = match &actor.role {
        Role::Session(session) => return session.rename(name).await.map(|()| None),
        Role::SandboxedSession => bail!(
            "this session's keeper is out of reach, perhaps from a sandbox; run this outside it"
        ),
        Role::Named | Role::Unnamed => actor.workdir.as_ref().context(UNKNOWN_WORKDIR)?,
    };
    let old = names::of_checkout(&actor.home, workdir)?;
    names::choose(&actor.home, workdir, name)?;
    // Naming needs no hub, so this is only for one that is there.
    let agents = actor.client()?.without_retries().agents(Some(old)).await.unwrap_or_default();
    Ok((old != name && agents.iter().any(|agent| agent.waiting > 0)).then_some(old))
}
