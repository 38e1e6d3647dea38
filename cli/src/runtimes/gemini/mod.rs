//! Gemini CLI.

pub(crate) mod settings;
