//! Claude Code.

pub(crate) mod events;
pub(crate) mod settings;
