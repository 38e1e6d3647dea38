//! Finds the other checkouts that an agent could work in.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
    sync::Once,
};

use xfer_proto::{limits, v1::Workspace};

/// Reaches `~/src/HOST/OWNER/REPO`.
const DEPTH: usize = 4;
/// A search runs every few seconds in `listen`, and must stay cheap under a huge folder.
const ENTRIES: usize = 20_000;
const BUILD_FOLDERS: [&str; 2] = ["node_modules", "target"];

/// Where to look for them, besides the worktrees of the agent's own repository.
#[derive(Debug, Clone, Default)]
pub struct Search {
    pub folders: Vec<PathBuf>,
    /// Is told, once in a process, that a search stopped at a limit.
    pub on_limit: Option<fn(&str)>,
}

impl Search {
    /// The worktrees of the repository around `dir` first, then the nearest repositories found.
    pub(super) async fn checkouts(&self, dir: &Path) -> Vec<Workspace> {
        // With no folder to search, a thread would cost more than the work.
        if self.folders.is_empty() {
            return self.find(dir);
        }
        let (search, dir) = (self.clone(), dir.to_owned());
        tokio::task::spawn_blocking(move || search.find(&dir)).await.unwrap_or_default()
    }

    fn find(&self, dir: &Path) -> Vec<Workspace> {
        let (mut tops, mut checkouts) = (Vec::new(), Vec::new());
        let found = self.repositories().into_iter();
        let found = found.flat_map(|top| [crate::worktrees(&top), vec![top]].concat());
        for top in crate::worktrees(dir).into_iter().chain(found) {
            if tops.contains(&top) {
                continue;
            }
            if checkouts.len() == limits::CHECKOUTS {
                self.report_limit();
                break;
            }
            let mut checkout = crate::describe(&top);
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
        let mut folders: VecDeque<_> = self.folders.iter().map(|dir| (dir.clone(), 0)).collect();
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
                    self.report_limit();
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

    fn report_limit(&self) {
        static ONCE: Once = Once::new();
        let Some(report) = self.on_limit else { return };
        ONCE.call_once(|| {
            let most = limits::CHECKOUTS;
            report(&format!(
                "the search for checkouts stopped at {ENTRIES} entries or {most} checkouts"
            ));
        });
    }
}
