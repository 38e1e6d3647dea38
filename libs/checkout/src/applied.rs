//! The list of handoffs whose changes a work tree holds. It lives and dies with that work tree.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use xfer_proto::HandoffId;

use super::{
    files,
    layout::{Checkout, Repository},
};

const FILE: &str = "xfer-applied";
const FILE_BYTES: u64 = 4 << 20;

/// The changes of one handoff. No field holds white space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Applied {
    pub id: String,
    pub sender: String,
    pub snapshot: String,
}

/// What was applied to the work tree whose top is `root`, oldest first.
pub fn applied(root: &Path) -> Vec<Applied> {
    repository_at(root).map(|repository| read(&repository)).unwrap_or_default()
}

impl Applied {
    /// Adds this to the list of the work tree whose top is `root`.
    pub fn record(&self, root: &Path) -> io::Result<()> {
        let git_dir = repository_at(root).ok_or(io::ErrorKind::NotFound)?.git_dir;
        let line = format!("{} {} {}\n", self.id, self.sender, self.snapshot);
        File::options()
            .append(true)
            .create(true)
            .open(git_dir.join(FILE))?
            .write_all(line.as_bytes())
    }
}

fn repository_at(root: &Path) -> Option<Repository> {
    Checkout::around(root).filter(|found| found.root == found.cwd)?.repository
}

pub(super) fn read(repository: &Repository) -> Vec<Applied> {
    let contents = files::read(&repository.git_dir.join(FILE), FILE_BYTES).unwrap_or_default();
    let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [id, sender, snapshot] if id.parse::<HandoffId>().is_ok() => {
            Some(Applied { id: id.into(), sender: sender.into(), snapshot: snapshot.into() })
        }
        _ => None,
    };
    String::from_utf8_lossy(&contents).lines().filter_map(parse).collect()
}
