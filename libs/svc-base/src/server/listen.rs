//! A service's listening flags.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};

use super::{
    identity::Identity,
    listener::{Listener, bind_tcp, bind_unix},
    serve::Bound,
};
use crate::Address;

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

    /// How many connections one person may have open, with twice as many calls. A seventh more is kept for others
    #[arg(long, env = "XFER_MAX_CONNECTIONS", value_name = "N", default_value_t = MAX_CONNECTIONS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: u32,
}

const DRAIN_TIMEOUT: &str = "10s";
/// Room for 10,000 subscribers with a connection each, and for the commands that they run.
const MAX_CONNECTIONS: u32 = 12_000;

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
            max_connections: MAX_CONNECTIONS,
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
        Ok(Bound {
            listeners,
            ops,
            drain_timeout: self.drain_timeout,
            max_connections: self.max_connections as usize,
        })
    }
}
