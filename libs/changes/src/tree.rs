//! Compares, edits and merges git's trees, with no file on disk involved.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    git::{self, Git},
};

/// What a tree or the index has at one path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) mode: String,
    pub(crate) object: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    #[serde(with = "any_path")]
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

/// The result of a merge. Where there are conflicts, the tree has git's markers.
pub(crate) struct Merge {
    pub(crate) tree: String,
    pub(crate) conflicts: Vec<PathBuf>,
}

impl Entry {
    pub(crate) fn parse(mode: &[u8], object: &[u8]) -> Option<Self> {
        let [mode, object] = [mode, object].map(|word| String::from_utf8_lossy(word).into_owned());
        (mode != "000000").then_some(Self { mode, object })
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

impl Change {
    pub(crate) fn reversed(&self) -> Self {
        Self { path: self.path.clone(), old: self.new.clone(), new: self.old.clone() }
    }

    /// The same change, for the files on disk. A submodule is only an entry of the index.
    pub(crate) fn of_files(&self) -> Option<Self> {
        let [old, new] = [&self.old, &self.new].map(|e| e.clone().filter(|e| !e.is_submodule()));
        (old != new).then(|| Self { path: self.path.clone(), old, new })
    }
}

pub(crate) fn paths<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<PathBuf> {
    changes.into_iter().map(|change| change.path.clone()).collect()
}

/// The input for `update-index -z --index-info` that makes the changes.
pub(crate) fn index_info<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<u8> {
    let (mut removed, mut set) = (Vec::new(), Vec::new());
    for Change { path, old, new } in changes {
        let (list, entry) = match (old, new) {
            (_, Some(new)) => (&mut set, format!("{} {}\t", new.mode, new.object)),
            (Some(old), None) => (&mut removed, format!("0 {}\t", old.object)),
            (None, None) => continue,
        };
        list.extend([entry.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    [removed, set].concat()
}

impl Git {
    /// The tree of `commit`, or the empty tree where there is no commit yet.
    pub(crate) fn tree_of(&self, commit: Option<&str>) -> Result<String> {
        commit.map_or_else(|| self.line(&["mktree"]), |commit| Ok(format!("{commit}^{{tree}}")))
    }

    pub(crate) fn diff(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let output =
            self.bytes(&["diff-tree", "-r", "-z", "--ignore-submodules=none", from, to])?;
        let fields: Vec<_> = git::fields(&output).collect();
        let changes = fields.as_chunks().0.iter().filter_map(|[record, path]| {
            let words: Vec<_> = record[1..].split(|&byte| byte == b' ').collect();
            let [old_mode, new_mode, old, new, _] = words[..] else { return None };
            let (old, new) = (Entry::parse(old_mode, old), Entry::parse(new_mode, new));
            Some(Change { path: git::path(path), old, new })
        });
        Ok(changes.collect())
    }

    /// Works on the index in `file`, which need not exist, in place of the checkout's own.
    pub(crate) fn with_index(&self, file: &Path) -> Self {
        (self.clone().with_variable("GIT_INDEX_FILE", file))
            .with_setting("core.splitIndex=false")
            .with_setting("index.skipHash=true")
    }

    pub(crate) fn set_entries<'a>(&self, to: impl IntoIterator<Item = &'a Change>) -> Result<()> {
        self.fed(&["update-index", "-z", "--index-info"], &index_info(to)).map(drop)
    }

    /// The tree of the index. A partial clone would otherwise fetch every file that it names.
    pub(crate) fn write_tree(&self) -> Result<String> {
        self.line(&["write-tree", "--missing-ok"])
    }

    /// `tree` with `changes` made to it.
    pub(crate) fn edited(&self, tree: &str, changes: &[Change], scratch: &Path) -> Result<String> {
        let index = scratch.join("edited");
        let git = self.with_index(&index).with_setting("core.sparseCheckout=false");
        git.bytes(&["read-tree", tree])?;
        git.set_entries(changes)?;
        let edited = git.write_tree()?;
        fs::remove_file(index)?;
        Ok(edited)
    }

    /// A commit that no branch has.
    pub(crate) fn commit_tree<'a>(
        &self,
        tree: &str,
        parents: impl IntoIterator<Item = &'a str>,
        message: &str,
    ) -> Result<String> {
        let mut command = self.command(&["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        command.args(parents.into_iter().flat_map(|parent| ["-p", parent]));
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "xfer");
            command.env(format!("GIT_{role}_EMAIL"), "xfer@localhost");
        }
        Ok(String::from_utf8_lossy(&git::run("commit-tree", &mut command)?).trim_end().into())
    }

    /// None where the two have no history in common.
    pub(crate) fn merge_base(&self, a: &str, b: &str) -> Result<Option<String>> {
        let output = self.command(&["merge-base", a, b]).output()?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&git::checked("merge-base", output)?).trim_end().into()))
    }

    /// Merges two commits.
    pub(crate) fn merge(&self, ours: &str, theirs: &str) -> Result<Merge> {
        // A folder that the peer renamed must not take this checkout's new files with it.
        let git = self.clone().with_setting("merge.directoryRenames=false");
        let options = ["-z", "--name-only", "--no-messages", "--allow-unrelated-histories"];
        let mut merge = git.command(&["merge-tree", "--write-tree"]);
        let output = merge.args(options).args([ours, theirs]).output()?;
        let has_conflicts = output.status.code() == Some(1) && !output.stdout.is_empty();
        let output =
            if has_conflicts { output.stdout } else { git::checked("merge-tree", output)? };
        let mut fields = git::fields(&output);
        let tree = String::from_utf8_lossy(fields.next().unwrap_or_default()).into();
        Ok(Merge { tree, conflicts: fields.map(git::path).collect() })
    }

    /// Merges two trees that both came from `base`.
    pub(crate) fn merge_trees(&self, base: &str, ours: &str, theirs: &str) -> Result<Merge> {
        let base = self.commit_tree(base, [], "Base")?;
        let ours = self.commit_tree(ours, [&*base], "Ours")?;
        self.merge(&ours, &self.commit_tree(theirs, [&*base], "Theirs")?)
    }
}

/// serde's own form of a path must be UTF-8, and a file's name need not be.
pub(crate) mod any_path {
    use std::{
        ffi::OsString,
        path::{Path, PathBuf},
    };

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(Into::into)
    }
}
