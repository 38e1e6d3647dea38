//! `xfer setup`: joins the agent runtimes on this machine to xfer, or takes it out of them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use xfer_client::Config;

use crate::{
    hub::on_demand,
    ops::context::Context,
    runtimes::{
        Runtime,
        settings::{Plan, Request, SetupRecord, text_of, user_home},
        setup,
    },
    views::{
        output,
        table::{BAD, Cell, GOOD, PENDING, Table},
    },
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The runtimes to join [default: those that are installed]
    #[arg(value_name = "RUNTIME")]
    runtimes: Vec<Runtime>,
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

fn existing_dir(dir: &str) -> anyhow::Result<String> {
    let dir = Path::new(dir).canonicalize()?;
    ensure!(dir.is_dir(), "it is not a folder");
    text_of(&dir)
}

pub(super) async fn run(context: &Context, mut args: Args) -> anyhow::Result<()> {
    let before = SetupRecord::load(&context.home)?;
    let runtimes: Vec<_> = Runtime::all()
        .filter(|runtime| match &args.runtimes[..] {
            [] => runtime.is_installed() || before.runtimes.contains_key(runtime.name()),
            named => named.contains(runtime),
        })
        .collect();
    ensure!(
        args.remove || !runtimes.is_empty(),
        "found none of claude, codex, gemini and pi; to set one up anyway, name it: \
         `xfer setup claude`"
    );
    args.allow_dir.sort();
    args.allow_dir.dedup();

    let mut request = Request { remove: args.remove, ..setup::request(&context.home)? };
    let mut record = before.clone();
    if !args.remove {
        record.program.clone_from(&request.program);
    }
    let mut outcomes = Vec::new();
    for runtime in runtimes {
        request.allowed_dirs = if args.remove {
            record.runtimes.get(runtime.name()).cloned().unwrap_or_default()
        } else {
            args.allow_dir.clone()
        };
        outcomes.push((runtime, set_up(runtime, &request, &mut record, args.dry_run)));
    }
    if !args.dry_run && record != before {
        record.save(&context.home)?;
        if record.runtimes.is_empty() || record.program != before.program {
            on_demand::stop(&context.home).await;
        }
    }

    if context.json {
        print_json(&outcomes)?;
    } else {
        print_table(&args, &outcomes)?;
        print_next_steps(context, &args, &outcomes).await?;
    }
    let failures = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), failures.join("; "));
    Ok(())
}

/// A runtime with a file that cannot be used is left wholly as it is.
fn set_up(
    runtime: Runtime,
    request: &Request,
    record: &mut SetupRecord,
    dry_run: bool,
) -> anyhow::Result<Plan> {
    let plan = runtime.plan(request)?;
    if !request.remove {
        // Before the writes, so that `--remove` can undo a run that fails part of the way.
        let dirs = record.runtimes.entry(runtime.name().to_owned()).or_default();
        dirs.extend(plan.added_dirs.iter().cloned());
    }
    if !dry_run {
        plan.changes.iter().try_for_each(|change| change.apply())?;
    }
    if request.remove {
        record.runtimes.remove(runtime.name());
    }
    Ok(plan)
}

type Outcome = (Runtime, anyhow::Result<Plan>);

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

fn print_table(args: &Args, outcomes: &[Outcome]) -> anyhow::Result<()> {
    let (mut table, home) = (Table::default(), user_home()?);
    for (runtime, outcome) in outcomes {
        let changes = outcome.as_ref().map_or(&[][..], |plan| &plan.changes);
        let verdict = match outcome {
            Err(_) => Cell::styled(BAD, "FAILED"),
            Ok(_) if changes.is_empty() => "unchanged".into(),
            Ok(_) if args.dry_run => Cell::styled(PENDING, "would change"),
            Ok(_) => Cell::styled(GOOD, if args.remove { "removed" } else { "set up" }),
        };
        let mut paths: Vec<&Path> = changes.iter().map(|change| &*change.path).collect();
        if *runtime == Runtime::Pi {
            // Its files are all xfer's own, in one folder.
            paths = paths.first().and_then(|file| file.parent()).into_iter().collect();
        }
        let short = |path: &Path| {
            path.strip_prefix(&home).map_or(path.into(), |rest| PathBuf::from("~").join(rest))
        };
        let paths: Vec<_> = paths.iter().map(|path| short(path).display().to_string()).collect();
        table.row([runtime.name().into(), verdict, paths.join(", ").into()]);
    }
    Ok(table.print()?)
}

async fn print_next_steps(
    context: &Context,
    args: &Args,
    outcomes: &[Outcome],
) -> anyhow::Result<()> {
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
        if on_demand::is_outdated(config).await {
            steps.push("stop the hub that is running, which is older than this xfer");
        }
    } else {
        output::line(&format!("\nAgents will use the hub at {}.", config.receiver))?;
    }
    if !steps.is_empty() {
        let steps = format!("Left for you:\n  - {}", steps.join("\n  - "));
        output::line(&steps).context("cannot write to standard output")?;
    }
    Ok(())
}
