//! Finds the other checkouts that an agent could work in.

use std::{
    collections::VecDeque,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Once,
};

use xfer_proto::{limits, v1::Workspace};

use crate::views::output;

/// Reaches `~/src/HOST/OWNER/REPO`.
const DEPTH: usize = 4;
/// A search runs every few seconds in `listen`, and must stay cheap under a huge folder.
const ENTRIES: usize = 20_000;
const BUILD_FOLDERS: [&str; 2] = ["node_modules", "target"];

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Search {
    /// Also offer the repositories under DIR, up to 4 folders deep. May be repeated
    #[arg(long, env = "XFER_CHECKOUTS", value_name = "DIR", value_delimiter = ':', value_parser = existing_dir)]
    checkouts: Vec<PathBuf>,
}

fn existing_dir(text: &str) -> std::io::Result<PathBuf> {
    fs::read_dir(text).and_then(|_| fs::canonicalize(text))
}

impl Search {
    /// The variable that gives a child process the same search.
    pub(crate) fn variable(&self) -> Option<(&'static str, OsString)> {
        let folders = env::join_paths(&self.checkouts).ok().filter(|folders| !folders.is_empty());
        Some(("XFER_CHECKOUTS", folders?))
    }

    /// The worktrees of the repository around `dir` first, then the nearest repositories found.
    pub(super) async fn checkouts(&self, dir: &Path) -> Vec<Workspace> {
        // With no folder to search, a thread would cost more than the work.
        if self.checkouts.is_empty() {
            return self.find(dir);
        }
        let (search, dir) = (self.clone(), dir.to_owned());
        tokio::task::spawn_blocking(move || search.find(&dir)).await.unwrap_or_default()
    }

    fn find(&self, dir: &Path) -> Vec<Workspace> {
        let (mut tops, mut checkouts) = (Vec::new(), Vec::new());
        let found = self.repositories().into_iter();
        let found = found.flat_map(|top| [xfer_checkout::worktrees(&top), vec![top]].concat());
        for top in xfer_checkout::worktrees(dir).into_iter().chain(found) {
            if tops.contains(&top) {
                continue;
            }
            if checkouts.len() == limits::CHECKOUTS {
                warn_of_limit();
                break;
            }
            let mut checkout = xfer_checkout::describe(&top);
            // Only a remote can match a sender's repository.
            if !checkout.repos.is_empty()
                && checkout.root == checkout.cwd
                && checkout.check().is_ok()
            {
                checkouts.push(checkout);
            }
            tops.push(top);
        }
        checkouts.sort_by(|a, b| a.root.cmp(&b.root));
        checkouts
    }

    fn repositories(&self) -> Vec<PathBuf> {
        let mut folders: VecDeque<_> = self.checkouts.iter().map(|dir| (dir.clone(), 0)).collect();
        let (mut found, mut entries) = (Vec::new(), 0);
        while let Some((folder, depth)) = folders.pop_front() {
            let is_repository = folder.join(".git").exists();
            if is_repository {
                found.extend(folder.canonicalize());
            }
            // A linked folder may be a repository, but is not searched: links can form circles.
            if depth == DEPTH || (depth > 0 && (is_repository || folder.is_symlink())) {
                continue;
            }
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if entries == ENTRIES {
                    warn_of_limit();
                    break;
                }
                entries += 1;
                let name = entry.file_name();
                let is_skipped = name.as_encoded_bytes().starts_with(b".")
                    || BUILD_FOLDERS.iter().any(|build| name == *build);
                if !is_skipped && entry.file_type().is_ok_and(|kind| !kind.is_file()) {
                    folders.push_back((entry.path(), depth + 1));
                }
            }
        }
        found
    }
}

fn warn_of_limit() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        output::remark(&format!(
            "the search for checkouts stopped at {ENTRIES} entries or {} checkouts; give \
             --checkouts a narrower folder",
            limits::CHECKOUTS
        ));
    });
}
