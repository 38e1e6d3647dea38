//! Finds what a merge would overwrite and git does not track, such as an ignored file or what is
//! inside a submodule. git treats those as expendable.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::swap::Swap;

/// What lies in the way of the files that `swaps` add below `root`, once the deleted ones are gone.
pub(crate) fn find(root: &Path, swaps: &[Swap]) -> Vec<PathBuf> {
    let deleted = swaps.iter().filter(|swap| swap.old.is_some() && swap.change.new.is_none());
    // Files are told apart by inode, since the file system may ignore case.
    let deleted = deleted.filter_map(|swap| root.join(&swap.change.path).symlink_metadata().ok());
    let deleted = DeletedFiles(deleted.map(|file| identity(&file)).collect());
    let added = swaps.iter().filter(|swap| swap.old.is_none() && swap.change.new.is_some());
    let mut found: Vec<_> =
        added.filter_map(|swap| deleted.obstacle(root, &swap.change.path)).collect();
    found.dedup();
    found
}

/// Whether `folder` holds nothing but folders.
pub(crate) fn is_hollow(folder: &Path) -> bool {
    DeletedFiles(HashSet::new()).clears(folder)
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

struct DeletedFiles(HashSet<(u64, u64)>);

impl DeletedFiles {
    fn obstacle(&self, root: &Path, added: &Path) -> Option<PathBuf> {
        let mut path = PathBuf::new();
        for part in added {
            path.push(part);
            let on_disk = root.join(&path);
            if path == added || !on_disk.symlink_metadata().ok()?.is_dir() {
                return (!self.clears(&on_disk)).then_some(path);
            }
            // Another repository's files are not this one's to add to.
            if on_disk.join(".git").exists() {
                return Some(path);
            }
        }
        None
    }

    /// Whether no file will be left at or below `path`.
    fn clears(&self, path: &Path) -> bool {
        match path.symlink_metadata() {
            Err(_) => true,
            Ok(found) if found.is_dir() => fs::read_dir(path).is_ok_and(|mut entries| {
                entries.all(|entry| entry.is_ok_and(|entry| self.clears(&entry.path())))
            }),
            Ok(found) => self.0.contains(&identity(&found)),
        }
    }
}
