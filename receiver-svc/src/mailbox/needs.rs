//! What a rule declares before it runs.

use xfer_proto::{HandoffId, Name};

/// The rows that a rule will use. Declared up front, they are fetched together and locked in order.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) names: Vec<Name>,
    /// Those of `names` whose directory entries are needed too.
    pub(crate) agents: Vec<Name>,
    pub(crate) ids: Vec<HandoffId>,
    pub(crate) replies_to: Vec<HandoffId>,
}

impl Needs {
    pub(crate) fn mailbox(name: Name) -> Self {
        Self { names: vec![name], ..Self::default() }
    }

    pub(crate) fn mailbox_and_agent(name: Name) -> Self {
        Self { agents: vec![name], ..Self::mailbox(name) }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.names.extend(&other.names);
        self.agents.extend(&other.agents);
        self.ids.extend(&other.ids);
        self.replies_to.extend(&other.replies_to);
    }
}
