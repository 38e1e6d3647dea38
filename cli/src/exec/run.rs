//! One run of a handler: its place, its input and its variables.

use std::{
    env,
    fs::File,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use svc_base::Drain;
use tokio::process::Command;
use xfer_client::Mail;
use xfer_proto::{path, v1::Kind};

use super::{
    answer::{Answer, Finished},
    handler::{Blame, Failure, Handler},
    job::Job,
    lock,
    supervisor::{self, End, Order, Report},
};
use crate::{
    ops::{
        self,
        run_log::{self, RunLog},
    },
    views::output,
};

/// What a handler exits with when the trouble is its own, as `EX_TEMPFAIL` in sysexits.h.
const TRY_LATER: i32 = 75;
const LOG_CHECK_INTERVAL: Duration = Duration::from_secs(60);

impl Handler {
    /// An error means that no handoff can be handled.
    pub(super) async fn run(
        &self,
        job: &Job<'_>,
        stop: &Drain,
    ) -> anyhow::Result<Result<Finished, Failure>> {
        let (mail, log) = (job.mail, self.start_log(job));
        let prepared = tokio::select! {
            biased;
            () = stop.started() => Err(anyhow::anyhow!("the listener is stopping")),
            prepared = self.prepare(job, log.as_ref(), stop) => prepared,
        };
        let (input, worktree) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Err(not_started(&error, log.as_deref()))),
        };
        let is_answered = self.args.reply && job.task.as_ref().is_some_and(|t| t.takes_replies());
        let printed = is_answered.then(tempfile::tempfile).transpose();
        let printed =
            printed.context("--reply needs a temporary folder that it can write to; set TMPDIR")?;
        let xfer = self.command(job, worktree.as_deref(), printed.as_ref())?;
        let order = Order {
            command: self.args.exec.clone().unwrap_or_default(),
            input: input + "\n",
            timeout: self.args.timeout,
            is_answered,
            lock: self.lock.clone(),
            log,
        };
        let Report { end, code, last_words } =
            supervisor::start(xfer, &order, stop).await.context("cannot start the handler")?;
        let (blame, how) = match end {
            End::Succeeded => {
                self.memory.has_succeeded.set(true);
                let finished = Finished {
                    mail: mail.id.to_string(),
                    task: job.task.as_ref().map(|task| task.id.clone()),
                    thread: mail.handoff().thread.clone(),
                    dir: worktree.unwrap_or_else(|| self.workdir.path().into()),
                    answer: printed.map(Answer::of).transpose()?,
                };
                self.answers.save(&finished);
                return Ok(Ok(finished));
            }
            End::Failed(how) if code == Some(TRY_LATER) => (Blame::Listener, how),
            End::Failed(how) => (Blame::Unknown, how),
            End::CannotRun => match code {
                Some(code) if !self.is_misconfigured().await => {
                    (Blame::Unknown, format!("exit status: {code}"))
                }
                _ => bail!("cannot run --exec, so the mail stays: {last_words}"),
            },
        };
        let colon = if last_words.is_empty() { "" } else { ": " };
        Ok(Err(Failure { blame, how: format!("{how}{colon}{last_words}") }))
    }

    /// Whether a command that was not found is the listener's own, and not one that a job names.
    /// A pool needs no guess, since it pauses a member that fails every job.
    async fn is_misconfigured(&self) -> bool {
        !(self.is_in_pool || self.memory.has_succeeded.get()) || self.args.lacks_program().await
    }

    /// None where the home folder cannot be written, as in some containers.
    fn start_log(&self, job: &Job<'_>) -> Option<PathBuf> {
        let path = run_log::path(&self.home, job.id());
        let started = RunLog::open(&path).and_then(|log| {
            log.note(&format!("{} runs in {}", job.mail.id, self.workdir.path().display()))?;
            let checked = &self.memory.logs_checked;
            if checked.get().is_none_or(|at| at.elapsed() > LOG_CHECK_INTERVAL) {
                checked.set(Some(Instant::now()));
                run_log::delete_old(&self.home)?;
            }
            Ok(())
        });
        if let Err(error) = &started {
            output::remark(&format!("cannot keep a log in {}: {error}", path.display()));
        }
        started.ok().map(|()| path)
    }

    /// Returns the handler's input and, with `--worktree`, where it runs.
    async fn prepare(
        &self,
        job: &Job<'_>,
        log: Option<&PathBuf>,
        stop: &Drain,
    ) -> anyhow::Result<(String, Option<PathBuf>)> {
        let (Mail { envelope, .. }, handoff, client) =
            (job.mail, job.mail.handoff(), self.client());
        // A reader is only warned of a file that is missing, but a program would not notice.
        if job.mail.lacks_attachments(self.inbox.doc_dir()) {
            client.save_attachments(handoff, self.inbox.doc_dir()).await?;
        }
        let input = match (self.json, self.args.reply) {
            (true, _) => output::to_json(envelope)?,
            (false, true) => job.prompt(client).await?,
            (false, false) => envelope.text.clone(),
        };
        let Some(task) = job.task.as_ref().filter(|_| self.args.worktree) else {
            return Ok((input, None));
        };
        // The handler of a listener that was killed may still be at work there.
        for path in self.lock.iter().chain(log) {
            lock::acquire(path, lock::EARLIER_HANDLER, stop).await?;
        }
        let (hub, handoffs) = ((&self.home, client), (handoff, task));
        let worktree = ops::worktree::prepare(hub, &self.workdir, handoffs, &job.exchange).await?;
        worktree.warning.iter().for_each(|warning| output::remark(warning));
        Ok((input, Some(worktree.root)))
    }

    fn command(
        &self,
        job: &Job<'_>,
        worktree: Option<&Path>,
        stdout: Option<&File>,
    ) -> anyhow::Result<Command> {
        let (Mail { id, envelope }, handoff) = (job.mail, job.mail.handoff());
        let has_attachments = !handoff.attachments.is_empty();
        let attachments = has_attachments.then(|| path::attachments(self.inbox.doc_dir(), id));
        let mut xfer = Command::new(&self.xfer);
        xfer.env("XFER_NAME", self.inbox.name().as_str())
            .env("XFER_ID", id.as_str())
            .env("XFER_KIND", if handoff.kind() == Kind::Task { "task" } else { "notification" })
            .env("XFER_TASK", job.task.as_ref().map_or("", |task| &task.id))
            .env("XFER_DOC", &envelope.doc_path)
            .env("XFER_EDIT_DIR", worktree.unwrap_or(envelope.edit_dir.as_ref()))
            .env("XFER_ATTACHMENTS", attachments.unwrap_or_default())
            // The handler may change its directory, so each path is given in full.
            .env("XFER_HOME", self.home.dir());
        if let Some(dir) = worktree.or(self.needs_workdir.then(|| self.workdir.path())) {
            xfer.current_dir(dir).env("PWD", dir);
        }
        if let Some(ca_file) = &self.client().config().ca_file {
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
        Ok(xfer)
    }
}

fn not_started(error: &anyhow::Error, log: Option<&Path>) -> Failure {
    let failure = match error.downcast_ref() {
        Some(xfer_changes::Error::MissingHistory { checkout, what, fetch, .. }) => Failure {
            blame: Blame::Job,
            how: format!(
                "the worker's checkout {} lacks {what}. Run `{fetch}` on its machine. If that commit \
                 is not pushed, push it first, or send the task again with --with-changes",
                checkout.display()
            ),
        },
        Some(xfer_changes::Error::OtherRepository { ours, theirs, .. }) => Failure {
            blame: Blame::Job,
            how: format!("the worker has a checkout of {ours}, and this task is for {theirs}"),
        },
        _ => Failure { blame: Blame::Unknown, how: format!("an error before it began: {error:#}") },
    };
    // The listener says the same on standard error.
    drop(log.map(|path| RunLog::open(path)?.note(&failure.how)));
    failure
}
