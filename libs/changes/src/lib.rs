//! Moves a checkout's unpushed work to another checkout. git does the packing and the merging.
//!
//! The work travels as a git pack that holds a *snapshot*: a commit whose tree is the working
//! files. Its first parent's tree is the index, and that commit's parent is HEAD. A reply's
//! snapshot has a second parent, the snapshot that its work began from.
//!
//! Every function here blocks while git runs.

mod error;
mod git;
mod incoming;
mod merge;
mod obstacles;
mod pack;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;
mod worktree;

pub use self::{
    error::Error,
    git::git_command,
    incoming::Incoming,
    merge::Merged,
    pack::{Packed, pack},
    worktree::Worktree,
};
