//! The tools that send a handoff, or withdraw one.

use std::path::PathBuf;

use anyhow::ensure;
use xfer_client::Upload;
use xfer_proto::v1::{EditTarget, Kind};

use super::{pages::Texts, params};
use crate::{
    ops::{
        self, Actor,
        retry::Retry,
        send::{Draft, Source},
    },
    views,
};

pub(super) async fn send(actor: &Actor, params: params::Send) -> Texts {
    let draft = Draft {
        recipient: Some(params.recipient),
        reply_to: actor.optional_id(params.reply_to.as_deref()).await?,
        summary: params.summary,
        id: params.id,
        edit_target: edit_target(params.own_checkout),
        ..draft(params.document, params.cwd, params.kind)?
    };
    submit(actor, draft).await
}

pub(super) async fn reply(actor: &Actor, params: params::Reply) -> Texts {
    if params.progress {
        ensure!(
            !params.failed && params.kind.is_none(),
            "`progress` goes with neither `failed` nor `kind`"
        );
        ops::send::progress(actor, actor.id(&params.id).await?, &params.document).await?;
        return Ok(vec![views::progress_set(&params.id)]);
    }
    let draft = draft(params.document, params.cwd, params.kind)?;
    submit(
        actor,
        Draft { reply_to: Some(actor.id(&params.id).await?), failed: params.failed, ..draft },
    )
    .await
}

pub(super) async fn send_files(actor: &Actor, params: params::SendFiles) -> Texts {
    let attach = params.attach;
    ensure!(attach.iter().all(|path| path.is_absolute()), "each path in `attach` must be absolute");
    let draft = Draft {
        recipient: params.recipient,
        reply_to: actor.optional_id(params.reply_to.as_deref()).await?,
        summary: params.summary,
        id: params.id,
        edit_target: edit_target(params.own_checkout),
        failed: params.failed,
        files: tokio::task::spawn_blocking(move || Upload::open_all(&attach)).await??,
        with_changes: params.with_changes,
        ..draft(params.document, params.cwd, params.kind)?
    };
    if params.dry_run {
        return Ok(vec![ops::send::dry_run(actor, &actor.client()?, draft).await?]);
    }
    submit(actor, draft).await
}

pub(super) async fn cancel(actor: &Actor, params: params::Cancel) -> Texts {
    let (client, id) = (actor.client()?, actor.id(&params.id).await?);
    let cancelled = ops::finish::cancel(&client, id, params.working, "`working`").await?;
    Ok(vec![views::cancelled(&id, cancelled)])
}

pub(super) async fn retry(actor: &Actor, params: params::Retry) -> Texts {
    let (id, to) = (actor.id(&params.id).await?, params.to.as_deref().map(str::parse).transpose()?);
    let sent =
        ops::retry::retry(actor, Retry { id, to, force: params.force, option: "`force`" }).await?;
    Ok(vec![
        views::sent(&sent.id, &sent.handoff.recipient, sent.receipt),
        views::retried(&sent.handoff, sent.receipt),
    ])
}

fn draft(
    document: String,
    cwd: Option<PathBuf>,
    kind: Option<params::Kind>,
) -> anyhow::Result<Draft> {
    let kind = match kind {
        None => Kind::Unspecified,
        Some(params::Kind::Task) => Kind::Task,
        Some(params::Kind::Notification) => Kind::Notification,
    };
    let source = params::absolute(cwd)?.map_or(Source::Workdir, Source::Dir);
    Ok(Draft { document, kind, source, ..Draft::default() })
}

fn edit_target(own_checkout: Option<bool>) -> EditTarget {
    match own_checkout {
        None => EditTarget::Unspecified,
        Some(true) => EditTarget::Recipient,
        Some(false) => EditTarget::Sender,
    }
}

async fn submit(actor: &Actor, draft: Draft) -> Texts {
    let client = actor.client()?;
    let sent = ops::send::send(actor, &client, draft).await?;
    let mut headline = views::sent(&sent.id, &sent.handoff.recipient, sent.receipt);
    if let Some(workspace) = sent.handoff.workspace() {
        headline += &format!(" It is stamped with {}.", workspace.cwd);
    }
    let placement = sent.placement(&client, "own_checkout set to true").await;
    let effect = views::reply_effect(&sent.handoff, sent.receipt, "`kind` set to task");
    Ok([headline].into_iter().chain(effect).chain(placement).chain(sent.packed).collect())
}
