//! The `xfer` command: runs the services, and joins people, scripts and agent runtimes to them.

mod commands;
mod exec;
mod hub;
mod mcp;
mod ops;
mod runtimes;
mod session;
mod views;

pub use self::commands::run;
