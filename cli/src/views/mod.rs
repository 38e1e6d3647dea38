//! The contract's messages in words, for people and for models.

pub(crate) mod output;
pub(crate) mod overview;
pub(crate) mod people;
pub(crate) mod state;
pub(crate) mod table;

use std::time::SystemTime;

use prost_types::Timestamp;
use xfer_proto::{
    HandoffId, Name, text,
    v1::{
        Activity, AgentStatus, CancelHandoffResponse, Handoff, HandoffStatus, Kind, Outcome, Pause,
        Receipt, ReplyEffect, StallCause, State, handoff::Origin,
    },
};

use crate::views::{
    overview::Overview,
    table::{Cell, HEADING, Table},
};

const SUMMARY_CHARS: usize = 60;

pub(crate) fn sent(id: &str, recipient: &str, receipt: Receipt) -> String {
    if receipt.duplicate {
        return format!("Already sent {id} to {recipient}; nothing new was stored.");
    }
    if receipt.held {
        return format!("Sent {id} to {recipient}; it is {}.", people::IS_HELD);
    }
    let prospect = match receipt.recipient_activity() {
        _ if !receipt.recipient_online => "; it waits in their mailbox",
        _ if receipt.recipient_stall() == StallCause::Blocked => {
            ", who waits for their user at a prompt, and will see it once that is answered"
        }
        Activity::Idle if receipt.recipient_stall() == StallCause::Error => {
            ", whose model has just failed or hit a limit; it will wake them when that may be over"
        }
        Activity::Unspecified => ", who is listening",
        Activity::Busy => ", who is busy, and will see it during this turn or at its end",
        Activity::Idle => ", who is idle; it will wake them",
        Activity::IdleUntilPrompted => {
            ", who is idle; it will not wake them, and waits for their user's next prompt"
        }
    };
    format!("Sent {id} to {recipient}{prospect}.")
}

/// What a reply did to the handoff that it replies to. `as_task` is how its sender asks for an answer.
pub(crate) fn reply_effect(reply: &Handoff, receipt: Receipt, as_task: &str) -> Option<String> {
    let parent = &reply.reply_to;
    Some(match receipt.effect() {
        ReplyEffect::Unspecified => return None,
        ReplyEffect::Done => format!("It answers the task {parent}, which is now done."),
        ReplyEffect::Failed => format!("It ends the task {parent} as failed."),
        ReplyEffect::StillOpen => format!("The task {parent} stays open until you answer it."),
        ReplyEffect::AlreadyEnded => format!("The task {parent} had ended already, and stays so."),
        ReplyEffect::NoTask => {
            format!("It is a note, so no answer will come. To ask for one, send it with {as_task}.")
        }
    })
}

/// What a retry did, after [`sent`] has said where it went.
pub(crate) fn retried(new: &Handoff, receipt: Receipt) -> String {
    let files = if new.attachments.is_empty() { "" } else { " and its files" };
    let mut words =
        format!("It replaces {}, with the same text{files}, in the same thread.", new.retry_of);
    if !receipt.recipient_online {
        words += &format!(
            " {} is offline, so nobody is on it, and no notice will say so.",
            new.recipient
        );
    }
    words
}

pub(crate) fn progress_set(task: &str) -> String {
    format!("Noted as the progress of {task}, which stays open. Nobody was woken.")
}

pub(crate) fn cancelled(id: &str, response: CancelHandoffResponse) -> String {
    let seen = if response.was_delivered { "may have seen it already" } else { "never saw it" };
    format!("Cancelled {id}; its recipient {seen}.")
}

/// `me` is marked in the list.
pub(crate) fn agents(overview: &Overview, me: Option<Name>) -> Table {
    let (agents, tasks) = (&overview.agents, overview.tasks_by_name());
    let mut table =
        Table::headed(["NAME", "RUNTIME", "SEEN", "WAITING", "WHERE", "ON", "DESCRIPTION"]);
    for (status, agent) in agents.iter().filter_map(|status| Some((status, status.agent.as_ref()?)))
    {
        let you = if me.as_deref() == Some(&agent.name) { " (you)" } else { "" };
        let place = agent.workspace.as_ref().map(|workspace| match &*workspace.branch {
            "" => format!("{}:{}", workspace.machine, workspace.cwd),
            branch => format!("{}:{} ({branch})", workspace.machine, workspace.cwd),
        });
        table.row([
            format!("{}{you}", agent.name).into(),
            state::runtime(status).into(),
            state::presence(status).map_or_else(
                || ago(status.last_seen_at).into(),
                |(style, word)| Cell::styled(style, &word),
            ),
            people::waiting(status).into(),
            place.unwrap_or_default().into(),
            tasks.get(&*agent.name).and_then(|tasks| work(tasks)).unwrap_or_default().into(),
            (&agent.description).into(),
        ]);
    }
    table
}

fn pause_length(pause: &Pause) -> String {
    let until = pause.until.and_then(|until| SystemTime::try_from(until).ok());
    let until = until.unwrap_or_else(SystemTime::now);
    let left = text::age(until.duration_since(SystemTime::now()).unwrap_or_default());
    format!("for another {left}, until {}", humantime::format_rfc3339_seconds(until))
}

/// A line for each listener of this name that gets no mail for now.
pub(crate) fn pauses(status: &AgentStatus) -> impl Iterator<Item = String> {
    let name = status.agent.as_ref().map_or("", |agent| &agent.name);
    status.paused.iter().map(move |pause| {
        let when = pause_length(pause);
        match &*pause.cause {
            "" => format!("a listener of {name} is paused {when}"),
            cause => format!("{name} at {} is paused {when}: {cause}", pause.member),
        }
    })
}

/// What an agent is on, given the open tasks to it.
fn work(tasks: &[&HandoffStatus]) -> Option<String> {
    const CHARS: usize = 30;
    let mut taken = tasks.iter().filter(|task| {
        task.outcome() == Outcome::Working || task.running.is_some() || task.stall.is_some()
    });
    let first = taken.next()?;
    let Handoff { id, summary, .. } = first.handoff();
    let mark = if first.stall.is_some() { "stalled " } else { "" };
    let more = match taken.count() {
        0 => String::new(),
        more => format!(" (+{more})"),
    };
    Some(format!("{mark}{}: {}{more}", HandoffId::short(id), text::shorten(summary, CHARS)))
}

pub(crate) fn history(statuses: &[HandoffStatus]) -> Table {
    let heading = Table::headed(["ID", "SENT", "FROM", "TO", "STATE", "SUMMARY"]);
    more_history(heading, statuses)
}

/// Adds the rows of [`history`] to `table`.
pub(crate) fn more_history(mut table: Table, statuses: &[HandoffStatus]) -> Table {
    for status in statuses {
        let handoff = status.handoff();
        table.row([
            HandoffId::short(&handoff.id).into(),
            ago(status.accepted_at).into(),
            sender(handoff).into(),
            (&handoff.recipient).into(),
            state::cell(status),
            summary(handoff),
        ]);
    }
    table
}

pub(crate) fn no_tasks(me: Name, all: bool) -> String {
    format!("{me} has no {}tasks.", if all { "" } else { "open " })
}

/// The tasks that `me` sent or received.
pub(crate) fn tasks(statuses: &[HandoffStatus], me: Name) -> Table {
    let mut table = Table::headed(["ID", "STATE", "WHO", "SENT", "SUMMARY"]);
    for status in statuses {
        let task = status.handoff();
        let who = if task.sender == *me {
            format!("to {}", task.recipient)
        } else {
            format!("from {}", task.sender)
        };
        table.row([
            HandoffId::short(&task.id).into(),
            state::cell(status),
            who.into(),
            ago(status.accepted_at).into(),
            summary(task),
        ]);
    }
    table
}

/// The handoffs of one conversation, each with what it is to the one that it replies to.
pub(crate) fn conversation(statuses: &[HandoffStatus]) -> Table {
    let mut table = Table::headed(["ID", "SENT", "FROM", "TO", "WHAT", "STATE", "SUMMARY"]);
    for status in statuses {
        let handoff = status.handoff();
        let parent = statuses.iter().map(HandoffStatus::handoff).find(|p| p.id == handoff.reply_to);
        let what = match parent {
            _ if !handoff.retry_of.is_empty() => {
                format!("retries {}", HandoffId::short(&handoff.retry_of))
            }
            Some(parent) if !handoff.is_notice() => match relation(handoff, parent) {
                "Passed on" => format!("passes on {}", HandoffId::short(&parent.id)),
                relation => relation.to_lowercase(),
            },
            _ => kind(handoff).to_owned(),
        };
        table.row([
            HandoffId::short(&handoff.id).into(),
            ago(status.accepted_at).into(),
            sender(handoff).into(),
            (&handoff.recipient).into(),
            what.into(),
            state::cell(status),
            summary(handoff),
        ]);
    }
    table
}

fn relation(handoff: &Handoff, parent: &Handoff) -> &'static str {
    match handoff.kind() {
        _ if handoff.recipient != parent.sender => "Passed on",
        Kind::Notification if handoff.failed => "Reply (failed)",
        Kind::Notification => "Reply",
        _ => "Question",
    }
}

fn kind(handoff: &Handoff) -> &'static str {
    match handoff.kind() {
        _ if handoff.is_notice() => "notice",
        Kind::Notification => "notification",
        _ => "task",
    }
}

/// No name has brackets, so no sender can pass for xfer.
fn sender(handoff: &Handoff) -> &str {
    if handoff.is_notice() { "(xfer)" } else { &handoff.sender }
}

fn summary(handoff: &Handoff) -> Cell {
    text::shorten(&handoff.summary, SUMMARY_CHARS).into()
}

/// One handoff, with those of `others` that reply to it or pass it on.
pub(crate) fn status(status: &HandoffStatus, others: &[HandoffStatus]) -> Table {
    let handoff = status.handoff();
    let origin = match &handoff.origin {
        Some(Origin::Agent(workspace)) => format!("{}:{}", workspace.machine, workspace.cwd),
        Some(Origin::Web(web)) => web.url.clone(),
        Some(Origin::Notice(_)) => "xfer".to_owned(),
        _ => "a service".to_owned(),
    };
    let files = handoff.attachments.iter();
    let files = files.map(|file| ("Attached", format!("{} ({} bytes)", file.name, file.size)));
    let replies = others.iter().map(HandoffStatus::handoff);
    let replies = replies
        .filter(|reply| reply.reply_to == handoff.id && !reply.is_notice())
        .map(|reply| (relation(reply, handoff), format!("{} to {}", reply.id, reply.recipient)));
    let link = if handoff.on_behalf_of.is_empty() { "Replies to" } else { "Passes on" };

    let mut table = Table::default();
    table.row([
        Cell::styled(HEADING, "Handoff"),
        format!("{} ({})", handoff.id, kind(handoff)).into(),
    ]);
    table.row([Cell::styled(HEADING, "State"), state::cell(status)]);
    // An ack ends a delivery, but not the work.
    let ended = if status.state() == State::Acked { "Acked" } else { "Finished" };
    let facts = [
        ("Held", if status.held { format!("It is {}.", people::IS_HELD) } else { String::new() }),
        ("Reason", status.reject_reason.clone()),
        ("Stalled", state::stall(status).unwrap_or_default()),
        ("Running", state::running(status).unwrap_or_default()),
        ("Progress", state::progress(status).unwrap_or_default()),
        ("From", sender(handoff).to_owned()),
        ("Person", people::person(handoff).unwrap_or_default()),
        ("On behalf of", handoff.on_behalf_of.clone()),
        ("To", handoff.recipient.clone()),
        ("Summary", handoff.summary.clone()),
        ("Origin", origin),
        (
            "Branch",
            handoff.workspace().map(|workspace| workspace.branch.clone()).unwrap_or_default(),
        ),
        (link, handoff.reply_to.clone()),
        ("Replaces", handoff.retry_of.clone()),
        ("Sent again as", status.retried_as.clone()),
        ("Sent", ago(status.accepted_at)),
        (ended, ago(status.finished_at)),
        ("Deliveries", status.attempts.to_string()),
    ];
    let rows = facts.into_iter().chain(files).chain(replies);
    for (label, value) in rows.filter(|(_, value)| !value.is_empty()) {
        table.row([Cell::styled(HEADING, label), value.into()]);
    }
    table
}

/// Such as `5 minutes ago`.
fn ago(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| SystemTime::try_from(time).ok());
    time.map_or_else(String::new, |time| {
        format!("{} ago", text::age(time.elapsed().unwrap_or_default()))
    })
}
