//! When a session is shown mail, when that is acked, and when it is woken. No input or output.

use std::time::{Duration, Instant};

use xfer_proto::{HandoffId, v1::Activity};

use crate::runtimes::{Event, Kind};

/// What to do about an event.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Step {
    /// The model had these.
    pub(super) ack: Vec<HandoffId>,
    /// The model may not have had these, so they must come again.
    pub(super) release: Vec<HandoffId>,
    pub(super) shows_mail: bool,
}

/// Mail that was shown, and waits for proof that the model had it.
struct Unproven {
    id: HandoffId,
    /// The event that follows a tool comes before the model sees that tool's result.
    is_in_running_tool: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Paused,
    /// With the time of the last event.
    Busy(Instant),
}

pub(super) struct Rules {
    state: State,
    turn: Option<String>,
    unproven: Vec<Unproven>,
    running_subagents: u32,
    /// How many more prompts would make a one-shot a session. 0 for a session.
    prompts_to_go: u8,
    max_wakes: u32,
    /// Turns begun or prolonged for mail since the user's last prompt.
    wakes: u32,
    is_wake_pending: bool,
    /// The mailbox's count of arrivals at the last wake-up.
    woken_at: Option<u64>,
}

impl Rules {
    pub(super) fn new(is_one_shot: bool, max_wakes: u32) -> Self {
        Self {
            state: State::Idle,
            turn: None,
            unproven: Vec::new(),
            running_subagents: 0,
            prompts_to_go: if is_one_shot { 2 } else { 0 },
            max_wakes,
            wakes: 0,
            is_wake_pending: false,
            woken_at: None,
        }
    }

    /// `event` proves nothing about `unseen`.
    pub(super) fn on(&mut self, event: &Event, unseen: &[HandoffId], now: Instant) -> Step {
        let is_of_past_turn =
            self.has_had_turn() && !(self.is_in_turn() && event.turn == self.turn);
        match event.kind {
            _ if event.may_be_late && is_of_past_turn => Step::default(),
            Kind::Compacted | Kind::BeforeTool | Kind::Alert | Kind::Unknown => Step::default(),
            Kind::AsksUser | Kind::GoesOn => Step::default(),
            Kind::Start => {
                (self.is_wake_pending, self.turn) = (false, None);
                self.end_turn(State::Idle)
            }
            Kind::Halt | Kind::End => {
                // It may be the first event of a keeper that was started in the middle of a turn.
                self.turn = self.turn.take().or_else(|| event.turn.clone());
                self.end_turn(State::Idle)
            }
            Kind::Pause => self.end_turn(State::Paused),
            _ => self.during_turn(event, unseen, now),
        }
    }

    fn during_turn(&mut self, event: &Event, unseen: &[HandoffId], now: Instant) -> Step {
        let is_prompt = matches!(event.kind, Kind::Prompt | Kind::Woken);
        let is_new_turn =
            event.turn != self.turn || (event.kind == Kind::Prompt && event.turn.is_none());
        let mut step = if is_new_turn { self.end_turn(State::Idle) } else { Step::default() };
        (self.state, self.turn) = (State::Busy(now), event.turn.clone());
        self.is_wake_pending &= !is_prompt && event.kind != Kind::Stop;
        match event.kind {
            Kind::Prompt => {
                (self.wakes, self.prompts_to_go) = (0, self.prompts_to_go.saturating_sub(1));
            }
            Kind::SubagentStart => self.running_subagents += 1,
            Kind::SubagentEnd => self.running_subagents = self.running_subagents.saturating_sub(1),
            Kind::Stop => self.running_subagents = 0,
            _ => {}
        }
        if self.is_in_subagent() {
            return step;
        }

        let follows_tool = matches!(event.kind, Kind::AfterTools | Kind::SubagentEnd);
        let is_proven = |mail: &mut Unproven| {
            let is_too_early = std::mem::take(&mut mail.is_in_running_tool) && follows_tool;
            event.is_proof && !is_too_early && !unseen.contains(&mail.id)
        };
        step.ack = self.prove(is_proven);
        step.shows_mail = is_prompt || follows_tool;
        if event.kind == Kind::Stop {
            // A model that cannot be reached must not be offered the same mail in a loop.
            step.shows_mail = self.unproven.is_empty() && self.has_wakes_left();
            step.release.extend(self.end_turn(State::Idle).release);
        }
        step
    }

    fn end_turn(&mut self, state: State) -> Step {
        (self.state, self.running_subagents) = (state, 0);
        Step { release: self.unproven.drain(..).map(|mail| mail.id).collect(), ..Step::default() }
    }

    /// The answer to an event carried `ids`. At a stop, that keeps the turn going.
    pub(super) fn shown(&mut self, ids: &[HandoffId], kind: Kind, now: Instant) {
        if kind == Kind::Stop {
            (self.state, self.wakes) = (State::Busy(now), self.wakes + 1);
        }
        self.await_proof(ids, false);
    }

    /// Returns them all if the turn is over, as when a script runs on that the model has left.
    pub(super) fn shown_by_tool(&mut self, ids: Vec<HandoffId>) -> Vec<HandoffId> {
        if self.has_had_turn() && !self.is_in_turn() {
            return ids;
        }
        self.await_proof(&ids, true);
        Vec::new()
    }

    fn await_proof(&mut self, ids: &[HandoffId], is_in_running_tool: bool) {
        self.unproven.retain(|mail| !ids.contains(&mail.id));
        self.unproven.extend(ids.iter().map(|&id| Unproven { id, is_in_running_tool }));
    }

    pub(super) fn unproven(&self) -> impl Iterator<Item = HandoffId> {
        self.unproven.iter().map(|mail| mail.id)
    }

    /// The agent has used `id`. Returns it if that is the proof which it waited for.
    pub(super) fn used(&mut self, id: HandoffId) -> Vec<HandoffId> {
        self.prove(|mail| mail.id == id)
    }

    fn prove(&mut self, is_proven: impl FnMut(&mut Unproven) -> bool) -> Vec<HandoffId> {
        let proven: Vec<_> = self.unproven.extract_if(.., is_proven).map(|mail| mail.id).collect();
        // The model works, so older mail that comes back, as from a killed keeper, may wake it.
        self.woken_at.take_if(|_| !proven.is_empty());
        proven
    }

    /// Whether mail that waits now may wake the agent. An arrival does so only once, unless the
    /// model has taken mail since.
    pub(super) fn may_wake(&self, arrivals: u64) -> bool {
        self.may_nudge() && self.woken_at != Some(arrivals)
    }

    /// Whether it may be woken for another reason than mail.
    pub(super) fn may_nudge(&self) -> bool {
        self.is_wakeable() && !self.is_wake_pending
    }

    pub(super) fn woke(&mut self, arrivals: u64) {
        (self.wakes, self.is_wake_pending, self.woken_at) = (self.wakes + 1, true, Some(arrivals));
    }

    pub(super) fn wake_failed(&mut self) {
        self.wakes = self.wakes.saturating_sub(self.is_wake_pending.into());
        (self.is_wake_pending, self.woken_at) = (false, None);
    }

    /// Lets the mail that waits wake the agent once more.
    pub(super) fn forget_last_wake(&mut self) {
        self.woken_at = None;
    }

    fn is_wakeable(&self) -> bool {
        self.state == State::Idle && self.has_wakes_left() && !self.is_one_shot()
    }

    /// False where waking is turned off, which its user needs no telling of.
    pub(super) fn has_used_up_its_wakes(&self) -> bool {
        self.max_wakes > 0 && !self.has_wakes_left()
    }

    pub(super) fn is_in_turn(&self) -> bool {
        matches!(self.state, State::Busy(_))
    }

    fn has_wakes_left(&self) -> bool {
        self.wakes < self.max_wakes
    }

    pub(super) fn has_had_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub(super) fn is_one_shot(&self) -> bool {
        self.prompts_to_go > 0
    }

    pub(super) fn is_in_subagent(&self) -> bool {
        self.running_subagents > 0
    }

    /// How long the turn has gone without an event. None between turns.
    pub(super) fn quiet(&self, now: Instant) -> Option<Duration> {
        let State::Busy(since) = self.state else { return None };
        Some(now.saturating_duration_since(since))
    }

    pub(super) fn activity(&self, has_means_to_wake: bool) -> Activity {
        match self.state {
            State::Busy(_) => Activity::Busy,
            _ if has_means_to_wake && self.is_wakeable() => Activity::Idle,
            _ => Activity::IdleUntilPrompted,
        }
    }
}

#[cfg(test)]
mod tests;
