//! How a listener ends a handoff: with its answer, an ack or a rejection.

use svc_base::Drain;
use tokio::task::spawn_blocking;
use xfer_changes::{Error, Worktree};
use xfer_client::Mail;
use xfer_proto::{
    HandoffId,
    v1::{Outcome, State, handoff::Origin},
};

use super::{
    answer::{Answer, Finished},
    handler::{Handler, fitted},
    job,
};
use crate::{
    ops::{
        self, Actor, lookup,
        send::{Draft, Source},
    },
    views::output,
};

impl Handler {
    /// Sends the answers that an earlier listener could not.
    pub(super) async fn send_saved(&self, stop: &Drain) -> anyhow::Result<()> {
        for waiting in self.answers.list() {
            let _turn = self.take_turn(&waiting.thread, stop).await?;
            // Its own listener may have sent it meanwhile.
            if let Some(saved) = self.answers.load(&waiting.mail).filter(|_| !stop.has_started()) {
                self.conclude(&saved).await?;
            }
        }
        Ok(())
    }

    /// Ends a job whose run has succeeded. It waits for the hub, and is safe to repeat.
    pub(super) async fn conclude(&self, finished: &Finished) -> anyhow::Result<()> {
        let mail = finished.mail.parse()?;
        let task = match finished.task.as_ref().filter(|_| self.acks || self.args.worktree) {
            Some(task) => job::status(self.client(), task).await?,
            None => None,
        };
        let Some(task) = task else {
            self.ack(&[mail], true).await?;
            self.answers.remove(finished);
            return Ok(());
        };
        let (task_id, is_open) = (task.handoff().id.parse()?, task.outcome().is_open());
        // The edits of a run that said it had failed must not go out with a later round.
        if task.outcome() != Outcome::Failed {
            self.with_worktree(&finished.thread, Worktree::clear_checkpoint).await;
        }

        if is_open && job::awaits_answer(self.client(), &task, &mail).await? {
            output::remark(&format!("{task_id} stays open until its question is answered"));
            self.ack(&[mail], mail != task_id).await?;
        } else if let Err(error) = self.answer(finished, task_id, is_open).await {
            let reason = format!("the handler finished, but its answer was not sent: {error:#}");
            self.reject(mail, &task_id, &reason).await?;
        } else {
            self.remove_worktree(&finished.thread).await;
            self.ack(&[task_id, mail][..if mail == task_id { 1 } else { 2 }], true).await?;
        }
        self.answers.remove(finished);
        Ok(())
    }

    async fn answer(
        &self,
        finished: &Finished,
        task: HandoffId,
        is_open: bool,
    ) -> anyhow::Result<()> {
        let Some(Answer { id, document }) = &finished.answer else { return Ok(()) };
        // If the hub has this very answer, its worktree may have yet to record that.
        if !is_open && job::status(self.client(), id).await?.is_none() {
            return Ok(());
        }
        let (home, thread) = (self.home.clone(), finished.thread.clone());
        let has_changes = move || match ops::worktree::find(&home, &thread)? {
            Some(worktree) => worktree.has_unsent_work(),
            None => Ok(false),
        };
        let draft = Draft {
            id: Some(id.clone()),
            reply_to: Some(task),
            document: document.clone(),
            with_changes: self.args.worktree && spawn_blocking(has_changes).await??,
            source: match finished.dir.is_dir() {
                true => Source::Dir(finished.dir.clone()),
                false => Source::Service,
            },
            ..Draft::default()
        };
        let sent = self.send(draft).await;
        if is_open { sent } else { Ok(()) }
    }

    async fn send(&self, draft: Draft) -> anyhow::Result<()> {
        let actor = Actor::named(&self.home, self.inbox.name(), None);
        ops::send::send(&actor, self.client(), draft).await.map(drop)
    }

    /// Acks a handoff that calls for no run.
    pub(super) async fn pass_over(&self, mail: &Mail) -> anyhow::Result<()> {
        let notice = mail.handoff();
        if matches!(notice.origin, Some(Origin::Notice(_)))
            && let Some(question) = job::status(self.client(), &notice.reply_to).await?
            && question.handoff().sender == notice.recipient
            && !question.outcome().is_open()
            && let exchange = lookup::exchange(self.client(), &question).await?
            && let Some(task) = job::waiting_for(&exchange, &notice.reply_to)
        {
            let why = &question.reject_reason;
            self.fail(&task.id, &format!("Its question {} got no answer: {why}", notice.reply_to))
                .await?;
        }
        self.ack(&[mail.id], false).await
    }

    async fn ack(&self, ids: &[HandoffId], is_done: bool) -> anyhow::Result<()> {
        match (self.acks, is_done) {
            (false, _) => {}
            (true, true) => drop(self.inbox.ack_done(ids).await?),
            (true, false) => drop(self.inbox.ack(ids).await?),
        }
        Ok(())
    }

    /// `task` is `mail` itself, unless that is the answer to a question about it.
    pub(super) async fn reject(
        &self,
        mail: HandoffId,
        task: &str,
        reason: &str,
    ) -> anyhow::Result<()> {
        output::remark(&format!("{task} failed for good: {reason}"));
        // A task that has been acked can no longer be rejected, but its sender still has to know.
        if self.acks {
            let state = self.inbox.reject(mail, fitted(reason)).await?;
            if matches!(state, State::Acked | State::Rejected) {
                self.fail(task, reason).await?;
            }
        }
        Ok(())
    }

    /// Answers `task` as failed, unless it has ended.
    async fn fail(&self, task: &str, reason: &str) -> anyhow::Result<()> {
        let draft = Draft {
            reply_to: Some(task.parse()?),
            document: reason.to_owned(),
            source: Source::Service,
            failed: true,
            ..Draft::default()
        };
        if job::unfinished(self.client(), task).await?.is_some()
            && let Err(error) = self.send(draft).await
        {
            output::remark(&format!("cannot tell the sender of {task}: {error:#}"));
        }
        Ok(())
    }

    async fn remove_worktree(&self, thread: &str) {
        self.with_worktree(thread, |worktree| {
            if let Err(unsent) = worktree.remove()? {
                output::remark(&format!("kept {}, since {unsent}", worktree.root.display()));
            }
            Ok(())
        })
        .await;
    }

    /// A job that was given back may be done on another machine, so its worktree goes too.
    pub(super) async fn discard_worktree(&self, thread: &str) {
        self.with_worktree(thread, Worktree::rewind).await;
        self.remove_worktree(thread).await;
    }

    /// For tidying up, whose failure is no failure of the job.
    async fn with_worktree(&self, thread: &str, work: fn(&Worktree) -> Result<(), Error>) {
        if !self.args.worktree {
            return;
        }
        let (home, id) = (self.home.clone(), thread.to_owned());
        let working = spawn_blocking(move || match ops::worktree::find(&home, &id)? {
            Some(worktree) if worktree.is_disposable()? => work(&worktree),
            _ => Ok(()),
        });
        if let Ok(Err(error)) = working.await {
            output::remark(&format!("cannot tidy the worktree of {thread}: {error}"));
        }
    }
}
