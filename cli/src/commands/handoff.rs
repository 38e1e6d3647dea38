//! `xfer ack`, `cancel` and `show`: the commands about one handoff.

use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::NonEmptyStringValueParser;
use xfer_client::Code;
use xfer_proto::{
    HandoffId,
    v1::{AckResponse, Outcome, State},
};

use crate::{
    ops::{self, context::Context},
    views::{self, output},
};

#[derive(clap::Args)]
pub(super) struct Id {
    /// The handoff's id
    #[arg(value_name = "ID", allow_hyphen_values = true)]
    pub(super) handoff: HandoffId,
}

#[derive(clap::Args)]
pub(super) struct AckArgs {
    #[command(flatten)]
    id: Id,
    /// Reject it instead; its sender can read REASON
    #[arg(long, value_name = "REASON", value_parser = NonEmptyStringValueParser::new())]
    reject: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct CancelArgs {
    #[command(flatten)]
    id: Id,
    /// Also withdraw a task that was acked; its recipient is told
    #[arg(long)]
    working: bool,
}

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// The handoff's id, or a start or end of it that fits only one
    #[arg(value_name = "ID", allow_hyphen_values = true)]
    id: HandoffId,
    /// Print its document
    #[arg(long)]
    doc: bool,
    /// Save its attachments, and print their paths
    #[arg(long, conflicts_with = "doc")]
    attachments: bool,
    /// Where to save them [default: $XFER_HOME/docs]
    #[arg(long, env = "XFER_DOC_DIR", value_name = "DIR")]
    doc_dir: Option<PathBuf>,
}

pub(super) async fn ack(context: &Context, args: AckArgs) -> anyhow::Result<()> {
    let (client, id) = (context.client()?, args.id.handoff);
    let name = match context.given_name {
        Some(name) => name,
        None => client.status(id).await?.handoff.unwrap_or_default().recipient.parse()?,
    };
    let wanted = if args.reject.is_some() { State::Rejected } else { State::Acked };
    // With no instance, the rejection holds whoever has the lease.
    let inbox = context.inbox(name, None)?.with_instance("");
    let state = match args.reject {
        Some(reason) => inbox.reject(id, &reason).await?,
        None => inbox.ack(&[id]).await?.pop().unwrap_or_default(),
    };
    ensure!(state != State::Unspecified, "no handoff to {name} has the id {id}");
    if state == wanted || context.json {
        context.report(
            &AckResponse { states: vec![state.into()] },
            &format!("{id} is {}.", state.word()),
        )?;
    }
    ensure!(state == wanted, "{id} was already {}", state.word());
    Ok(())
}

pub(super) async fn cancel(context: &Context, args: CancelArgs) -> anyhow::Result<()> {
    let (client, id) = (context.client()?, args.id.handoff);
    match client.cancel(id, args.working).await {
        Ok(response) => context.report(&response, &views::cancelled(&id, response)),
        Err(error)
            if error.code() == Some(Code::FailedPrecondition)
                && client.status(id).await?.outcome() == Outcome::Working =>
        {
            anyhow::bail!("{error}; to withdraw it even so, use --working")
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn show(context: &Context, args: ShowArgs) -> anyhow::Result<()> {
    let client = context.client()?;
    let status = ops::find(&client, args.id).await?;
    let handoff = status.handoff();
    let id = handoff.id.parse()?;
    if args.attachments {
        ensure!(!handoff.attachments.is_empty(), "{id} has no attachments");
        let inbox = context.inbox(handoff.recipient.parse()?, args.doc_dir.as_deref())?;
        for path in client.save_attachments(handoff, inbox.doc_dir()).await? {
            let json = || serde_json::json!({ "path": path }).to_string();
            output::line(&if context.json { json() } else { path.display().to_string() })?;
        }
        Ok(())
    } else if context.json {
        output::json(&client.status_with_document(id).await?)
    } else if args.doc {
        Ok(output::document(&client.document(id).await?)?)
    } else {
        let conversation = ops::conversation(&client, &status).await?;
        views::status(&status, &conversation).print()?;
        if conversation.len() > 1 {
            output::line("")?;
            views::conversation(&conversation).print()?;
        }
        Ok(())
    }
}
