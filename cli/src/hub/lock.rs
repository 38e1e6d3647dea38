//! The lock and the stop socket, by which one hub gives way to another.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    time::Duration,
};

use svc_base::{Home, home::create_parent};
use tokio::{io::AsyncReadExt, net::UnixStream};

pub(super) const POLL: Duration = Duration::from_millis(5);
/// Longer than a hub takes to drain.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn stop_socket(home: &Home) -> PathBuf {
    home.dir().join("hub.sock")
}

fn open_lock(home: &Home) -> io::Result<File> {
    let path = home.dir().join("hub.lock");
    create_parent(&path)?;
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// None while another process has it.
pub(super) fn try_lock(home: &Home) -> io::Result<Option<File>> {
    let lock = open_lock(home)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Ends the hub that started on demand, and waits for it. Returns whether there was one.
pub(crate) async fn stop(home: &Home) -> bool {
    let Ok(mut hub) = UnixStream::connect(stop_socket(home)).await else { return false };
    // The connection closes when the hub has let go of its store and sockets.
    drop(tokio::time::timeout(STOP_TIMEOUT, hub.read_u8()).await);
    true
}

/// Ends any hub that started on demand, and keeps another from starting while the lock is held.
/// None if another `xfer up` has it, in which case opening the store says so.
pub(crate) async fn take_over(home: &Home) -> io::Result<Option<File>> {
    if let Some(lock) = try_lock(home)? {
        return Ok(Some(lock));
    }
    // Waiting in the kernel gets the lock ahead of the clients, which only poll for it.
    let lock = open_lock(home)?;
    let mut locked = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
    loop {
        // A hub that starts on demand opens its stop socket before the others.
        let is_listening = is_listening(home).await;
        if !stop(home).await && is_listening {
            return Ok(None);
        }
        if let Ok(lock) = tokio::time::timeout(POLL * 20, &mut locked).await {
            return lock?.map(Some);
        }
    }
}

/// Where the two services listen.
pub(super) fn sockets(home: &Home) -> impl Iterator<Item = PathBuf> {
    [home.receiver_socket(), home.sender_socket()].into_iter().filter_map(|socket| match socket {
        svc_base::Address::Unix(path) => Some(path),
        _ => None,
    })
}

pub(super) async fn is_listening(home: &Home) -> bool {
    for path in sockets(home) {
        if UnixStream::connect(path).await.is_err() {
            return false;
        }
    }
    true
}
