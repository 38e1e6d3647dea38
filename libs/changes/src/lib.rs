//! Moves a checkout's unpushed work to another checkout, over any number of rounds. git does the
//! packing and the merging.
//!
//! The work travels as a git pack that holds a *snapshot*: a commit whose tree is the working
//! files. Its first parent's tree is the index, and that commit's parent is HEAD.
//!
//! A checkout *holds* each snapshot of a thread that it has sent, or merged and not undone. A
//! handoff names those that its checkout held. The base of a merge is the newest snapshot that
//! both checkouts hold or, without one, their common history.
//!
//! Every function here blocks while git runs.

mod checkout;
mod checkpoint;
mod commits;
mod error;
mod expansion;
mod git;
mod held;
mod incoming;
mod left_out;
mod listing;
mod maker;
mod merge;
mod merged;
mod objects;
mod obstacles;
mod pack;
mod pack_file;
mod prune;
mod put_away;
mod rounds;
mod snapshot;
mod status;
mod swap;
#[cfg(test)]
mod tests;
mod transaction;
mod tree;
mod undo;
mod worktree;

pub use self::{
    error::Error,
    git::git_command,
    held::Thread,
    incoming::Incoming,
    merge::OnConflict,
    merged::Merged,
    pack::{Packed, pack},
    prune::Unsent,
    transaction::is_changing_files,
    undo::{Undone, undo},
    worktree::{Worktree, Worktrees},
};
