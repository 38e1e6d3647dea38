//! What a merge did, and the words for it.

use std::{fmt, path::PathBuf};

use xfer_proto::text::counted;

use crate::{commits::Commits, error::listed, transaction::RECOVERED};

/// Its `Display` says what the merge did.
#[derive(Debug)]
pub struct Merged {
    /// Those that were left with git's markers.
    pub conflicts: Vec<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) commits: Commits,
    /// The thread's work on these had been put away here.
    pub(crate) restored: Vec<PathBuf>,
    pub(crate) deleted: Vec<PathBuf>,
    /// An old sender had put the thread's work on these away, or taken it back.
    pub(crate) unclear: Vec<PathBuf>,
    pub(crate) unfiltered: Vec<PathBuf>,
    pub(crate) snapshot: String,
    pub(crate) has_recovered: bool,
}

pub(crate) fn unfiltered_warning(paths: &[PathBuf]) -> Option<String> {
    let why = "since their filter is not installed, or could be a peer's code";
    (!paths.is_empty()).then(|| format!("These are as git stores them, {why}: {}", listed(paths)))
}

impl fmt::Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_recovered {
            writeln!(f, "{RECOVERED}")?;
        }
        match self.files.len() {
            0 => write!(f, "No file needed to change.")?,
            count => {
                write!(f, "Merged {}: {}", counted(count as u64, "file"), listed(&self.files))?
            }
        }
        for (label, paths) in [
            ("Deleted", &self.deleted),
            ("The thread's work had been put away here, and is back in", &self.restored),
            (
                "Kept, though the sender's older xfer shows your work undone or put away",
                &self.unclear,
            ),
        ] {
            if !paths.is_empty() {
                write!(f, "\n{label}: {}", listed(paths))?;
            }
        }
        match &self.commits {
            Commits::NoneNew => {}
            Commits::FastForwarded(head) => write!(f, "\nHEAD moved forward to {head:.12}.")?,
            Commits::LeftOut(head) => write!(
                f,
                "\nHEAD was not moved to the sender's commits, so what they change is uncommitted \
                 here. `git log HEAD..{head:.12}` shows them."
            )?,
        }
        if !self.conflicts.is_empty() {
            write!(
                f,
                "\nConflicts to resolve: {}\nA file that is binary, or that one side deleted, has \
                 no markers: `git show {:.12}:PATH` prints the sender's.",
                listed(&self.conflicts),
                self.snapshot
            )?;
        }
        unfiltered_warning(&self.unfiltered).iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}
