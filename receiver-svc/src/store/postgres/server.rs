//! Finds the server that takes writes, among the hosts of a URL and the addresses of each.

use std::{net::IpAddr, sync::atomic::AtomicU64, time::Duration};

use anyhow::{Context, anyhow};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};
use tokio_postgres::{Client, Config, Socket, config::SslMode, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    options,
    tls::Tls,
    url::{self, Host},
};
use crate::{mailbox::StoreError, store::database::Result};

/// How long each host or address has to itself, before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;
type Connected = (Client, Connection);

pub(crate) struct Server {
    hosts: Vec<Host>,
    /// Names no host.
    config: Config,
    tls: Tls,
    connect_timeout: Duration,
    /// How many connections the writer has made. Each may be to another server than the last.
    pub(super) generation: AtomicU64,
}

impl Server {
    /// Errors leave the URL out, since it may hold a password.
    pub(in crate::store) fn parse(url: &str) -> anyhow::Result<Self> {
        let (hosts, mut options) = url::parse(url)?;
        options::add_defaults(&mut options);
        let tls = Tls::take(&mut options)?;
        let connect_timeout = options::take_connect_timeout(&mut options)?;
        let config = options::driver_config(&options)?;
        Ok(Self { hosts, config, tls, connect_timeout, generation: AtomicU64::default() })
    }

    pub(super) async fn connect(&self) -> Result<Connected> {
        let connected = match self.tls.client_config().map(MakeRustlsConnect::new) {
            Ok(tls) => {
                first_to_succeed(self.hosts.iter().map(|host| self.try_host(host, &tls))).await
            }
            Err(error) => Err(error),
        };
        connected.map_err(|error| StoreError::Unavailable(format!("{error:#}")))
    }

    /// The driver would try the addresses in turn, and wait for ever on one that is silent.
    async fn try_host(&self, host: &Host, tls: &MakeRustlsConnect) -> anyhow::Result<Connected> {
        let connecting = async {
            if host.is_socket() || host.address.is_some() {
                return self.try_address(host, host.address, tls).await;
            }
            let found = timeout(self.connect_timeout, lookup_host((&*host.name, host.port))).await;
            let found = found.context("its name could not be looked up")??;
            first_to_succeed(found.map(|found| self.try_address(host, Some(found.ip()), tls))).await
        };
        connecting.await.with_context(|| format!("{}, port {}", host.name, host.port))
    }

    async fn try_address(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        tls: &MakeRustlsConnect,
    ) -> anyhow::Result<Connected> {
        let mut config = self.config.clone();
        let mode = if self.tls.is_used_for(host) { SslMode::Require } else { SslMode::Disable };
        config.host(&host.name).port(host.port).ssl_mode(mode);
        if let Some(address) = address {
            config.hostaddr(address);
        }
        let connected = timeout(self.connect_timeout, config.connect(tls.clone())).await;
        Ok(connected.map_err(|_| anyhow!("it does not answer"))??)
    }
}

/// Starts the attempts in order, without waiting for one to fail. The error gives every cause.
async fn first_to_succeed<T>(
    attempts: impl Iterator<Item = impl Future<Output = anyhow::Result<T>>>,
) -> anyhow::Result<T> {
    let mut running = FuturesUnordered::new();
    for (attempt, turn) in attempts.zip(0..) {
        running.push(after(HEAD_START * turn, attempt));
    }
    let mut causes = Vec::new();
    while let Some(outcome) = running.next().await {
        match outcome {
            Ok(success) => return Ok(success),
            Err(error) => causes.push(format!("{error:#}")),
        }
    }
    causes.dedup();
    Err(anyhow!(causes.join("; ")))
}

async fn after<T>(pause: Duration, work: impl Future<Output = T>) -> T {
    sleep(pause).await;
    work.await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> anyhow::Result<Server> {
        Server::parse(&format!("postgres://xfer:hunter2@{rest}"))
    }

    #[test]
    fn tls_is_required_off_loopback_unless_disabled() {
        for (url, expected) in [
            ("db.example/xfer", &[true][..]),
            ("db.example/xfer?sslmode=prefer", &[true]),
            ("db.example/xfer?connect_timeout=3&sslmode=disable", &[false]),
            ("localhost,db.example/xfer", &[false, true]),
            ("localhost/xfer?hostaddr=192.0.2.1", &[true]),
            ("localhost/xfer?sslmode=verify-full", &[true]),
            ("localhost/xfer?ssl=true", &[true]),
            ("localhost/xfer?sslcert=a&sslkey=b", &[true]),
            ("/xfer?host=/run/postgresql&sslmode=require", &[false]),
        ] {
            let server = parse(url).unwrap();
            let used: Vec<_> = server.hosts.iter().map(|h| server.tls.is_used_for(h)).collect();
            assert_eq!(used, expected, "{url}");
        }
    }

    #[test]
    fn a_value_cannot_become_another_setting() {
        let server = parse(r"db.example/xfer?password=a\'%20user='b").unwrap();
        assert_eq!(server.config.get_password().unwrap(), br"a\' user='b");
        assert_eq!(server.config.get_user(), Some("xfer"));
    }

    #[test]
    fn an_error_names_the_option_and_not_the_password() {
        for (url, cause) in [
            ("db.example/xfer?gssencmode=require", "`gssencmode`"),
            ("db.example/xfer?sslpassword=hunter2", "`sslpassword`"),
            ("db.example/xfer?sslcrl=revoked.pem", "`sslcrl`"),
            ("db.example/xfer?target_session_attrs=master", "`target_session_attrs`"),
            ("db.example/xfer?keepalives_count=many", "`keepalives_count`"),
            ("db.example/xfer?connect_timeout=3s", "connect_timeout"),
            ("db.example/xfer?sslmode=on", "sslmode"),
            ("db.example/xfer?sslcert=client.pem", "sslkey"),
            ("db.example/xfer?pgbouncer=true", "session pooling"),
            ("a,b/xfer?port=1,2,3", "one for each host"),
            ("a,b/xfer?hostaddr=192.0.2.1", "one hostaddr for each"),
            ("/xfer", "names no host"),
            ("db.example:hunter2?x=@db.example/xfer", "percent-encode"),
        ] {
            let error = format!("{:#}", parse(url).err().unwrap());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
