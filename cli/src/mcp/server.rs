//! What each tool does.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, ensure};
use rmcp::{Peer, RoleServer, model::RequestId};
use tokio::{
    sync::{Mutex, OnceCell},
    time::Instant,
};
use xfer_client::Client;
use xfer_proto::{
    HandoffId,
    v1::{
        Agent, EditTarget, Handoff, Kind, ReceiveRequest, ServiceOrigin, Workspace, handoff::Origin,
    },
};

use super::{acking::Acks, identity::Identity, params};
use crate::{
    context::Context,
    here::{Here, Search},
    views,
};

/// The tightest clients allow a call 60 s, and its result 20 KB.
const WAIT: Duration = Duration::from_secs(45);
const RESULT_BYTES: usize = 16_000;

type McpClient = Peer<RoleServer>;

pub(super) struct Server {
    context: Context,
    cwd: Option<PathBuf>,
    search: Search,
    identity: OnceCell<Identity>,
    /// Kept, so that reading a document in pages fetches it once.
    last_read: Mutex<Option<(HandoffId, String)>>,
    pub(super) acks: Arc<Acks>,
}

impl Server {
    pub(super) fn new(
        context: Context,
        cwd: Option<PathBuf>,
        search: Search,
    ) -> anyhow::Result<Self> {
        let (identity, last_read, acks) = Default::default();
        Ok(Self { context, cwd, search, identity, last_read, acks })
    }

    async fn identity(&self, peer: &McpClient) -> anyhow::Result<&Identity> {
        self.identity
            .get_or_try_init(|| Identity::find(&self.context, self.cwd.as_deref(), peer))
            .await
    }

    /// A new one for each call, which picks up a token that did not exist at the start.
    async fn client(&self) -> anyhow::Result<Client> {
        self.acks.settled().await;
        self.context.client()
    }

    async fn agent(&self, Identity { name, start }: &Identity) -> Agent {
        match start {
            Some(here) => here.agent(*name, &self.search).await,
            None => Agent { name: name.to_string(), ..Agent::default() },
        }
    }

    pub(super) async fn register(&self, peer: &McpClient) -> anyhow::Result<()> {
        let agent = self.agent(self.identity(peer).await?).await;
        Ok(self.client().await?.register(agent, false).await?)
    }

    /// The workspace to stamp: `cwd`, else where the agent started, if that is known.
    async fn origin(
        &self,
        identity: &Identity,
        cwd: Option<&Path>,
    ) -> anyhow::Result<Option<Workspace>> {
        ensure!(cwd.is_none_or(Path::is_absolute), "`cwd` must be an absolute path");
        let given = cwd.map(|cwd| Here::at(&self.context.home, Some(cwd))).transpose()?;
        let Some(here) = given.as_ref().or(identity.start.as_ref()) else { return Ok(None) };
        Ok(Some(here.origin().await))
    }

    pub(super) async fn send(
        &self,
        peer: &McpClient,
        params: params::Send,
    ) -> anyhow::Result<Vec<String>> {
        let (identity, client) = (self.identity(peer).await?, self.client().await?);
        let origin = self.origin(identity, params.cwd.as_deref()).await?;
        let origin =
            origin.context("this server cannot tell where you work; call again with `cwd`")?;
        let reply_to = params
            .reply_to
            .or_else(|| Some(crate::context::handler_parent(identity.name)?.to_string()));
        let edit_target = match params.own_checkout {
            None => EditTarget::Unspecified,
            Some(true) => EditTarget::Recipient,
            Some(false) => EditTarget::Sender,
        };
        let handoff = Handoff {
            id: params.id.unwrap_or_default(),
            sender: identity.name.to_string(),
            recipient: params.recipient,
            summary: params.summary.unwrap_or_default(),
            document: params.document,
            origin: Some(Origin::Agent(origin.clone())),
            kind: kind(params.kind).into(),
            reply_to: reply_to.unwrap_or_default(),
            edit_target: edit_target.into(),
            ttl: None,
            ..Default::default()
        };
        let (id, sent) = transfer(&client, handoff).await?;
        Ok([sent].into_iter().chain(sibling_notice(&client, id, &origin).await).collect())
    }

    pub(super) async fn reply(
        &self,
        peer: &McpClient,
        params: params::Reply,
    ) -> anyhow::Result<[String; 1]> {
        let (identity, client) = (self.identity(peer).await?, self.client().await?);
        let parent = client.status(params.id.parse()?).await?.handoff.unwrap_or_default();
        ensure!(
            parent.recipient == *identity.name,
            "{} was sent to {}, not to you",
            parent.id,
            parent.recipient
        );
        // An answer sends nobody anywhere, so it can do without a stamp.
        let origin = self.origin(identity, params.cwd.as_deref()).await?;
        let handoff = Handoff {
            document: params.document,
            origin: Some(origin.map_or(Origin::Service(ServiceOrigin {}), Origin::Agent)),
            kind: kind(params.kind).into(),
            ..xfer_client::answer_to(&parent)?
        };
        Ok([transfer(&client, handoff).await?.1])
    }

    pub(super) async fn receive(
        &self,
        peer: &McpClient,
        call: RequestId,
        params: params::Receive,
    ) -> anyhow::Result<Vec<String>> {
        let (identity, client) = (self.identity(peer).await?, self.client().await?);
        let request = ReceiveRequest {
            agent: Some(self.agent(identity).await),
            reply_to: params.reply_to.unwrap_or_default(),
            ..ReceiveRequest::default()
        };
        let wait = Duration::from_secs(params.wait_seconds.unwrap_or(0).into()).min(WAIT);
        let inbox = self.context.inbox(identity.name, None)?.through(&client);
        let Some(xfer_client::Mail { id, envelope }) =
            inbox.poll(request, Instant::now() + wait).await?.pop()
        else {
            return Ok(vec![format!("No mail for {}.", identity.name)]);
        };
        let document = envelope.handoff.unwrap_or_default().document;
        let page = page(&document, 0, RESULT_BYTES.saturating_sub(envelope.text.len()))?;
        self.acks.after(call, inbox, id).await;
        Ok([envelope.text].into_iter().chain(page).collect())
    }

    pub(super) async fn read(&self, params: params::Read) -> anyhow::Result<Vec<String>> {
        let (id, mut last_read) = (params.id.parse()?, self.last_read.lock().await);
        let document = match last_read.take() {
            Some((last, document)) if last == id => document,
            _ => self.client().await?.document(id).await?,
        };
        page(&last_read.insert((id, document)).1, params.offset.unwrap_or(0), RESULT_BYTES)
    }

    pub(super) async fn status(&self, params: params::Id) -> anyhow::Result<[String; 1]> {
        let (id, client) = (params.id.parse()?, self.client().await?);
        Ok([views::status(&client.status(id).await?, &client.replies(id).await?).plain()?])
    }

    pub(super) async fn cancel(&self, params: params::Id) -> anyhow::Result<[String; 1]> {
        let id = params.id.parse()?;
        Ok([views::cancelled(&params.id, self.client().await?.cancel(id, false).await?)])
    }

    pub(super) async fn agents(&self, peer: &McpClient) -> anyhow::Result<[String; 1]> {
        let (name, mut agents) =
            (self.identity(peer).await?.name, self.client().await?.agents(None).await?);
        agents.sort_by_key(|status| std::cmp::Reverse(status.last_seen_at.map(|at| at.seconds)));
        let mut table = views::agents(&agents, Some(name)).plain()?;
        if table.len() > RESULT_BYTES {
            table.truncate(
                table[..table.floor_char_boundary(RESULT_BYTES)].rfind('\n').unwrap_or(0),
            );
            table += &format!(
                "\nThese were seen last, of {}. `xfer agents` lists them all.",
                agents.len()
            );
        }
        Ok([format!("You are {name}.\n\n{table}")])
    }
}

fn kind(kind: Option<params::Kind>) -> Kind {
    match kind {
        None => Kind::Unspecified,
        Some(params::Kind::Task) => Kind::Task,
        Some(params::Kind::Notification) => Kind::Notification,
    }
}

async fn transfer(client: &Client, handoff: Handoff) -> anyhow::Result<(HandoffId, String)> {
    let recipient = handoff.recipient.clone();
    let stamp =
        handoff.workspace().map(|workspace| format!(" It is stamped with {}.", workspace.cwd));
    let xfer_client::Sent { id, receipt } = client.send(handoff).await?;
    Ok((id, views::sent(&id, &recipient, receipt) + &stamp.unwrap_or_default()))
}

/// A lead that gave each worker a worktree seldom means them all to edit its own.
async fn sibling_notice(client: &Client, id: HandoffId, lead: &Workspace) -> Option<String> {
    let handoff = client.status(id).await.ok()?.handoff?;
    let worker =
        client.agents(Some(handoff.recipient.parse().ok()?)).await.ok()?.pop()?.agent?.workspace?;
    let is_sibling = worker.shares_machine(lead)
        && worker.root != lead.root
        && xfer_checkout::worktrees(Path::new(&lead.cwd))
            .iter()
            .any(|top| top == Path::new(&worker.root));
    (is_sibling && handoff.edit_target() == EditTarget::Sender).then(|| {
        format!(
            "{} works in a sibling worktree, {}, and will be told to edit yours, {}. If it should \
             stay in its own, cancel this handoff and send it again with own_checkout set to true.",
            handoff.recipient, worker.root, lead.cwd
        )
    })
}

/// The text from `offset`, then where to go on if there is more.
fn page(document: &str, offset: usize, bytes: usize) -> anyhow::Result<Vec<String>> {
    let total = document.len();
    let rest = document
        .get(offset..)
        .with_context(|| format!("`offset` must be one that a page gave, up to {total}"))?;
    let text = &rest[..rest.floor_char_boundary(bytes)];
    let end = offset + text.len();
    let more = (end < total).then(|| {
        format!("That is up to byte {end} of {total}. Call `read` with offset {end} for more.")
    });
    Ok([text.to_owned()].into_iter().chain(more).collect())
}
