//! The work on files that sending and receiving share.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
};

use rustix::fs::{AtFlags, CWD, linkat};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

const READ_BYTES: usize = 256 << 10;

/// The size and SHA-256 of what `source` holds.
pub(crate) fn checksum(mut source: impl Read) -> io::Result<(u64, String)> {
    let (mut hash, mut size, mut buffer) = (Sha256::new(), 0, vec![0; READ_BYTES]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok((size, hex::encode(hash.finalize()))),
            read => {
                hash.update(&buffer[..read]);
                size += read as u64;
            }
        }
    }
}

/// Makes `unnamed`, a temporary file in the same folder, the file at `path`, for this user alone.
pub(crate) fn give_name(mut unnamed: File, path: &Path) -> io::Result<()> {
    let folder = svc_base::home::create_parent(path)?;
    unnamed.set_permissions(PermissionsExt::from_mode(0o600))?;
    unnamed.sync_all()?;
    let open = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    let link = |name: &Path| Ok(linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    if let Ok(linked) = tempfile::Builder::new().make_in(folder, link) {
        return Ok(linked.persist(path)?);
    }
    // Only Linux can link such a file, and not on every file system.
    let mut copy = NamedTempFile::new_in(folder)?;
    unnamed.rewind()?;
    io::copy(&mut unnamed, &mut copy)?;
    copy.as_file().sync_all()?;
    Ok(copy.persist(path).map(drop)?)
}

/// Keeps the disk off the caller's runtime.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
