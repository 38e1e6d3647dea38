//! A checkout, and the folder that xfer keeps in its git directory.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use xfer_checkout::Repository;

use crate::{
    error::{Error, Result},
    git::Git,
};

/// The folders that xfer may make in a work tree. No peer's changes may bring either.
pub(crate) const WORKTREES: &str = ".xfer-worktrees";
pub(crate) const MERGES: &str = ".xfer-merges";

pub(crate) struct Checkout {
    pub(crate) git: Git,
    pub(crate) repository: Repository,
}

impl Checkout {
    /// `root` is the top of a work tree.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        Ok(Self { git: Git::open(root)?, repository: repository(root)? })
    }

    pub(crate) fn root(&self) -> &Path {
        self.git.root()
    }

    pub(crate) fn folder(&self) -> PathBuf {
        folder(&self.repository)
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.repository.common_dir.join("shallow").exists()
    }

    /// Waits until no other xfer is changing this checkout. The lock lasts as long as the file.
    pub(crate) fn lock(&self) -> Result<File> {
        lock(&self.folder(), "lock")
    }

    /// An empty folder, for the holder of the lock. A killed process leaves its files to the next.
    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::at(self.folder().join("scratch"))
    }
}

pub(crate) struct Scratch(pub(crate) PathBuf);

impl Scratch {
    pub(crate) fn at(path: PathBuf) -> Result<Self> {
        remove_folder(&path)?;
        fs::create_dir(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is removed the next time.
        drop(fs::remove_dir_all(&self.0));
    }
}

pub(crate) fn repository(root: &Path) -> Result<Repository> {
    xfer_checkout::repository(root).ok_or_else(|| Error::NoCheckout(root.into()))
}

/// It lives and dies with the work tree.
pub(crate) fn folder(repository: &Repository) -> PathBuf {
    repository.git_dir.join("xfer")
}

pub(crate) fn lock(folder: &Path, name: &str) -> Result<File> {
    let file = create_private(folder).and_then(|()| File::create(folder.join(name)));
    let file = file.map_err(|cause| match cause.kind() {
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => {
            Error::ReadOnly { path: folder.into(), cause }
        }
        _ => cause.into(),
    })?;
    file.lock()?;
    Ok(file)
}

/// For copies of files that only their owner may read.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Keeps a folder inside a checkout out of `git status`.
pub(crate) fn hide(folder: &Path) -> io::Result<()> {
    fs::write(folder.join(".gitignore"), "*\n")
}

/// None for what does not exist.
pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub(crate) fn remove_folder(path: &Path) -> io::Result<()> {
    found(fs::remove_dir_all(path)).map(drop)
}

/// What is in `folder`, which need not exist.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = found(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = found(fs::read(path))? else { return Ok(None) };
    serde_json::from_slice(&bytes).map_err(|cause| Error::Damaged { path: path.into(), cause })
}

/// The file is whole or as it was, wherever the process stops.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    draft.persist(path)?;
    Ok(())
}
