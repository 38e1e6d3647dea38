//! Records a checkout's index and files as git objects, and changes neither.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
};

use crate::{
    error::{Result, shown},
    git::{self, Git},
    status::Status,
};

pub(crate) struct Snapshot {
    /// Works on a copy of the index, which holds the working files.
    pub(crate) git: Git,
    pub(crate) head: Option<String>,
    pub(crate) index_tree: String,
}

impl Snapshot {
    /// Keeps the copy of the index in the folder `scratch`.
    pub(crate) fn take(git: &Git, status: &Status, scratch: &Path) -> Result<Self> {
        let index = scratch.join("index");
        copy_index(&git.path("index")?, &index)?;
        // With HEAD's date, one state always gives one commit, and git's walks by date stay short.
        let seconds = match &status.head {
            Some(head) => {
                git.line(&["rev-list", "-1", "--no-commit-header", "--format=%ct", head])?
            }
            None => "0".into(),
        };
        let git = git
            .clone()
            .with_variable("GIT_INDEX_FILE", index)
            .with_setting("core.splitIndex=false")
            .with_setting("index.skipHash=true")
            .with_variable("GIT_AUTHOR_NAME", "xfer")
            .with_variable("GIT_AUTHOR_EMAIL", "xfer@localhost")
            .with_variable("GIT_AUTHOR_DATE", format!("@{seconds} +0000"))
            .with_variable("GIT_COMMITTER_NAME", "xfer")
            .with_variable("GIT_COMMITTER_EMAIL", "xfer@localhost")
            .with_variable("GIT_COMMITTER_DATE", format!("@{seconds} +0000"));

        // An index with conflicts makes no tree, so everything then counts as unstaged.
        let index_tree = match &status.head {
            _ if !status.staged.is_empty() && status.unmerged.is_empty() => {
                git.line(&["write-tree"])?
            }
            Some(head) => format!("{head}^{{tree}}"),
            None => git.empty_tree()?,
        };
        for (paths, how) in [(&status.deleted, "--force-remove"), (&status.unsaved(), "--add")] {
            if !paths.is_empty() {
                git.fed(&["update-index", how, "--replace", "-z", "--stdin"], &git::joined(paths))?;
            }
        }
        Ok(Self { git, head: status.head.clone(), index_tree })
    }

    pub(crate) fn files_tree(&self) -> Result<String> {
        self.git.line(&["write-tree"])
    }

    /// As [`Self::files_tree`], but a file of `earlier` that is still on disk stays as it was there.
    /// Only an ignore rule hides it here, and its owner must not see it as deleted.
    pub(crate) fn files_tree_since(&self, earlier: &str) -> Result<String> {
        let tree = self.files_tree()?;
        let gone = self.git.bytes(&["diff-tree", "-r", "-z", "--diff-filter=D", earlier, &tree])?;
        let mut kept = Vec::new();
        for [record, name] in git::fields(&gone).collect::<Vec<_>>().as_chunks().0 {
            let words: Vec<_> = record[1..].split(|&byte| byte == b' ').collect();
            if let [mode, _, object, ..] = words[..]
                && is_file_below(self.git.root(), &git::path(name))
            {
                kept.extend([mode, b" ", object, b"\t", name, b"\0"].concat());
            }
        }
        if kept.is_empty() {
            return Ok(tree);
        }
        self.git.fed(&["update-index", "-z", "--index-info"], &kept)?;
        self.files_tree()
    }

    /// A commit that no branch has. Its message names this checkout.
    pub(crate) fn commit(&self, tree: &str, parents: &[Option<&str>]) -> Result<String> {
        let message = message(self.git.root());
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", &message, tree];
        args.extend(parents.iter().flatten().flat_map(|parent| ["-p", parent]));
        self.git.line(&args)
    }
}

/// Whether the commit `snapshot` was taken in the checkout that `git` works in.
pub(crate) fn was_taken_in(git: &Git, snapshot: &str) -> Result<bool> {
    let said = git.line(&["rev-list", "-1", "--no-commit-header", "--format=%B", snapshot])?;
    Ok(said == message(git.root()))
}

fn message(root: &Path) -> String {
    format!("Snapshot of {}.", shown(root))
}

/// Whether `path` is no folder, and lies below `root` with no symbolic link on the way.
fn is_file_below(root: &Path, path: &Path) -> bool {
    let is_dir = |path: &Path| root.join(path).symlink_metadata().map(|found| found.is_dir()).ok();
    let mut folders = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
    is_dir(path) == Some(false) && folders.all(|folder| is_dir(folder) == Some(true))
}

/// git trusts an entry only if it is older than the index, so the copy keeps the time.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let modified = match fs::metadata(from) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        found => found?.modified()?,
    };
    let mut copy = File::create(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_modified(modified)
}
