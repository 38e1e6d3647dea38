//! The contract's messages in words, for people and for models.

pub(crate) mod output;
pub(crate) mod people;
pub(crate) mod table;

use std::time::SystemTime;

use prost_types::Timestamp;
use xfer_proto::{
    Name, text,
    v1::{
        Activity, AgentStatus, CancelHandoffResponse, Handoff, HandoffStatus, Kind, Outcome,
        Receipt, ReplyEffect, handoff::Origin,
    },
};

use crate::views::table::{Cell, GOOD, HEADING, PENDING, Table};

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

pub(crate) fn progress_set(task: &str) -> String {
    format!("Noted as the progress of {task}, which stays open. Nobody was woken.")
}

pub(crate) fn cancelled(id: &str, response: CancelHandoffResponse) -> String {
    let seen = if response.was_delivered { "may have seen it already" } else { "never saw it" };
    format!("Cancelled {id}; its recipient {seen}.")
}

/// `me` is marked in the list.
pub(crate) fn agents(agents: &[AgentStatus], me: Option<Name>) -> Table {
    let mut table = Table::headed(["NAME", "SEEN", "WAITING", "WHERE", "DESCRIPTION"]);
    for (status, agent) in agents.iter().filter_map(|status| Some((status, status.agent.as_ref()?)))
    {
        let you = if me.as_deref() == Some(&agent.name) { " (you)" } else { "" };
        let place = agent.workspace.as_ref().map(|workspace| match &*workspace.branch {
            "" => format!("{}:{}", workspace.machine, workspace.cwd),
            branch => format!("{}:{} ({branch})", workspace.machine, workspace.cwd),
        });
        table.row([
            format!("{}{you}", agent.name).into(),
            presence(status),
            people::waiting(status).into(),
            place.unwrap_or_default().into(),
            (&agent.description).into(),
        ]);
    }
    table
}

/// A line for each listener of this name that gets no mail for now.
pub(crate) fn pauses(status: &AgentStatus) -> impl Iterator<Item = String> {
    let name = status.agent.as_ref().map_or("", |agent| &agent.name);
    status.paused.iter().map(move |pause| {
        let until = pause.until.and_then(|until| SystemTime::try_from(until).ok());
        let until = until.unwrap_or_else(SystemTime::now);
        let left = text::age(until.duration_since(SystemTime::now()).unwrap_or_default());
        let when =
            format!("for another {left}, until {}", humantime::format_rfc3339_seconds(until));
        match &*pause.cause {
            "" => format!("a listener of {name} is paused {when}"),
            cause => format!("{name} at {} is paused {when}: {cause}", pause.member),
        }
    })
}

fn presence(status: &AgentStatus) -> Cell {
    let word = match (status.pool_size, status.activity()) {
        _ if !status.online => return ago(status.last_seen_at).into(),
        (0, Activity::Unspecified) => "online".to_owned(),
        (0, Activity::Busy) => "busy".to_owned(),
        (0, Activity::Idle) => "idle".to_owned(),
        (0, Activity::IdleUntilPrompted) => "idle until prompted".to_owned(),
        (members, _) => format!("pool of {members}"),
    };
    Cell::styled(GOOD, &word)
}

pub(crate) fn history(statuses: &[HandoffStatus]) -> Table {
    let heading = Table::headed(["ID", "SENT", "FROM", "TO", "STATE", "OUTCOME", "SUMMARY"]);
    more_history(heading, statuses)
}

/// Adds the rows of [`history`] to `table`.
pub(crate) fn more_history(mut table: Table, statuses: &[HandoffStatus]) -> Table {
    for status in statuses {
        let handoff = status.handoff();
        table.row([
            (&handoff.id).into(),
            ago(status.accepted_at).into(),
            sender(handoff).into(),
            (&handoff.recipient).into(),
            or_held(status, Cell::state(status.state())),
            Cell::outcome(status.outcome()),
            summary(handoff),
        ]);
    }
    table
}

fn or_held(status: &HandoffStatus, usual: Cell) -> Cell {
    if status.held { Cell::styled(PENDING, "held") } else { usual }
}

pub(crate) fn no_tasks(me: Name, all: bool) -> String {
    format!("{me} has no {}tasks.", if all { "" } else { "open " })
}

/// The tasks that `me` sent or received.
pub(crate) fn tasks(statuses: &[HandoffStatus], me: Name) -> Table {
    let mut table = Table::headed(["ID", "OUTCOME", "WHO", "SENT", "SUMMARY"]);
    for status in statuses {
        let task = status.handoff();
        let who = if task.sender == *me {
            format!("to {}", task.recipient)
        } else {
            format!("from {}", task.sender)
        };
        table.row([
            (&task.id).into(),
            or_held(status, Cell::outcome(status.outcome())),
            who.into(),
            ago(status.accepted_at).into(),
            summary(task),
        ]);
    }
    table
}

/// The handoffs of one conversation, each with what it is to the one that it replies to.
pub(crate) fn conversation(statuses: &[HandoffStatus]) -> Table {
    let mut table = Table::headed(["ID", "SENT", "FROM", "TO", "WHAT", "STATUS", "SUMMARY"]);
    for status in statuses {
        let handoff = status.handoff();
        let parent = statuses.iter().map(HandoffStatus::handoff).find(|p| p.id == handoff.reply_to);
        let what = match parent {
            Some(parent) if !handoff.is_notice() => match relation(handoff, parent) {
                "Passed on" => format!("passes on {}", parent.id),
                relation => relation.to_lowercase(),
            },
            _ => kind(handoff).to_owned(),
        };
        table.row([
            (&handoff.id).into(),
            ago(status.accepted_at).into(),
            sender(handoff).into(),
            (&handoff.recipient).into(),
            what.into(),
            match status.outcome() {
                Outcome::Unspecified => Cell::state(status.state()),
                outcome => Cell::outcome(outcome),
            },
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
    table.row([Cell::styled(HEADING, "State"), Cell::state(status.state())]);
    if status.outcome() != Outcome::Unspecified {
        table.row([Cell::styled(HEADING, "Outcome"), Cell::outcome(status.outcome())]);
    }
    let facts = [
        ("Held", if status.held { format!("It is {}.", people::IS_HELD) } else { String::new() }),
        ("Reason", status.reject_reason.clone()),
        ("Progress", progress(status)),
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
        ("Sent", ago(status.accepted_at)),
        ("Finished", ago(status.finished_at)),
        ("Deliveries", status.attempts.to_string()),
    ];
    let rows = facts.into_iter().chain(files).chain(replies);
    for (label, value) in rows.filter(|(_, value)| !value.is_empty()) {
        table.row([Cell::styled(HEADING, label), value.into()]);
    }
    table
}

fn progress(status: &HandoffStatus) -> String {
    match &*status.progress {
        "" => String::new(),
        progress => format!("{progress} ({})", ago(status.progress_at)),
    }
}

/// Such as `5 minutes ago`.
fn ago(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| SystemTime::try_from(time).ok());
    time.map_or_else(String::new, |time| {
        format!("{} ago", text::age(time.elapsed().unwrap_or_default()))
    })
}
