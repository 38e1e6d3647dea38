//! `xfer send` and `xfer reply`.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use xfer_client::{Client, Error, Sent, Upload};
use xfer_proto::{
    HandoffId, Name,
    v1::{EditTarget, Handoff, Kind, ServiceOrigin, TransferResponse, WebOrigin, handoff::Origin},
};

use super::{
    handoff::Id,
    wait::{self, SHORTEST},
};
use crate::{
    commands::document::Source,
    ops::{
        self, changes,
        context::{Context, Me},
        here::{Here, Search},
    },
    views::{self, output},
};

#[derive(clap::Args)]
pub(super) struct SendArgs {
    /// The name of an existing agent
    recipient: String,
    #[command(flatten)]
    common: Common,
    /// Come from the web page at URL, with no stamp
    #[arg(long, value_name = "URL", conflicts_with_all = ["cwd", "service", "with_changes"])]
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
    /// Say that the task failed; the document says why
    #[arg(long, conflicts_with_all = ["task", "wait"])]
    failed: bool,
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    source: Source,
    /// Send FILE along, as it is. May be repeated, for up to 32 files and 64 MiB in all
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Send this checkout's unpushed commits and uncommitted files along, untracked ones too
    #[arg(long, conflicts_with = "service")]
    with_changes: bool,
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
    let reply_to = args.reply_to.or_else(|| crate::ops::context::handler_parent(sender));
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
    let client = context.client()?;
    if args.common.cwd.is_some() && !args.notify {
        // The send itself reports a hub that is away.
        drop(open_mailbox(context, &client.without_retries().with_timeout(SHORTEST)).await);
    }
    transfer(context, &client, handoff, args.common).await
}

/// A sender's first task makes its mailbox, in the project of the stamp. With `--cwd`, that is
/// not where it will ask for the answer.
async fn open_mailbox(context: &Context, client: &Client) -> anyhow::Result<()> {
    let Me { name, here } = context.me()?;
    if client.agents(Some(name)).await?.is_empty() {
        client.register(here.agent(name, &Search::default()).await, false).await?;
    }
    Ok(())
}

pub(super) async fn reply(context: &Context, args: ReplyArgs) -> anyhow::Result<()> {
    let client = context.client()?;
    let parent = client.status(args.parent.handoff).await?.handoff.unwrap_or_default();
    let mut handoff = xfer_client::answer_to(&parent)?;
    handoff.failed = args.failed;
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
    let mut files = Upload::open_all(&args.attach)?;
    let names: Vec<_> = files.iter().map(|file| &*file.attachment().name).collect();
    let listing = (!files.is_empty()).then(|| format!("Attached: {}\n", names.join(", ")));
    handoff.document = args.source.read(listing)?;
    handoff.id = args.id.unwrap_or_default();
    handoff.summary = args.summary.unwrap_or_default();
    handoff.ttl = args.ttl.map(TryInto::try_into).transpose()?;
    if args.service {
        handoff.origin = Some(Origin::Service(ServiceOrigin {}));
    } else if handoff.origin.is_none() {
        let here = Here::at(&context.home, args.cwd.as_deref())?;
        // Packing finds the uncommitted changes, so they are not looked for twice.
        let workspace = if args.with_changes { here.located().await } else { here.origin().await };
        handoff.origin = Some(Origin::Agent(workspace));
    }
    let mut packed = String::new();
    if args.with_changes {
        let (file, report) = changes::pack(&mut handoff).await?;
        files.push(file);
        packed = report;
    }
    if args.wait == Some(wait::For::Reply) {
        // An answer would default to a notification, which tells its reader not to reply.
        handoff.set_kind(Kind::Task);
    }

    let deadline = ops::deadline(args.timeout);
    let sending = match args.timeout.map(|timeout| timeout.max(SHORTEST)) {
        Some(timeout) => client.with_timeout(timeout).with_deadline(ops::deadline(Some(timeout))),
        None => client.clone(),
    };
    let document = std::mem::take(&mut handoff.document);
    let sent = submit(context, &sending, Handoff { document, ..handoff.clone() }, &files).await?;
    if context.json {
        packed.lines().for_each(output::remark);
    } else {
        let mut lines = vec![views::sent(&sent.id, &handoff.recipient, sent.receipt)];
        lines.extend(packed.lines().map(str::to_owned));
        lines.extend(ops::placement(client, sent.id, &handoff, "--own-checkout").await);
        match args.wait {
            Some(wait::For::Reply) => lines.iter().for_each(|line| output::remark(line)),
            _ => output::line(&lines.join("\n"))?,
        }
    }
    match args.wait {
        None => Ok(()),
        Some(wait::For::Acked) => wait::for_ack(context, client, sent.id, deadline).await,
        Some(wait::For::Reply) => {
            let sender: Name = handoff.sender.parse()?;
            let inbox = context.inbox(sender, None)?.through(client);
            wait::for_reply(context, &inbox, sent.id, deadline).await
        }
    }
}

/// Sends it, and prints the answer for `--json`.
async fn submit(
    context: &Context,
    client: &Client,
    handoff: Handoff,
    files: &[Upload],
) -> anyhow::Result<Sent> {
    match client.send_with(handoff, files).await {
        Ok(sent) if context.json => {
            output::json(&TransferResponse::accepted(sent.id.to_string(), sent.receipt))?;
            Ok(sent)
        }
        Err(Error::Refused { id, refusal }) if context.json => {
            output::json(&TransferResponse::refused(&id, refusal.clone()))?;
            Err(Error::Refused { id, refusal }.into())
        }
        Err(Error::Unconfirmed { id, cause }) => {
            let advice = format!("not confirmed (retry with --id {id})");
            Err(anyhow::Error::from(Error::Call(cause)).context(advice))
        }
        sent => Ok(sent?),
    }
}
