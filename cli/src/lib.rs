//! The `xfer` command: runs the services, and joins people, scripts and agent runtimes to them.

mod changes;
mod commands;
mod context;
mod document;
mod exit;
mod handler;
mod here;
mod hook;
mod json_line;
mod keeper;
mod mcp;
mod on_demand;
mod output;
mod runtimes;
mod session;
mod settings;
mod setup;
mod share;
mod table;
mod tasks;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match commands::Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(error) => {
            let partly = commands::Cli::command().ignore_errors(true).try_get_matches();
            exit::usage(&error, partly.is_ok_and(|found| found.subcommand_name() == Some("hook")))
        }
    }
}
