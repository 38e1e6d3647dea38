//! Gemini CLI.

pub(crate) mod events;
pub(crate) mod settings;
