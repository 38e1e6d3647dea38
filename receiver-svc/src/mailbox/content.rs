//! What a sender wrote.

use prost::{DecodeError, Message};
use xfer_proto::{
    HandoffId,
    v1::{EditTarget, Handoff, Kind},
};

use super::people::People;

/// The document is apart from the rest of the handoff, so that retention can drop it first.
#[derive(Debug, Clone)]
pub(crate) struct Content {
    /// Kept encoded: one buffer passes between threads far more cheaply than a dozen strings.
    header: Vec<u8>,
    document: String,
}

impl Content {
    /// `header` has no document of its own.
    pub(super) fn new(header: &Handoff, document: String) -> Self {
        Self { header: header.encode_to_vec(), document }
    }

    pub(crate) fn from_stored(header: &[u8], document: String) -> Result<Self, DecodeError> {
        Handoff::decode(header).map(|_| Self { header: header.to_vec(), document })
    }

    pub(crate) fn encoded_header(&self) -> &[u8] {
        &self.header
    }

    pub(crate) fn document(&self) -> &str {
        &self.document
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.header.len() + self.document.len()) as u64
    }

    /// The same content, marked as work that is passed on for `name`.
    pub(super) fn on_behalf_of(&self, name: &str) -> Self {
        Self::new(
            &Handoff { on_behalf_of: name.to_owned(), ..self.header() },
            self.document.clone(),
        )
    }

    pub(crate) fn header(&self) -> Handoff {
        Handoff::decode(&*self.header).expect("both constructors ensure that it decodes")
    }

    pub(super) fn into_handoff(self, marks: Marks) -> Handoff {
        let (header, People { person, sent_by, .. }) = (self.header(), marks.people);
        Handoff {
            document: self.document,
            kind: marks.kind.into(),
            edit_target: marks.edit_target.into(),
            thread: marks.thread.as_str().to_owned(),
            person: person.as_str().to_owned(),
            passed_on_by: if sent_by == person { String::new() } else { sent_by.to_string() },
            ..header
        }
    }
}

/// What the rules have decided of a handoff, and add to what its sender wrote.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub(super) kind: Kind,
    pub(super) edit_target: EditTarget,
    pub(super) thread: HandoffId,
    pub(super) people: People,
}
