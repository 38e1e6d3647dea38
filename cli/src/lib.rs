//! The `xfer` command: runs the services, and joins people, scripts and agent runtimes to them.

mod changes;
mod commands;
mod context;
mod document;
mod exit;
mod handler;
mod here;
mod hook;
mod mcp;
mod on_demand;
mod output;
mod runtimes;
mod settings;
mod setup;
mod share;
mod tasks;
mod views;

use std::process::ExitCode;

use clap::Parser;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match commands::Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(error) => exit::usage(&error),
    }
}
