//! Codex.

pub(crate) mod settings;
