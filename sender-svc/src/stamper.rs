//! Decides what a handoff's stamp says.

use std::{collections::BTreeMap, path::Path, time::Duration};

use xfer_checkout::Machine;
use xfer_proto::v1::{Workspace, handoff::Origin};

/// A hung network mount costs a handoff its git facts, not its delivery.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Stamper {
    /// Set only when every caller is on this machine.
    local: Option<Machine>,
    workdir: Option<String>,
}

impl Stamper {
    pub(crate) fn new(local: Option<Machine>, workdir: Option<String>) -> Self {
        Self { local, workdir }
    }

    /// An empty cache. Use it only for handoffs that have already arrived, so that no stamp
    /// describes a checkout as it was before its handoff was sent.
    pub(crate) fn workspaces(&self) -> WorkspaceCache<'_> {
        let local = self.local.as_ref().map(|machine| (machine, machine.name()));
        WorkspaceCache { stamper: self, local, found: BTreeMap::new() }
    }

    /// The workspace of an agent, which is `--workdir` for a caller that names none.
    fn agent<'a>(&self, origin: &'a mut Option<Origin>) -> Option<&'a mut Workspace> {
        if self.workdir.is_some() && origin.is_none() {
            *origin = Some(Origin::Agent(Workspace::default()));
        }
        let Some(Origin::Agent(caller)) = origin else { return None };
        fill(&mut caller.cwd, self.workdir.as_deref().unwrap_or_default());
        Some(caller)
    }
}

/// What is on disk for one burst. Each directory's git files are read once.
pub(crate) struct WorkspaceCache<'a> {
    stamper: &'a Stamper,
    /// The machine and its host name.
    local: Option<(&'a Machine, String)>,
    found: BTreeMap<String, Option<Workspace>>,
}

impl WorkspaceCache<'_> {
    /// Fills in what a local agent left out.
    pub(crate) async fn complete(&mut self, origin: &mut Option<Origin>) {
        let (Some((machine, host)), Some(caller)) = (&self.local, self.stamper.agent(origin))
        else {
            return;
        };
        let is_here = (caller.machine.is_empty() || caller.machine.eq_ignore_ascii_case(host))
            && (caller.machine_id.is_empty() || caller.machine_id == machine.id);
        if !is_here {
            return;
        }
        if !self.found.contains_key(&caller.cwd) {
            self.found.insert(caller.cwd.clone(), look_at(caller.cwd.clone()).await);
        }
        if let Some(Some(here)) = self.found.get(&caller.cwd) {
            fill(&mut caller.machine, host);
            fill(&mut caller.machine_id, &machine.id);
            fill_git_facts(caller, here);
        }
    }
}

/// The workspace at `cwd`, if that directory exists here.
async fn look_at(cwd: String) -> Option<Workspace> {
    let reading = tokio::task::spawn_blocking(move || {
        let cwd = Path::new(&cwd);
        (cwd.is_absolute() && cwd.is_dir()).then(|| xfer_checkout::describe(cwd))
    });
    tokio::time::timeout(READ_TIMEOUT, reading)
        .await
        .unwrap_or_else(|_| Ok(Some(Workspace::default())))
        .ok()?
}

/// Adds only facts that agree with the caller's, so that the two never describe different states.
fn fill_git_facts(caller: &mut Workspace, here: &Workspace) {
    let agrees = |given: &str, found: &str| given.is_empty() || given == found;
    if !agrees(&caller.root, &here.root) {
        return;
    }
    fill(&mut caller.root, &here.root);
    fill(&mut caller.project, &here.project);
    fill(&mut caller.subdirectory, &here.subdirectory);
    if caller.repos.is_empty() {
        caller.repos.clone_from(&here.repos);
    }
    if agrees(&caller.branch, &here.branch) && agrees(&caller.commit, &here.commit) {
        fill(&mut caller.branch, &here.branch);
        fill(&mut caller.commit, &here.commit);
    }
}

fn fill(field: &mut String, value: &str) {
    if field.is_empty() {
        value.clone_into(field);
    }
}
