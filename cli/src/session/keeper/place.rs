//! Where a session works, and which checkout is its own.

use std::path::{Path, PathBuf};

/// An agent that enters a worktree of its repository has moved. One that follows an envelope there
/// is a guest, and a task for its own checkout must not find it in its sender's.
pub(super) struct Place {
    pub(super) dir: PathBuf,
    pub(super) own_dir: PathBuf,
    start: PathBuf,
    visited: Vec<PathBuf>,
}

impl Place {
    pub(super) fn new(start: PathBuf) -> Self {
        Self { dir: start.clone(), own_dir: start.clone(), start, visited: Vec::new() }
    }

    /// An envelope has told it to edit `dir`.
    pub(super) fn sent_to(&mut self, dir: &Path) {
        if let Some(top) = Some(dir).filter(|dir| dir.is_absolute()).map(top)
            && top != self::top(&self.own_dir)
            && !self.visited.contains(&top)
        {
            self.visited.push(top);
        }
    }

    /// Returns whether it has another checkout of its own now.
    pub(super) fn enter(&mut self, dir: &Path) -> bool {
        let Some(dir) = dir.canonicalize().ok().filter(|dir| *dir != self.dir) else {
            return false;
        };
        self.dir = dir;
        let entered = top(&self.dir);
        let has_moved = entered != top(&self.own_dir)
            && (entered == top(&self.start)
                || (!self.visited.contains(&entered)
                    && xfer_checkout::worktrees(&self.start).contains(&entered)));
        if has_moved {
            self.own_dir.clone_from(&self.dir);
        }
        has_moved
    }
}

fn top(dir: &Path) -> PathBuf {
    xfer_checkout::describe(dir).top().into()
}
