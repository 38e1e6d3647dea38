//! Renders mail for the consumer that gets it.

use std::{mem, sync::Arc};

use xfer_proto::{
    Invalid, path,
    v1::{Agent, ConsumerOptions, Envelope},
};

use crate::{
    envelope::{self, Audience},
    mailbox::{Actor, Mail, mark_for},
    moment::Moment,
};

#[derive(Clone)]
pub(super) struct Renderer {
    reader: Actor,
    doc_dir: String,
    options: ConsumerOptions,
    operator_note: Arc<str>,
}

impl Renderer {
    pub(super) fn new(
        reader: Actor,
        doc_dir: String,
        options: ConsumerOptions,
        operator_note: &Arc<str>,
    ) -> Result<Self, Invalid> {
        if !doc_dir.is_empty() {
            path::check_absolute("doc_dir", &doc_dir)?;
        }
        Ok(Self { reader, doc_dir, options, operator_note: Arc::clone(operator_note) })
    }

    pub(super) fn render(&self, mut mail: Mail, agent: &Agent, now: Moment) -> Envelope {
        let Self { reader: Actor { person, is_session }, doc_dir, options, operator_note } = self;
        let (accepted_at, attempt, thread) =
            (mail.accepted_at, mail.attempt, mem::take(&mut mail.context));
        let is_session = *is_session || mail.is_for_session;
        let audience =
            Audience { agent, person, is_session, doc_dir, operator_note, options: *options };
        let mut handoff = mail.into_handoff();
        mark_for(*person, &mut handoff);
        envelope::render(handoff, &thread, accepted_at, attempt, audience, now)
    }
}
