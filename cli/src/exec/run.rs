//! Takes one handoff through the runs of a handler, to its ack or its rejection.

use std::{env, fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use svc_base::{Drain, Home, retry::Backoff};
use tokio::process::Command;
use xfer_checkout::{Search, Workdir};
use xfer_client::{Code, Inbox, Mail};
use xfer_proto::{
    path,
    v1::{Kind, Outcome, State},
};

use super::{
    answer,
    args::Args,
    supervisor::{self, End, Order, Report},
};
use crate::views::output;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A service manager signals a handler along with its listener. This lets the listener's own
/// signal arrive, so that a stop is not taken for a failure.
const SIGNAL_LAG: Duration = Duration::from_millis(200);

pub(crate) struct Handler {
    pub(crate) args: Args,
    pub(crate) home: Home,
    pub(crate) inbox: Inbox,
    pub(crate) workdir: Workdir,
    pub(crate) search: Search,
    /// This program, as found at the start: the system no longer says once it has been upgraded.
    pub(crate) xfer: PathBuf,
    /// The file that is locked for as long as the handler runs.
    pub(crate) lock: Option<PathBuf>,
    /// Gives the envelope as JSON rather than as text.
    pub(crate) json: bool,
    pub(crate) acks: bool,
}

impl Handler {
    /// Takes one handoff to its ack or rejection, unless `stop` comes first. An error means that
    /// no handoff can be handled.
    pub(super) async fn handle(&self, mail: &Mail, stop: &Drain) -> anyhow::Result<()> {
        let (id, mut backoff) = (mail.id, Backoff::between(FIRST_PAUSE, 4 * FIRST_PAUSE));
        let is_task = mail.handoff().kind() == Kind::Task && mail.handoff().takes_replies();
        let mut tries = 0;
        loop {
            tokio::select! {
                biased;
                () = stop.started() => return Ok(()),
                has_ended = self.has_ended(mail) => if has_ended? {
                    return self.ack(mail).await;
                },
            }
            let printed = (self.args.reply && is_task).then(tempfile::tempfile).transpose();
            let printed = printed
                .context("--reply needs a temporary folder that it can write to; set TMPDIR")?;
            let Report { end, last_words } = self.run(mail, printed.as_ref(), stop).await?;
            let failure = match end {
                End::Succeeded => return self.succeed(mail, printed).await,
                End::CannotRun => bail!("cannot run --exec, so the mail stays: {last_words}"),
                End::Failed(failure) => failure,
            };
            tries += 1;
            if tokio::time::timeout(SIGNAL_LAG, stop.started()).await.is_ok() {
                return Ok(());
            }
            if tries == self.args.tries {
                let count =
                    if tries == 1 { String::new() } else { format!(" {tries} times, last") };
                let colon = if last_words.is_empty() { "" } else { ": " };
                let reason = format!("the handler failed{count} with {failure}{colon}{last_words}");
                return self.reject(mail, &reason).await;
            }
            output::remark(&format!("the handler of {id} ended with {failure}; trying again"));
            backoff.pause().await;
        }
    }

    /// It may have been withdrawn while it waited here, or answered by an earlier run.
    async fn has_ended(&self, mail: &Mail) -> anyhow::Result<bool> {
        let status = match self.inbox.client().status(mail.id).await {
            Err(error) if error.code() == Some(Code::NotFound) => return Ok(true),
            status => status?,
        };
        Ok(match status.outcome() {
            Outcome::Unspecified => status.state().is_final(),
            outcome => !outcome.is_open(),
        })
    }

    async fn run(
        &self,
        mail: &Mail,
        stdout: Option<&File>,
        stop: &Drain,
    ) -> anyhow::Result<Report> {
        let Mail { id, envelope } = mail;
        let input = if self.json { output::to_json(envelope)? } else { envelope.text.clone() };
        let has_attachments = !mail.handoff().attachments.is_empty();
        let attachments = has_attachments.then(|| path::attachments(self.inbox.doc_dir(), id));
        let mut xfer = Command::new(&self.xfer);
        xfer.env("XFER_NAME", self.inbox.name().as_str())
            .env("XFER_ID", id.as_str())
            .env("XFER_DOC", &envelope.doc_path)
            .env("XFER_EDIT_DIR", &envelope.edit_dir)
            .env("XFER_ATTACHMENTS", attachments.unwrap_or_default())
            // The handler may change its directory, so each path is given in full.
            .env("XFER_HOME", self.home.dir());
        if let Some(ca_file) = &self.inbox.client().config().ca_file {
            xfer.env("XFER_CA_FILE", std::path::absolute(ca_file)?);
        }
        if let Ok(folders) = env::join_paths(&self.search.folders)
            && !folders.is_empty()
        {
            xfer.env("XFER_CHECKOUTS", folders);
        }
        if let Some(file) = stdout {
            xfer.stdout(file.try_clone()?);
        }
        let order = Order {
            command: self.args.exec.clone().unwrap_or_default(),
            input: input + "\n",
            timeout: self.args.timeout,
            lock: self.lock.clone(),
        };
        supervisor::start(xfer, &order, stop).await.context("cannot start the handler")
    }

    async fn succeed(&self, mail: &Mail, printed: Option<File>) -> anyhow::Result<()> {
        if let Some(printed) = printed
            && !self.has_ended(mail).await?
            && let Err(error) = answer::send(&self.inbox, &self.workdir, mail, printed).await
        {
            let reason = format!("the handler finished, but its answer was not sent: {error:#}");
            return self.reject(mail, &reason).await;
        }
        self.ack(mail).await
    }

    async fn ack(&self, mail: &Mail) -> anyhow::Result<()> {
        if self.acks {
            self.inbox.ack_done(&[mail.id]).await?;
        }
        Ok(())
    }

    async fn reject(&self, mail: &Mail, reason: &str) -> anyhow::Result<()> {
        output::remark(&format!("{} failed for good: {reason}", mail.id));
        // A handler that has acked can no longer be rejected, but its sender still has to know.
        if self.acks
            && self.inbox.reject(mail.id, reason).await? == State::Acked
            && !self.has_ended(mail).await?
            && let Err(error) = answer::fail(&self.inbox, mail, reason).await
        {
            output::remark(&format!("cannot tell the sender of {}: {error}", mail.id));
        }
        Ok(())
    }
}
