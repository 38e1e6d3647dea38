//! `xfer listen`: holds a name, and takes its mail as it comes.

use std::{convert::Infallible, time::Duration};

use svc_base::Drain;
use xfer_client::{Code, Event, Inbox, Mail, Subscription};
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Activity, SubscribeRequest},
};

use super::{
    handler::Handler,
    recv::{self, Options},
};
use crate::{
    context::{Context, Me},
    here::Here,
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
    let Me { name, here } = context.me()?;
    let inbox = context.inbox(name, options.doc_dir.as_deref())?;
    let inbox = inbox.through(&inbox.client().with_timeout(Duration::MAX));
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
        let request = SubscribeRequest {
            agent: Some(self.options.agent(self.name, &self.here).await),
            take_over: self.options.take_over,
            // Mail that a handler has not reached can still be cancelled unseen.
            max_unacked: match (self.options.no_ack, &self.handler) {
                (true, _) => limits::UNACKED,
                (false, Some(_)) => 1,
                (false, None) => limits::DEFAULT_UNACKED,
            },
            keep_leases: self.handler.is_some(),
            ..Default::default()
        };
        let mut subscription = self.inbox.subscribe(request);
        let mut refresh = tokio::time::interval(REFRESH);
        loop {
            tokio::select! {
                event = subscription.next() => self.take_all(event, &mut subscription).await?,
                _ = refresh.tick() => if self.here.dir().is_dir() {
                    let agent = self.options.agent(self.name, &self.here).await;
                    subscription.declare(agent, Activity::Unspecified);
                },
            }
        }
    }

    /// Envelopes that have already arrived share one ack.
    async fn take_all(
        &self,
        first: xfer_client::Result<Event>,
        subscription: &mut Subscription,
    ) -> anyhow::Result<()> {
        let (mut next, mut shown) = (first.map(Some), Vec::new());
        while let Ok(Some(event)) = next {
            match event {
                Event::Connected => output::remark(&format!("listening as {}", self.name)),
                Event::Disconnected(error) => {
                    output::remark(&format!("{error} (trying again until it works)"));
                }
                Event::Mail(mail) => shown.extend(self.take(&mail).await?),
                _ => {}
            }
            next = subscription.try_next();
        }
        if !self.options.no_ack {
            self.inbox.ack(&shown).await?;
        }
        next.map(drop).map_err(|error| match error.code() {
            Some(Code::AlreadyExists) => anyhow::anyhow!("{error}, or --take-over"),
            _ => recv::advise_take_over(error),
        })
    }

    /// Returns the handoff's id if it is now to be acked.
    async fn take(&self, Mail { id, envelope }: &Mail) -> anyhow::Result<Option<HandoffId>> {
        match &self.handler {
            None => self.context.report(envelope, &format!("{}\n", envelope.text))?,
            Some(handler) => {
                if let Err(reason) = handler.handle(*id, envelope).await? {
                    output::remark(&format!("{id} failed for good: {reason}"));
                    if !self.options.no_ack {
                        self.inbox.reject(*id, &reason).await?;
                    }
                    return Ok(None);
                }
            }
        }
        Ok(Some(*id))
    }
}
