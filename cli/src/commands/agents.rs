//! `xfer agents`: the directory of names.

use std::path::PathBuf;

use xfer_checkout::Search;
use xfer_proto::{
    Name,
    v1::{Agent, RegisterAgentResponse, RemoveAgentResponse},
};

use super::{Context, recv};
use crate::{
    hub::Caller,
    ops, session,
    views::{self, output},
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a mailbox, so that mail can wait for an agent that has not started
    #[command(
        after_help = "Example:\n  xfer agents add reviewer --describe 'Reviews Rust changes'"
    )]
    Add {
        #[arg(value_name = "NAME")]
        agent: String,
        /// What the agent is good for, so that others can choose it
        #[arg(long, value_name = "TEXT")]
        describe: Option<String>,
        /// Where it works, so that its mail waits for that project [default: not said]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Move the name to that project even though mail is waiting
        #[arg(long, requires = "cwd")]
        take_over: bool,
    },
    /// Remove a mailbox
    #[command(after_help = "Example:\n  xfer agents remove reviewer --force")]
    Remove {
        #[arg(value_name = "NAME")]
        agent: String,
        /// Cancel the mail that is waiting in it
        #[arg(long)]
        force: bool,
    },
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let client = context.client()?;
    match args.action {
        None => {
            if context.json {
                return client.agents(None).await?.iter().try_for_each(output::json);
            }
            let overview = ops::overview::directory(&client).await?;
            views::agents(&overview, context.actor().await.ok().map(|me| me.name)).print()?;
            overview.agents.iter().flat_map(views::pauses).for_each(|line| output::remark(&line));
            if Caller::current().is_person() {
                views::people::held_for(&overview.agents)
                    .iter()
                    .for_each(|line| output::remark(line));
            }
            Ok(())
        }
        Some(Action::Add { agent, describe, cwd, take_over }) => {
            let name: Name = agent.parse()?;
            let agent = match cwd {
                Some(dir) => session::workdir(&context.home, &dir)?.agent(&Search::default()).await,
                None => Agent::default(),
            };
            let agent = Agent {
                name: name.to_string(),
                description: describe.unwrap_or_default(),
                ..agent
            };
            client.register(agent, take_over).await.map_err(recv::advise_take_over)?;
            context.report(&RegisterAgentResponse {}, &format!("{name} can now be sent mail."))
        }
        Some(Action::Remove { agent, force }) => {
            let name: Name = agent.parse()?;
            client.remove(name, force).await.map_err(|error| match error.code() {
                Some(xfer_client::Code::FailedPrecondition) => {
                    anyhow::anyhow!("{error} (--force cancels that mail)")
                }
                _ => error.into(),
            })?;
            context.report(&RemoveAgentResponse {}, &format!("Removed {name}."))
        }
    }
}
