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
    #[error("the changes are refused, since they hold more than {0}")]
    Expands(String),
    #[error("the changes are refused, since they hold {0}, which is a folder of xfer's own")]
    OwnFolder(String),
    #[error(
        "{} lacks {what}. Run `{fetch}`, and apply again{}",
        shown(checkout),
        other_remotes.iter().map(|repo| format!("; or it may be in the sender's remote {repo}")).collect::<String>()
    )]
    MissingHistory { checkout: PathBuf, what: String, fetch: String, other_remotes: Vec<String> },
    #[error(
        "{} is a checkout of {ours}, and the changes are for {theirs}, whose history it lacks. \
         Apply them in a checkout of that repository",
        shown(checkout)
    )]
    OtherRepository { checkout: PathBuf, ours: String, theirs: String },
    #[error(
        "nothing was changed, since these conflict with edits in {}: {}. Apply again with \
         --conflicts (the tool's `conflicts`) to merge the rest, and leave git's markers in these",
        shown(checkout),
        listed(paths)
    )]
    Conflict { checkout: PathBuf, paths: Vec<PathBuf> },
    #[error(
        "nothing was changed, since this thread's work is on {left}, at commit {commit:.12}, and \
         this checkout is now on {now}, which lacks that commit. Switch back, and apply again"
    )]
    OtherBranch { left: String, commit: String, now: String },
    #[error(
        "this thread's work on these files was put away, in a stash or on another branch, and \
         they were then edited again: {}. Bring that work back, as with `git stash pop`, or give \
         it up, as with `git stash drop`. Nothing was changed",
        listed(.0)
    )]
    PutAway(Vec<PathBuf>),
    #[error(
        "nothing was changed, since these keep being saved, or have edits that git is told not to \
         see: {}",
        listed(.0)
    )]
    Changing(Vec<PathBuf>),
    #[error("nothing was changed, since {} shares no history with the sender's checkout", shown(.0))]
    Unrelated(PathBuf),
    #[error("no merge was made in this checkout, or the last one is undone already")]
    NothingToUndo,
    #[error("nothing was undone, since the last merge here was of {0}")]
    OtherMerge(String),
    #[error("nothing was undone, since {0} after the merge")]
    ChangedSinceMerge(String),
    #[error("nothing was changed: {0}")]
    RolledBack(Box<Self>),
    #[error(
        "a merge here was cut short, and could not be taken back: {0}. Mend that, and the next \
         `xfer apply --here` takes it back"
    )]
    Unfinished(Box<Self>),
    #[error("{} is not the top of a git checkout", shown(.0))]
    NoCheckout(PathBuf),
    #[error(
        "cannot write to {}: {cause}. If a sandbox forbids that, use the xfer tool in place of \
         the command",
        shown(path)
    )]
    ReadOnly { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}", shown(path))]
    Damaged { path: PathBuf, cause: serde_json::Error },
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
