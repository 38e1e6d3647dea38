//! `xfer ack`, `cancel`, `retry` and `show`: the commands about one handoff.

use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::NonEmptyStringValueParser;
use xfer_proto::{
    HandoffId, Name,
    v1::{AckResponse, State, TransferResponse},
};

use super::Context;
use crate::{
    ops::{self, lookup, retry::Retry},
    views::{
        self, output,
        table::{Cell, HEADING},
    },
};

#[derive(clap::Args)]
pub(super) struct Id {
    /// The handoff's id, or the short form that tables print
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
pub(super) struct RetryArgs {
    #[command(flatten)]
    id: Id,
    /// Give it to this agent [default: the one that it was sent to]
    #[arg(long, value_name = "NAME")]
    to: Option<Name>,
    /// Also take it from an agent that waits for its user, or that has not stalled
    #[arg(long)]
    force: bool,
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
    let id = context.id(args.id.handoff).await?;
    let wanted = if args.reject.is_some() { State::Rejected } else { State::Acked };
    let state = ops::finish::ack(&context.actor().await?, id, args.reject.as_deref()).await?;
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
    let (client, id) = (context.client()?, context.id(args.id.handoff).await?);
    let response = ops::finish::cancel(&client, id, args.working, "--working").await?;
    context.report(&response, &views::cancelled(&id, response))
}

pub(super) async fn retry(context: &Context, args: RetryArgs) -> anyhow::Result<()> {
    let id = context.id(args.id.handoff).await?;
    let retry = Retry { id, to: args.to, force: args.force, option: "--force" };
    let sent = ops::retry::retry(&context.actor().await?, retry).await?;
    let headline = views::sent(&sent.id, &sent.handoff.recipient, sent.receipt);
    let words = format!("{headline}\n{}", views::retried(&sent.handoff, sent.receipt));
    context.report(&TransferResponse::accepted(sent.id.to_string(), sent.receipt), &words)
}

pub(super) async fn show(context: &Context, args: ShowArgs) -> anyhow::Result<()> {
    let client = context.client()?;
    if args.attachments {
        let doc_dir = args.doc_dir.unwrap_or_else(|| context.home.documents());
        for path in ops::receive::attachments(&client, args.id, &doc_dir).await? {
            let json = || serde_json::json!({ "path": path }).to_string();
            output::line(&if context.json { json() } else { path.display().to_string() })?;
        }
        return Ok(());
    }
    let status = lookup::find(&client, args.id).await?;
    let id = status.handoff().id.parse()?;
    if context.json {
        output::json(&client.status_with_document(id).await?)
    } else if args.doc {
        Ok(output::document(&client.document(id).await?)?)
    } else {
        let conversation = lookup::conversation(&client, &status).await?;
        let mut facts = views::status(&status, &conversation);
        if let Some(log) = ops::run_log::find(&context.home, &id) {
            facts.row([Cell::styled(HEADING, "Log"), log.to_string_lossy().into()]);
        }
        facts.print()?;
        if conversation.len() > 1 {
            output::line("")?;
            views::conversation(&conversation).print()?;
        }
        Ok(())
    }
}
