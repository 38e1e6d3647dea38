//! The rules for one look of a `Receive` call at its mailbox.

use std::{sync::Arc, time::Duration};

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{Agent, Kind, State},
};

use super::{
    consumer::{Consumer, InstanceId, Role, Until},
    deliver::{ENVELOPE_BYTES, Mail, Window},
    error::{Denial, Error, StoreError},
    needs::Needs,
    people::Actor,
    register::{Registration, merged},
    working_set::{Key, WorkingSet},
};

/// Often enough that a name with a poll waiting is never taken for abandoned.
const WAITING_SEEN_PRECISION: Duration = Duration::from_secs(24 * 60 * 60);

/// Measures the text that a handoff would have in an envelope for an agent.
pub(crate) type TextBytes = Box<dyn Fn(&Mail, &Agent) -> usize + Send + Sync>;

/// A checked `Receive` request.
pub(crate) struct Poll {
    pub(crate) registration: Registration,
    /// Who gets the leases: the instance of `registration`, or else an anonymous one.
    pub(crate) lessee: InstanceId,
    pub(crate) keeps_entry: bool,
    pub(crate) must_exist: bool,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) takes_notices: bool,
    pub(crate) lease: Duration,
    pub(crate) max_envelopes: usize,
    pub(crate) max_text: Option<(usize, TextBytes)>,
}

impl Poll {
    pub(crate) fn needs(&self) -> Needs {
        let replies_to = self.reply_to.into_iter().collect();
        Needs { replies_to, ..Needs::mailbox_and_agent(self.registration.name) }
    }
}

impl WorkingSet<'_> {
    /// Returns the mail, and the agent to render it for. Only a call's first look registers, so
    /// that waiting writes nothing.
    pub(crate) fn receive(
        &mut self,
        poll: &Poll,
        is_first_look: bool,
    ) -> Result<(Vec<Mail>, Arc<Agent>), Error> {
        let Registration { name, instance, mut actor, .. } = poll.registration;
        let watcher = self.mailbox(name).and_then(|mailbox| mailbox.watcher);
        actor.is_session |= watcher.is_some() && watcher == instance;
        self.check_in(poll, actor, is_first_look)?;
        let window = Window {
            handoffs: poll.max_envelopes,
            bytes: limits::RESPONSE_BYTES as u64,
            overhead: ENVELOPE_BYTES,
            takes_notices: poll.takes_notices,
        };
        let mut found = match poll.reply_to {
            Some(id) => self.replies_for(name, id, actor, window)?,
            None => self.next_free(name, None, window)?,
        };
        found.iter_mut().for_each(|(_, mail)| mail.is_for_session = actor.is_session);
        let mut agent = Arc::clone(&poll.registration.agent);
        if agent.workspace.is_none() && !found.is_empty() {
            agent = merged(self.agent(name)?.as_deref(), &agent).into();
        }
        if let Some((limit, text_bytes)) = poll.max_text.as_ref().filter(|_| found.len() > 1) {
            let mut bytes = 0;
            let fitting = found.iter().take_while(|(_, mail)| {
                bytes += text_bytes(mail, &agent);
                bytes <= *limit
            });
            found.truncate(fitting.count().max(1));
        }
        Ok((self.lease_to_poll(poll, found), agent))
    }

    fn check_in(&mut self, poll: &Poll, actor: Actor, is_first_look: bool) -> Result<(), Error> {
        let (given, name) = (&poll.registration, poll.registration.name);
        let is_own =
            |held: &Consumer| held.role == Role::Watcher && Some(held.instance) == given.instance;
        let (is_new, has_free_mail) = match self.mailbox(name) {
            None if poll.must_exist || !is_first_look => return Err(Denial::Removed(name).into()),
            None => (true, false),
            Some(_) if poll.reply_to.is_some() => return Ok(()),
            Some(mailbox) if mailbox.subscribers().all(is_own) => (false, mailbox.free_mail() > 0),
            Some(_) => return Err(Denial::NameInUse(name).into()),
        };
        let session = self.session_of(given, actor)?;
        let is_new_reader = self.session(name) != session.as_ref();
        let screening = is_new_reader.then(|| self.screen(name, session)).transpose()?;
        self.check_project(given, screening.as_ref())?;
        if is_new || (is_first_look && !poll.keeps_entry) {
            self.enter(given)?;
        } else if is_first_look {
            self.set_activity(given);
            self.see(name, WAITING_SEEN_PRECISION);
        }
        // Two waiting polls of different kinds must not wake each other for ever.
        if let Some(screening) =
            screening.filter(|s| is_first_look || has_free_mail || s.released > 0)
        {
            self.apply(screening);
        }
        Ok(())
    }

    /// These come whoever has their leases, and after their acks, so that a wait can be repeated.
    fn replies_for(
        &mut self,
        name: Name,
        id: HandoffId,
        actor: Actor,
        window: Window,
    ) -> Result<Vec<(Key, Mail)>, StoreError> {
        let mut keys = self.replies(id);
        keys.retain(|&key| {
            let reply = self.record(key);
            reply.recipient == name
                && reply.state != State::Cancelled
                && !reply.is_notice()
                && reply.is_readable_by(actor)
        });
        if keys.len() > window.handoffs {
            // A question that was acked must not hide the answer that came after it.
            keys.sort_by_key(|&key| {
                let reply = self.record(key);
                reply.state.is_final().then_some(reply.kind == Kind::Task)
            });
            keys.truncate(window.handoffs);
        }
        keys.iter().for_each(|&key| self.expire_if_due(key));
        self.read_mail(keys, window)
    }

    fn lease_to_poll(&mut self, poll: &Poll, mut found: Vec<(Key, Mail)>) -> Vec<Mail> {
        let name = poll.registration.name;
        let until = Until::Time(self.context.now.steady.plus(poll.lease));
        let mut consumer = Consumer::new(poll.lessee, Role::Poll, until);
        for (key, mail) in &mut found {
            let (is_reply, record) = (poll.reply_to.is_some(), self.record(*key));
            if is_reply
                && (record.state.is_final() || record.is_held || self.lessee_of(*key).is_some())
            {
                mail.attempt = self.record(*key).attempts.max(1);
            } else {
                consumer.add_lease(self.count_attempt(*key));
            }
        }
        if poll.reply_to.is_none() {
            self.skip_past(name, consumer.leases.last().copied());
        }
        if let Some(mailbox) = self.mailbox_mut(name) {
            mailbox.add_poll(consumer);
        }
        found.into_iter().map(|(_, mail)| mail).collect()
    }
}
