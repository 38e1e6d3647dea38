//! The tools that send a handoff, or withdraw one.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use xfer_client::{Sent, Upload};
use xfer_proto::v1::{EditTarget, Handoff, Kind, ServiceOrigin, handoff::Origin};

use super::{
    caller::{Caller, WHERE},
    params,
    server::{Server, Texts},
};
use crate::{
    ops::{self, changes, context::handler_parent},
    views,
};

impl Server {
    pub(super) async fn send(&self, caller: &Caller, params: params::Send) -> Texts {
        let handoff = self.new_handoff(caller, params).await?;
        self.transfer(caller, handoff, &[]).await
    }

    pub(super) async fn reply(&self, caller: &Caller, params: params::Reply) -> Texts {
        let handoff = self.answer(caller, params).await?;
        self.transfer(caller, handoff, &[]).await
    }

    pub(super) async fn send_files(&self, caller: &Caller, params: params::SendFiles) -> Texts {
        let params::SendFiles { recipient, reply_to, document, attach, cwd, .. } = params;
        let is_absolute = attach.iter().map(PathBuf::as_path).all(Path::is_absolute);
        ensure!(is_absolute, "each path in `attach` must be absolute");
        let mut handoff = match recipient {
            Some(recipient) => {
                ensure!(!params.failed, "only an answer can fail; leave `recipient` out");
                let (summary, own_checkout) = (params.summary, params.own_checkout);
                let (kind, id) = (params.kind, params.id);
                let send = params::Send {
                    recipient,
                    document,
                    summary,
                    cwd,
                    own_checkout,
                    reply_to,
                    kind,
                    id,
                };
                self.new_handoff(caller, send).await?
            }
            None => {
                let id = reply_to.context("give `recipient`, or `reply_to` to answer a handoff")?;
                let reply =
                    params::Reply { id, document, cwd, kind: params.kind, failed: params.failed };
                let (id, summary) =
                    (params.id.unwrap_or_default(), params.summary.unwrap_or_default());
                let edit_target = edit_target(params.own_checkout).into();
                Handoff { id, summary, edit_target, ..self.answer(caller, reply).await? }
            }
        };
        let mut files = tokio::task::spawn_blocking(move || Upload::open_all(&attach)).await??;
        let mut packed = Vec::new();
        if params.with_changes {
            handoff.workspace().context(WHERE)?;
            let (file, report) = changes::pack(&mut handoff).await?;
            files.push(file);
            packed.push(report);
        }
        Ok([self.transfer(caller, handoff, &files).await?, packed].concat())
    }

    pub(super) async fn cancel(&self, params: params::Cancel) -> Texts {
        let cancelled = self.client().await?.cancel(params.id.parse()?, params.working).await?;
        Ok(vec![views::cancelled(&params.id, cancelled)])
    }

    async fn new_handoff(&self, caller: &Caller, params: params::Send) -> anyhow::Result<Handoff> {
        let origin = caller.origin(&self.context.home, params.cwd.as_deref()).await?;
        let reply_to = params.reply_to.or_else(|| Some(handler_parent(caller.name)?.to_string()));
        Ok(Handoff {
            id: params.id.unwrap_or_default(),
            sender: caller.name.to_string(),
            recipient: params.recipient,
            summary: params.summary.unwrap_or_default(),
            document: params.document,
            origin: Some(Origin::Agent(origin.context(WHERE)?)),
            kind: kind(params.kind).into(),
            reply_to: reply_to.unwrap_or_default(),
            edit_target: edit_target(params.own_checkout).into(),
            ..Handoff::default()
        })
    }

    async fn answer(&self, caller: &Caller, params: params::Reply) -> anyhow::Result<Handoff> {
        let status = self.client().await?.status(params.id.parse()?).await?;
        let parent = status.handoff();
        let Handoff { id, recipient, .. } = parent;
        ensure!(*recipient == *caller.name, "{id} was sent to {recipient}, not to you");
        // An answer names no directory to edit, so it needs no stamp.
        let origin = caller.origin(&self.context.home, params.cwd.as_deref()).await?;
        Ok(Handoff {
            document: params.document,
            origin: Some(origin.map_or(Origin::Service(ServiceOrigin {}), Origin::Agent)),
            kind: kind(params.kind).into(),
            failed: params.failed,
            ..xfer_client::answer_to(parent)?
        })
    }

    async fn transfer(&self, caller: &Caller, mut handoff: Handoff, files: &[Upload]) -> Texts {
        if let (Some(session), Ok(parent)) = (&caller.session, handoff.reply_to.parse()) {
            session.note_used(parent);
        }
        let (client, document) = (self.client().await?, std::mem::take(&mut handoff.document));
        let Sent { id, receipt } =
            client.send_with(Handoff { document, ..handoff.clone() }, files).await?;
        let mut sent = views::sent(&id, &handoff.recipient, receipt);
        if let Some(workspace) = handoff.workspace() {
            sent += &format!(" It is stamped with {}.", workspace.cwd);
        }
        let placement = ops::placement(&client, id, &handoff, "own_checkout set to true").await;
        Ok([sent].into_iter().chain(placement).collect())
    }
}

fn edit_target(own_checkout: Option<bool>) -> EditTarget {
    match own_checkout {
        None => EditTarget::Unspecified,
        Some(true) => EditTarget::Recipient,
        Some(false) => EditTarget::Sender,
    }
}

fn kind(kind: Option<params::Kind>) -> Kind {
    match kind {
        None => Kind::Unspecified,
        Some(params::Kind::Task) => Kind::Task,
        Some(params::Kind::Notification) => Kind::Notification,
    }
}
