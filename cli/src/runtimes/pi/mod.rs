//! pi, which joins through the extension in this crate's `pi` folder instead of hooks and MCP.

pub(crate) mod settings;
