//! A bound Unix or TCP socket.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use tokio::net::{TcpListener, UnixListener};

use super::identity::Identity;
use crate::{Address, home};

pub(crate) enum Listener {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener, Option<Arc<Identity>>),
}

/// Removes a socket's file when its listener closes.
pub(crate) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _: io::Result<()> = fs::remove_file(&self.0);
    }
}

impl Listener {
    /// The address as bound, with the port that the system chose for port 0.
    pub(crate) fn address(&self) -> io::Result<Address> {
        Ok(match self {
            Self::Unix(_, file) => Address::Unix(file.0.clone()),
            Self::Tcp(listener, identity) => {
                let at = listener.local_addr()?;
                Address::Tcp { host: at.ip().to_string(), port: at.port(), tls: identity.is_some() }
            }
        })
    }
}

pub(super) async fn bind_tcp(address: &Address) -> anyhow::Result<TcpListener> {
    let Address::Tcp { host, port, .. } = address else { bail!("{address} is not HOST:PORT") };
    TcpListener::bind((host.as_str(), *port))
        .await
        .with_context(|| format!("cannot listen on {}", address.authority()))
}

pub(super) fn bind_unix(path: &Path) -> anyhow::Result<Listener> {
    home::create_parent(path)?;
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        let in_use = std::os::unix::net::UnixStream::connect(path).is_ok();
        ensure!(!in_use, "another process is listening there; is xfer already running?");
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => {
            anyhow::anyhow!("a socket's path is limited to about 100 bytes; shorten XFER_HOME")
        }
        _ => error.into(),
    })?;
    let file = SocketFile(path.to_owned());
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(Listener::Unix(listener, file))
}
