//! Renders mail for the consumer that gets it.

use std::sync::Arc;

use xfer_proto::{
    Invalid, path,
    v1::{Agent, ConsumerOptions, Envelope},
};

use crate::{
    envelope::{self, Audience},
    mailbox::Mail,
    moment::Moment,
};

#[derive(Clone)]
pub(super) struct Renderer {
    doc_dir: String,
    options: ConsumerOptions,
    operator_note: Arc<str>,
}

impl Renderer {
    pub(super) fn new(
        doc_dir: String,
        options: ConsumerOptions,
        operator_note: &Arc<str>,
    ) -> Result<Self, Invalid> {
        if !doc_dir.is_empty() {
            path::check_absolute("doc_dir", &doc_dir)?;
        }
        Ok(Self { doc_dir, options, operator_note: Arc::clone(operator_note) })
    }

    pub(super) fn render(&self, mail: Mail, agent: &Agent, now: Moment) -> Envelope {
        let Self { doc_dir, options, operator_note } = self;
        let (accepted_at, attempt) = (mail.accepted_at, mail.attempt);
        let audience = Audience { agent, doc_dir, operator_note, options: *options };
        envelope::render(mail.into_handoff(), accepted_at, attempt, audience, now)
    }
}
