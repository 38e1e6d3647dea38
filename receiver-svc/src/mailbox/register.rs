//! The rules for the directory: which names there are, and whose mail each has.

use std::{sync::Arc, time::Duration};

use prost::Message;
use xfer_proto::{
    Name,
    v1::{Activity, Agent, SessionStatus, State},
};

use super::{
    consumer::{InstanceId, Role},
    error::{Count, Denial, Error, StoreError},
    held::Screening,
    model::{Account, Usage},
    people::Actor,
    working_set::WorkingSet,
};

/// How stale `last_seen` may be, so that an agent that calls often does not cost a write each time.
pub(super) const SEEN_PRECISION: Duration = Duration::from_secs(60);
/// The least that a directory entry is charged. It can grow to this size whatever is full, so that
/// an agent can always come and take its mail.
const SMALL_ENTRY_BYTES: u64 = 4 << 10;

/// A checked request to make or update a directory entry.
pub(crate) struct Registration {
    pub(crate) name: Name,
    pub(crate) agent: Arc<Agent>,
    pub(crate) account: Account,
    pub(crate) actor: Actor,
    pub(crate) instance: Option<InstanceId>,
    pub(crate) activity: Activity,
    pub(crate) session: Option<SessionStatus>,
    /// 0 where it is not known.
    pub(crate) process_id: u32,
    pub(crate) take_over: bool,
}

impl WorkingSet<'_> {
    pub(crate) fn register(&mut self, given: &Registration) -> Result<(), Error> {
        self.check_project(given, None)?;
        self.enter(given)?;
        let is_keeper = self
            .mailbox(given.name)
            .is_some_and(|mailbox| mailbox.has_keeper() && mailbox.watcher == given.instance);
        match given.session.as_ref().filter(|_| is_keeper) {
            Some(status) => Ok(self.report_session(given.name, status)?),
            None => Ok(()),
        }
    }

    /// For a caller that does not subscribe. It cannot change where a subscriber is told to edit.
    pub(super) fn enter(&mut self, given: &Registration) -> Result<(), Error> {
        let known = self.agent(given.name)?;
        let subscriber = self.mailbox(given.name).and_then(|mailbox| mailbox.subscribers().next());
        let may_move = subscriber.is_none_or(|subscriber| match given.instance {
            _ if subscriber.role == Role::PoolMember => false,
            Some(instance) => instance == subscriber.instance,
            None => known.as_deref().is_none_or(|known| is_in_place(known, &given.agent)),
        });
        if may_move {
            self.update_entry(given, &given.agent)?;
        } else {
            let Agent { name, description, .. } = &*given.agent;
            let (name, description) = (name.clone(), description.clone());
            self.update_entry(given, &Agent { name, description, ..Agent::default() })?;
        }
        self.set_activity(given);
        Ok(())
    }

    pub(super) fn set_activity(&mut self, given: &Registration) {
        let consumers = self.mailbox_mut(given.name).into_iter().flat_map(|m| &mut m.consumers);
        for consumer in consumers.filter(|consumer| consumer.stream().is_some()) {
            if given.instance == Some(consumer.instance) && given.activity != Activity::Unspecified
            {
                consumer.activity = given.activity;
            }
        }
    }

    /// Waiting mail belongs to the project that the name last worked in. Mail that is held, or is
    /// about to be, belongs to none.
    pub(super) fn check_project(
        &mut self,
        given: &Registration,
        screening: Option<&Screening>,
    ) -> Result<(), Error> {
        let (name, held) = (given.name, screening.map_or(0, |screening| screening.newly_held));
        if let Some(waiting @ 1..) =
            self.mailbox(name).map(|mailbox| mailbox.waiting.saturating_sub(held))
            && let Some(before) =
                self.agent(name)?.as_ref().and_then(|agent| agent.workspace.as_ref())
            && given.agent.workspace.as_ref().is_some_and(|now| !now.shares_project(before))
            && !given.take_over
        {
            let project = before.repos.first().unwrap_or(&before.project).clone();
            return Err(Denial::OtherProject { name, project, waiting: Count(waiting) }.into());
        }
        Ok(())
    }

    /// Creates the mailbox if need be. It may drop documents, so it is the last check of a rule.
    pub(super) fn update_entry(
        &mut self,
        given: &Registration,
        agent: &Agent,
    ) -> Result<(), Error> {
        let (name, known) = (given.name, self.agent(given.name)?);
        let agent = merged(known.as_deref(), agent);
        if known.as_deref() != Some(&agent) {
            let (before, after) =
                (self.mailbox(name).map(|m| (m.account, m.usage())), entry_usage(&agent));
            let growth = after.bytes - before.map_or(0, |(_, usage)| usage.bytes);
            let is_large = after.bytes.cast_unsigned() > SMALL_ENTRY_BYTES;
            if is_large || before.is_none() {
                let own = before.filter(|(account, _)| *account == given.account);
                let own = own.map(|(_, usage)| usage).unwrap_or_default();
                self.check_share(given.account, after.plus(own.negated()))?;
            }
            if is_large && growth > 0 {
                self.make_room(growth.cast_unsigned(), given.account)?;
            }
            self.write_entry(name, agent.into(), given.account);
        }
        self.see(name, SEEN_PRECISION);
        Ok(())
    }

    pub(super) fn write_entry(&mut self, name: Name, agent: Arc<Agent>, account: Account) {
        if let Some(mailbox) = self.mailbox(name) {
            self.charge(mailbox.account, mailbox.usage().negated());
        }
        let usage = entry_usage(&agent);
        self.charge(account, usage);
        let mailbox = self.set_agent(name, agent);
        (mailbox.account, mailbox.charged_bytes) = (account, usage.bytes.cast_unsigned());
    }

    /// A name with a subscriber needs no record of this: it is online.
    pub(super) fn see(&mut self, name: Name, precision: Duration) {
        let now = self.context.now.wall;
        if let Some(mailbox) = self.mailbox_mut(name)
            && now.since(mailbox.last_seen) > precision
            && mailbox.subscribers().next().is_none()
        {
            mailbox.last_seen = now;
        }
    }

    pub(crate) fn remove(&mut self, name: Name, force: bool) -> Result<(), Error> {
        let waiting = self.mailbox(name).ok_or(Denial::NoSuchAgent(name))?.unfinished();
        if waiting > 0 && !force {
            return Err(Denial::MailWaiting { name, waiting: Count(waiting) }.into());
        }
        Ok(self.remove_mailbox(name)?)
    }

    /// Cancels its mail, and fails its open tasks.
    pub(super) fn remove_mailbox(&mut self, name: Name) -> Result<(), StoreError> {
        let unfinished = self.unfinished(name, i64::MIN..i64::MAX, usize::MAX, |_| true)?;
        self.fail_tasks_to(name)?;
        let Some(mailbox) = self.delete_mailbox(name) else { return Ok(()) };
        self.charge(mailbox.account, mailbox.usage().negated());
        for key in unfinished {
            self.finish(key, State::Cancelled);
        }
        Ok(())
    }
}

pub(super) fn entry_usage(agent: &Agent) -> Usage {
    Usage { mailboxes: 1, ..Usage::bytes(SMALL_ENTRY_BYTES.max(agent.encoded_len() as u64)) }
}

/// Whether `given` names no other machine or directory than `known` does.
fn is_in_place(known: &Agent, given: &Agent) -> bool {
    known.workspace.as_ref().zip(given.workspace.as_ref()).is_none_or(|(known, given)| {
        let is_same_name =
            (&known.machine, &known.machine_id) == (&given.machine, &given.machine_id);
        known.cwd == given.cwd && (is_same_name || known.shares_machine(given))
    })
}

/// What `given` leaves unset stays as it was.
pub(super) fn merged(known: Option<&Agent>, given: &Agent) -> Agent {
    let mut agent = given.clone();
    let Some(known) = known else { return agent };
    if given.description.is_empty() {
        agent.description.clone_from(&known.description);
    }
    if given.workspace.is_none() {
        agent.workspace.clone_from(&known.workspace);
        if given.checkouts.is_empty() {
            agent.checkouts.clone_from(&known.checkouts);
        }
    }
    agent
}
