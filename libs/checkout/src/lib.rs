//! Describes a working directory and the git checkout around it.
//!
//! A fact that cannot be read is left out. It is never guessed, and never an error.

mod config;
mod exchanges;
mod files;
mod head;
mod includes;
mod layout;
mod machine;
mod remote;
mod sources;
mod ssh;
#[cfg(feature = "workdir")]
mod workdir;

use std::path::{Path, PathBuf};

use xfer_proto::{limits, path, text, v1::Workspace};

#[cfg(feature = "workdir")]
pub use self::workdir::{Search, Workdir};
use self::{config::Config, layout::Checkout};
pub use self::{
    exchanges::{Exchange, exchanges},
    layout::Repository,
    machine::Machine,
};

/// The git facts of the absolute path `cwd`. Says nothing of the machine.
pub fn describe(cwd: &Path) -> Workspace {
    let mut workspace =
        Workspace { cwd: cwd.to_string_lossy().into_owned(), ..Workspace::default() };
    if let Some(checkout) = Checkout::around(cwd) {
        add_git_facts(&mut workspace, checkout);
    }
    if workspace.project.is_empty() {
        workspace.project = path::folder_name(workspace.top()).to_owned();
    }
    workspace
}

/// The tops of all work trees of the repository around `cwd`, its own among them.
pub fn worktrees(cwd: &Path) -> Vec<PathBuf> {
    let repository = Checkout::around(cwd).and_then(|checkout| checkout.repository);
    repository.map(|repository| repository.worktrees()).unwrap_or_default()
}

/// Where git keeps the work tree whose top is `root`.
pub fn repository(root: &Path) -> Option<Repository> {
    Checkout::around(root).filter(|found| found.root == found.cwd)?.repository
}

fn add_git_facts(workspace: &mut Workspace, checkout: Checkout) {
    let Checkout { mut root, cwd, repository } = checkout;
    if let Some(repository) = &repository {
        let config = Config::read(repository);
        if !repository.is_linked() {
            if let Some(elsewhere) = &config.work_tree {
                root = repository.git_dir.join(elsewhere).canonicalize().unwrap_or_default();
            }
            if config.is_bare || !root.is_absolute() || !cwd.starts_with(&root) {
                return;
            }
        }
        let head = head::read(repository, config.object_format);
        workspace.branch = fact(head.branch.as_deref(), limits::TEXT_BYTES);
        workspace.commit = head.commit.unwrap_or_default();
        workspace.repos = config.repos;
        workspace.project = fact(repository.main_name(), limits::TEXT_BYTES);
        exchanges::describe(repository, workspace);
    }
    workspace.root = fact(root.to_str(), limits::PATH_BYTES);
    let subdirectory =
        fact(cwd.strip_prefix(&root).ok().and_then(Path::to_str), limits::PATH_BYTES);
    if !workspace.root.is_empty() && workspace.relative_cwd() != subdirectory {
        workspace.subdirectory = subdirectory;
    }
}

/// Leaves out a value that the contract would refuse, rather than fail the handoff over it.
fn fact(value: Option<&str>, limit: usize) -> String {
    value.filter(|value| text::check_exact("", value, limit).is_ok()).unwrap_or_default().to_owned()
}
