//! Who an envelope is rendered for.

use xfer_proto::v1::{Agent, ConsumerOptions, Handoff, handoff::Origin};

#[derive(Clone, Copy)]
pub(crate) struct Audience<'a> {
    pub(crate) agent: &'a Agent,
    /// Whose token the consumer has.
    pub(crate) person: &'a str,
    pub(crate) is_session: bool,
    /// Empty where the runtime shows documents inline.
    pub(crate) doc_dir: &'a str,
    pub(crate) operator_note: &'a str,
    pub(crate) options: ConsumerOptions,
}

impl Audience<'_> {
    /// A runtime puts a session's envelope where the model takes it for an instruction, so that
    /// must hold no words of another person or of a web page.
    pub(super) fn may_quote(self, handoff: &Handoff) -> bool {
        let is_from_web = matches!(handoff.origin, Some(Origin::Web(_)));
        !self.is_session || !(handoff.other_person || is_from_web)
    }
}
