//! Tells a sender where its recipient will be told to edit.

use std::path::Path;

use xfer_client::Client;
use xfer_proto::v1::{EditTarget, Handoff, Kind, Workspace};

use super::send::Sent;

impl Sent {
    /// A sentence about where a task will be done. `option` is how this sender asks a recipient to
    /// stay in its own checkout. A plain send from a lone checkout makes no call.
    pub(crate) async fn placement(&self, client: &Client, option: &str) -> Option<String> {
        let (id, sent) = (self.id, &self.handoff);
        if self.receipt.held {
            return None;
        }
        let client = client.without_retries();
        let origin = sent.workspace().filter(|_| sent.kind() != Kind::Notification)?;
        let mut target = sent.edit_target();
        if !sent.reply_to.is_empty() {
            // The receiver has decided whether it answers, or passes work on.
            let decided = client.status(id).await.ok()?.handoff?;
            target = (decided.kind() == Kind::Task).then(|| decided.edit_target())?;
        }
        if sent.changes.is_some() {
            let unless = match target {
                EditTarget::Recipient => "",
                _ => ", unless they are on this machine and can edit your checkout",
            };
            return Some(format!("They will be told to apply the changes first{unless}."));
        }
        if target == EditTarget::Recipient {
            return Some("They will be told to edit their own checkout.".to_owned());
        }
        Some(match sibling(&client, sent, origin).await {
            Some(theirs) => format!(
                "They work in a sibling worktree, {theirs}, and will be told to edit yours, {}, unless \
             they keep to their own. If they should, cancel this and send it again with {option}.",
                origin.cwd
            ),
            None => format!(
                "They will be told to edit {}, unless they are on another machine or keep to their \
             own checkout.",
                origin.cwd
            ),
        })
    }
}

/// A lead that gave each worker a worktree seldom means them all to edit its own.
async fn sibling(client: &Client, sent: &Handoff, origin: &Workspace) -> Option<String> {
    let mut siblings = xfer_checkout::worktrees(Path::new(&origin.cwd));
    siblings.retain(|top| top != Path::new(&origin.root));
    let recipient = sent.recipient.parse().ok().filter(|_| !siblings.is_empty())?;
    let status = client.agents(Some(recipient)).await.ok()?.pop()?;
    let worker = status.agent?.workspace.filter(|_| status.pool_size == 0)?;
    (worker.shares_machine(origin) && siblings.iter().any(|top| top == Path::new(&worker.root)))
        .then_some(worker.root)
}
