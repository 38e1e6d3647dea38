//! Who an envelope is rendered for.

use xfer_proto::v1::{Agent, ConsumerOptions};

#[derive(Clone, Copy)]
pub(crate) struct Audience<'a> {
    pub(crate) agent: &'a Agent,
    /// Empty where the runtime shows documents inline.
    pub(crate) doc_dir: &'a str,
    pub(crate) operator_note: &'a str,
    pub(crate) options: ConsumerOptions,
}
