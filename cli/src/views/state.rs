//! The one state that people are shown for a handoff, and for an agent.

use anstyle::Style;
use xfer_proto::v1::{Activity, AgentStatus, HandoffStatus, Outcome, StallCause, State};

use super::{
    ago,
    table::{BAD, Cell, GOOD, PENDING},
};

/// A task's outcome or a notification's delivery, unless something more telling holds.
pub(crate) fn word(status: &HandoffStatus) -> String {
    match (&status.stall, status.outcome(), status.state()) {
        _ if status.held => "held".to_owned(),
        (Some(stall), ..) => format!("stalled ({})", stall.cause().word()),
        (_, Outcome::Waiting, _) if status.running.is_some() => "running".to_owned(),
        (_, Outcome::Failed, how @ (State::Rejected | State::Expired)) => {
            format!("failed ({})", how.word())
        }
        (_, Outcome::Unspecified, state) => state.word(),
        (_, outcome, _) => outcome.word(),
    }
}

pub(super) fn style(status: &HandoffStatus) -> Style {
    match (status.outcome(), status.state()) {
        _ if status.stall.is_some() => BAD,
        (Outcome::Done, _) | (Outcome::Unspecified, State::Acked) => GOOD,
        (outcome, state) if outcome.is_open() || !state.is_final() => PENDING,
        _ => BAD,
    }
}

pub(super) fn cell(status: &HandoffStatus) -> Cell {
    Cell::styled(style(status), &word(status))
}

/// Why nobody is on a task, and since when. It may quote another person.
pub(crate) fn stall(task: &HandoffStatus) -> Option<String> {
    let stall = task.stall.as_ref()?;
    let why = if stall.detail.is_empty() { stall.cause().meaning() } else { &stall.detail };
    Some(format!("{why} ({})", ago(stall.since)))
}

/// Who runs a job, and since when.
pub(super) fn running(task: &HandoffStatus) -> Option<String> {
    let running = task.running.as_ref()?;
    let member = if running.member.is_empty() { "a member" } else { &running.member };
    Some(format!("taken by {member} {}", ago(running.since)))
}

pub(super) fn progress(task: &HandoffStatus) -> Option<String> {
    (!task.progress.is_empty()).then(|| format!("{} ({})", task.progress, ago(task.progress_at)))
}

pub(super) fn runtime(agent: &AgentStatus) -> &str {
    agent.session.as_ref().map_or("", |session| &session.runtime)
}

pub(super) fn stall_of(agent: &AgentStatus) -> StallCause {
    agent.session.as_ref().map(|session| session.stall()).unwrap_or_default()
}

/// None for an agent that is offline.
pub(super) fn presence(agent: &AgentStatus) -> Option<(Style, String)> {
    let (style, word) = match (stall_of(agent), agent.activity()) {
        _ if !agent.online => return None,
        _ if agent.pool_size > 0 => return Some((GOOD, format!("pool of {}", agent.pool_size))),
        (StallCause::Blocked, _) => (BAD, "needs its user"),
        (StallCause::Error, _) => (BAD, "error"),
        (_, Activity::Unspecified) => (GOOD, "online"),
        (_, Activity::Busy) => (GOOD, "busy"),
        (_, Activity::Idle) => (GOOD, "idle"),
        (_, Activity::IdleUntilPrompted) => (GOOD, "idle until prompted"),
    };
    Some((style, word.to_owned()))
}
