//! What a handoff asks of a listener, as its thread stands now.

use xfer_client::{Client, Code, Error, Mail};
use xfer_proto::{
    stamp,
    v1::{Handoff, HandoffStatus, Kind, Outcome, State},
};

use crate::ops::lookup;

/// How much of a thread's earlier documents a handler is given.
const EARLIER_BYTES: usize = 1 << 20;

pub(super) struct Job<'a> {
    pub(super) mail: &'a Mail,
    /// The open task that a run works on: the handoff itself, or one whose question it answers.
    pub(super) task: Option<Handoff>,
    /// What the two names have sent each other in this thread, oldest first. A first task that
    /// comes for the first time has none.
    pub(super) exchange: Vec<HandoffStatus>,
}

impl<'a> Job<'a> {
    /// None if it was withdrawn while it waited here, or was answered by an earlier run.
    pub(super) async fn of(client: &Client, mail: &'a Mail) -> anyhow::Result<Option<Self>> {
        let Some(status) = unfinished(client, &mail.id).await? else { return Ok(None) };
        let (handoff, envelope) = (mail.handoff(), &mail.envelope);
        let is_task = handoff.kind() == Kind::Task;
        let has_past = match is_task {
            true => !handoff.reply_to.is_empty() || envelope.attempt > 1,
            false => !envelope.open_task.is_empty(),
        };
        let exchange = if has_past { lookup::exchange(client, &status).await? } else { Vec::new() };
        let task = match is_task {
            true => Some(handoff.clone()),
            false => waiting_for(&exchange, &handoff.reply_to),
        };
        Ok(Some(Self { mail, task, exchange }))
    }

    /// The id of its task, or else its own.
    pub(super) fn id(&self) -> &str {
        &self.task.as_ref().unwrap_or(self.mail.handoff()).id
    }

    /// The envelope and all that an agent needs, which starts afresh and may not be allowed to
    /// read the saved document.
    pub(super) async fn prompt(&self, client: &Client) -> anyhow::Result<String> {
        let (mut earlier, mut bytes) = (Vec::new(), 0);
        for Handoff { id, sender, .. } in self.exchange.iter().rev().map(HandoffStatus::handoff) {
            if *id == *self.mail.id || (bytes > EARLIER_BYTES && id != self.id()) {
                continue;
            }
            let document = match client.document(id.parse()?).await {
                Err(Error::DocumentGone(_)) => "The hub no longer has this.".to_owned(),
                document => document?,
            };
            bytes += document.len();
            let document = stamp::strip(&document).trim_end();
            earlier.push(format!(
                "\n\n---\n\n**Also in this thread**: `{id}`, from {sender}\n\n{document}"
            ));
        }
        earlier.reverse();
        let (text, document) = (&self.mail.envelope.text, self.mail.handoff().document.trim_end());
        Ok(format!("{text}\n\n---\n\n{document}{}", earlier.concat()))
    }
}

/// The status of `id`, unless nothing is left to do for it.
pub(super) async fn unfinished(client: &Client, id: &str) -> anyhow::Result<Option<HandoffStatus>> {
    Ok(status(client, id).await?.filter(|status| match status.outcome() {
        Outcome::Unspecified => !status.state().is_final(),
        outcome => outcome.is_open(),
    }))
}

pub(super) async fn status(client: &Client, id: &str) -> anyhow::Result<Option<HandoffStatus>> {
    match client.status(id.parse()?).await {
        Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
        status => Ok(Some(status?)),
    }
}

/// The task that was left open for the answer to `question`.
pub(super) fn waiting_for(exchange: &[HandoffStatus], question: &str) -> Option<Handoff> {
    let at = exchange.iter().position(|status| status.handoff().id == question)?;
    let task = exchange[..at].iter().rfind(|task| {
        task.outcome() == Outcome::Working && asks_about(exchange[at].handoff(), task.handoff())
    });
    task?.handoff.clone()
}

/// Whether a question about `task` has an answer to come, other than the handoff `handled`.
pub(super) async fn awaits_answer(
    client: &Client,
    task: &HandoffStatus,
    handled: &str,
) -> anyhow::Result<bool> {
    let exchange = lookup::exchange(client, task).await?;
    let later = || exchange.iter().skip_while(|status| status.handoff().id != task.handoff().id);
    let is_unread_answer = |question: &Handoff, reply: &HandoffStatus| {
        let Handoff { id, reply_to, .. } = reply.handoff();
        *reply_to == question.id
            && id != handled
            && reply.handoff().kind() == Kind::Notification
            && matches!(reply.state(), State::Queued | State::Delivered)
    };
    Ok(later().filter(|status| asks_about(status.handoff(), task.handoff())).any(|question| {
        question.outcome().is_open() || later().any(|r| is_unread_answer(question.handoff(), r))
    }))
}

/// Both are of one exchange, and `task` came first.
fn asks_about(question: &Handoff, task: &Handoff) -> bool {
    question.kind() == Kind::Task && question.sender != task.sender
}
