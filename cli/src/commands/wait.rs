//! `xfer wait`, and the `--wait` of a handoff that was just sent.

use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::future::try_join_all;
use svc_base::retry::Backoff;
use tokio::time::Instant;
use xfer_client::{Client, Inbox};
use xfer_proto::{
    HandoffId, stamp,
    v1::{ConsumerOptions, Handoff, HandoffStatus, State},
};

use super::{Context, exit::NothingCame};
use crate::{
    ops::{
        self, Actor, SHORTEST_TIMEOUT, receive,
        wait::{Ending, Progress, Wait},
    },
    views::output,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tasks that you sent
    #[arg(value_name = "ID", required = true)]
    ids: Vec<HandoffId>,
    /// Stop as soon as one has ended
    #[arg(long)]
    any: bool,
    /// Give up after this time, such as 10m [default: never]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum For {
    Acked,
    Reply,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let actor = context.actor().await?;
    let (inbox, deadline) = (actor.inbox(None)?, ops::deadline(args.timeout));
    let ids = try_join_all(args.ids.iter().map(|&id| context.id(id))).await?;
    let (mut wait, mut not_done) = (Wait::new(&actor, inbox.client(), &ids, args.any)?, Vec::new());
    wait.held().await?.iter().for_each(|held| output::remark(held));
    loop {
        let Progress { ended, hints, stalled } = wait.next(deadline).await?;
        stalled.iter().for_each(|stall| output::remark(&stall.sentence));
        hints.iter().for_each(|hint| output::remark(hint));
        let mut shown = Vec::new();
        for ending in &ended {
            show(context, ending, args.ids.len() > 1)?;
            if let (Some(id), Some(answer)) = (ending.to_ack, &ending.answer) {
                save_attachments(&inbox, answer.handoff()).await?;
                shown.push(id);
            }
            not_done.extend((!ending.is_done()).then(|| ending.headline()));
        }
        inbox.ack(&shown).await?;
        if wait.is_over() {
            ensure!(not_done.is_empty(), "{}", not_done.join("; "));
            return Ok(());
        }
        if Instant::now() >= deadline {
            bail!(NothingCame(format!("time ran out: {}", wait.still_open().unwrap_or_default())));
        }
    }
}

/// Prints how a task ended.
fn show(context: &Context, ending: &Ending, is_one_of_several: bool) -> anyhow::Result<()> {
    let answer = ending.answer.as_ref().map(HandoffStatus::handoff);
    let document = answer.map(|answer| stamp::strip(&answer.document));
    if context.json {
        [&ending.task].into_iter().chain(&ending.answer).try_for_each(output::json)?;
    } else if is_one_of_several {
        let body = document.map(|text| format!("\n{}\n", text.trim_end())).unwrap_or_default();
        output::document(&format!("## {}\n{body}\n", ending.headline()))?;
    } else if let Some(document) = document {
        output::document(document)?;
    } else if ending.is_done() {
        output::remark(&ending.headline());
    }
    Ok(())
}

/// Only the answer's document is printed, so nothing else would say that files came.
async fn save_attachments(inbox: &Inbox, answer: &Handoff) -> anyhow::Result<()> {
    for path in inbox.client().save_attachments(answer, inbox.doc_dir()).await? {
        output::remark(&format!("{} came with {}", answer.id, path.display()));
    }
    if answer.changes.is_some() {
        output::remark(&format!("`xfer apply {} --here` merges its changes", answer.id));
    }
    Ok(())
}

pub(super) async fn for_ack(
    context: &Context,
    client: &Client,
    id: HandoffId,
    deadline: Instant,
) -> anyhow::Result<()> {
    let mut backoff = Backoff::between(Duration::from_millis(2), Duration::from_millis(250));
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let status = client.with_timeout(left.max(SHORTEST_TIMEOUT)).status(id).await?;
        match status.state() {
            State::Acked if context.json => return Ok(()),
            State::Acked => return Ok(output::line("It was acked.")?),
            State::Rejected => bail!("{id} was rejected: {}", status.reject_reason),
            State::Expired => bail!("{id} expired"),
            State::Cancelled => bail!("{id} was cancelled"),
            _ => check_time("ack", id, deadline)?,
        }
        backoff.pause().await;
    }
}

/// Takes the first reply, even a question back. Other mail stays where it is.
pub(super) async fn for_reply(
    context: &Context,
    actor: &Actor,
    inbox: &Inbox,
    id: HandoffId,
    deadline: Instant,
) -> anyhow::Result<()> {
    let options = receive::Options {
        reply_to: Some(id),
        consumer: ConsumerOptions { saves_attachments: true, ..Default::default() },
        ..Default::default()
    };
    let mut wait = Wait::new(actor, inbox.client(), &[id], false)?;
    let mail = loop {
        let Progress { ended, hints, stalled } = wait.next(deadline).await?;
        stalled.iter().for_each(|stall| output::remark(&stall.sentence));
        if let Some(mail) = receive::receive(actor, inbox, &options, Instant::now()).await? {
            break mail;
        }
        match ended.first() {
            Some(ending) if ending.is_done() => bail!(NothingCame(ending.headline())),
            Some(ending) => bail!("{}", ending.headline()),
            None => hints.iter().for_each(|hint| output::remark(hint)),
        }
        check_time("reply", id, deadline)?;
    };
    if context.json {
        output::json(&mail.envelope)?;
    } else {
        output::document(stamp::strip(&mail.handoff().document))?;
        save_attachments(inbox, mail.handoff()).await?;
    }
    inbox.ack(&[mail.id]).await?;
    ensure!(!mail.handoff().failed, "{id} failed");
    Ok(())
}

fn check_time(what: &str, id: HandoffId, deadline: Instant) -> Result<(), NothingCame> {
    if Instant::now() < deadline {
        return Ok(());
    }
    Err(NothingCame(format!("no {what} came in time; follow it with `xfer show {id}`")))
}
