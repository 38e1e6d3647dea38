//! Codex.

pub(crate) mod events;
pub(crate) mod settings;
