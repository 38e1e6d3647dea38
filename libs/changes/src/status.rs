//! What `git status` says of a checkout, sorted by what a snapshot does with it.

use std::path::PathBuf;

use crate::{
    error::Result,
    git::{self, Git},
};

#[derive(Default)]
pub(crate) struct Status {
    /// None before the first commit.
    pub(crate) head: Option<String>,
    /// None on a detached HEAD.
    pub(crate) branch: Option<String>,
    pub(crate) staged: Vec<PathBuf>,
    /// Tracked, and not as the index has them.
    pub(crate) modified: Vec<PathBuf>,
    pub(crate) deleted: Vec<PathBuf>,
    pub(crate) untracked: Vec<PathBuf>,
    /// Each is also modified or deleted.
    pub(crate) unmerged: Vec<PathBuf>,
    /// Submodules with changes, and other repositories inside this one.
    pub(crate) nested: Vec<PathBuf>,
    /// Neither a file nor a link, such as a device that a sandbox has mounted over a file.
    pub(crate) special: Vec<PathBuf>,
}

impl Status {
    pub(crate) fn read(git: &Git) -> Result<Self> {
        let output = git.bytes(&[
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ])?;
        let mut status = Self::default();
        git::fields(&output).for_each(|record| status.add(record));
        let is_special = |path: &mut PathBuf| {
            let found = git.root().join(path).symlink_metadata();
            found.is_ok_and(|found| !(found.is_file() || found.is_symlink() || found.is_dir()))
        };
        for list in [&mut status.modified, &mut status.deleted, &mut status.untracked] {
            status.special.extend(list.extract_if(.., is_special));
        }
        Ok(status)
    }

    fn add(&mut self, record: &[u8]) {
        let words = |count| record.splitn(count, |&byte| byte == b' ').collect::<Vec<_>>();
        let words = match record.first() {
            Some(b'1') => words(9),
            Some(b'u') => words(11),
            Some(b'?') => words(2),
            _ => words(3),
        };
        match words[..] {
            [b"#", b"branch.oid", commit] if commit != b"(initial)" => {
                self.head = Some(String::from_utf8_lossy(commit).into());
            }
            [b"#", b"branch.head", name] if name != b"(detached)" => {
                self.branch = Some(String::from_utf8_lossy(name).into());
            }
            [b"?", path] if path.ends_with(b"/") => self.nested.push(git::path(path)),
            [b"?", path] => self.untracked.push(git::path(path)),
            [b"1", &[in_index, on_disk], _, _, _, mode, _, _, path] => {
                if in_index != b'.' {
                    self.staged.push(git::path(path));
                }
                if on_disk != b'.' || mode == b"160000" {
                    self.add_file(mode, path);
                }
            }
            [b"u", _, _, _, _, _, mode, _, _, _, path] => {
                self.unmerged.push(git::path(path));
                self.add_file(mode, path);
            }
            _ => {}
        }
    }

    fn add_file(&mut self, mode_on_disk: &[u8], path: &[u8]) {
        let list = match mode_on_disk {
            b"000000" => &mut self.deleted,
            b"160000" => &mut self.nested,
            _ => &mut self.modified,
        };
        list.push(git::path(path));
    }

    /// The files whose bytes git does not have yet.
    pub(crate) fn unsaved(&self) -> Vec<PathBuf> {
        [&self.modified[..], &self.untracked].concat()
    }
}
