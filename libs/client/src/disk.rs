//! The work on files that sending and receiving share.

use std::io::{self, Read};

use sha2::{Digest, Sha256};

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

/// Keeps the disk off the caller's runtime.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
