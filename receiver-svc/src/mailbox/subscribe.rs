//! The rules for who holds a name: one subscriber, or a pool.

use std::sync::Arc;

use xfer_proto::{HandoffId, limits, path, text, v1::State};

use super::{
    consumer::{Consumer, Eviction, InstanceId, Role, StreamId, Until},
    error::{Denial, Error},
    needs::Needs,
    people::Actor,
    register::Registration,
    working_set::WorkingSet,
};

/// A checked request to hold a name.
pub(crate) struct Claim {
    pub(crate) registration: Registration,
    pub(crate) role: Role,
    /// What this instance is still working on.
    pub(crate) held_ids: Vec<HandoffId>,
}

impl Claim {
    pub(crate) fn needs(&self) -> Needs {
        Needs { ids: self.held_ids.clone(), ..Needs::mailbox_and_agent(self.registration.name) }
    }
}

impl WorkingSet<'_> {
    /// Registers the agent, and makes `stream` a subscriber.
    pub(crate) fn subscribe(&mut self, claim: &Claim, stream: StreamId) -> Result<(), Error> {
        let (Claim { registration, role, held_ids }, name) = (claim, claim.registration.name);
        let instance = registration.instance.unwrap_or_else(InstanceId::anonymous);
        let is_session = registration.actor.is_session || *role == Role::Watcher;
        let session = self.session_of(registration, Actor { is_session, ..registration.actor })?;
        // The members of a pool take the same mail, so they must agree on what is held.
        let is_same_reader = self.session(name) == session.as_ref();
        let shares_with = |other: &Consumer| is_same_reader && role.shares_with(other.role);
        let subscribers = self.mailbox(name).into_iter().flat_map(|mailbox| mailbox.subscribers());
        let (fellows, rivals): (Vec<_>, Vec<_>) = subscribers
            .filter(|other| other.instance != instance)
            .partition(|other| shares_with(other));
        if !rivals.is_empty() && !registration.take_over {
            return Err(Denial::NameInUse(name).into());
        }
        if fellows.len() >= limits::POOL_MEMBERS {
            return Err(Denial::PoolFull(name).into());
        }
        // Held mail is screened again in case another replica took a consent as this session came.
        let has_held = self.mailbox(name).is_some_and(|mailbox| !mailbox.held.is_empty());
        let screening =
            (has_held || !is_same_reader).then(|| self.screen(name, session)).transpose()?;
        // A pool's entry names only its newest member's project, which must not shut out the others.
        let mut consumers = self.mailbox(name).into_iter().flat_map(|mailbox| &mailbox.consumers);
        if !consumers.any(|known| known.instance == instance && role.shares_with(known.role)) {
            self.check_project(registration, screening.as_ref())?;
        }
        self.update_entry(registration, &registration.agent)?;

        let mailbox = self.mailbox(name).expect("registering makes the mailbox");
        if *role == Role::Watcher {
            self.report_session(name, &registration.session.clone().unwrap_or_default())?;
        } else if mailbox.has_keeper() || mailbox.attendance.cut_off_at.is_some() {
            self.end_session(name)?;
        }

        let mailbox = self.mailbox_mut(name).expect("registering makes the mailbox");
        let mut subscriber = Consumer::new(instance, *role, Until::StreamEnds(stream));
        subscriber.activity = registration.activity;
        subscriber.member = role.keeps_leases().then(|| member(registration));
        let is_former = |other: &&Consumer| other.instance == instance && other.role == *role;
        if let Some(former) = mailbox.consumers.iter().find(is_former) {
            subscriber.trouble.clone_from(&former.trouble);
            subscriber.asked_in.clone_from(&former.asked_in);
        }
        // A watcher's mail is leased to its polls, which have nothing to do with its stream.
        let is_own_poll = |other: &Consumer| {
            *role == Role::Watcher && other.role == Role::Poll && other.instance == instance
        };
        mailbox
            .evict(Eviction::Replaced, |other| other.instance == instance && !is_own_poll(other));
        mailbox.evict(Eviction::TakenOver, |other| {
            let is_displaced = other.role == Role::Poll && *role != Role::PoolMember;
            let is_taken_over = registration.take_over && !shares_with(other);
            (is_displaced || is_taken_over) && !is_own_poll(other)
        });
        if *role == Role::Watcher {
            mailbox.watcher = Some(instance);
        } else {
            mailbox.attendance.status = None;
        }
        screening.into_iter().for_each(|screening| self.apply(screening));

        for &id in held_ids {
            let key = self.find_for(name, id);
            key.into_iter().for_each(|key| self.expire_if_due(key));
            let is_free = |&key: &_| {
                let record = self.record(key);
                record.state == State::Delivered && !record.is_held && self.lessee_of(key).is_none()
            };
            match key.filter(is_free) {
                Some(key) => subscriber.add_lease(self.record(key).position),
                None => subscriber.lost.push(self.lost_lease(name, id)),
            }
        }
        self.mailbox_mut(name).expect("registering makes the mailbox").consumers.push(subscriber);
        Ok(())
    }
}

/// Such as `devbox:app[4711]`. It is short, because each commit writes it with the mailbox.
fn member(given: &Registration) -> Arc<str> {
    const PART_CHARS: usize = 32;
    let place = given.agent.workspace.as_ref().map(|here| {
        let parts = [&*here.machine, path::folder_name(&here.cwd)];
        parts.map(|part| text::shorten(part, PART_CHARS)).join(":")
    });
    let process = (given.process_id > 0).then(|| format!("[{}]", given.process_id));
    place.into_iter().chain(process).collect::<String>().into()
}
