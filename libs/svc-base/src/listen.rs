//! A service's listening flags, and the sockets that they bind.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tokio::net::{TcpListener, UnixListener};

use crate::{Address, Bound, home, tls::Identity};

#[derive(Debug, Clone, clap::Args)]
pub struct ListenArgs {
    /// Where to listen: unix:PATH or HOST:PORT. May be repeated [default: a socket in $XFER_HOME, and loopback]
    #[arg(long, env = "XFER_LISTEN", value_name = "ADDR", value_delimiter = ',')]
    pub listen: Vec<Address>,

    /// A PEM certificate chain for every TCP listener. Reloaded when it changes
    #[arg(long, env = "XFER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of that certificate
    #[arg(long, env = "XFER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Listen off loopback without TLS, for a service mesh that encrypts
    #[arg(long, env = "XFER_PLAINTEXT", value_parser = clap::builder::BoolishValueParser::new())]
    pub plaintext: bool,

    /// Serve /healthz, /readyz and /metrics over plain HTTP at HOST:PORT
    #[arg(long, env = "XFER_OPS_LISTEN", value_name = "ADDR")]
    pub ops_listen: Option<Address>,

    /// How long open streams get to end after SIGTERM
    #[arg(long, env = "XFER_DRAIN_TIMEOUT", value_name = "DURATION", default_value = DRAIN_TIMEOUT)]
    #[arg(value_parser = humantime::parse_duration)]
    pub drain_timeout: Duration,
}

const DRAIN_TIMEOUT: &str = "10s";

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

impl ListenArgs {
    /// Plain listeners on `addresses`, whatever the environment says.
    pub fn on(addresses: Vec<Address>) -> Self {
        Self {
            listen: addresses,
            tls_cert: None,
            tls_key: None,
            plaintext: false,
            ops_listen: None,
            drain_timeout: humantime::parse_duration(DRAIN_TIMEOUT).unwrap_or_default(),
        }
    }

    /// Whether only callers on this machine can connect. The defaults are such listeners.
    pub fn is_local(&self) -> bool {
        self.listen.iter().all(Address::is_local)
    }

    /// Checks the flags without binding anything.
    pub fn check(&self) -> anyhow::Result<()> {
        let has_tls = self.tls_cert.is_some();
        ensure!(!has_tls || !self.plaintext, "give --tls-cert or --plaintext, not both");
        for address in &self.listen {
            let needs_tls = !address.is_local() || address.scheme() == "https";
            ensure!(
                !needs_tls || has_tls || self.plaintext,
                "listening on {} takes TLS: give --tls-cert and --tls-key, or --plaintext behind \
                 a service mesh",
                address.authority()
            );
        }
        Ok(())
    }

    /// Binds the flags' addresses, or `socket` and `port` if they name none.
    pub async fn bind(&self, socket: Address, port: u16) -> anyhow::Result<Bound> {
        self.check()?;
        let defaults = [socket, Address::loopback(port)];
        let addresses = if self.listen.is_empty() { &defaults } else { &self.listen[..] };
        let identity = match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Some(Arc::new(Identity::load(certificate, key)?)),
            _ => None,
        };

        let mut listeners = Vec::new();
        for address in addresses {
            listeners.push(match address {
                Address::Unix(path) => {
                    bind_unix(path).with_context(|| format!("cannot listen on {address}"))?
                }
                Address::Tcp { .. } => Listener::Tcp(bind_tcp(address).await?, identity.clone()),
            });
        }
        let ops = match &self.ops_listen {
            Some(address) => Some(bind_tcp(address).await?),
            None => None,
        };
        Ok(Bound { listeners, ops, drain_timeout: self.drain_timeout })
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

async fn bind_tcp(address: &Address) -> anyhow::Result<TcpListener> {
    let Address::Tcp { host, port, .. } = address else { bail!("{address} is not HOST:PORT") };
    TcpListener::bind((host.as_str(), *port))
        .await
        .with_context(|| format!("cannot listen on {}", address.authority()))
}

fn bind_unix(path: &Path) -> anyhow::Result<Listener> {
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
