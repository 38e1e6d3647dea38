//! `xfer setup`: joins the agent runtimes on this machine to xfer, or takes it out of them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use xfer_client::Config;

use super::Context;
use crate::{
    ops::setup::{self, Options, Outcome},
    runtimes::{self, Runtime, text_of, user_home},
    views::{
        output,
        table::{BAD, Cell, GOOD, PENDING, Table},
    },
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The runtimes to join [default: those that are installed]
    #[arg(value_name = "RUNTIME", value_parser = runtime_parser())]
    runtimes: Vec<&'static dyn Runtime>,
    /// Name the files that would change, and change none
    #[arg(long)]
    dry_run: bool,
    /// Take out what setup put in. Mail is kept
    #[arg(long)]
    remove: bool,
    /// Let agents edit under DIR, so that they can work in each other's checkouts. May be repeated
    #[arg(long, value_name = "DIR", conflicts_with = "remove", value_parser = existing_dir)]
    allow_dir: Vec<String>,
}

pub(super) fn runtime_parser() -> impl TypedValueParser<Value = &'static dyn Runtime> {
    PossibleValuesParser::new(runtimes::ALL.iter().map(|runtime| runtime.name()))
        .try_map(|name| runtimes::named(&name).context("there is no such runtime"))
}

fn existing_dir(dir: &str) -> anyhow::Result<String> {
    let dir = Path::new(dir).canonicalize()?;
    ensure!(dir.is_dir(), "it is not a folder");
    text_of(&dir)
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let Args { runtimes, dry_run, remove, allow_dir: mut allowed_dirs } = args;
    allowed_dirs.sort();
    allowed_dirs.dedup();
    let args = Options { runtimes, allowed_dirs, remove, dry_run };
    let outcomes = setup::run(&context.home, &args).await?;
    if context.json {
        print_json(&outcomes)?;
    } else {
        print_table(&args, &outcomes)?;
        print_next_steps(context, &args, &outcomes)?;
    }
    let failures = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), failures.join("; "));
    Ok(())
}

fn print_json(outcomes: &[Outcome]) -> anyhow::Result<()> {
    for (runtime, outcome) in outcomes {
        let plan = outcome.as_ref().ok();
        let changes = plan.iter().flat_map(|plan| &plan.changes);
        let line = serde_json::json!({
            "runtime": runtime.name(),
            "ok": plan.is_some(),
            "files": changes.map(|change| change.path.to_string_lossy()).collect::<Vec<_>>(),
            "leftToDo": plan.and_then(|plan| plan.left_to_do),
        });
        output::line(&line.to_string())?;
    }
    Ok(())
}

fn print_table(args: &Options, outcomes: &[Outcome]) -> anyhow::Result<()> {
    let (mut table, home) = (Table::default(), user_home()?);
    for (runtime, outcome) in outcomes {
        let changes = outcome.as_ref().map_or(&[][..], |plan| &plan.changes);
        let verdict = match outcome {
            Err(_) => Cell::styled(BAD, "FAILED"),
            Ok(_) if changes.is_empty() => "unchanged".into(),
            Ok(_) if args.dry_run => Cell::styled(PENDING, "would change"),
            Ok(_) => Cell::styled(GOOD, if args.remove { "removed" } else { "set up" }),
        };
        let paths: Vec<&Path> =
            match outcome.as_ref().ok().and_then(|plan| plan.own_folder.as_ref()) {
                Some(folder) if !changes.is_empty() => vec![folder],
                _ => changes.iter().map(|change| &*change.path).collect(),
            };
        let short = |path: &Path| {
            path.strip_prefix(&home).map_or(path.into(), |rest| PathBuf::from("~").join(rest))
        };
        let paths: Vec<_> = paths.iter().map(|path| short(path).display().to_string()).collect();
        table.row([runtime.name().into(), verdict, paths.join(", ").into()]);
    }
    Ok(table.print()?)
}

fn print_next_steps(context: &Context, args: &Options, outcomes: &[Outcome]) -> anyhow::Result<()> {
    let plans: Vec<_> = outcomes.iter().filter_map(|(_, plan)| plan.as_ref().ok()).collect();
    if args.dry_run || args.remove || plans.is_empty() {
        return Ok(());
    }
    let mut steps: Vec<_> = plans.iter().filter_map(|plan| plan.left_to_do).collect();
    if plans.iter().any(|plan| !plan.changes.is_empty()) {
        steps.push("restart any agent that is running");
    }
    let config = Config::load(&context.home)?;
    if config.is_local_hub() {
        output::line("\nThe hub starts when an agent needs it.")?;
    } else {
        output::line(&format!("\nAgents will use the hub at {}.", config.receiver))?;
    }
    if !steps.is_empty() {
        let steps = format!("Left for you:\n  - {}", steps.join("\n  - "));
        output::line(&steps).context("cannot write to standard output")?;
    }
    Ok(())
}
