//! `xfer hook`. Whatever goes wrong, it exits 0 and the agent carries on.

use std::{io, path::PathBuf, process::ExitCode};

use super::{Context, search::Checkouts, setup::runtime_parser};
use crate::{
    runtimes::{Runtime, WAKE_UP},
    session::{
        hook::{self, Hook},
        keeper::{self, Settings},
    },
    views::output,
};

/// The exit code on which a runtime wakes the agent and shows it standard error.
const WAKE: u8 = 2;

#[derive(clap::Args)]
// A folder of checkouts that has gone is no reason to stop the mail.
#[command(mut_arg("checkouts", |arg| arg.value_parser(any_path)))]
pub(super) struct Args {
    /// The runtime, whose hooks `xfer setup` installed
    #[arg(long, value_parser = runtime_parser())]
    runtime: Option<&'static dyn Runtime>,
    /// Wait in the background for mail, then exit 2 to wake the agent
    #[arg(long)]
    wake: bool,
    /// Be the keeper of this session
    #[arg(long, hide = true)]
    keep: Option<String>,
    /// How often mail may wake the agent, or keep it working, between two prompts from its user
    #[arg(long, env = "XFER_MAX_WAKES", value_name = "N", default_value_t = 50)]
    max_wakes: u32,
    #[command(flatten)]
    checkouts: Checkouts,
}

fn any_path(text: &str) -> io::Result<PathBuf> {
    Ok(text.into())
}

pub(super) async fn run(context: Context, args: Args) -> ExitCode {
    try_run(context, args).await.unwrap_or_else(|error| {
        output::remark(&format!("{error:#}"));
        ExitCode::SUCCESS
    })
}

async fn try_run(context: Context, args: Args) -> anyhow::Result<ExitCode> {
    let Context { home, given_name, .. } = context;
    match (args.runtime, args.keep) {
        (None, _) => hook::tell_person(
            "xfer: this hook is out of date and brings no mail; run `xfer setup`.",
        )?,
        (Some(runtime), Some(session)) => {
            let (max_wakes, search) = (args.max_wakes, args.checkouts.search());
            keeper::run(Settings { home, runtime, given_name, max_wakes, search }, &session)
                .await?;
        }
        (Some(runtime), None) => match Hook::read(&home, runtime)? {
            Some(hook) if !args.wake => hook.relay().await?,
            Some(hook) if hook.wait_for_mail().await? => {
                eprintln!("{WAKE_UP}");
                return Ok(WAKE.into());
            }
            _ => {}
        },
    }
    Ok(ExitCode::SUCCESS)
}
