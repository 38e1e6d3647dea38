//! Serves other machines, with a key and certificate that are kept in `$XFER_HOME/share`.

use std::{fs, path::PathBuf};

use anyhow::Context;
use rcgen::{CertificateParams, DnType, KeyPair};
use sender_svc::Sender;
use svc_base::{Home, ListenArgs, home};

use super::Endpoint;

/// Other machines get a sender-svc of their own, since the local one describes this machine's
/// checkouts. Makes the certificate if there is none.
pub(crate) async fn bind(home: &Home, endpoint: &Endpoint) -> anyhow::Result<Sender> {
    let (certificate, key) = (certificate(home, endpoint), home.dir().join("share/key.pem"));
    let certify = || {
        if !key.exists() {
            home::write_private_once(&key, KeyPair::generate()?.serialize_pem().as_bytes())?;
        }
        // It is its own authority. With the same key and subject for every host name, a client
        // that trusts one of them trusts them all.
        let mut params = CertificateParams::new([endpoint.host().to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "xfer hub");
        let signed = params.self_signed(&KeyPair::from_pem(&fs::read_to_string(&key)?)?)?;
        anyhow::Ok(home::write_private(&certificate, signed.pem().as_bytes())?)
    };
    if !certificate.exists() || !key.exists() {
        certify().with_context(|| format!("cannot make {}", certificate.display()))?;
    }
    let plain = ListenArgs::on(vec![endpoint.listen_address()]);
    let listen = ListenArgs { tls_cert: Some(certificate), tls_key: Some(key), ..plain };
    Sender::bind(sender_svc::Args::on(listen), home).await
}

pub(crate) fn certificate(home: &Home, endpoint: &Endpoint) -> PathBuf {
    home.dir().join(format!("share/{}.crt", endpoint.host()))
}
