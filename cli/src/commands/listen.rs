//! `xfer listen`: holds a name, and takes its mail as it comes.

use std::{convert::Infallible, time::Duration};

use futures_util::FutureExt;
use svc_base::{Drain, retry::Backoff};
use tonic::Code;
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Agent, Envelope, SubscribeRequest},
};

use super::{
    handler::Handler,
    recv::{self, Options},
};
use crate::{
    client::{CallError, Client, Events},
    context::Context,
    here::Here,
    inbox::Inbox,
    output,
};

/// How soon a new branch or worktree is offered to senders.
const REFRESH: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Run CMD in a shell for each handoff, with the envelope on standard input and XFER_NAME,
    /// XFER_ID, XFER_DOC and XFER_EDIT_DIR set. Exit 0 acks; after three failures it is rejected
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    #[command(flatten)]
    options: Options,
}

struct Listener<'a> {
    context: &'a Context,
    name: Name,
    here: Here,
    inbox: Inbox,
    handler: Option<Handler>,
    options: Options,
}

pub(super) async fn run(context: &Context, Args { exec, options }: Args) -> anyhow::Result<()> {
    let here = context.here()?;
    let name = context.name_at(&here)?;
    let inbox = Inbox::new(&context.home, options.doc_dir.clone())?;
    let handler = exec.map(|command| Handler { command, name, json: context.json });
    let listener = Listener { context, name, here, inbox, handler, options };
    let stop = Drain::on_signal()?;
    tokio::select! {
        failed = listener.listen() => failed.map(drop),
        () = stop.started() => Ok(()),
        // Left running after its runtime has died, it would keep the name.
        () = output::reader_gone(), if listener.handler.is_none() => Ok(()),
    }
}

impl Listener<'_> {
    async fn listen(&self) -> anyhow::Result<Infallible> {
        let mut request = SubscribeRequest {
            agent: None,
            instance_id: svc_base::home::random_secret()?,
            take_over: self.options.take_over,
            // Mail that a handler has not reached can still be cancelled unseen.
            max_unacked: match (self.options.no_ack, &self.handler) {
                (true, _) => limits::UNACKED,
                (false, Some(_)) => 1,
                (false, None) => limits::DEFAULT_UNACKED,
            },
            doc_dir: self.inbox.doc_dir.clone(),
            ..Default::default()
        };
        let mut outage: Option<Backoff> = None;
        loop {
            // A new connection each time, and a token that may not have existed before.
            let client = self.context.client()?;
            let agent = self.options.agent(self.name, &self.here).await;
            request.agent = Some(agent.clone());
            let broken = match client.subscribe(request.clone()).await {
                Ok(events) => {
                    (request.take_over, outage) = (false, None);
                    output::remark(&format!("listening as {}", self.name));
                    tokio::select! {
                        broken = self.take_mail(&client, events) => broken?,
                        never = self.keep_declaring(&client, agent) => match never {},
                    }
                }
                Err(error) => error,
            };
            if !broken.is_transient() {
                return Err(match broken.code() {
                    Code::AlreadyExists => anyhow::anyhow!("{broken}, or --take-over"),
                    _ => recv::advise_take_over(broken),
                });
            }
            let backoff = outage.get_or_insert_with(|| {
                output::remark(&format!("{broken} (trying again until it works)"));
                Backoff::default()
            });
            backoff.pause().await;
        }
    }

    /// Returns what broke the stream. An error is a failure on this machine.
    async fn take_mail(&self, client: &Client, mut events: Events) -> anyhow::Result<CallError> {
        let mut shown = Vec::new();
        loop {
            // Envelopes that have already arrived share one ack.
            let next = match events.next().now_or_never() {
                Some(Ok(envelope)) => Ok(envelope),
                ended => {
                    self.finish(client, &std::mem::take(&mut shown), "").await?;
                    match ended {
                        Some(broken) => broken,
                        None => events.next().await,
                    }
                }
            };
            match next {
                Ok(envelope) => shown.extend(self.take(client, envelope).await?),
                Err(broken) => return Ok(broken),
            }
        }
    }

    /// Returns the handoff's id if it is now to be acked.
    async fn take(
        &self,
        client: &Client,
        mut envelope: Envelope,
    ) -> anyhow::Result<Option<HandoffId>> {
        let id = self.inbox.open(&mut envelope)?;
        match &self.handler {
            None => self.context.report(&envelope, &format!("{}\n", envelope.text))?,
            Some(handler) => {
                if let Err(reason) = handler.handle(id, &envelope).await? {
                    output::remark(&format!("{id} failed for good: {reason}"));
                    self.finish(client, &[id], &reason).await?;
                    return Ok(None);
                }
            }
        }
        Ok(Some(id))
    }

    /// Keeps trying, so that work which is done is not delivered again.
    async fn finish(
        &self,
        client: &Client,
        ids: &[HandoffId],
        reject_reason: &str,
    ) -> Result<(), CallError> {
        let mut backoff = Backoff::default();
        while !ids.is_empty() && !self.options.no_ack {
            match client.ack(self.name, ids, reject_reason).await {
                Err(error) if error.is_transient() => backoff.pause().await,
                acked => return acked.map(drop),
            }
        }
        Ok(())
    }

    async fn keep_declaring(&self, client: &Client, mut declared: Agent) -> Infallible {
        loop {
            tokio::time::sleep(REFRESH).await;
            let agent = self.options.agent(self.name, &self.here).await;
            // A failure is tried again on the next turn.
            if agent != declared
                && self.here.dir().is_dir()
                && client.register(agent.clone(), false).await.is_ok()
            {
                declared = agent;
            }
        }
    }
}
