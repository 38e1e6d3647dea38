//! What the keeper does between events: it wakes the session, and tells the hub how that stands.

use std::time::Instant;

use xfer_proto::v1::StallCause;

use super::{Effect, Job, Keeper};
use crate::{
    runtimes::Waking,
    session::keeper::{mailbox::Doing, stalls::Nudge, words},
};

const CANNOT_WAKE: &str = "xfer cannot wake it, and keeps trying";

impl<C> Keeper<C> {
    pub(super) fn attend(&mut self, now: Instant) {
        self.wake_retry.take_if(|at| *at <= now);
        if self.ends_at.is_some() || self.progress.is_some() {
            return;
        }
        self.wake_for_mail();
        if self.is_at_rest() {
            self.check_tasks(now);
        }
        // Unless it has just asked the hub, it knows its tasks.
        if self.is_at_rest() {
            // A reminder that cannot be given now is kept for a later stop.
            if self.can_nudge() || self.stalls.has_failed() {
                self.take_nudge(now);
            }
            self.wake_for_mail();
            if self.notes.nudge.is_some() && self.can_nudge() {
                self.wake();
            }
        }
        self.mailbox.declare(self.doing());
    }

    pub(super) fn next_attention(&self) -> Option<Instant> {
        let own = [self.stalls.next_check(), self.stalls.next_retry()];
        own.into_iter().filter(|_| self.is_at_rest()).chain([self.wake_retry]).flatten().min()
    }

    /// It is between turns, and has heard all that it asked of the hub.
    fn is_at_rest(&self) -> bool {
        let is_connected = self.mailbox.name.is_some() && !self.mailbox.is_cut_off;
        is_connected && self.can_do_upkeep() && self.progress.is_none() && !self.rules.is_in_turn()
    }

    /// Returns whether the hub was asked.
    pub(super) fn check_tasks(&mut self, now: Instant) -> bool {
        let check = self.stalls.begin_check(self.arrivals(), now);
        check.map(|check| self.mailbox.order(Job::Check(check))).is_some()
    }

    pub(super) fn take_nudge(&mut self, now: Instant) {
        // That mail may be the answer that it stopped to wait for.
        let has_mail = !self.mailbox.ready.is_empty() || self.mailbox.expects_mail();
        if has_mail && !self.stalls.has_failed() {
            return;
        }
        if let Some(nudge) = self.stalls.take_nudge(now) {
            if matches!(nudge, Nudge::Retry(_)) {
                self.rules.forget_last_wake();
            }
            self.notes.nudge = words::nudge(&nudge);
        }
    }

    fn arrivals(&self) -> Option<u64> {
        self.mailbox.counts.as_ref().map(|counts| counts.arrivals)
    }

    fn has_means_to_wake(&self) -> bool {
        match self.config.waking {
            Waking::Waiter => self.waiter.is_some(),
            // Such a runtime starts a session only as it takes a prompt, which needs no help.
            Waking::Queue(_) => self.rules.has_had_turn(),
            Waking::Never => false,
        }
    }

    fn can_wake(&self) -> bool {
        self.has_means_to_wake() && self.wake_retry.is_none() && !self.stalls.is_at_limit()
    }

    fn can_nudge(&self) -> bool {
        self.can_wake() && self.rules.may_nudge()
    }

    fn wake_for_mail(&mut self) {
        if !self.can_wake() || !self.arrivals().is_some_and(|count| self.rules.may_wake(count)) {
            return;
        }
        // The mail is fetched first, so that the turn finds it however slow the hub is.
        if !self.mailbox.ready.is_empty() {
            self.wake();
        } else if self.mailbox.expects_mail() {
            self.mailbox.fetch();
        }
    }

    fn wake(&mut self) {
        self.rules.woke(self.arrivals().unwrap_or_default());
        let waiter = self.waiter.take();
        self.effects.push(waiter.map_or(Effect::QueueWakeUp, |it| Effect::EndWait(it, true)));
    }

    fn doing(&self) -> Doing {
        let is_in_turn = self.rules.is_in_turn();
        let is_needed = !self.mailbox.ready.is_empty() || self.notes.nudge.is_some();
        let (stall, detail) = match self.is_waking_broken && is_needed && !is_in_turn {
            true => (StallCause::Error, CANNOT_WAKE),
            false => self.stalls.stall(is_in_turn),
        };
        let activity = self.rules.activity(self.has_means_to_wake() && !self.is_waking_broken);
        Doing { activity, stall, detail: detail.to_owned() }
    }
}
