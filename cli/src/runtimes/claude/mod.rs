//! Claude Code.

pub(crate) mod settings;
