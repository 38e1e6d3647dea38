//! Puts one staged file in place of a checkout's own, in a way that can always be taken back.
//!
//! Nothing here writes to a file. A file is only ever moved, so the old one keeps its bytes, and
//! going back needs no room on the disk.

use std::{
    fs::{self, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, RenameFlags, renameat_with},
    io::Errno,
};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::{
    checkout::found,
    error::{Error, Result},
    obstacles,
    tree::Change,
};

/// Changes whenever a file is saved, and not when it is moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Swap {
    pub(crate) change: Change,
    /// The checkout's file, as it was when its contents were checked.
    pub(crate) old: Option<Version>,
    /// The staged file.
    pub(crate) new: Option<Version>,
    /// How many of the folders that lead to the path were there before.
    pub(crate) old_folders: usize,
}

/// Where the files of one swap are.
pub(crate) struct Places {
    root: PathBuf,
    live: PathBuf,
    /// The new file waits here. After an exchange, the old one is here.
    pub(crate) staged: PathBuf,
    /// What was moved out of the way with no exchange.
    aside: PathBuf,
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), modified: (file.mtime(), file.mtime_nsec()) }
    }

    /// None where there is nothing, or a folder.
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(found(path.symlink_metadata())?.filter(|file| !file.is_dir()).map(|f| Self::of(&f)))
    }

    /// Behind a link lies another file, which is not this path's.
    fn below(root: &Path, path: &Path) -> io::Result<Option<Self>> {
        let is_reached = real_folders(root, path) == folders(path).len();
        if is_reached { Self::at(&root.join(path)) } else { Ok(None) }
    }
}

impl Places {
    /// For the swap with this `number`, whose files wait in the folder `stage`.
    pub(crate) fn new(root: &Path, stage: &Path, number: usize, path: &Path) -> Self {
        Self {
            root: root.into(),
            live: root.join(path),
            staged: stage.join("new").join(path),
            aside: stage.join("old").join(number.to_string()),
        }
    }
}

impl Swap {
    /// Notes the checkout's file as it is now.
    pub(crate) fn plan(root: &Path, change: Change) -> io::Result<Self> {
        let old_folders = real_folders(root, &change.path);
        let old = Version::below(root, &change.path)?;
        Ok(Self { old: old.filter(|_| change.old.is_some()), new: None, old_folders, change })
    }

    /// Gives the staged file the old one's owner and permissions, but for who may run it.
    pub(crate) fn inherit(&self, at: &Places) -> io::Result<()> {
        if self.old.is_none() || self.change.new.is_none() {
            return Ok(());
        }
        let Some(old) = found(at.live.symlink_metadata())? else { return Ok(()) };
        let new = at.staged.symlink_metadata()?;
        if !old.is_file() || !new.is_file() {
            return Ok(());
        }
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            // Only root may give a file away. For anyone else it becomes theirs, as with git.
            drop(lchown(&at.staged, Some(old.uid()), Some(old.gid())));
        }
        let [was, is] = [&self.change.old, &self.change.new].map(|e| e.as_ref().map(|e| &*e.mode));
        let mode = match is {
            _ if is == was => old.mode(),
            Some("100755") => old.mode() | (old.mode() & 0o444) >> 2,
            _ => old.mode() & !0o111,
        };
        fs::set_permissions(&at.staged, Permissions::from_mode(mode & 0o777))
    }

    pub(crate) fn make(&self, at: &Places) -> Result<()> {
        if self.old.is_some() && self.new.is_some() {
            match renameat_with(CWD, &at.staged, CWD, &at.live, RenameFlags::EXCHANGE) {
                // Network and shared file systems cannot exchange.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                Err(Errno::NOENT) => return Err(self.changing()),
                exchanged => return Ok(exchanged.map_err(io::Error::from)?),
            }
        }
        if self.old.is_some() {
            found(fs::rename(&at.live, &at.aside))?.ok_or_else(|| self.changing())?;
        }
        if self.new.is_none() {
            return Ok(());
        }
        if !make_folders(&at.root, &self.change.path)? {
            return Err(self.changing());
        }
        if self.old.is_none() && found(at.live.symlink_metadata())?.is_some_and(|f| f.is_dir()) {
            // The files that were in it have been moved away.
            fs::rename(&at.live, &at.aside)?;
        }
        move_to_free_name(&at.staged, &at.live).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => self.changing(),
            _ => error.into(),
        })
    }

    /// Fails if what was moved away is not what had been checked: someone saved it meanwhile.
    pub(crate) fn verify(&self, at: &Places) -> Result<()> {
        let is_as_checked = match self.backup(at)? {
            Some(file) if self.old.is_some() => Version::at(file)? == self.old,
            Some(folder) => obstacles::is_hollow(folder),
            None => self.old.is_none(),
        };
        if is_as_checked { Ok(()) } else { Err(self.changing()) }
    }

    /// Where the checkout's own file is, once it has been moved.
    pub(crate) fn backup<'a>(&self, at: &'a Places) -> io::Result<Option<&'a Path>> {
        if found(at.aside.symlink_metadata())?.is_some() {
            return Ok(Some(&at.aside));
        }
        let was_exchanged = self.new.is_some()
            && !self.is_staged(at)?
            && found(at.staged.symlink_metadata())?.is_some();
        Ok(was_exchanged.then_some(&at.staged))
    }

    fn is_staged(&self, at: &Places) -> io::Result<bool> {
        let inode = |version: Option<Version>| version.map(|version| version.inode);
        Ok(self.new.is_some() && inode(Version::at(&at.staged)?) == inode(self.new))
    }

    /// Takes back as much of the swap as was made. A file that has been saved since then stays.
    pub(crate) fn take_back(&self, at: &Places) -> io::Result<()> {
        let path = &self.change.path;
        let is_placed = self.new.is_some() && Version::below(&at.root, path)? == self.new;
        let Some(backup) = self.backup(at)? else {
            if is_placed {
                fs::remove_file(&at.live)?;
            }
            if self.new.is_some() {
                remove_empty_folders(&at.root, path, self.old_folders);
            }
            return Ok(());
        };
        if is_placed && self.old.is_some() {
            return fs::rename(backup, &at.live);
        }
        if is_placed {
            fs::remove_file(&at.live)?;
        }
        let is_reached = make_folders(&at.root, path)?;
        if is_reached && found(at.live.symlink_metadata())?.is_none() {
            return fs::rename(backup, &at.live);
        }
        // A save over the merged file replaces the old one too. Any other has only taken its name.
        if is_reached && self.new.is_some() && !self.is_staged(at)? {
            return Ok(());
        }
        let folder =
            at.root.join(path.iter().take(real_folders(&at.root, path)).collect::<PathBuf>());
        let mut name = path.file_name().unwrap_or_default().to_owned();
        name.push(".before-merge.");
        let free = tempfile::Builder::new().prefix(&name).tempfile_in(folder)?.keep()?.1;
        fs::rename(backup, free)
    }

    fn changing(&self) -> Error {
        Error::Changing(vec![self.change.path.clone()])
    }
}

fn move_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    let mut file = TempPath::try_from_path(from)?;
    file.disable_cleanup(true);
    Ok(file.persist_noclobber(to)?)
}

/// The folders that lead to `path`, outermost first.
fn folders(path: &Path) -> Vec<&Path> {
    let mut folders: Vec<_> = path.ancestors().skip(1).collect();
    folders.pop();
    folders.reverse();
    folders
}

/// How many of them exist, with no link among them.
fn real_folders(root: &Path, path: &Path) -> usize {
    let is_real = |folder: &&Path| root.join(folder).symlink_metadata().is_ok_and(|f| f.is_dir());
    folders(path).into_iter().take_while(is_real).count()
}

/// Returns false where something that is no folder is in the way. No link is followed.
pub(crate) fn make_folders(root: &Path, path: &Path) -> io::Result<bool> {
    for folder in &folders(path)[real_folders(root, path)..] {
        match fs::create_dir(root.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            made => made?,
        }
    }
    Ok(true)
}

/// Removes those that lead to `path` and are empty, but for the first `kept`.
pub(crate) fn remove_empty_folders(root: &Path, path: &Path, kept: usize) {
    let real = folders(path).into_iter().take(real_folders(root, path)).skip(kept);
    // As with git, a shell keeps the folder that it is in.
    let current = std::env::current_dir().unwrap_or_default();
    for folder in real.rev().map(|folder| root.join(folder)) {
        if folder == current || fs::remove_dir(folder).is_err() {
            break;
        }
    }
}
