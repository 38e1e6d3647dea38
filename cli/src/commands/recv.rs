//! `xfer recv`, and the options that it shares with `xfer listen`.

use std::{path::PathBuf, time::Duration};

use xfer_client::Code;
use xfer_proto::v1::ConsumerOptions;

use super::{Context, exit::NothingCame, search::Checkouts};
use crate::{
    ops::{self, receive},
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
    checkouts: Checkouts,
    /// What this agent is good for, so that others can choose it
    #[arg(long, value_name = "TEXT")]
    describe: Option<String>,
    /// Where to save documents [default: $XFER_HOME/docs]
    #[arg(long, env = "XFER_DOC_DIR", value_name = "DIR")]
    pub(super) doc_dir: Option<PathBuf>,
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
    pub(super) fn receiving(&self) -> receive::Options {
        receive::Options {
            consumer: ConsumerOptions {
                own_checkout: self.own_checkout,
                notices: self.notices,
                saves_attachments: true,
                ..ConsumerOptions::default()
            },
            search: self.checkouts.search(),
            description: self.describe.clone().unwrap_or_default(),
            take_over: self.take_over,
            reply_to: None,
        }
    }
}

/// Names the flag that gets past a refusal to hand over a name or its mail.
pub(super) fn advise_take_over(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    match error.downcast_ref().and_then(xfer_client::Error::code) {
        Some(Code::FailedPrecondition | Code::AlreadyExists) => {
            anyhow::anyhow!("{error} (--take-over claims it)")
        }
        _ => error,
    }
}

pub(super) async fn run(context: &Context, Args { wait, options }: Args) -> anyhow::Result<()> {
    let actor = context.actor().await?;
    output::ensure_stdout()?;
    let (inbox, until) = (actor.inbox(options.doc_dir.as_deref())?, ops::deadline(Some(wait)));
    let found = receive::receive(&actor, &inbox, &options.receiving(), until).await;
    let mail = found.map_err(advise_take_over)?;
    let mail = mail.ok_or_else(|| NothingCame(format!("no mail for {}", actor.name)))?;
    context.report(&mail.envelope, &mail.envelope.text)?;
    if !options.no_ack {
        inbox.ack(&[mail.id]).await?;
    }
    Ok(())
}
