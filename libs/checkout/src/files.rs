//! Reads git's files without trusting them to be small, or to be files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

/// A ref or a path: one line.
pub(super) const LINE_BYTES: u64 = 8 << 10;

pub(super) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if !metadata.is_file() || metadata.len() > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut contents = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or_default());
    file.take(metadata.len()).read_to_end(&mut contents)?;
    Ok(contents)
}

/// The real path that the file `name` in `dir` spells, relative to `dir`.
pub(super) fn follow(dir: &Path, name: &str) -> io::Result<PathBuf> {
    let line = String::from_utf8(read(&dir.join(name), LINE_BYTES)?).map_err(io::Error::other)?;
    // A pointer that is there but leads nowhere must not look like one that is absent.
    dir.join(line.trim_end_matches(['\r', '\n'])).canonicalize().map_err(io::Error::other)
}
