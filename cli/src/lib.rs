//! The `xfer` command: runs the services, and joins people, scripts and agent runtimes to them.

mod commands;
mod exec;
mod hub;
mod mcp;
mod ops;
mod runtimes;
mod session;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match commands::Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(error) => {
            let partly = commands::Cli::command().ignore_errors(true).try_get_matches();
            commands::exit::usage(
                &error,
                partly.is_ok_and(|found| found.subcommand_name() == Some("hook")),
            )
        }
    }
}
