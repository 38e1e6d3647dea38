//! `xfer send` and `xfer reply`.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use xfer_client::{Error, Upload};
use xfer_proto::{
    HandoffId,
    v1::{EditTarget, Kind, SetProgressResponse, TransferResponse},
};

use super::{Context, document::Document, handoff::Id, wait};
use crate::{
    ops::{
        self, SHORTEST_TIMEOUT,
        send::{Draft, Sent, Source},
    },
    session::names,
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
    /// Only say how far you are, in one line. The task stays open, and nobody is woken
    #[arg(long, value_name = "TEXT", conflicts_with_all = NOT_WITH_PROGRESS)]
    progress: Option<Option<String>>,
}

const NOT_WITH_PROGRESS: [&str; 6] =
    ["task", "failed", "attach", "with_changes", "dry_run", "wait"];

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    document: Document,
    /// Send FILE along, as it is. May be repeated, for up to 32 files and 64 MiB in all
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Send this checkout's unpushed commits and uncommitted files along, untracked ones too
    #[arg(long, conflicts_with = "service")]
    with_changes: bool,
    /// Show what would go, and send nothing
    #[arg(long)]
    dry_run: bool,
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
    let draft = Draft {
        recipient: Some(args.recipient),
        reply_to: context.optional_id(args.reply_to).await?,
        kind: if args.notify { Kind::Notification } else { Kind::Unspecified },
        edit_target: if args.own_checkout {
            EditTarget::Recipient
        } else {
            EditTarget::Unspecified
        },
        source: args.web.map_or(Source::Workdir, Source::Web),
        ..Draft::default()
    };
    submit(context, draft, args.common).await
}

pub(super) async fn reply(context: &Context, args: ReplyArgs) -> anyhow::Result<()> {
    let task = context.id(args.parent.handoff).await?;
    if let Some(text) = args.progress {
        let text = text.map_or_else(|| args.common.document.read(None), Ok)?;
        ops::send::progress(&context.actor().await?, task, &text).await?;
        return context.report(&SetProgressResponse {}, &views::progress_set(&task));
    }
    let draft = Draft {
        reply_to: Some(task),
        kind: if args.task { Kind::Task } else { Kind::Unspecified },
        failed: args.failed,
        ..Draft::default()
    };
    submit(context, draft, args.common).await
}

async fn submit(context: &Context, mut draft: Draft, args: Common) -> anyhow::Result<()> {
    draft.files = Upload::open_all(&args.attach)?;
    let names: Vec<_> = draft.files.iter().map(|file| &*file.attachment().name).collect();
    let listing = (!names.is_empty()).then(|| format!("Attached: {}\n", names.join(", ")));
    if !args.dry_run {
        draft.document = args.document.read(listing)?;
    }
    (draft.id, draft.summary, draft.ttl) = (args.id, args.summary, args.ttl);
    draft.with_changes = args.with_changes;
    if args.service {
        draft.source = Source::Service;
    } else if let Some(dir) = args.cwd {
        draft.source = Source::Dir(dir);
    }
    let (mut actor, client) = (context.actor().await?, context.client()?);
    if args.dry_run {
        let words = ops::send::dry_run(&actor, &client, draft).await?;
        // There is no receipt to print as JSON.
        if context.json {
            words.lines().for_each(output::remark);
            return Ok(());
        }
        return Ok(output::line(&words)?);
    }
    if args.wait == Some(wait::For::Reply) {
        actor.ensure_takes_mail(true)?;
        // An answer would default to a notification, which tells its reader not to reply.
        draft.kind = Kind::Task;
        if draft.reply_to.is_none() {
            actor = actor.beside_session(draft.id.as_deref()).await?;
        }
    }

    let deadline = ops::deadline(args.timeout);
    let sending = match args.timeout.map(|timeout| timeout.max(SHORTEST_TIMEOUT)) {
        Some(timeout) => client.with_timeout(timeout).with_deadline(ops::deadline(Some(timeout))),
        // If a handler's answer failed for want of the hub, its whole job would run again.
        None if names::handled_by(actor.name).is_some() => client.waiting_for_hub(),
        None => client.clone(),
    };
    let sent = ops::send::send(&actor, &sending, draft).await;
    let sent = sent.or_else(|error| explain(context, error))?;
    let packed = sent.packed.iter().flat_map(|words| words.lines());
    if context.json {
        output::json(&TransferResponse::accepted(sent.id.to_string(), sent.receipt))?;
        packed.for_each(output::remark);
    } else {
        let mut lines = vec![views::sent(&sent.id, &sent.handoff.recipient, sent.receipt)];
        lines.extend(views::reply_effect(&sent.handoff, sent.receipt, "`xfer reply ID --task`"));
        lines.extend(packed.map(str::to_owned));
        lines.extend(sent.placement(&client, "--own-checkout").await);
        match args.wait {
            Some(wait::For::Reply) => lines.iter().for_each(|line| output::remark(line)),
            _ => output::line(&lines.join("\n"))?,
        }
    }
    match args.wait {
        None => Ok(()),
        Some(wait::For::Acked) => wait::for_ack(context, &client, sent.id, deadline).await,
        Some(wait::For::Reply) => {
            // A shell with no name of its own may have replied for another.
            let name = sent.handoff.sender.parse()?;
            let sender = if name == actor.name {
                actor
            } else {
                ops::Actor::named(&context.home, name, None)
            };
            let inbox = sender.inbox(None)?.through(&client);
            wait::for_reply(context, &sender, &inbox, sent.id, deadline).await
        }
    }
}

/// Prints a refusal for `--json`, and says how to retry a send that was not confirmed.
fn explain(context: &Context, error: anyhow::Error) -> anyhow::Result<Sent> {
    match error.downcast_ref() {
        Some(Error::Refused { id, refusal }) if context.json => {
            output::json(&TransferResponse::refused(id, refusal.clone()))?;
        }
        Some(Error::Unconfirmed { id, .. }) => {
            let advice = format!("retry with --id {id}");
            return Err(error.context(advice));
        }
        _ => {}
    }
    Err(error)
}
