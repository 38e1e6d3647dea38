//! The command line, and one module for each group of commands.

mod accept;
mod agents;
mod apply;
mod context;
mod doctor;
mod document;
mod exit;
mod handoff;
mod hook;
mod invite;
mod join;
mod listen;
mod log;
mod mcp;
mod name;
mod recv;
mod search;
mod send;
mod setup;
mod status;
mod token;
mod up;
mod wait;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use svc_base::Home;
use xfer_proto::Name;

use self::context::Context;
use crate::{exec, hub::Caller, views::output};

const OVERVIEW: &str = "\
Example:
  xfer up
  xfer agents add reviewer
  xfer send reviewer plan.md
  xfer recv --as reviewer

The services are found through XFER_SENDER, XFER_RECEIVER, XFER_TOKEN and XFER_CA_FILE, else
$XFER_HOME/config.toml, else the sockets of `xfer up`.

Exit codes: 0 done, 1 refused or failed, 2 usage, 3 nothing came in time, 4 unreachable.";

/// Hands markdown documents from one coding agent to another.
#[derive(Parser)]
#[command(name = "xfer", version, after_help = OVERVIEW, max_term_width = 100)]
struct Cli {
    /// Your name [default: that of your session or checkout; see `xfer name`]
    #[arg(long = "as", env = "XFER_NAME", value_name = "NAME", global = true, display_order = 100)]
    name: Option<String>,

    /// Print the contract's messages as JSON, one a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run both services in one process
    #[command(after_help = "Example:\n  xfer up --no-tcp")]
    Up(up::Args),
    #[command(flatten)]
    Client(ClientCommand),
}

#[derive(Subcommand)]
#[command(defer = true)]
enum ClientCommand {
    /// Join your agent runtimes to xfer
    #[command(after_help = "Example:\n  xfer setup\n  xfer setup --allow-dir ~/src")]
    Setup(setup::Args),
    /// Send a document, stamped with where you work
    #[command(after_help = "Example:\n  xfer send reviewer plan.md\n  \
                            xfer send reviewer -m 'Is this safe to merge?' --wait reply --timeout 10m")]
    Send(send::SendArgs),
    /// Answer a handoff's sender, as its recipient
    #[command(after_help = "Example:\n  xfer reply ID -m 'Done; the tests pass.'")]
    Reply(send::ReplyArgs),
    /// Save, print and ack each handoff as it comes; reconnects for ever
    #[command(after_help = "Example:\n  xfer listen --as reviewer --checkouts ~/src\n  \
                            xfer listen --as builder --exec ./handle.sh")]
    Listen(listen::Args),
    /// Save, print and ack one handoff
    #[command(after_help = "Example:\n  xfer recv --as reviewer --wait 5m")]
    Recv(recv::Args),
    /// Finish a handoff, or reject it
    #[command(after_help = "Example:\n  xfer ack ID --reject 'That is not my repository.'")]
    Ack(handoff::AckArgs),
    /// Let another person's mail through to your agents, or list what is held
    #[command(
        after_help = "Example:\n  xfer accept\n  xfer accept bob\n  xfer accept bob --remove"
    )]
    Accept(accept::Args),
    /// Withdraw a handoff that you sent
    #[command(after_help = "Example:\n  xfer cancel ID")]
    Cancel(handoff::CancelArgs),
    /// Send a failed or stalled task again, and withdraw the old one
    #[command(after_help = "Example:\n  xfer retry ID\n  xfer retry ID --to fixer")]
    Retry(handoff::RetryArgs),
    /// Show your agents and their open tasks, with what needs you first
    #[command(after_help = "Example:\n  xfer status --watch")]
    Status(status::Args),
    /// List your open tasks, sent and received
    #[command(after_help = "Example:\n  xfer tasks --all")]
    Tasks(log::TasksArgs),
    /// Wait for tasks that you sent, and print their answers
    #[command(after_help = "Example:\n  xfer wait ID1 ID2 --timeout 30m")]
    Wait(wait::Args),
    /// Show where a handoff stands and its conversation, or fetch its document or attachments
    #[command(after_help = "Example:\n  xfer show ID --doc > task.md")]
    Show(handoff::ShowArgs),
    /// Put a handoff's changes in their thread's worktree, and print its path
    #[command(after_help = "Example:\n  cd \"$(xfer apply ID)\"\n  xfer apply REPLY_ID --here\n  \
                            xfer apply --undo")]
    Apply(apply::Args),
    /// Remove the threads' worktrees whose work has all been sent back, and name the rest
    #[command(after_help = "Example:\n  xfer prune")]
    Prune,
    /// List handoffs, newest first
    #[command(after_help = "Example:\n  xfer log --to reviewer --state queued")]
    Log(log::Args),
    /// List, add or remove agents
    #[command(after_help = "Example:\n  xfer agents")]
    Agents(agents::Args),
    /// Print a code with which another machine can join this hub
    #[command(after_help = "Example:\n  xfer up --share devbox.example\n  xfer invite alice")]
    Invite(invite::Args),
    /// Use the hub of another machine, with a code from `xfer invite`
    #[command(after_help = "Example:\n  xfer join CODE")]
    Join(join::Args),
    /// Show or set your name: in an agent's shell its session's, and elsewhere this checkout's
    #[command(after_help = "Example:\n  xfer name reviewer")]
    Name(name::Args),
    /// Add, list or revoke tokens, in the receiver's tokens file
    #[command(after_help = "Example:\n  xfer token add ci --names 'ci,build-*'")]
    Token(token::Args),
    /// Check each hop with a real round trip
    #[command(after_help = "Example:\n  xfer doctor")]
    Doctor,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(xfer completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Serve xfer's tools to an agent, over MCP on standard input and output
    #[command(after_help = "Example:\n  xfer mcp --as reviewer --cwd ~/src/app")]
    Mcp(mcp::Args),
    /// Bring waiting mail into an agent runtime, as its hook
    #[command(after_help = "Example:\n  xfer hook --runtime RUNTIME < event.json")]
    Hook(hook::Args),
    /// Run one handler for `listen --exec`, and end it when that listener ends
    #[command(hide = true)]
    Supervise,
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let matches = Cli::command().try_get_matches();
    let ran = matches.and_then(|matches| Ok(Cli::from_arg_matches(&matches)?.run(&matches)));
    ran.unwrap_or_else(|error| {
        let partly = Cli::command().ignore_errors(true).try_get_matches();
        exit::usage(&error, partly.is_ok_and(|found| found.subcommand_name() == Some("hook")))
    })
}

impl Cli {
    fn run(self, matches: &ArgMatches) -> ExitCode {
        let command = match self.command {
            Command::Up(args) => {
                return up::run(args, matches.subcommand_matches("up").unwrap_or(matches));
            }
            Command::Client(command) => command,
        };
        match command {
            ClientCommand::Mcp(_) | ClientCommand::Hook(_) => Caller::Model.declare(),
            _ => Caller::of_shell().declare(),
        }
        let run = || {
            let given_name = Name::parse_optional("--as", &self.name.unwrap_or_default())?;
            let context = Context { home: Home::locate()?, given_name, json: self.json };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = runtime.block_on(command.run(context));
            // A read of standard input may never return.
            runtime.shutdown_background();
            outcome
        };
        run().unwrap_or_else(|error| exit::failure(&error))
    }
}

impl ClientCommand {
    async fn run(self, context: Context) -> anyhow::Result<ExitCode> {
        match self {
            Self::Setup(args) => setup::run(&context, args).await?,
            Self::Send(args) => send::send(&context, args).await?,
            Self::Reply(args) => send::reply(&context, args).await?,
            Self::Listen(args) => listen::run(&context, args).await?,
            Self::Recv(args) => recv::run(&context, args).await?,
            Self::Ack(args) => handoff::ack(&context, args).await?,
            Self::Accept(args) => accept::run(&context, args).await?,
            Self::Cancel(args) => handoff::cancel(&context, args).await?,
            Self::Retry(args) => handoff::retry(&context, args).await?,
            Self::Status(args) => status::run(&context, args).await?,
            Self::Show(args) => handoff::show(&context, args).await?,
            Self::Apply(args) => apply::run(&context, args).await?,
            Self::Prune => apply::prune(&context).await?,
            Self::Log(args) => log::log(&context, args).await?,
            Self::Tasks(args) => log::tasks(&context, args).await?,
            Self::Wait(args) => wait::run(&context, args).await?,
            Self::Supervise => exec::supervisor::run().await?,
            Self::Agents(args) => agents::run(&context, args).await?,
            Self::Invite(args) => invite::run(&context, args).await?,
            Self::Join(args) => join::run(&context, args).await?,
            Self::Name(args) => name::run(&context, args).await?,
            Self::Token(args) => token::run(&context, args)?,
            Self::Doctor => doctor::run(&context).await?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "xfer", &mut script);
                output::line(String::from_utf8(script)?.trim_end())?;
            }
            Self::Mcp(args) => mcp::run(context, args).await?,
            Self::Hook(args) => return Ok(hook::run(context, args).await),
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_has_example(command: &clap::Command) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.starts_with("Example:") && help.contains("xfer "), "{}", command.get_name());
        command
            .get_subcommands()
            .filter(|command| !command.is_hide_set() && command.get_name() != "help")
            .for_each(assert_has_example);
    }

    #[test]
    fn every_command_has_an_example() {
        Cli::command().debug_assert();
        // Only a built command has its nested subcommands.
        let mut cli = Cli::command();
        cli.build();
        assert!(cli.find_subcommand("token").unwrap().has_subcommands());
        assert_has_example(&cli);
    }

    #[test]
    fn each_commands_help_begins_with_its_line_in_the_list() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about());
        }
    }
}
