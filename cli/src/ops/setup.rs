//! Joins agent runtimes to xfer, takes it out of them, and checks their settings.

use std::{env, process::Stdio, time::Duration};

use anyhow::{bail, ensure};
use svc_base::Home;
use tokio::{process::Command, time::timeout};

use crate::{
    hub,
    runtimes::{self, Plan, Request, Runtime, SetupRecord, text_of},
};

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Options {
    /// Empty for those that are installed.
    pub(crate) runtimes: Vec<&'static dyn Runtime>,
    pub(crate) allowed_dirs: Vec<String>,
    pub(crate) remove: bool,
    pub(crate) dry_run: bool,
}

/// What was changed for one runtime. One with a file that cannot be used is left wholly as it is.
pub(crate) type Outcome = (&'static dyn Runtime, anyhow::Result<Plan>);

pub(crate) async fn run(home: &Home, options: &Options) -> anyhow::Result<Vec<Outcome>> {
    let before = SetupRecord::load(home)?;
    let mut chosen = runtimes::ALL.to_vec();
    chosen.retain(|runtime| match &options.runtimes[..] {
        [] => is_installed(*runtime) || before.runtimes.contains_key(runtime.name()),
        named => named.iter().any(|named| named.name() == runtime.name()),
    });
    let names: Vec<_> = runtimes::ALL.iter().map(|runtime| runtime.name()).collect();
    ensure!(
        options.remove || !chosen.is_empty(),
        "found none of {}; to set one up anyway, name it: `xfer setup {}`",
        names.join(", "),
        names[0]
    );

    let mut request = Request { remove: options.remove, ..request(home)? };
    let mut record = before.clone();
    if !options.remove {
        record.program.clone_from(&request.program);
        request.allowed_dirs.clone_from(&options.allowed_dirs);
    }
    let mut outcomes = Vec::new();
    for runtime in chosen {
        if options.remove {
            request.allowed_dirs = record.runtimes.get(runtime.name()).cloned().unwrap_or_default();
        }
        outcomes.push((runtime, set_up(runtime, &request, &mut record, options.dry_run).await));
    }
    if !options.dry_run && record != before {
        record.save(home)?;
        if record.runtimes.is_empty() || record.program != before.program {
            hub::stop(home).await;
        }
    }
    Ok(outcomes)
}

async fn set_up(
    runtime: &dyn Runtime,
    request: &Request,
    record: &mut SetupRecord,
    dry_run: bool,
) -> anyhow::Result<Plan> {
    let plan = plan(runtime, request).await?;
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

/// An editor may bring a runtime that is not on `PATH`, but it still has its folder.
pub(crate) fn is_installed(runtime: &dyn Runtime) -> bool {
    which::which(runtime.name()).is_ok() || runtime.folder().is_ok_and(|folder| folder.is_dir())
}

/// Fails, with the cure, unless the settings of `runtime` are as this program would make them.
pub(crate) async fn check(home: &Home, runtime: &dyn Runtime) -> anyhow::Result<()> {
    let (plan, name) = (plan(runtime, &request(home)?).await?, runtime.name());
    if let Some(change) = plan.changes.first() {
        bail!("{} is out of date; run `xfer setup {name}`", change.path.display());
    }
    plan.left_to_do.map_or(Ok(()), |step| bail!("{name} gets no mail yet: {step}"))
}

/// Holds only the changes that are needed.
async fn plan(runtime: &dyn Runtime, request: &Request) -> anyhow::Result<Plan> {
    if let Some(least) = runtime.least_version().filter(|_| !request.remove)
        && let Some(found) = version(runtime).await.filter(|found| *found < least)
    {
        let [least, found] = [least, found].map(|it| it.map(|number| number.to_string()).join("."));
        bail!(
            "{name} {found} cannot use xfer's settings, and may ignore yours with them; upgrade it \
             to {least} or later, or run `xfer setup --remove {name}` if it is set up",
            name = runtime.name()
        );
    }
    let mut plan = runtime.plan(request)?;
    plan.changes.retain(|change| change.is_needed());
    Ok(plan)
}

/// None where its program is not on `PATH`, or does not say.
async fn version(runtime: &dyn Runtime) -> Option<[u32; 3]> {
    let mut program = Command::new(runtime.name());
    let output = program.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
    let said = String::from_utf8(timeout(VERSION_TIMEOUT, output).await.ok()?.ok()?.stdout).ok()?;
    let numbers = said.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok());
    numbers.take(3).collect::<Vec<_>>().try_into().ok()
}

/// A request to put this very program in, with no folders allowed.
fn request(home: &Home) -> anyhow::Result<Request> {
    let running = env::current_exe()?.canonicalize()?;
    // The name on PATH is often a link that outlives an upgrade, which its target does not.
    let on_path = which::which("xfer").ok().filter(|link| link.is_absolute());
    let on_path = on_path.filter(|link| link.canonicalize().is_ok_and(|file| file == running));
    Ok(Request {
        remove: false,
        program: text_of(&on_path.unwrap_or(running))?,
        documents: text_of(&home.documents())?,
        allowed_dirs: Vec::new(),
    })
}
