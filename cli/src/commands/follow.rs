//! `xfer ack`, `cancel`, `show` and `log`: the commands that follow a handoff.

use anyhow::ensure;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use xfer_proto::{
    HandoffId, Name,
    v1::{AckResponse, ListHandoffsRequest, State},
};

use crate::{context::Context, output, views};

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
pub(super) struct ShowArgs {
    #[command(flatten)]
    id: Id,
    /// Print its document
    #[arg(long)]
    doc: bool,
}

#[derive(clap::Args)]
pub(super) struct LogArgs {
    /// Only those sent by NAME
    #[arg(long, value_name = "NAME")]
    from: Option<Name>,
    /// Only those sent to NAME
    #[arg(long, value_name = "NAME")]
    to: Option<Name>,
    /// Only the replies to ID
    #[arg(long, value_name = "ID")]
    reply_to: Option<HandoffId>,
    /// Only those in this state
    #[arg(long, value_parser = state_parser())]
    state: Option<State>,
    /// How many to list
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    limit: u32,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(["queued", "delivered", "acked", "rejected", "expired", "cancelled"])
        .map(|word| {
            State::from_str_name(&format!("STATE_{}", word.to_uppercase())).unwrap_or_default()
        })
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

pub(super) async fn cancel(context: &Context, Id { handoff }: Id) -> anyhow::Result<()> {
    let response = context.client()?.cancel(handoff, false).await?;
    context.report(&response, &views::cancelled(&handoff, response))
}

pub(super) async fn show(context: &Context, args: ShowArgs) -> anyhow::Result<()> {
    let (client, id) = (context.client()?, args.id.handoff);
    if context.json {
        output::json(&client.status_with_document(id).await?)
    } else if args.doc {
        Ok(output::document(&client.document(id).await?)?)
    } else {
        Ok(views::status(&client.status(id).await?, &client.replies(id).await?).print()?)
    }
}

pub(super) async fn log(context: &Context, args: LogArgs) -> anyhow::Result<()> {
    let request = ListHandoffsRequest {
        sender: args.from.as_deref().unwrap_or_default().to_owned(),
        recipient: args.to.as_deref().unwrap_or_default().to_owned(),
        reply_to: args.reply_to.as_deref().unwrap_or_default().to_owned(),
        state: args.state.unwrap_or_default().into(),
        ..ListHandoffsRequest::default()
    };
    let statuses = context.client()?.history(request, args.limit).await?;
    if context.json {
        statuses.iter().try_for_each(output::json)
    } else {
        Ok(views::history(&statuses).print()?)
    }
}
