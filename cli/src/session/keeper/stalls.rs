//! Whether a session is on its tasks, and when it is reminded or tried again. No input or output.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use xfer_proto::v1::{Handoff, HandoffStatus, Outcome, StallCause};

use crate::runtimes::{Event, Kind};

/// The pause after a model's first failure. It doubles with each failure in a row.
const FIRST_RETRY: Duration = Duration::from_secs(40);
const LONGEST_RETRY: Duration = Duration::from_secs(30 * 60);
/// A runtime may resume by itself when a limit ends, and must be given time to.
const AFTER_LIMIT: Duration = Duration::from_secs(60);
/// A task that the session has out can end without any mail, as when it is cancelled.
const RECHECK: Duration = Duration::from_secs(10);

/// The open tasks of a session's name.
#[derive(Debug, Default)]
pub(super) struct OpenTasks {
    /// Those that it has acked, newest first.
    pub(super) owed: Vec<Handoff>,
    /// Those that it has sent.
    pub(super) out: Vec<Handoff>,
    /// Whether any is for it, and whether it has been given any of those.
    has_any: bool,
    was_given_any: bool,
}

impl OpenTasks {
    pub(super) fn of(name: &str, open: Vec<HandoffStatus>) -> Self {
        let mut tasks = Self::default();
        for status in open {
            let (is_acked, is_given) = (status.outcome() == Outcome::Working, status.attempts > 0);
            let task = status.handoff.unwrap_or_default();
            if task.recipient != name {
                tasks.out.push(task);
                continue;
            }
            tasks.has_any = true;
            tasks.was_given_any |= is_acked || is_given;
            tasks.owed.extend(is_acked.then_some(task));
        }
        tasks
    }

    /// Whether it has a task out. One whose worker waits for its answer to a question is its own
    /// to move on, or both would wait for ever.
    fn waits_for_others(&self) -> bool {
        let is_asked_about = |task: &Handoff| self.owed.iter().any(|it| it.reply_to == task.id);
        !self.out.is_empty() && !self.out.iter().any(is_asked_about)
    }
}

/// How the last turn ended.
#[derive(Default)]
enum Ending {
    /// This conversation has had none.
    #[default]
    NoTurn,
    Stopped,
    /// As by Esc. Its user wants it to stop, so it gets no reminder.
    CutShort,
    Failed(Failure),
}

struct Failure {
    at: Instant,
    detail: String,
    /// None once it has been tried again.
    retry_at: Option<Instant>,
    /// Until `retry_at`, any wake-up would only meet the limit again.
    is_limit: bool,
}

/// Why the session is to be given a turn, though it may have no mail.
pub(super) enum Nudge<'a> {
    Remind(Vec<&'a Handoff>),
    Retry(&'a [Handoff]),
}

#[derive(Default)]
pub(super) struct Stalls {
    ending: Ending,
    blocked_since: Option<Instant>,
    failures_in_a_row: u32,
    has_background_work: bool,
    has_model_answered: bool,
    /// As they were found since the last event.
    tasks: Option<OpenTasks>,
    /// Rises with each event, so that a check which began before it is not believed.
    check: u64,
    next_check: Option<Instant>,
    /// The mailbox's count of arrivals at the last check, and at the last that found no task for it.
    checked_at: Option<u64>,
    free_at: Option<u64>,
    reminded: HashSet<String>,
}

impl Stalls {
    /// `was_in_turn` and `is_in_turn` are from before and after `event`.
    pub(super) fn on(&mut self, event: &Event, was_in_turn: bool, is_in_turn: bool, now: Instant) {
        // A runtime may end a turn whose model had nothing to say as it ends one that failed.
        let has_answered = event.kind == Kind::Stop && self.has_model_answered;
        let failure = event.failure.as_deref().filter(|_| !has_answered);
        match (event.kind, failure) {
            (Kind::AsksUser, _) => return self.blocked_since = self.blocked_since.or(Some(now)),
            (Kind::GoesOn, _) => return self.blocked_since = None,
            (Kind::Compacted | Kind::BeforeTool | Kind::Alert | Kind::Unknown, _) => return,
            (Kind::Start, _) => (self.ending, self.has_background_work) = (Ending::NoTurn, false),
            (_, Some(word)) => self.fail(word, now),
            (Kind::Stop, None) => {
                (self.ending, self.failures_in_a_row) = (Ending::Stopped, 0);
                self.has_background_work = event.has_background_work;
            }
            (Kind::Halt | Kind::Pause, None) if was_in_turn => self.ending = Ending::CutShort,
            (Kind::Halt | Kind::Pause, None) => {}
            _ if !is_in_turn => return,
            (kind, None) => {
                self.ending = Ending::CutShort;
                self.failures_in_a_row *= u32::from(kind != Kind::Prompt);
            }
        }
        (self.blocked_since, self.has_model_answered) = (None, event.kind == Kind::ModelAnswered);
        self.forget_tasks();
    }

    fn fail(&mut self, word: &str, now: Instant) {
        let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures_in_a_row));
        self.failures_in_a_row += 1;
        // It is the runtime's text, and goes to other agents.
        let is_plain = word.len() <= 64 && word.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let detail = match word {
            "" => "its model failed".to_owned(),
            _ if !is_plain => "its model failed".to_owned(),
            _ => format!("its model failed: {}", word.replace('_', " ")),
        };
        let retry_at = Some(now + pause.min(LONGEST_RETRY));
        self.ending = Ending::Failed(Failure { at: now, detail, retry_at, is_limit: false });
    }

    /// The last failure was a usage limit that ends at `end`, which people write as `time`.
    pub(super) fn limit_ends(&mut self, end: Instant, time: &str) {
        if let Ending::Failed(failure) = &mut self.ending {
            (failure.retry_at, failure.is_limit) = (Some(end + AFTER_LIMIT), true);
            failure.detail = format!("it has hit a usage limit, which ends at {time}");
        }
    }

    fn forget_tasks(&mut self) {
        (self.tasks, self.next_check, self.check) = (None, None, self.check + 1);
    }

    /// The session has another mailbox now.
    pub(super) fn renamed(&mut self) {
        self.free_at = None;
        self.forget_tasks();
    }

    /// Begins a check of the open tasks, if one is needed between turns, and returns its number.
    /// A session that has had no mail since it was found to have no task needs none.
    pub(super) fn begin_check(&mut self, arrivals: Option<u64>, now: Instant) -> Option<u64> {
        if arrivals.is_some() && arrivals == self.free_at {
            (self.tasks, self.next_check) = (Some(OpenTasks::default()), None);
            return None;
        }
        let is_due = match self.next_check {
            Some(at) => at <= now,
            None => self.tasks.is_none() || arrivals != self.checked_at,
        };
        is_due.then(|| {
            (self.checked_at, self.next_check) = (arrivals, Some(now + RECHECK));
            self.check
        })
    }

    pub(super) fn checked(&mut self, check: u64, tasks: OpenTasks) {
        if check == self.check {
            self.free_at = self.checked_at.filter(|_| !tasks.has_any);
            self.next_check.take_if(|_| !tasks.was_given_any || tasks.out.is_empty());
            self.reminded.retain(|id| tasks.owed.iter().any(|task| task.id == *id));
            self.tasks = Some(tasks);
        }
    }

    pub(super) fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    /// None while there is nothing to try again for, or that is not known yet.
    pub(super) fn next_retry(&self) -> Option<Instant> {
        let Ending::Failed(failure) = &self.ending else { return None };
        failure.retry_at.filter(|_| self.tasks.is_some())
    }

    /// Each nudge is given once.
    pub(super) fn take_nudge(&mut self, now: Instant) -> Option<Nudge<'_>> {
        let tasks = self.tasks.as_ref()?;
        match &mut self.ending {
            Ending::Failed(failure) => {
                failure.retry_at.take_if(|at| *at <= now).map(|_| Nudge::Retry(&tasks.owed))
            }
            Ending::Stopped if !tasks.waits_for_others() && !self.has_background_work => {
                let mut new: Vec<_> = tasks.owed.iter().collect();
                new.retain(|task| self.reminded.insert(task.id.clone()));
                (!new.is_empty()).then_some(Nudge::Remind(new))
            }
            _ => None,
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.ending, Ending::Failed(_))
    }

    /// Whether a wake-up would only meet a usage limit.
    pub(super) fn is_at_limit(&self) -> bool {
        matches!(self.ending, Ending::Failed(Failure { is_limit: true, retry_at: Some(_), .. }))
    }

    /// How long ago the last turn failed, unless its cause is known to be a limit.
    pub(super) fn failed_for(&self, now: Instant) -> Option<Duration> {
        let Ending::Failed(Failure { at, is_limit: false, .. }) = self.ending else { return None };
        Some(now.saturating_duration_since(at))
    }

    pub(super) fn blocked_for(&self, now: Instant) -> Option<Duration> {
        Some(now.saturating_duration_since(self.blocked_since?))
    }

    /// The stall, if any, and what more there is to say of it.
    pub(super) fn stall(&self, is_in_turn: bool) -> (StallCause, &str) {
        let is_left_undone =
            self.tasks.as_ref().map(|it| it.was_given_any && !it.waits_for_others());
        match &self.ending {
            _ if self.blocked_since.is_some() => (StallCause::Blocked, ""),
            _ if is_in_turn => (StallCause::Unspecified, ""),
            Ending::Failed(failure) => (StallCause::Error, &failure.detail),
            // The session that had those tasks has gone, and this one has not begun on them.
            Ending::NoTurn if is_left_undone != Some(false) => (StallCause::Gone, ""),
            _ if is_left_undone == Some(true) && !self.has_background_work => {
                (StallCause::Stopped, "")
            }
            _ => (StallCause::Unspecified, ""),
        }
    }
}

#[cfg(test)]
mod tests;
