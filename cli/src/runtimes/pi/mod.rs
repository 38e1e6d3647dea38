//! pi, whose hooks and MCP server come from the extension in this crate's `pi` folder.

pub(crate) mod events;
pub(crate) mod settings;
