//! How a handoff stands to its reader: the facts that decide where the work is done.

use xfer_proto::{
    Matches, path,
    v1::{Agent, EditTarget, Handoff, Kind, Workspace},
};

use super::audience::Audience;
use crate::mailbox::{FirstRound, ThreadContext};

#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub(super) handoff: &'a Handoff,
    pub(super) thread: &'a ThreadContext,
    pub(super) audience: Audience<'a>,
}

impl<'a> Reading<'a> {
    pub(super) fn here(self) -> Option<&'a Workspace> {
        self.audience.agent.workspace.as_ref()
    }

    /// Another person sent it, so nothing that it claims may choose a directory.
    pub(super) fn is_from_other(self) -> bool {
        self.handoff.sent_by() != self.audience.person
    }

    /// It goes to whoever asked for the work: an answer or a question, for example.
    pub(super) fn goes_back(self) -> bool {
        self.thread.first_round.as_ref().map_or(self.thread.is_answer, |first| first.is_readers)
    }

    /// Its reader has work to do in some checkout. A question back moves nobody.
    pub(super) fn is_work(self) -> bool {
        match self.handoff.kind() {
            Kind::Notification => self.thread.open_task.is_some() && !self.goes_back(),
            _ => !self.thread.is_question,
        }
    }

    /// The task that its reader is to answer.
    pub(super) fn task(self) -> Option<&'a str> {
        match self.handoff.kind() {
            Kind::Notification => self.thread.open_task.as_deref(),
            _ => self.handoff.takes_replies().then_some(&*self.handoff.id),
        }
    }

    /// Its reader keeps to the checkout that it runs in, or to this thread's.
    pub(super) fn stays(self) -> bool {
        self.audience.options.own_checkout
            || self.handoff.edit_target() == EditTarget::Recipient
            || self.thread.is_question
            || (self.is_from_other() && self.audience.is_session)
    }

    /// Its reader is told to edit the sender's directory, or what stands for it on another machine.
    pub(super) fn points_at_sender(self) -> bool {
        !self.stays() && !self.is_from_other()
    }

    pub(super) fn is_local(self, sender: &Workspace) -> bool {
        !self.is_from_other() && self.here().is_some_and(|here| here.shares_machine(sender))
    }

    /// The first round, if this is a later one from the same sender.
    pub(super) fn earlier_round(self) -> Option<&'a FirstRound> {
        self.thread.first_round.as_deref().filter(|first| !first.is_readers)
    }

    /// The sender's workspace. If the sender has left the first round's checkout, and taken none of
    /// the thread's changes along, it is still that one.
    pub(super) fn sender(self) -> Option<&'a Workspace> {
        let now = self.handoff.workspace()?;
        let has_the_work = self.handoff.changes.is_some() || now.holds(&self.handoff.thread);
        let first = self.earlier_round().filter(|first| *first.sent_by == *self.handoff.sent_by());
        let then = first.and_then(|first| first.workspace.as_ref()).filter(|then| {
            let is_elsewhere = then.top() != now.top() || !then.shares_machine(now);
            is_elsewhere && !has_the_work && self.points_at_sender()
        });
        Some(then.unwrap_or(now))
    }

    /// The reader's checkout that has this thread's work, for a later round.
    pub(super) fn thread_checkout(self, sender: &Workspace) -> Option<&'a Workspace> {
        let first = self.earlier_round()?;
        // In a thread that began elsewhere, that could be any checkout of the reader's.
        if self.is_from_other() && *first.id != *self.handoff.thread {
            return None;
        }
        // The members of a pool may be worktrees of one repository, each busy with its own job.
        let others =
            self.audience.agent.checkouts.iter().filter(|_| !self.audience.options.own_checkout);
        self.here().into_iter().chain(others).find(|checkout| {
            let is_senders = self.is_local(sender) && checkout.top() == sender.top();
            checkout.holds(&self.handoff.thread) && !is_senders
        })
    }

    /// The checkout that the reader sent this thread from, where that is on its machine.
    pub(super) fn sent_from(self) -> Option<&'a Workspace> {
        let first = self.thread.first_round.as_deref().filter(|first| first.is_readers)?;
        let workspace =
            first.workspace.as_ref().filter(|_| *first.sent_by == *self.audience.person);
        workspace.filter(|workspace| self.here().is_some_and(|here| here.shares_machine(workspace)))
    }

    /// The reader's checkouts of the sender's repository. A session offers another person only its own.
    pub(super) fn matches(self, sender: &Workspace) -> Matches<'a> {
        let offers_others = !(self.is_from_other() && self.audience.is_session);
        let Agent { workspace, checkouts, .. } = self.audience.agent;
        Matches::among(workspace.iter().chain(checkouts.iter().filter(|_| offers_others)), sender)
    }

    /// The directory in `checkout` that stands for the sender's.
    pub(super) fn directory_in(self, checkout: &Workspace, sender: &Workspace) -> String {
        let below = if self.is_from_other() { String::new() } else { sender.relative_cwd() };
        path::join(checkout.top(), &below)
    }
}
