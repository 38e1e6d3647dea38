//! When a connection to PostgreSQL uses TLS, whom it trusts, and the certificate that it shows.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use rustls::{
    ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use svc_base::{Address, tls};

use super::url::{Host, Options};

/// TLS that is not verified is never used, whatever `sslmode` says.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Never,
    OffLoopback,
    Always,
    /// Always, and any name will do in a certificate from the given authority.
    AnyName,
}

pub(super) struct Tls {
    mode: Mode,
    ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Takes its own options out of `options`.
    pub(super) fn take(options: &mut Options) -> anyhow::Result<Self> {
        let ca_file = options.remove("sslrootcert").filter(|file| file != "system");
        let identity = match (options.remove("sslcert"), options.remove("sslkey")) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => bail!("the store's sslcert and sslkey go together; give both"),
        };
        // JDBC's spelling, which libpq takes too.
        let asks_for_tls = options.remove("ssl").is_some_and(|value| value != "false");
        let mode = match options.remove("sslmode").as_deref() {
            Some("disable") => Mode::Never,
            None | Some("allow" | "prefer") if !asks_for_tls && identity.is_none() => {
                Mode::OffLoopback
            }
            Some("verify-ca") if ca_file.is_some() => Mode::AnyName,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                Mode::Always
            }
            Some(_) => bail!("the store's sslmode must be verify-full, verify-ca or disable"),
        };
        Ok(Self { mode, ca_file: ca_file.map(PathBuf::from), identity })
    }

    pub(super) fn is_used_for(&self, host: &Host) -> bool {
        let is_loopback =
            host.address.map_or_else(|| Address::is_loopback(&host.name), |ip| ip.is_loopback());
        match self.mode {
            Mode::Never => false,
            Mode::OffLoopback if is_loopback => false,
            _ => !host.is_socket(),
        }
    }

    /// Reads the files anew, so that a renewed one needs no restart.
    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let mut config = tls::client_config(self.ca_file.as_deref())?;
        let provider = Arc::clone(config.crypto_provider());
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        if let Some((certificate, key)) = &self.identity {
            let identity = SingleCertAndKey::from(read_identity(certificate, key, &provider)?);
            config.client_auth_cert_resolver = Arc::new(identity);
        }
        if let (Mode::AnyName, Some(ca_file)) = (self.mode, &self.ca_file) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(tls::read_certificates(ca_file)?);
            let algorithms = provider.signature_verification_algorithms;
            config.dangerous().set_certificate_verifier(Arc::new(AnyName { roots, algorithms }));
        }
        Ok(config)
    }
}

fn read_identity(
    certificate: &Path,
    key_file: &Path,
    provider: &CryptoProvider,
) -> anyhow::Result<CertifiedKey> {
    let key = PrivateKeyDer::from_pem_file(key_file).with_context(|| {
        format!("cannot read an unencrypted PEM key from the sslkey {}", key_file.display())
    })?;
    let key = provider.key_provider.load_private_key(key).context("cannot use the sslkey")?;
    let identity = CertifiedKey::new(tls::read_certificates(certificate)?, key);
    // Any other error is for the server to judge: it takes older certificates than rustls reads.
    ensure!(
        identity.keys_match() != Err(InconsistentKeys::KeyMismatch.into()),
        "the sslkey {} is not the key of the sslcert",
        key_file.display()
    );
    Ok(identity)
}

/// libpq's `verify-ca`, for providers whose certificates do not hold the address that they give.
#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, algorithms) = (certificate.try_into()?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            algorithms,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
