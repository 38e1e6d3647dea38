//! The rules for held mail: what other people send to a session, until its user accepts that.
//!
//! Whoever read a mailbox last decides whether it holds mail. Held mail keeps its position, and is
//! counted apart from the mail that waits, so that no search for free mail looks for it.

use std::sync::Arc;

use xfer_proto::{HandoffId, Name, limits, v1::RefusalReason};

use super::{
    error::{Error, StoreError},
    model::Session,
    people::{Actor, People},
    record::Record,
    register::Registration,
    storage::{Consent, Consents},
    working_set::{Key, WorkingSet},
};

/// What becomes of a mailbox's mail from other people when `session` reads it, or no session does.
pub(super) struct Screening {
    name: Name,
    session: Option<Session>,
    /// Each handoff, and whether it is to be held.
    verdicts: Vec<(Key, bool)>,
    pub(super) newly_held: u32,
    pub(super) released: u32,
}

impl WorkingSet<'_> {
    /// The session that `given` is, on the machine that it names or that its name last had.
    pub(super) fn session_of(
        &mut self,
        given: &Registration,
        actor: Actor,
    ) -> Result<Option<Session>, StoreError> {
        if !actor.is_session {
            return Ok(None);
        }
        let known = self.agent(given.name)?;
        let workspace =
            given.agent.workspace.as_ref().or_else(|| known.as_ref()?.workspace.as_ref());
        let machine = workspace.map(|here| here.machine_key().to_owned()).unwrap_or_default();
        Ok(Some(Session { person: actor.person, machine }))
    }

    /// The session that read the mailbox last, unless another kind of consumer has since.
    pub(super) fn session(&self, name: Name) -> Option<&Session> {
        self.mailbox(name)?.session.as_ref()
    }

    pub(super) fn must_hold(
        &mut self,
        session: &Session,
        people: People,
        thread: HandoffId,
    ) -> Result<bool, StoreError> {
        if people.is_expected_by(session.person) {
            return Ok(false);
        }
        let consents = self.consents(session)?;
        let is_trusted = |person| person == session.person || consents.people.contains(&person);
        let is_accepted = consents.threads.contains(&thread)
            || (is_trusted(people.person) && is_trusted(people.sent_by));
        Ok(!is_accepted)
    }

    pub(crate) fn consents(&mut self, session: &Session) -> Result<Arc<Consents>, StoreError> {
        if !self.consents.contains_key(session) {
            let consents = self.store.consents(session)?;
            self.consents.insert(session.clone(), consents.into());
        }
        Ok(Arc::clone(&self.consents[session]))
    }

    /// Passes if `stranger` may have `bytes` more held in the mailbox of `name`.
    pub(super) fn check_held_room(
        &self,
        name: Name,
        stranger: Name,
        bytes: u64,
    ) -> Result<(), Error> {
        let limits = self.context.limits;
        let held = self.mailbox(name).and_then(|mailbox| mailbox.held.get(&stranger));
        let held = held.copied().unwrap_or_default();
        let limit = if held.handoffs >= limits.held_handoffs {
            format!("{} handoffs", limits.held_handoffs)
        } else if held.bytes + bytes > limits.held_bytes {
            format!("{} bytes", limits.held_bytes)
        } else {
            return Ok(());
        };
        let message = format!(
            "mail from {stranger} is held for `{name}`, and has reached its limit of {limit}; ask \
             that agent's user to run `xfer accept {stranger}`"
        );
        Err(Error::refused(RefusalReason::Full, message))
    }

    /// Changes nothing, so that a rule can still deny its call.
    pub(super) fn screen(
        &mut self,
        name: Name,
        session: Option<Session>,
    ) -> Result<Screening, StoreError> {
        let is_same_reader = self.session(name) == session.as_ref();
        let keys = self.mail_from_others(name, session.as_ref())?;
        let mut screening =
            Screening { name, session, verdicts: Vec::new(), newly_held: 0, released: 0 };
        for key in keys {
            // A session keeps what it has been given, so that it can still answer.
            if is_same_reader && self.lessee_of(key).is_some() {
                continue;
            }
            let record = self.record(key);
            let (people, thread, was_held) = (record.people, record.thread, record.is_held);
            let is_held = match &screening.session {
                Some(session) => self.must_hold(session, people, thread)?,
                None => false,
            };
            screening.newly_held += u32::from(is_held && !was_held);
            screening.released += u32::from(was_held && !is_held);
            screening.verdicts.push((key, is_held));
        }
        Ok(screening)
    }

    /// The unfinished mail that either the last session or the `next` one did not expect.
    fn mail_from_others(
        &mut self,
        name: Name,
        next: Option<&Session>,
    ) -> Result<Vec<Key>, StoreError> {
        let mut readers: Vec<Name> =
            self.session(name).into_iter().chain(next).map(|s| s.person).collect();
        readers.dedup();
        let mut keys = self.accepted(name);
        if self.mailbox(name).is_some_and(|mailbox| mailbox.unfinished() > 0) {
            for &reader in &readers {
                for record in self.store.unfinished_from_others(name, reader)? {
                    keys.push(self.adopt(record));
                }
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|&key| {
            let record = self.record(key);
            let is_expected = readers.iter().all(|&reader| record.people.is_expected_by(reader));
            !record.state.is_final() && !record.is_notice() && !is_expected
        });
        Ok(keys)
    }

    pub(super) fn apply(&mut self, screening: Screening) {
        let Screening { name, session, verdicts, released, .. } = screening;
        let reader = session.as_ref().map(|session| session.person);
        for (key, is_held) in verdicts {
            let Record { screened_for, is_held: was_held, position, .. } = *self.record(key);
            if (screened_for, was_held) == (reader, is_held) {
                continue;
            }
            let Some((before, mailbox)) = self.with_mailbox(key) else { continue };
            mailbox.count_out(before);
            let record = self.record_mut(key);
            (record.screened_for, record.is_held) = (reader, is_held);
            let Some((after, mailbox)) = self.with_mailbox(key) else { continue };
            mailbox.count_in(after);
            if is_held {
                mailbox.end_lease(position);
            } else if was_held {
                mailbox.offer_again(position);
            }
        }
        if let Some(mailbox) = self.mailbox_mut(name) {
            mailbox.session = session;
            mailbox.arrivals += u64::from(released);
        }
        if released > 0 {
            self.mark_news(name);
        }
    }

    /// Takes effect for new mail. What already waits needs [`Self::screen_again`].
    pub(crate) fn set_consent(
        &mut self,
        person: Name,
        consent: &Consent,
        is_given: bool,
    ) -> Result<(), Error> {
        if is_given && self.store.count_consents_besides(person, consent)? >= limits::ACCEPTED {
            let what = if let Consent::Thread(_) = consent { "threads" } else { "people" };
            let message =
                format!("{person} has reached the limit of {} accepted {what}", limits::ACCEPTED);
            return Err(Error::refused(RefusalReason::Full, message));
        }
        self.consents.clear();
        Ok(self.store.set_consent(person, consent, is_given)?)
    }

    /// Returns how many handoffs were let through or held.
    pub(crate) fn screen_again(&mut self, name: Name) -> Result<u32, StoreError> {
        let screening = self.screen(name, self.session(name).cloned())?;
        let moved = screening.released + screening.newly_held;
        self.apply(screening);
        Ok(moved)
    }
}
