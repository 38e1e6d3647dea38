//! Records a checkout's index and files as git objects, and changes neither.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::{
    checkout::{Checkout, found},
    error::{Result, shown},
    git::{self, Git},
    status::Status,
    tree::Change,
};

pub(crate) struct Snapshot {
    /// Works on a copy of the index, which holds the working files.
    pub(crate) git: Git,
    pub(crate) index_tree: String,
    pub(crate) files_tree: String,
    head: Option<String>,
}

impl Snapshot {
    /// `git` says where the objects go. The copy of the index goes in the folder `scratch`.
    pub(crate) fn take(of: &Checkout, git: &Git, status: &Status, scratch: &Path) -> Result<Self> {
        let index = scratch.join("index");
        copy_index(&of.repository.git_dir.join("index"), &index)?;
        let git = git.with_index(&index);
        // An index with conflicts makes no tree, so everything then counts as unstaged.
        let index_tree = if !status.staged.is_empty() && status.unmerged.is_empty() {
            git.write_tree()?
        } else {
            git.tree_of(status.head.as_deref())?
        };
        if !status.deleted.is_empty() {
            let remove = ["update-index", "--force-remove", "-z", "--stdin"];
            git.fed(&remove, &git::joined(&status.deleted))?;
        }
        let mut snapshot =
            Self { git, index_tree, files_tree: String::new(), head: status.head.clone() };
        snapshot.add(&status.unsaved())?;
        Ok(snapshot)
    }

    /// Takes these files as they are on disk.
    pub(crate) fn add(&mut self, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
            self.git.fed(&add, &git::joined(paths))?;
        }
        self.files_tree = self.git.write_tree()?;
        Ok(())
    }

    /// The deletions in `drift` of files that are still on disk. Only an ignore rule, or the look of
    /// a secret, keeps them out of this snapshot.
    pub(crate) fn hidden(&self, drift: &mut Vec<Change>) -> Vec<Change> {
        let root = self.git.root();
        drift.extract_if(.., |c| c.new.is_none() && is_file_below(root, &c.path)).collect()
    }

    /// The commit that travels, with `files` as its files. With HEAD's date, one state always gives
    /// one commit, and git's walks by date stay short. Naming the snapshot `before` it tells a
    /// state that has come round again from its first time.
    pub(crate) fn commit(
        &self,
        files: &str,
        began_from: Option<&str>,
        before: Option<&str>,
    ) -> Result<String> {
        let seconds = match &self.head {
            Some(head) => {
                self.git.line(&["rev-list", "-1", "--no-commit-header", "--format=%ct", head])?
            }
            None => "0".into(),
        };
        let git = (self.git.clone())
            .with_variable("GIT_AUTHOR_DATE", format!("@{seconds} +0000"))
            .with_variable("GIT_COMMITTER_DATE", format!("@{seconds} +0000"));
        let message = format!("Snapshot of {}.", shown(git.root()));
        let of_index = before.map_or("Index.".into(), |before| format!("Index, after {before}."));
        let index = git.commit_tree(&self.index_tree, self.head.as_deref(), &of_index)?;
        git.commit_tree(files, [&*index].into_iter().chain(began_from), &message)
    }
}

/// Whether `path` is a file or a link, and lies below `root` with no symbolic link on the way.
fn is_file_below(root: &Path, path: &Path) -> bool {
    let kind = |path: &Path| root.join(path).symlink_metadata().map(|found| found.file_type());
    let mut folders = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
    kind(path).is_ok_and(|kind| kind.is_file() || kind.is_symlink())
        && folders.all(|folder| kind(folder).is_ok_and(|kind| kind.is_dir()))
}

/// git trusts an entry only if it is older than the index, so the copy keeps the time.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    found(fs::remove_file(to))?;
    let Some(mut index) = found(File::open(from))? else { return Ok(()) };
    let mut copy = File::create(to)?;
    io::copy(&mut index, &mut copy)?;
    copy.set_modified(index.metadata()?.modified()?)
}
