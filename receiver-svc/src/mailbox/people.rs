//! Whose a handoff is, and who may read it.

use xfer_proto::{
    Name,
    v1::{Handoff, handoff::Origin},
};

use super::record::Record;

/// Who makes a call.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Actor {
    pub(crate) person: Name,
    /// It acts for a model.
    pub(crate) is_session: bool,
}

/// The people behind a handoff. They never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct People {
    /// Whose work it is.
    pub(crate) person: Name,
    /// Whose token sent it.
    pub(crate) sent_by: Name,
    /// Set for an answer or a question from someone who had an open task of this person's.
    pub(crate) invited_by: Option<Name>,
}

impl People {
    pub(super) fn only(person: Name) -> Self {
        Self { person, sent_by: person, invited_by: None }
    }

    /// The people of what `sent_by` sends to a third name in reply to this. Work that left its
    /// person and came back is the other person's, so that nobody can borrow that trust.
    pub(super) fn passed_on_by(self, sent_by: Name) -> Self {
        if self.invited_by == Some(sent_by) {
            return Self::only(sent_by);
        }
        let person = if self.person == sent_by { self.sent_by } else { self.person };
        Self { person, sent_by, invited_by: None }
    }

    /// Whether `reader` wrote it or asked for it.
    pub(super) fn is_expected_by(self, reader: Name) -> bool {
        (self.person == reader && self.sent_by == reader) || self.invited_by == Some(reader)
    }

    /// Whom `reader` would have to accept.
    pub(crate) fn stranger_to(self, reader: Name) -> Name {
        if self.sent_by == reader { self.person } else { self.sent_by }
    }
}

impl Record {
    /// A session reads another person's words only once they have been let in, or have been handed
    /// to a consumer that takes everyone's mail, such as the listener that started that session.
    pub(crate) fn is_readable_by(&self, Actor { person, is_session }: Actor) -> bool {
        if !is_session || self.people.is_expected_by(person) {
            true
        } else if self.screened_for == Some(person) {
            !self.is_held
        } else {
            self.people.sent_by == person || (!self.is_held && self.was_delivered())
        }
    }
}

/// Marks a handoff that is about to be returned to `reader`. Another person may claim any machine,
/// so their machine id is changed to one that no client will take for its own.
pub(crate) fn mark_for(reader: Name, handoff: &mut Handoff) {
    let is_sent_by_other = *handoff.sent_by() != *reader;
    handoff.other_person = is_sent_by_other || *handoff.person != *reader;
    if is_sent_by_other {
        let prefix = format!("{}:", handoff.sent_by());
        if let Some(Origin::Agent(workspace)) = &mut handoff.origin {
            workspace.machine_id.insert_str(0, &prefix);
        }
    }
}
