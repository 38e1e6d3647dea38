//! Why changes could not be packed or applied.

use std::{
    io,
    path::{Path, PathBuf},
};

use xfer_proto::text;

/// More names than this hide the message around them.
const LISTED: usize = 20;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run git: {0}")]
    NoGit(io::Error),
    #[error("changes need git 2.38 or later, and this is {0}")]
    OldGit(String),
    #[error("`git {command}` failed: {stderr}")]
    Git { command: String, stderr: String },
    #[error(
        "the changes are over the limit of {limit}. Push the commits, and ignore or remove large \
         files{}",
        largest.as_ref().map(|path| format!("; the largest is {}", shown(path))).unwrap_or_default()
    )]
    TooLarge { limit: String, largest: Option<PathBuf> },
    #[error(
        "{} lacks commit {commit}, which the changes build on. Run `git fetch --all` there, and \
         apply them again{}",
        shown(checkout),
        other_remotes.iter().map(|repo| format!("; or it may be in the sender's remote {repo}")).collect::<String>()
    )]
    MissingBase { checkout: PathBuf, commit: String, other_remotes: Vec<String> },
    #[error(
        "nothing was changed, since these conflict with edits here: {}. Without --here, the \
         changes go to a new worktree",
        listed(.0)
    )]
    Conflict(Vec<PathBuf>),
    #[error(
        "nothing was changed, since that would overwrite what git does not track here: {}. Move \
         it away, and apply again",
        listed(.0)
    )]
    InTheWay(Vec<PathBuf>),
    #[error("nothing was changed, since this checkout has unresolved conflicts: {}", listed(.0))]
    Unresolved(Vec<PathBuf>),
    #[error("cannot make the worktree {}: {cause}. --here needs none", shown(path))]
    NoWorktree { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A path on one harmless line. It may come from a peer.
pub(crate) fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(text::is_disruptive, "?")
}

pub(crate) fn listed(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().take(LISTED).map(|path| shown(path)).collect();
    match paths.len() - names.len() {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names.join(", ")),
    }
}
