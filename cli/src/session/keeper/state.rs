//! The keeper's state machine: it takes an input and the time, and returns what is to be done.
//!
//! `C` is a connection that waits for an answer. It is only held, and handed back in an [`Effect`].

mod events;
mod waking;

use std::{
    collections::VecDeque,
    path::PathBuf,
    time::{Duration, Instant},
};

use xfer_proto::{HandoffId, Name};

use self::events::{Progress, Queued};
use super::{
    mailbox::{Job, Mailbox, Report},
    naming::NameRequest,
    rules::Rules,
    stalls::Stalls,
    words::Notes,
};
use crate::{
    runtimes::{Event, Waking},
    session::protocol::Answer,
};

/// How often leases are extended, and whatever failed is tried again.
const UPKEEP: Duration = Duration::from_secs(10);
/// How long a command or a tool waits for the session to get its name.
const NAMING_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the last acks may take.
const LEAVING_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Config {
    pub(super) names: NameRequest,
    /// It runs inside a handler, whose name is its listener's.
    pub(super) is_in_handler: bool,
    pub(super) waking: Waking,
    pub(super) is_hub_local: bool,
    pub(super) ends_when_idle: bool,
}

pub(super) enum Input<C> {
    /// `hook` is none for the end of a turn that no hook reported. The runtime's own record says
    /// that the model never had `unseen`.
    Event {
        hook: Option<C>,
        event: Event,
        unseen: Vec<HandoffId>,
    },
    /// Whether the hook printed the answer that it was last given.
    Printed(bool),
    /// A tool's result carries these.
    ToolShowed(Vec<HandoffId>),
    Used(HandoffId),
    Waiter(C),
    WaiterLeft,
    WakeQueued,
    WakeFailed(String),
    /// The last turn failed at a usage limit, which ends then. The text is that time for people.
    LimitEnds(Instant, String),
    Identify(C),
    Rename(C, Name),
    /// The session goes on with a conversation that had this name.
    Resumed(Name),
    Moved(PathBuf),
    Hub(Report),
    /// The time of [`Keeper::next_deadline`] has come.
    Tick,
    Quit,
}

pub(super) enum Effect<C> {
    /// If it has text for the model, [`Input::Printed`] must follow.
    Answer(C, Answer),
    /// True wakes the agent, and false only sends the waiter away.
    EndWait(C, bool),
    QueueWakeUp,
    /// There is a new line for the person, which an idle runtime may have a way to show.
    Alert,
    Identify(C, Identity),
    Renamed(C, Result<(), String>),
    Order(Job),
    /// The name to remember for a resume.
    Named(Name),
    /// An envelope told the agent to edit this directory.
    SentTo(PathBuf),
    Log(String),
}

pub(super) struct Identity {
    pub(super) name: Name,
    pub(super) has_no_name: bool,
    pub(super) takes_mail: bool,
    pub(super) is_subagent: bool,
}

pub(super) struct Keeper<C> {
    config: Config,
    pub(super) rules: Rules,
    pub(super) stalls: Stalls,
    mailbox: Mailbox,
    pub(super) notes: Notes,
    effects: Vec<Effect<C>>,
    /// Events are handled one at a time, in order.
    queue: VecDeque<Queued<C>>,
    progress: Option<Progress<C>>,
    pub(super) waiter: Option<C>,
    identifying: Vec<(C, Instant)>,
    renaming: VecDeque<C>,
    resumed_name: Option<Name>,
    /// A one-shot found its name taken.
    is_name_taken: bool,
    needs_reminder: bool,
    next_upkeep: Instant,
    /// Set while a wake-up that failed waits to be tried again.
    wake_retry: Option<Instant>,
    /// The last wake-up failed, or the first is bound to.
    pub(super) is_waking_broken: bool,
    /// Set once it is leaving.
    ends_at: Option<Instant>,
}

impl<C> Keeper<C> {
    /// Its first [`Input::Tick`] is due at once.
    pub(super) fn new(config: Config, rules: Rules, now: Instant) -> Self {
        let (mailbox, notes, effects, queue, progress, waiter) = Default::default();
        let (identifying, renaming, resumed_name, wake_retry, ends_at) = Default::default();
        Self {
            config,
            rules,
            stalls: Stalls::default(),
            mailbox,
            notes,
            effects,
            queue,
            progress,
            waiter,
            identifying,
            renaming,
            resumed_name,
            is_name_taken: false,
            needs_reminder: false,
            next_upkeep: now,
            wake_retry,
            is_waking_broken: false,
            ends_at,
        }
    }

    pub(super) fn step(&mut self, input: Input<C>, now: Instant) -> Vec<Effect<C>> {
        match input {
            Input::Event { hook, event, unseen } => {
                self.queue.push_back(Queued::Event { hook, event, unseen });
            }
            Input::Printed(is_printed) => self.printed(is_printed, now),
            Input::ToolShowed(ids) => self.queue.push_back(Queued::ToolShowed(ids)),
            Input::Used(id) => self.queue.push_back(Queued::Used(id)),
            Input::Waiter(waiter) if self.rules.is_one_shot() => {
                self.effects.push(Effect::EndWait(waiter, false));
            }
            // The new one has more of its time limit left.
            Input::Waiter(waiter) => {
                self.effects
                    .extend(self.waiter.replace(waiter).map(|old| Effect::EndWait(old, false)));
            }
            Input::WaiterLeft => self.waiter = None,
            Input::WakeQueued => self.is_waking_broken = false,
            Input::LimitEnds(end, time) => self.stalls.limit_ends(end, &time),
            Input::WakeFailed(cause) => {
                self.rules.wake_failed();
                (self.wake_retry, self.is_waking_broken) = (Some(now + UPKEEP), true);
                self.trouble(format!("xfer cannot wake this session: {cause}"));
            }
            Input::Identify(asker) => {
                self.claim();
                self.identifying.push((asker, now + NAMING_TIMEOUT));
            }
            Input::Rename(asker, name) => {
                self.claim();
                self.renaming.push_back(asker);
                self.mailbox.order(Job::Rename(name));
            }
            Input::Resumed(name) => self.resumed_name = Some(name),
            Input::Moved(dir) => self.mailbox.order(Job::Move(dir)),
            Input::Hub(report) => self.note(report),
            Input::Tick => {}
            Input::Quit => self.leave(now + LEAVING_TIMEOUT),
        }
        if self.ends_at.is_none() {
            self.take_resumed_name();
            self.upkeep(now);
        }
        self.handle_events(now);
        self.identify(now);
        self.attend(now);
        self.effects.extend(self.mailbox.orders.drain(..).map(Effect::Order));
        std::mem::take(&mut self.effects)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let lacks_name = self.wants_a_name() && self.mailbox.name.is_none();
        let needs_upkeep = self.can_do_upkeep() && (lacks_name || !self.leased().is_empty());
        let identifying = self.identifying.iter().map(|(_, until)| *until);
        let event = self.progress.as_ref().and_then(Progress::deadline);
        let others =
            [event, needs_upkeep.then_some(self.next_upkeep), self.next_attention(), self.ends_at];
        identifying.chain(others.into_iter().flatten()).min()
    }

    pub(super) fn has_ended(&self, now: Instant) -> bool {
        self.ends_at.is_some_and(|at| self.mailbox.unfinished_jobs == 0 || at <= now)
    }

    /// A one-shot without a name of its own leaves the hub alone.
    fn wants_a_name(&self) -> bool {
        let Config { names, is_in_handler, .. } = &self.config;
        !is_in_handler && (!self.rules.is_one_shot() || (names.is_given && !self.is_name_taken))
    }

    fn claim(&mut self) {
        if self.wants_a_name() && self.ends_at.is_none() {
            self.mailbox.claim(NameRequest {
                takes_another: !self.rules.is_one_shot(),
                ..self.config.names
            });
        }
    }

    /// It waits for any other change of name, whose late report would undo this one.
    fn take_resumed_name(&mut self) {
        let is_free = !self.mailbox.is_claiming && self.renaming.is_empty();
        if let Some(name) = self.resumed_name.take_if(|_| is_free)
            && self.mailbox.name != Some(name)
        {
            self.config.names.former = Some(name);
            self.mailbox.leave();
            self.claim();
        }
    }

    fn leave(&mut self, by: Instant) {
        if self.ends_at.is_none() {
            self.ends_at = Some(by);
            self.effects.extend(self.waiter.take().map(|waiter| Effect::EndWait(waiter, false)));
            self.mailbox.leave();
        }
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Claimed { name, is_taken } => {
                (self.mailbox.is_claiming, self.is_name_taken) = (false, is_taken);
                if let Some(name) = name {
                    self.notes.named(name, self.config.names.hoped_for());
                    self.named(name);
                }
            }
            Report::Renamed(renamed) => {
                let renamed = renamed.map(|name| self.named(name));
                self.effects
                    .extend(self.renaming.pop_front().map(|asker| Effect::Renamed(asker, renamed)));
            }
            Report::NameLost => {
                self.mailbox.set_name(None);
                self.claim();
            }
            Report::Connected(is_connected) => {
                self.mailbox.is_cut_off = !is_connected;
                if is_connected {
                    self.mailbox.retry_acks();
                }
            }
            Report::Counts(counts) => {
                self.effects.extend(self.notes.held(&counts.held).then_some(Effect::Alert));
                self.mailbox.counts = Some(counts);
            }
            Report::Fetched(mail) => self.mailbox.fetched(mail, &self.leased()),
            Report::Acked(ids) => self.mailbox.owed_acks.retain(|id| !ids.contains(id)),
            Report::LeaseLost(id) => self.mailbox.ready.retain(|mail| mail.id != id),
            Report::Reminder(text) => self.notes.for_model.push(text),
            Report::Checked(check, tasks) => self.stalls.checked(check, tasks),
            Report::Trouble(text) => self.trouble(text),
            Report::Done => self.mailbox.unfinished_jobs -= 1,
        }
    }

    fn named(&mut self, name: Name) {
        if self.mailbox.name != Some(name) && self.ends_at.is_none() {
            self.config.names.former = Some(name);
            self.mailbox.set_name(Some(name));
            // The new mailbox counts its own arrivals.
            self.rules.forget_last_wake();
            self.stalls.renamed();
            self.notes.nudge = None;
            self.effects.push(Effect::Named(name));
        }
    }

    fn trouble(&mut self, text: String) {
        if self.notes.trouble(&text) {
            self.effects.push(Effect::Log(text));
        }
    }

    /// All the mail that this keeper has taken and the hub still waits to hear of.
    fn leased(&self) -> Vec<HandoffId> {
        let printing = self.progress.iter().flat_map(Progress::mail);
        let held = self.mailbox.ready.iter().chain(printing).map(|mail| mail.id);
        held.chain(self.rules.unproven()).chain(self.mailbox.owed_acks.iter().copied()).collect()
    }

    /// Jobs must not pile up behind a hub that is slow.
    fn can_do_upkeep(&self) -> bool {
        self.mailbox.unfinished_jobs == 0 && self.ends_at.is_none()
    }

    fn upkeep(&mut self, now: Instant) {
        if now >= self.next_upkeep && self.can_do_upkeep() {
            self.next_upkeep = now + UPKEEP;
            self.claim();
            self.mailbox.retry_acks();
            if let leased @ [_, ..] = &self.leased()[..] {
                self.mailbox.order(Job::Extend(leased.to_vec()));
            }
        }
    }

    /// Vouches for a name only while the hub is known to keep it for this session.
    fn identify(&mut self, now: Instant) {
        let is_changing = self.resumed_name.is_some() || !self.renaming.is_empty();
        let is_unsure = is_changing || self.mailbox.is_cut_off;
        let (name, takes_mail) = (self.config.names.hoped_for(), self.wants_a_name());
        let has_no_name = takes_mail && (is_unsure || self.mailbox.name.is_none());
        let may_get_one = has_no_name && (is_unsure || self.mailbox.is_claiming);
        let is_subagent = self.rules.is_in_subagent();
        for (asker, _) in
            self.identifying.extract_if(.., |(_, until)| !may_get_one || *until <= now)
        {
            let identity = Identity { name, has_no_name, takes_mail, is_subagent };
            self.effects.push(Effect::Identify(asker, identity));
        }
    }
}
