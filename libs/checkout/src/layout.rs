//! Finds the work tree around a directory, and where its repository lives.
//!
//! `gix_discover::upwards` would open a HEAD that is a FIFO, and would pass over a submodule
//! with a broken pointer to its parent.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use xfer_proto::limits;

use super::files;

pub(super) struct Checkout {
    pub(super) root: PathBuf,
    /// With every symbolic link resolved.
    pub(super) cwd: PathBuf,
    /// None where `.git` leads nowhere, and in a Jujutsu workspace.
    pub(super) repository: Option<Repository>,
}

#[derive(Clone)]
pub struct Repository {
    /// Holds this work tree's HEAD.
    pub git_dir: PathBuf,
    /// Holds the refs and the config that all work trees share.
    pub common_dir: PathBuf,
}

impl Checkout {
    pub(super) fn around(cwd: &Path) -> Option<Self> {
        let cwd = cwd.canonicalize().ok()?;
        let device = fs::metadata(&cwd).ok()?.dev();
        for dir in cwd.ancestors() {
            // Like git, stay on one file system.
            if fs::metadata(dir).ok()?.dev() != device {
                return None;
            }
            let dot_git = dir.join(".git");
            let git_dir = match fs::metadata(&dot_git) {
                Ok(found) if !found.is_dir() => follow_pointer(dir, &dot_git),
                Ok(_) if !is_empty_shell(&dot_git) => Some(dot_git),
                Err(error) if error.kind() != ErrorKind::NotFound || dot_git.is_symlink() => None,
                // The git repository around a Jujutsu workspace is not that workspace's.
                _ if dir.join(".jj").is_dir() => None,
                // Inside a repository's own folder there is no work tree.
                _ if dir.join("HEAD").is_file() && dir.join("objects").is_dir() => return None,
                _ => continue,
            };
            return Some(Self {
                root: dir.to_owned(),
                cwd: cwd.clone(),
                repository: git_dir.and_then(Repository::at),
            });
        }
        None
    }
}

/// A stray `.git` folder with no repository in it, which git passes over.
fn is_empty_shell(dot_git: &Path) -> bool {
    ["HEAD", "objects"].iter().all(|name| matches!(dot_git.join(name).try_exists(), Ok(false)))
}

fn follow_pointer(dir: &Path, dot_git: &Path) -> Option<PathBuf> {
    let pointer = files::read(dot_git, files::LINE_BYTES).ok()?;
    dir.join(gix_discover::parse::gitdir(&pointer).ok()?).canonicalize().ok()
}

impl Repository {
    fn at(git_dir: PathBuf) -> Option<Self> {
        let common_dir = match files::follow(&git_dir, "commondir") {
            Ok(common_dir) => common_dir,
            Err(error) if error.kind() == ErrorKind::NotFound => git_dir.clone(),
            Err(_) => return None,
        };
        Some(Self { git_dir, common_dir })
    }

    pub(super) fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// For a linked worktree, the name of its main repository: `app` for `app/.git`, `app/.bare`
    /// and `app.git`.
    pub(super) fn main_name(&self) -> Option<&str> {
        let name = self.common_dir.file_name()?.to_str().filter(|_| self.is_linked())?;
        if name.starts_with('.') {
            self.common_dir.parent()?.file_name()?.to_str()
        } else {
            Some(name.strip_suffix(".git").unwrap_or(name))
        }
    }

    pub(super) fn worktrees(&self) -> Vec<PathBuf> {
        let main = Some(self.common_dir.clone()).filter(|dir| dir.ends_with(".git"));
        let entries = fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten();
        let linked = entries
            .filter_map(|entry| files::follow(&entry.ok()?.path(), "gitdir").ok())
            .take(limits::CHECKOUTS);
        main.into_iter()
            .chain(linked)
            .filter_map(|dot_git| Some(dot_git.parent()?.into()))
            .collect()
    }
}
