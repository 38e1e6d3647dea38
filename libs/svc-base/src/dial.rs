//! Connects to a service, and explains why that failed.

use std::{
    error::Error,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::Interceptor,
    transport::{Channel, Endpoint},
};

use crate::{
    Address,
    http2::{self, Transport},
    tls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The metadata key that carries the bearer token.
pub const AUTHORIZATION: &str = "authorization";

/// A channel that connects on first use, and again whenever its connection has broken.
pub fn channel(address: &Address, ca_file: Option<&Path>) -> anyhow::Result<Channel> {
    if let (Address::Tcp { tls: true, .. }, Some(_)) = (address, ca_file) {
        tls::client_config(ca_file)?;
    }
    let endpoint =
        Endpoint::from_shared(format!("{}://{}", address.scheme(), address.authority()))?;
    let (address, ca_file) = (address.clone(), ca_file.map(Path::to_owned));
    let connector = tower::service_fn(move |_| {
        let connecting = connect(address.clone(), ca_file.clone());
        async { tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?.map(TokioIo::new) }
    });
    Ok(http2::client(endpoint).connect_with_connector_lazy(connector))
}

async fn connect(address: Address, ca_file: Option<PathBuf>) -> io::Result<Box<dyn Transport>> {
    let (host, port, tls) = match address {
        Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
        Address::Tcp { host, port, tls } => (host, port, tls),
    };
    let stream = TcpStream::connect((host.as_str(), port)).await?;
    stream.set_nodelay(true)?;
    if !tls {
        return Ok(Box::new(stream));
    }
    // Read for each connection, so that a new authority needs no restart.
    let mut config = tls::client_config(ca_file.as_deref()).map_err(io::Error::other)?;
    config.alpn_protocols = vec![tls::ALPN_HTTP2.to_vec()];
    let name = ServerName::try_from(host).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
}

/// Puts a bearer token on every call of a client.
#[derive(Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    pub fn new(token: &str) -> anyhow::Result<Self> {
        let Ok(mut value) = AsciiMetadataValue::try_from(format!("Bearer {token}")) else {
            anyhow::bail!("the token holds a character that no token has");
        };
        value.set_sensitive(true);
        Ok(Self(Some(value)))
    }

    /// Whatever `request` came with, to be passed on unread.
    pub fn of<T>(request: &Request<T>) -> Self {
        Self(request.metadata().get(AUTHORIZATION).cloned())
    }

    pub fn token(&self) -> Option<&str> {
        bearer_token(self.0.as_ref()?.to_str().ok()?)
    }
}

/// The token in a value of the [`AUTHORIZATION`] metadata.
pub fn bearer_token(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert(AUTHORIZATION, value.clone());
        }
        Ok(request)
    }
}

/// Why a call to `address` failed with the transient `status`.
pub fn explain(address: &Address, status: &Status) -> String {
    let Some(cause) = causes(status).last() else {
        return status.message().to_owned();
    };
    if nothing_listens(status) {
        format!("nothing is listening at {address}")
    } else if cause.to_string().contains("CaUsedAsEndEntity") {
        format!(
            "the certificate at {address} is marked as an authority's, as `openssl req -x509` does \
             by default; make it again with `-addext basicConstraints=critical,CA:FALSE -addext \
             subjectAltName=DNS:HOST` (for an address, IP:ADDRESS)"
        )
    } else {
        format!("the connection to {address} failed: {cause}")
    }
}

pub fn nothing_listens(status: &Status) -> bool {
    use io::ErrorKind::{ConnectionRefused, NotFound};
    causes(status)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| matches!(cause.kind(), ConnectionRefused | NotFound))
}

/// The errors behind `status`, outermost first.
pub fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}
