//! Takes one handoff through the runs of a handler, until it is finished or given back.

use std::{
    cell::Cell,
    fs::File,
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, ensure};
use svc_base::{Drain, Home, retry::Backoff};
use tokio::time::timeout;
use xfer_checkout::{Search, Workdir};
use xfer_client::{Client, Inbox, Mail};
use xfer_proto::{
    HandoffId, limits,
    text::age,
    v1::{PutOffRequest, State},
};

use super::{answer::SavedAnswers, args::Args, job::Job, lock};
use crate::{ops::run_log, views::output};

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
    pub(crate) answers: SavedAnswers,
    /// Gives the envelope as JSON rather than as text.
    pub(crate) json: bool,
    pub(crate) acks: bool,
    pub(crate) is_in_pool: bool,
    /// It can do no job without its own directory.
    pub(crate) needs_workdir: bool,
    pub(crate) memory: Memory,
}

/// What a handler carries from one handoff to the next.
#[derive(Default)]
pub(crate) struct Memory {
    /// The handoff in hand has been given back, so it is a new delivery if it comes again.
    pub(super) has_given_back: Cell<bool>,
    pub(super) has_succeeded: Cell<bool>,
    pub(super) logs_checked: Cell<Option<Instant>>,
}

/// Why a run did not do its job.
pub(super) struct Failure {
    pub(super) blame: Blame,
    /// Such as `exit status: 1`, with the handler's last words.
    pub(super) how: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blame {
    Unknown,
    /// Another try would fail in the same way.
    Job,
    Listener,
}

impl Handler {
    pub(super) fn client(&self) -> &Client {
        self.inbox.client()
    }

    /// Ends early if `stop` comes. An error means that no handoff can be handled.
    pub(super) async fn handle(&self, mail: &Mail, stop: &Drain) -> anyhow::Result<()> {
        let _turn = self.take_turn(&mail.handoff().thread, stop).await?;
        let (mut tries, mut backoff) = (0, Backoff::between(FIRST_PAUSE, 4 * FIRST_PAUSE));
        loop {
            let job = tokio::select! {
                biased;
                () = stop.started() => return Ok(()),
                job = Job::of(self.client(), mail) => job?,
            };
            if let Some(saved) = self.answers.load(&mail.id) {
                return self.conclude(&saved).await;
            }
            let Some(job) = job.filter(|job| job.task.is_some() || !self.args.reply) else {
                return self.pass_over(mail).await;
            };
            self.ensure_workdir()?;
            let failure = match self.run(&job, stop).await? {
                Ok(finished) => return self.conclude(&finished).await,
                Err(failure) => failure,
            };
            if timeout(SIGNAL_LAG, stop.started()).await.is_ok() {
                return Ok(());
            }
            self.ensure_workdir()?;
            let is_for_pool = self.is_in_pool && self.args.tries.is_none();
            let goes_back = match failure.blame {
                Blame::Unknown => is_for_pool,
                blame => blame == Blame::Listener,
            };
            if goes_back && self.put_off(&job, &failure, stop).await? {
                return Ok(());
            }
            tries += 1;
            let Failure { blame, how } = failure;
            if blame == Blame::Job || tries == self.args.tries.unwrap_or(limits::POOL_TRIES) {
                let reason = match (blame, tries) {
                    (Blame::Job, _) => how,
                    (_, 1) => format!("the handler failed with {how}"),
                    _ => format!("the handler failed {tries} times, last with {how}"),
                };
                return self.reject(mail.id, job.id(), &reason).await;
            }
            output::remark(&format!("the handler of {} failed; trying again", mail.id));
            backoff.pause().await;
        }
    }

    /// A thread has one worktree on a machine, so its listeners there take turns.
    pub(super) async fn take_turn(
        &self,
        thread: &str,
        stop: &Drain,
    ) -> anyhow::Result<Option<File>> {
        if !self.args.worktree {
            return Ok(None);
        }
        let path =
            run_log::folder(&self.home).join(format!("{}.lock", thread.parse::<HandoffId>()?));
        let turn = lock::acquire(&path, "another listener to leave this thread's worktree", stop);
        turn.await.with_context(|| format!("--worktree needs to lock {}", path.display()))
    }

    fn ensure_workdir(&self) -> anyhow::Result<()> {
        let dir = self.workdir.path();
        let is_there = !self.needs_workdir || dir.is_dir();
        ensure!(
            is_there,
            "this listener's directory is gone, so the mail stays: {}",
            dir.display()
        );
        Ok(())
    }

    /// Gives the job back to the hub. False if the handler has acked it, so that this is too late.
    async fn put_off(
        &self,
        job: &Job<'_>,
        failure: &Failure,
        stop: &Drain,
    ) -> anyhow::Result<bool> {
        let (id, here) = (job.mail.id, self.workdir.workspace());
        let mut member = format!("{}:{}", here.machine, here.cwd);
        member.truncate(member.floor_char_boundary(limits::PATH_BYTES));
        let reason = format!("the handler ended with {}", failure.how);
        let request = PutOffRequest {
            reason: fitted(&reason).to_owned(),
            failed: failure.blame != Blame::Listener,
            member,
            ..PutOffRequest::default()
        };
        self.memory.has_given_back.set(true);
        let answer = self.inbox.put_off(job.mail, request).await?;
        match answer.state() {
            State::Acked => return Ok(false),
            State::Rejected => return self.reject(id, job.id(), &reason).await.map(|()| true),
            _ => output::remark(&format!("gave {id} back: {reason}")),
        }
        self.discard_worktree(&job.mail.handoff().thread).await;
        let until = answer.pause.and_then(|pause| SystemTime::try_from(pause.until?).ok());
        if let Some(left) = until.and_then(|until| until.duration_since(SystemTime::now()).ok()) {
            output::remark(&format!("pausing for {}", age(left + Duration::from_millis(500))));
            // Without acks it has more mail in hand already, which the hub cannot hold back.
            if !self.acks {
                drop(timeout(left, stop.started()).await);
            }
        }
        Ok(true)
    }
}

/// As much of `reason` as the hub takes.
pub(super) fn fitted(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(limits::REASON_BYTES)]
}
