//! The certificate that a server presents.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Context;
use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::tls::{ALPN_HTTP2, certificates, provider, read};

/// A server's certificate and key, which may be replaced on disk while it runs.
pub(crate) struct Identity {
    certificate: PathBuf,
    key: PathBuf,
    loaded: Mutex<(Pem, TlsAcceptor)>,
}

type Pem = [Vec<u8>; 2];

impl Identity {
    pub(crate) fn load(certificate: &Path, key: &Path) -> anyhow::Result<Self> {
        let pem = [read(certificate)?, read(key)?];
        let acceptor = acceptor(&pem, certificate, key)?;
        Ok(Self {
            certificate: certificate.to_owned(),
            key: key.to_owned(),
            loaded: Mutex::new((pem, acceptor)),
        })
    }

    /// Two small reads cost little beside a handshake, so each one checks the files. A pair that
    /// is half replaced leaves the last good one in use.
    pub(crate) fn current(&self) -> TlsAcceptor {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let pem = [&self.certificate, &self.key].map(|file| fs::read(file).unwrap_or_default());
        if pem != loaded.0 {
            match acceptor(&pem, &self.certificate, &self.key) {
                Ok(acceptor) => {
                    tracing::info!("loaded a new TLS certificate");
                    loaded.1 = acceptor;
                }
                Err(error) => tracing::warn!("keeping the previous TLS certificate: {error:#}"),
            }
            loaded.0 = pem;
        }
        loaded.1.clone()
    }
}

fn acceptor(pem: &Pem, certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let private_key = PrivateKeyDer::from_pem_slice(&pem[1])
        .ok()
        .with_context(|| format!("{} holds no PEM private key", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(&pem[0], certificate)?, private_key)
        .with_context(|| format!("{} does not fit {}", key.display(), certificate.display()))?;
    config.alpn_protocols = vec![ALPN_HTTP2.to_vec()];
    Ok(Arc::new(config).into())
}
