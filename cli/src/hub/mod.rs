//! The hub of this machine.

pub(crate) mod on_demand;
pub(crate) mod share;
