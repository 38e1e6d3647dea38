//! `xfer recv`, and the options that it shares with `xfer listen`.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use xfer_client::{Code, Inbox};
use xfer_proto::{
    Name,
    v1::{Agent, ConsumerOptions, ReceiveRequest},
};

use crate::{
    commands::exit::NothingCame,
    ops::{
        self,
        context::{self, Context, Me},
        here::{Here, Search},
    },
    views::output,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Wait this long for mail, such as 30s
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    wait: Duration,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    pub(super) search: Search,
    /// What this agent is good for, so that others can choose it
    #[arg(long, value_name = "TEXT")]
    describe: Option<String>,
    /// Where to save documents [default: $XFER_HOME/docs]
    #[arg(long, env = "XFER_DOC_DIR", value_name = "DIR")]
    doc_dir: Option<PathBuf>,
    /// Claim the name and its mail, even from another runtime or another project
    #[arg(long)]
    pub(super) take_over: bool,
    /// Leave each handoff unacked, for `xfer ack`
    #[arg(long)]
    pub(super) no_ack: bool,
    /// Also take xfer's notices, about tasks that failed or were withdrawn
    #[arg(long)]
    notices: bool,
    /// Work only in this checkout, and never be sent to a sender's
    #[arg(long)]
    own_checkout: bool,
}

impl Options {
    pub(super) fn inbox(&self, context: &Context, name: Name) -> anyhow::Result<Inbox> {
        ensure!(
            context::handler_parent(name).is_none(),
            "a handler takes no mail, since that belongs to its listener; for an answer, use \
             `xfer wait ID`"
        );
        context.inbox(name, self.doc_dir.as_deref())
    }

    pub(super) fn consumer(&self) -> ConsumerOptions {
        ConsumerOptions {
            own_checkout: self.own_checkout,
            notices: self.notices,
            saves_attachments: true,
            max_document_bytes: 0,
        }
    }

    pub(super) async fn agent(&self, name: Name, here: &Here) -> Agent {
        let description = self.describe.clone().unwrap_or_default();
        Agent { description, ..here.agent(name, &self.search).await }
    }
}

/// Names the flag that gets past a refusal to hand over a name's mail.
pub(super) fn advise_take_over(error: xfer_client::Error) -> anyhow::Error {
    match error.code() {
        Some(Code::FailedPrecondition) => anyhow::anyhow!("{error} with --take-over"),
        _ => error.into(),
    }
}

pub(super) async fn run(context: &Context, Args { wait, options }: Args) -> anyhow::Result<()> {
    let Me { name, mut here } = context.me()?;
    output::ensure_stdout()?;
    let mut inbox = options.inbox(context, name)?;
    if let Some(session) = context.session() {
        session.ensure_takes_mail(false)?;
        inbox = session.adopt(inbox);
        here = session.own_place(&context.home).unwrap_or(here);
    }
    let request = ReceiveRequest {
        agent: Some(options.agent(name, &here).await),
        take_over: options.take_over,
        options: Some(options.consumer()),
        ..ReceiveRequest::default()
    };
    let mut found =
        inbox.poll(request, ops::deadline(Some(wait))).await.map_err(advise_take_over)?;
    let mail = found.pop().ok_or_else(|| NothingCame(format!("no mail for {name}")))?;
    context.report(&mail.envelope, &mail.envelope.text)?;
    if !options.no_ack {
        inbox.ack(&[mail.id]).await?;
    }
    Ok(())
}
