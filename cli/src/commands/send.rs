//! `xfer send` and `xfer reply`.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use xfer_client::{Client, Error, Sent};
use xfer_proto::{
    HandoffId,
    v1::{EditTarget, Handoff, Kind, ServiceOrigin, TransferResponse, WebOrigin, handoff::Origin},
};

use super::{follow::Id, wait};
use crate::{context::Context, document::Source, here::Here, output, views};

/// A wait of no time still has to get its handoff out.
const SHORTEST: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct SendArgs {
    /// The name of an existing agent
    recipient: String,
    #[command(flatten)]
    common: Common,
    /// Come from the web page at URL, with no stamp
    #[arg(long, value_name = "URL", conflicts_with_all = ["cwd", "service"])]
    web: Option<String>,
    /// Ask for no reply
    #[arg(long)]
    notify: bool,
    /// Tell the recipient to work in its own checkout, not in yours
    #[arg(long)]
    own_checkout: bool,
    /// The handoff that this answers or passes on [default: the one that `listen --exec` is handling]
    #[arg(long, value_name = "ID")]
    reply_to: Option<HandoffId>,
}

#[derive(clap::Args)]
pub(super) struct ReplyArgs {
    #[command(flatten)]
    parent: Id,
    #[command(flatten)]
    common: Common,
    /// Ask for something back
    #[arg(long)]
    task: bool,
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    source: Source,
    /// What is asked, in one line [default: the document's first line]
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    /// Stamp DIR as your working directory [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Come from a program with no working directory, with no stamp
    #[arg(long, conflicts_with = "cwd")]
    service: bool,
    /// The handoff's id. Sending the same one again stores nothing new
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// Let the handoff expire if it is not acked within this time, such as 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// Wait until the handoff is acked, or for its reply, which is printed and acked
    #[arg(long, value_name = "WHAT")]
    wait: Option<wait::For>,
    /// Give up waiting after this time [default: never]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

pub(super) async fn send(context: &Context, args: SendArgs) -> anyhow::Result<()> {
    ensure!(
        args.common.wait != Some(wait::For::Reply) || !(args.notify || args.web.is_some()),
        "no reply comes to --notify or --web; use --wait acked"
    );
    let sender = context.me()?.name;
    let reply_to = args.reply_to.or_else(|| crate::context::handler_parent(sender));
    let mut handoff = Handoff {
        sender: sender.to_string(),
        recipient: args.recipient,
        reply_to: reply_to.as_deref().unwrap_or_default().to_owned(),
        origin: args.web.map(|url| Origin::Web(WebOrigin { url })),
        ..Handoff::default()
    };
    if args.notify {
        handoff.set_kind(Kind::Notification);
    }
    if args.own_checkout {
        handoff.set_edit_target(EditTarget::Recipient);
    }
    transfer(context, &context.client()?, handoff, args.common).await
}

pub(super) async fn reply(context: &Context, args: ReplyArgs) -> anyhow::Result<()> {
    let client = context.client()?;
    let parent = client.status(args.parent.handoff).await?.handoff.unwrap_or_default();
    let mut handoff = xfer_client::answer_to(&parent)?;
    if args.task {
        handoff.set_kind(Kind::Task);
    }
    transfer(context, &client, handoff, args.common).await
}

async fn transfer(
    context: &Context,
    client: &Client,
    mut handoff: Handoff,
    args: Common,
) -> anyhow::Result<()> {
    handoff.document = args.source.read()?;
    handoff.id = args.id.unwrap_or_default();
    handoff.summary = args.summary.unwrap_or_default();
    handoff.ttl = args.ttl.map(TryInto::try_into).transpose()?;
    if args.service {
        handoff.origin = Some(Origin::Service(ServiceOrigin {}));
    } else if handoff.origin.is_none() {
        let here = match &args.cwd {
            Some(dir) => Here::at(&context.home, Some(dir))?,
            None => context.me()?.here,
        };
        handoff.origin = Some(Origin::Agent(here.origin().await));
    }
    if args.wait == Some(wait::For::Reply) {
        // An answer would default to a notification, which tells its reader not to reply.
        handoff.set_kind(Kind::Task);
    }

    let (sender, recipient) = (handoff.sender.clone(), handoff.recipient.clone());
    let (workspace, deadline) = (handoff.workspace().cloned(), wait::deadline(args.timeout));
    let sending = args.timeout.map_or(client.clone(), |t| client.with_timeout(t.max(SHORTEST)));
    let Sent { id, receipt } = match sending.send(handoff).await {
        Err(Error::Unconfirmed { id, cause }) => {
            let advice = format!("not confirmed (retry with --id {id})");
            return Err(anyhow::Error::from(Error::Call(cause)).context(advice));
        }
        Err(Error::Refused { id, refusal }) if context.json => {
            output::json(&TransferResponse::refused(&id, refusal.clone()))?;
            return Err(Error::Refused { id, refusal }.into());
        }
        sent => sent?,
    };
    if context.json {
        output::json(&TransferResponse::accepted(id.to_string(), receipt))?;
    }
    let sent = views::sent(&id, &recipient, receipt);
    match args.wait {
        _ if context.json => {}
        Some(wait::For::Reply) => output::remark(&sent),
        _ => output::line(&sent)?,
    }
    let waiter = wait::Waiter { context, client, id, deadline };
    match args.wait {
        None => Ok(()),
        Some(wait::For::Acked) => waiter.for_ack().await,
        Some(wait::For::Reply) => waiter.for_reply(sender.parse()?, workspace).await,
    }
}
