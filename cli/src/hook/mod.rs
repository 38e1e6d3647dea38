//! `xfer hook`: brings waiting envelopes into Claude Code, Codex or Gemini CLI.
//!
//! Whatever goes wrong, it exits 0 and the agent carries on.

mod event;
mod session;

use std::{
    io::{self, Write},
    os::unix::process::parent_id,
    process::ExitCode,
    time::Duration,
};

use anyhow::Context as _;
use svc_base::retry::Backoff;
use tokio::time::{Instant, timeout};
use xfer_client::{Error, Inbox};
use xfer_proto::{HandoffId, Name, v1::ReceiveRequest};

use self::{event::Event, session::Session};
use crate::{
    context::Context,
    here::{Here, Search},
    output,
};

/// With the warnings that may be added, these stay below the 10,000 characters that runtimes show.
const ENVELOPES: u32 = 6;
const TEXT_BYTES: u32 = 7500;
const SEPARATOR: &str = "\n\n---\n\n";
/// A prompt never waits longer than this for xfer.
const PATIENCE: Duration = Duration::from_secs(3);
/// How soon a waiting hook notices new checkouts, and that its runtime has gone.
const WAKE_TURN: Duration = Duration::from_secs(5);
/// The exit code on which Claude Code wakes the agent and shows it standard error.
const WAKE: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For a Claude Code hook with asyncRewake: wait for mail, then wake the agent with it
    #[arg(long)]
    wake: bool,
    #[command(flatten)]
    search: Search,
}

pub(crate) async fn run(context: &Context, args: Args) -> ExitCode {
    let event = match Event::read() {
        Ok(event) => event,
        Err(error) => {
            output::remark(&format!("the hook's input is not an event: {error}"));
            return ExitCode::SUCCESS;
        }
    };
    let session = Session::of(&context.home, &event);
    if args.wake {
        let woken = wake(context, &session, &args.search).await;
        return if matches!(woken, Ok(true)) { WAKE.into() } else { ExitCode::SUCCESS };
    }
    if event.takes_mail()
        && let Err(error) = bring_in(context, &event, &session, &args.search).await
        && let Some(notice) = event.notice(&format!("xfer cannot bring in mail: {error:#}"))
    {
        drop(output::line(&notice));
    }
    ExitCode::SUCCESS
}

async fn bring_in(
    context: &Context,
    event: &Event,
    session: &Session,
    search: &Search,
) -> anyhow::Result<()> {
    let mailbox = Mailbox::open(context, session)?;
    let fetching = timeout(PATIENCE, mailbox.fetch(search, Duration::ZERO));
    if let Some((text, ids)) = fetching.await.ok().context("receiver-svc does not answer")?? {
        output::line(&event.mail(&text))?;
        mailbox.ack(&ids).await;
    }
    Ok(())
}

/// Returns whether mail came.
async fn wake(context: &Context, session: &Session, search: &Search) -> anyhow::Result<bool> {
    // Each stop starts another of these hooks, and one is enough.
    let _only_waiter = session.lock()?;
    let (runtime, mut backoff) =
        (parent_id(), Backoff::between(Duration::from_millis(100), WAKE_TURN));
    loop {
        let mailbox = Mailbox::open(context, session)?;
        let fetched = mailbox.fetch(search, WAKE_TURN).await;
        if parent_id() != runtime {
            return Ok(false);
        }
        match fetched {
            Ok(Some((text, ids))) => {
                writeln!(io::stderr(), "{text}")?;
                mailbox.ack(&ids).await;
                return Ok(true);
            }
            Ok(None) => {}
            Err(error) if error.downcast_ref().is_some_and(Error::is_transient) => {
                backoff.pause().await
            }
            Err(error) => return Err(error),
        }
    }
}

struct Mailbox {
    inbox: Inbox,
    here: Here,
    name: Name,
}

impl Mailbox {
    fn open(context: &Context, session: &Session) -> anyhow::Result<Self> {
        let here = Here::at(&context.home, session.start_dir()?.as_deref())?;
        let name = context.name_at(&here)?;
        let inbox = context.inbox(name, None)?.through(&context.client()?.without_retries());
        Ok(Self { inbox, name, here })
    }

    /// As many envelopes as a runtime shows whole, with their documents saved.
    async fn fetch(
        &self,
        search: &Search,
        wait: Duration,
    ) -> anyhow::Result<Option<(String, Vec<HandoffId>)>> {
        let request = ReceiveRequest {
            agent: Some(self.here.agent(self.name, search).await),
            max_envelopes: ENVELOPES,
            max_text_bytes: TEXT_BYTES,
            ..ReceiveRequest::default()
        };
        let mail = self.inbox.poll(request, Instant::now() + wait).await?;
        let (ids, texts): (Vec<_>, Vec<_>) =
            mail.into_iter().map(|mail| (mail.id, mail.envelope.text)).unzip();
        Ok((!ids.is_empty()).then(|| (texts.join(SEPARATOR), ids)))
    }

    /// If this fails, the mail comes again, marked as a repeat.
    async fn ack(&self, ids: &[HandoffId]) {
        drop(timeout(PATIENCE, self.inbox.ack(ids)).await);
    }
}
