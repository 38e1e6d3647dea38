//! Takes each event from its arrival, through a look for mail, to the answer that its hook prints.

use std::time::{Duration, Instant};

use xfer_client::Mail;
use xfer_proto::HandoffId;

use super::{Answer, Effect, Job, Keeper};
use crate::runtimes::{Event, Kind};

/// How long a hook waits for the hub. What comes later is shown at the next event.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);
const REMOTE_TIMEOUT: Duration = Duration::from_millis(280);

/// What proves that the model had its mail depends on the order of these.
pub(super) enum Queued<C> {
    Event { hook: Option<C>, event: Event, unseen: Vec<HandoffId> },
    ToolShowed(Vec<HandoffId>),
    Used(HandoffId),
}

/// Where the event at the head of the queue stands.
pub(super) enum Progress<C> {
    /// It is answered when the worker has done its jobs, or at `until`.
    Looking { hook: Option<C>, kind: Kind, shows_mail: bool, until: Instant },
    /// Its hook was given `mail`, and the first `notes` for the model.
    Printing { kind: Kind, mail: Vec<Mail>, notes: usize },
}

impl<C> Progress<C> {
    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Self::Looking { until, .. } = self { Some(*until) } else { None }
    }

    pub(super) fn mail(&self) -> &[Mail] {
        if let Self::Printing { mail, .. } = self { mail } else { &[] }
    }
}

impl<C> Keeper<C> {
    pub(super) fn handle_events(&mut self, now: Instant) {
        loop {
            let is_hub_done = self.mailbox.unfinished_jobs == 0;
            let is_due =
                |it: &mut Progress<C>| it.deadline().is_some_and(|at| is_hub_done || at <= now);
            if let Some(Progress::Looking { hook, kind, shows_mail, .. }) =
                self.progress.take_if(is_due)
            {
                self.answer(hook, kind, shows_mail, now);
            }
            if self.progress.is_some() || self.ends_at.is_some() {
                return;
            }
            match self.queue.pop_front() {
                Some(Queued::Event { hook, event, unseen }) => {
                    self.begin(hook, &event, &unseen, now)
                }
                Some(Queued::ToolShowed(ids)) => {
                    self.mailbox.ready.retain(|mail| !ids.contains(&mail.id));
                    let too_late = self.rules.shown_by_tool(ids);
                    self.mailbox.release(too_late);
                }
                Some(Queued::Used(id)) => self.mailbox.ack(self.rules.used(id)),
                None => return,
            }
        }
    }

    fn hub_timeout(&self) -> Duration {
        if self.config.is_hub_local { LOCAL_TIMEOUT } else { REMOTE_TIMEOUT }
    }

    fn begin(&mut self, hook: Option<C>, event: &Event, unseen: &[HandoffId], now: Instant) {
        let (kind, was_one_shot) = (event.kind, self.rules.is_one_shot());
        let was_in_turn = self.rules.is_in_turn();
        let step = self.rules.on(event, unseen, now);
        self.stalls.on(event, was_in_turn, self.rules.is_in_turn(), now);
        if kind == Kind::Start || (was_in_turn && !self.rules.is_in_turn()) {
            self.notes.nudge = None;
        }
        self.mailbox.ack(step.ack);
        self.mailbox.release(step.release);
        self.needs_reminder |= was_one_shot != self.rules.is_one_shot()
            || matches!(kind, Kind::Start | Kind::Compacted);

        let shows_mail = step.shows_mail && self.wants_a_name();
        let mut waits = if shows_mail { self.look_for_mail() } else { kind == Kind::Start };
        if shows_mail && kind == Kind::Stop && !self.mailbox.is_cut_off {
            waits |= self.check_tasks(now);
        }
        let until = if waits { now + self.hub_timeout() } else { now };
        self.progress = Some(Progress::Looking { hook, kind, shows_mail, until });
    }

    /// Returns whether the hub was asked anything. A local hub always is, so that mail is seen as
    /// soon as its send has returned. A remote one is asked only if its heartbeats tell of mail.
    fn look_for_mail(&mut self) -> bool {
        if self.mailbox.is_cut_off {
            return false;
        }
        self.claim();
        let fetches = self.mailbox.ready.is_empty()
            && (self.config.is_hub_local || self.mailbox.expects_mail());
        if fetches {
            self.mailbox.fetch();
        }
        let reminds = std::mem::take(&mut self.needs_reminder);
        if reminds {
            self.mailbox.order(Job::Remind);
        }
        fetches || reminds
    }

    fn answer(&mut self, hook: Option<C>, kind: Kind, shows_mail: bool, now: Instant) {
        if shows_mail && kind == Kind::Stop {
            self.take_nudge(now);
        }
        // Notes alone are no reason to keep an agent from stopping.
        let has_work = !self.mailbox.ready.is_empty() || self.notes.nudge.is_some();
        let tells_model = shows_mail && (kind != Kind::Stop || has_work);
        let is_idle = !tells_model && matches!(kind, Kind::Stop | Kind::Halt | Kind::Pause);
        if self.ends_at.is_none() && (kind == Kind::End || (is_idle && self.config.ends_when_idle))
        {
            // The hook is answered once the name is free for the session's next keeper.
            let until = now + self.hub_timeout();
            self.leave(until);
            self.progress = Some(Progress::Looking { hook, kind, shows_mail: false, until });
            return;
        }
        if kind == Kind::Stop {
            self.notes.limit_of_wakes(self.rules.has_used_up_its_wakes());
        }

        let mail = if tells_model { std::mem::take(&mut self.mailbox.ready) } else { Vec::new() };
        let tells_person = shows_mail || matches!(kind, Kind::Start | Kind::Stop);
        let for_person = match kind {
            // A runtime may show this only for a moment, so the next event says it again.
            Kind::Alert => self.notes.held_lines(),
            _ if tells_person && hook.is_some() => self.notes.take_lines(&mail),
            _ => None,
        };
        let answer =
            Answer::new(self.notes.text_for_model(&mail).filter(|_| tells_model), for_person);
        if answer.for_model.is_some() {
            self.progress =
                Some(Progress::Printing { kind, mail, notes: self.notes.for_model.len() });
        }
        self.effects.extend(hook.map(|hook| Effect::Answer(hook, answer)));
    }

    pub(super) fn printed(&mut self, is_printed: bool, now: Instant) {
        let Some(Progress::Printing { kind, mail, notes }) = self.progress.take() else { return };
        let ids: Vec<_> = mail.iter().map(|mail| mail.id).collect();
        if is_printed {
            self.notes.for_model.drain(..notes);
            self.notes.nudge = None;
            self.rules.shown(&ids, kind, now);
            self.effects
                .extend(mail.into_iter().map(|it| Effect::SentTo(it.envelope.edit_dir.into())));
        } else {
            self.mailbox.release(ids);
        }
    }
}
