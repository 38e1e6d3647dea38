//! A runtime, its model and its keeper. What the model has really had is known only here.

use std::{
    collections::{HashSet, VecDeque},
    process::Command,
    time::Instant,
};

use fastrand::Rng;
use xfer_proto::{HandoffId, Name};

use super::hub::{Hub, NAMES};
use crate::{
    runtimes::{Event, Kind, Waking},
    session::keeper::{
        mailbox::{Job, Report},
        naming::NameRequest,
        rules::Rules,
        state::{Config, Effect, Input, Keeper},
    },
};

#[derive(Default)]
pub(super) struct Session {
    /// Calls tools from scripts, keeps a transcript, and is woken through a queue.
    pub(super) has_scripts: bool,
    pub(super) is_remote: bool,
    pub(super) keeper: Option<Keeper<()>>,
    pub(super) number: u32,
    pub(super) jobs: VecDeque<Job>,
    pub(super) reports: VecDeque<Report>,
    pub(super) saved_name: Option<Name>,
    /// The name that its keeper has just vouched for.
    pub(super) vouched: Option<Name>,
    turn: u32,
    pub(super) is_in_turn: bool,
    /// The event whose hook has not returned.
    pub(super) hook: Option<Kind>,
    /// In the conversation, and to be sent with the model's next call.
    context: Vec<HandoffId>,
    seen: HashSet<HandoffId>,
    acked: HashSet<HandoffId>,
    pub(super) is_woken: bool,
    /// How much mail there had been at a wake-up that has led to no ack.
    pub(super) woken_in_vain: usize,
    pub(super) wake_ups: u32,
    /// Its person has had a line since its keeper last heard that nothing was held.
    pub(super) knows_of_held: bool,
    /// It waits for its user.
    pub(super) is_blocked: bool,
    /// Its model fails at every call.
    pub(super) is_failing: bool,
    /// How its last turn ended, if its keeper was told.
    pub(super) last_end: Option<Event>,
    /// The tasks that its keeper has reminded it of, under its present name.
    pub(super) reminded: HashSet<HandoffId>,
    pub(super) reminders: u32,
    /// Those in the answer that its hook is about to print.
    offered: Vec<HandoffId>,
}

/// What a step needs besides its session.
pub(super) struct World {
    pub(super) hub: Hub,
    pub(super) rng: Rng,
    pub(super) now: Instant,
    pub(super) has_faults: bool,
    pub(super) keepers: u32,
}

impl World {
    pub(super) fn fault(&mut self, one_in: u32) -> bool {
        self.has_faults && self.rng.u32(..one_in) == 0
    }
}

impl Session {
    pub(super) fn feed(&mut self, input: Input<()>, world: &mut World) {
        let Some(keeper) = &mut self.keeper else { return };
        let mut inputs = Vec::new();
        if let Input::Hub(Report::Counts(counts)) = &input {
            self.knows_of_held &= !counts.held.is_empty();
        }
        for effect in keeper.step(input, world.now) {
            match effect {
                Effect::Answer((), answer) => {
                    let names_bob =
                        |text: &Option<String>| text.iter().any(|it| it.contains("bob"));
                    assert!(!names_bob(&answer.for_model), "the model is told of held mail");
                    self.knows_of_held |= names_bob(&answer.for_person);
                    self.note_reminders(answer.for_model.as_deref().unwrap_or_default());
                    inputs.extend(self.take_answer(answer.for_model, world))
                }
                Effect::QueueWakeUp if world.fault(4) => {
                    inputs.push(Input::WakeFailed("No".into()))
                }
                Effect::QueueWakeUp | Effect::EndWait((), true) => {
                    (self.is_woken, self.woken_in_vain) = (true, world.hub.mail.len());
                    self.wake_ups += 1;
                    inputs.extend(self.has_scripts.then_some(Input::WakeQueued));
                }
                Effect::Identify((), identity) if !identity.has_no_name => {
                    let held = world.hub.name_held_by(self.number);
                    assert_eq!(
                        Some(identity.name),
                        held,
                        "it acts under a name that is not its own"
                    );
                    self.vouched = held;
                }
                Effect::Order(job) => {
                    if let Job::Ack(ids) = &job {
                        let is_first = ids.iter().filter(|id| self.acked.insert(**id)).count() > 0;
                        if is_first {
                            self.woken_in_vain = 0;
                        }
                        assert!(
                            ids.iter().all(|id| self.seen.contains(id)),
                            "{ids:?} acked unseen"
                        );
                    }
                    self.jobs.push_back(job);
                }
                Effect::Named(name) => {
                    (self.saved_name, self.woken_in_vain) = (Some(name), 0);
                    self.reminded.clear();
                }
                _ => {}
            }
        }
        inputs.into_iter().for_each(|input| self.feed(input, world));
    }

    fn note_reminders(&mut self, text: &str) {
        let line = text.lines().find(|line| line.contains("have not answered"));
        let ids = line.iter().flat_map(|line| line.split('`')).filter(|word| word.starts_with('m'));
        self.offered = ids.map(|id| id.parse().unwrap()).collect();
        assert!(self.offered.iter().all(|id| !self.reminded.contains(id)), "reminded twice");
    }

    fn take_answer(&mut self, text: Option<String>, world: &mut World) -> Option<Input<()>> {
        let is_printed = !world.fault(10);
        if is_printed {
            self.reminders += self.offered.len() as u32;
            self.reminded.extend(self.offered.drain(..));
        }
        // Such a runtime may be unable to read what its hook printed.
        let is_dropped = self.has_scripts && world.fault(10);
        let shown = text.as_ref().filter(|_| is_printed && !is_dropped);
        let ids = shown.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with('m'));
        self.context.extend(ids.map(|id| id.parse::<HandoffId>().unwrap()));
        if self.hook.take() == Some(Kind::Stop) && shown.is_none() {
            self.is_in_turn = false;
        }
        text.map(|_| Input::Printed(is_printed))
    }

    /// It has a keeper, and a way to be woken that the runtime has set up.
    pub(super) fn is_wakeable(&self) -> bool {
        self.keeper.as_ref().is_some_and(|keeper| self.has_scripts || keeper.waiter.is_some())
    }

    pub(super) fn kill_keeper(&mut self, world: &mut World) {
        world.hub.disconnect(self.number);
        (self.keeper, self.jobs, self.reports, self.last_end, self.reminded) = Default::default();
        self.is_blocked = false;
        if let Some(kind) = self.hook {
            self.fire(kind, world);
        }
    }

    fn event(&self, kind: Kind) -> Event {
        let may_be_late = self.has_scripts && kind == Kind::AfterTools;
        let is_proof = kind == Kind::Stop || (kind == Kind::AfterTools && !may_be_late);
        let failure = (kind == Kind::Halt && self.is_failing).then(String::new);
        Event { turn: Some(self.turn.to_string()), is_proof, may_be_late, failure, ..kind.into() }
    }

    fn fire(&mut self, kind: Kind, world: &mut World) {
        if self.keeper.is_none() {
            let (first, former) = (NAMES[0].parse().unwrap(), self.saved_name);
            let config = Config {
                names: NameRequest { first, is_given: false, former, takes_another: true },
                is_in_handler: false,
                waking: if self.has_scripts {
                    Waking::Queue(|_| Command::new(""))
                } else {
                    Waking::Waiter
                },
                is_hub_local: !self.is_remote,
                ends_when_idle: false,
            };
            world.keepers += 1;
            self.keeper = Some(Keeper::new(config, Rules::new(false, 10_000), world.now));
            self.number = world.keepers;
        }
        let unproven = self.keeper.iter().flat_map(|keeper| keeper.rules.unproven());
        let unseen = unproven.filter(|id| self.has_scripts && !self.seen.contains(id)).collect();
        self.hook = Some(kind);
        if matches!(kind, Kind::Stop | Kind::Halt) {
            self.last_end = Some(self.event(kind));
        }
        self.feed(Input::Event { hook: Some(()), event: self.event(kind), unseen }, world);
        if !self.has_scripts && kind != Kind::AfterTools {
            self.feed(Input::Waiter(()), world);
        }
    }

    pub(super) fn begin_turn(&mut self, kind: Kind, world: &mut World) {
        (self.turn, self.is_in_turn) = (self.turn + 1, true);
        self.context.clear();
        self.fire(kind, world);
    }

    /// The runtime's next move, unless it waits for its hook or for a prompt.
    pub(super) fn act(&mut self, world: &mut World) {
        if self.hook.is_some() {
            return;
        }
        if self.is_blocked {
            // Once the faults are over, its user has gone home.
            if world.fault(5) {
                self.is_blocked = false;
                self.fire(Kind::GoesOn, world);
            }
        } else if self.is_in_turn {
            self.call_model(world);
        } else if self.keeper.as_ref().is_some_and(|keeper| keeper.rules.is_in_turn()) {
            // The keeper's own check finds that the turn is over.
            self.feed(
                Input::Event { hook: None, event: Kind::Halt.into(), unseen: Vec::new() },
                world,
            );
        } else if std::mem::take(&mut self.is_woken) {
            self.begin_turn(Kind::Woken, world);
        } else if self.has_scripts && world.fault(10) {
            // A script that the model has left runs on, and takes mail.
            self.take_by_tool(world);
            self.fire(Kind::AfterTools, world);
        }
    }

    fn call_model(&mut self, world: &mut World) {
        if world.fault(15) {
            self.is_blocked = true;
            return self.fire(Kind::AsksUser, world);
        }
        if self.is_failing || world.fault(8) {
            self.is_in_turn = false;
            return self.fire(Kind::Halt, world);
        }
        let news = self.context.first().copied();
        self.seen.extend(self.context.drain(..));
        match (world.rng.u8(..5), news) {
            (0, _) => {
                let taken = self.take_by_tool(world);
                let is_dropped = self.has_scripts && world.fault(3);
                self.context.extend(taken.into_iter().filter(|_| !is_dropped));
            }
            (1, Some(id)) => self.feed(Input::Used(id), world),
            (1 | 2, _) if world.rng.bool() => self.reply(world),
            (1 | 2, _) => {}
            _ => return self.fire(Kind::Stop, world),
        }
        self.fire(Kind::AfterTools, world);
    }

    fn reply(&self, world: &mut World) {
        let name = world.hub.name_held_by(self.number);
        let mut own = world.hub.mail.iter_mut().filter(|mail| Some(mail.to) == name);
        if let Some(task) = own.find(|mail| mail.is_open && self.seen.contains(&mail.id)) {
            (task.is_open, task.is_acked) = (false, true);
        }
    }

    fn take_by_tool(&mut self, world: &mut World) -> Vec<HandoffId> {
        let taken = world.hub.lease(self.number, 1, world.now);
        self.feed(Input::ToolShowed(taken.clone()), world);
        taken
    }

    /// Its worker's next move: it may be slow to start a job, and slow to report on one.
    pub(super) fn work(&mut self, world: &mut World) {
        match world.rng.u8(..4) {
            0 => self.reports.extend(world.hub.stream(self.number, world.now)),
            1 => {
                let Some(job) = self.jobs.pop_front() else { return };
                self.reports.extend(world.hub.work(self.number, job, world.now));
                self.reports.push_back(Report::Done);
            }
            _ => self.report(1, world),
        }
    }

    pub(super) fn report(&mut self, most: usize, world: &mut World) {
        for report in self.reports.drain(..most.min(self.reports.len())).collect::<Vec<_>>() {
            self.feed(Input::Hub(report), world);
        }
    }
}
