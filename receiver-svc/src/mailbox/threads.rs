//! The rules that read a handoff's thread: what a reply is by default, and what its reader is told.

use xfer_proto::{
    HandoffId, Name,
    v1::{EditTarget, Kind, RefusalReason, ReplyEffect, Workspace},
};

use super::{
    error::{Error, StoreError},
    incoming::Incoming,
    people::People,
    record::Record,
    working_set::{Key, WorkingSet},
};

/// How a new handoff fits into its thread.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) parent: Option<Key>,
    /// The task that it replaces.
    pub(super) retried: Option<Key>,
    pub(super) thread: HandoffId,
    pub(super) kind: Kind,
    pub(super) edit_target: EditTarget,
    pub(super) people: People,
}

/// What an envelope needs to know of the handoffs before its own.
#[derive(Debug, Clone, Default)]
pub(crate) struct ThreadContext {
    /// It ended a task that its reader sent.
    pub(crate) is_answer: bool,
    /// It asks about a task that its reader sent.
    pub(crate) is_question: bool,
    /// A task of this thread that the reader has yet to answer.
    pub(crate) open_task: Option<HandoffId>,
    pub(crate) first_round: Option<Box<FirstRound>>,
}

/// The first handoff of a thread between two names.
#[derive(Debug, Clone)]
pub(crate) struct FirstRound {
    pub(crate) id: HandoffId,
    /// It went the other way than the handoff that is being delivered.
    pub(crate) is_readers: bool,
    pub(crate) sent_by: Name,
    pub(crate) workspace: Option<Workspace>,
    pub(crate) had_changes: bool,
}

impl WorkingSet<'_> {
    pub(super) fn link(&mut self, incoming: &Incoming) -> Result<Link, Error> {
        let (route, parent) = (incoming.route, self.parent(incoming)?);
        let (retried, earlier) = (self.retried(incoming)?, self.ancestors(route.reply_to)?);
        let goes_back = earlier.first().is_some_and(|parent| parent.sender == route.recipient);
        let kind = match incoming.kind {
            _ if retried.is_some() => Kind::Task,
            Kind::Unspecified if goes_back => Kind::Notification,
            Kind::Unspecified => Kind::Task,
            given => given,
        };
        // The answer to a question moves nobody either.
        let carries_on =
            kind == Kind::Task || earlier.first().is_some_and(|p| p.kind == Kind::Task);
        let first = first_between(&earlier, route.sender, route.recipient);
        let edit_target = match (incoming.edit_target, first) {
            (EditTarget::Unspecified, Some(first))
                if carries_on && first.sender != route.recipient =>
            {
                first.edit_target
            }
            (EditTarget::Unspecified, _) if goes_back => EditTarget::Recipient,
            (EditTarget::Unspecified, _) => EditTarget::Sender,
            (given, _) => given,
        };
        let mut people = match earlier.first() {
            Some(parent) if !goes_back => parent.people.passed_on_by(incoming.person),
            _ => People::only(incoming.person),
        };
        people.invited_by = (earlier.iter())
            .find(|task| self.is_open_for(task, route.sender) && task.sender == route.recipient)
            .map(|task| task.people.sent_by);
        let before = retried.map(|key| self.record(key)).or(earlier.first());
        let thread = before.map_or(route.id, |before| before.thread);
        Ok(Link { parent, retried, thread, kind, edit_target, people })
    }

    fn parent(&self, Incoming { route, .. }: &Incoming) -> Result<Option<Key>, Error> {
        let Some(id) = route.reply_to else { return Ok(None) };
        // One message for both causes, so that nobody learns of another's mail.
        let Some(parent) = self.find_for(route.sender, id) else {
            let message =
                format!("`reply_to` names no handoff that was sent to `{}`", route.sender);
            return Err(Error::refused(RefusalReason::Forbidden, message));
        };
        let limit = self.context.limits.reply_depth;
        if self.record(parent).depth >= limit {
            let message = format!(
                "`reply_to` would make a chain more than {limit} replies deep, which looks like a \
                 loop; stop, or start a new task without `reply_to`"
            );
            return Err(Error::refused(RefusalReason::ReplyChainTooDeep, message));
        }
        Ok(Some(parent))
    }

    pub(super) fn thread_context(&mut self, key: Key) -> Result<ThreadContext, StoreError> {
        let record = self.record(key);
        let is_answer = matches!(record.effect, ReplyEffect::Done | ReplyEffect::Failed);
        let mut context = ThreadContext { is_answer, ..ThreadContext::default() };
        // The commonest reply, a plain answer to a first task, costs no read.
        let is_plain_answer = is_answer && record.depth == 1 && record.attached_bytes == 0;
        if record.reply_to.is_none() || record.is_notice() || is_plain_answer {
            return Ok(context);
        }
        let Record { sender, recipient, reply_to, kind, people, thread, .. } = *record;
        let mut earlier = self.ancestors(reply_to)?;
        // An id may have been used again, once its first handoff was forgotten.
        earlier.retain(|earlier| earlier.thread == thread);
        context.open_task =
            earlier.iter().find(|task| self.is_open_for(task, recipient)).map(|task| task.id);
        if let Some(first) = first_between(&earlier, sender, recipient) {
            let is_readers = first.sender == recipient;
            let header = match self.find(first.id) {
                Some(key) => self.headers(&[key])?,
                None => self.store.headers(&[first.seq])?,
            };
            context.is_question = is_readers && kind == Kind::Task && people.invited_by.is_some();
            context.first_round = Some(Box::new(FirstRound {
                id: first.id,
                is_readers,
                sent_by: first.people.sent_by,
                workspace: header[0].workspace().cloned(),
                had_changes: header[0].changes.is_some(),
            }));
        }
        Ok(context)
    }

    fn is_open_for(&self, task: &Record, name: Name) -> bool {
        task.task.is_open()
            && task.recipient == name
            && task.overdue(self.context.now.wall).is_none()
    }

    /// The handoff `newest` and those that led to it, newest first. They are copies, and do not
    /// join the working set, because their mailboxes may not be locked.
    fn ancestors(&mut self, newest: Option<HandoffId>) -> Result<Vec<Record>, StoreError> {
        let (mut chain, mut stored, mut next) = (Vec::<Record>::new(), None, newest);
        while let Some(id) = next {
            if self.find(id).is_none() && stored.is_none() {
                stored = Some(self.store.ancestors(id)?);
            }
            let current = self.find(id).map(|key| self.record(key));
            let found = current.or_else(|| stored.iter().flatten().find(|record| record.id == id));
            let is_parent = |parent: &&Record| {
                chain
                    .last()
                    .is_none_or(|child| parent.depth < child.depth && parent.thread == child.thread)
            };
            let Some(record) = found.filter(is_parent).cloned() else { break };
            next = record.reply_to;
            chain.push(record);
        }
        Ok(chain)
    }
}

/// `earlier` is newest first.
fn first_between(earlier: &[Record], one: Name, other: Name) -> Option<&Record> {
    earlier
        .iter()
        .rfind(|record| [(one, other), (other, one)].contains(&(record.sender, record.recipient)))
}
