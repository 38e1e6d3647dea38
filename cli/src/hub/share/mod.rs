//! A hub that other machines can reach: its address and certificate, kept in `$XFER_HOME/share`.

mod code;
mod endpoint;

use std::{fs, io, path::PathBuf};

use anyhow::Context;
use rcgen::{CertificateParams, DnType, KeyPair};
use sender_svc::Sender;
use svc_base::{Home, ListenArgs, home};

pub(crate) use self::{code::Invitation, endpoint::Endpoint};
use crate::views::output;

/// Listens for other machines at the endpoint that is `given`, or else at the one last used.
///
/// They get a sender-svc of their own, since the local one describes this machine's checkouts.
pub(crate) async fn bind(
    home: &Home,
    given: Option<Endpoint>,
    unshare: bool,
) -> anyhow::Result<Option<(Endpoint, Sender)>> {
    let sharing = Sharing::of(home);
    let listen = async |endpoint| {
        let args = sender_svc::Args::on(sharing.listener(&endpoint)?);
        anyhow::Ok(Some((endpoint, Sender::bind(args, home).await?)))
    };
    if unshare {
        return sharing.remember(None).map(|()| None);
    }
    if let Some(endpoint) = given {
        let bound = listen(endpoint.clone()).await?;
        return sharing.remember(Some(&endpoint)).map(|()| bound);
    }
    let again = async {
        match sharing.endpoint()? {
            Some(endpoint) => listen(endpoint).await,
            None => Ok(None),
        }
    };
    // This machine's own mail must not depend on it.
    Ok(again.await.unwrap_or_else(|error| {
        output::remark(&format!("other machines cannot reach this hub: {error:#}"));
        None
    }))
}

pub(crate) struct Sharing(PathBuf);

impl Sharing {
    pub(crate) fn of(home: &Home) -> Self {
        Self(home.dir().join("share"))
    }

    /// Where the hub is shared, if it is.
    pub(crate) fn endpoint(&self) -> anyhow::Result<Option<Endpoint>> {
        let file = self.address_file();
        let endpoint = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(anyhow::Error::from).and_then(|text| text.trim().parse()),
        };
        endpoint.map(Some).with_context(|| format!("cannot use {}", file.display()))
    }

    /// Makes every later start of the hub share it at `endpoint`, or not at all.
    fn remember(&self, endpoint: Option<&Endpoint>) -> anyhow::Result<()> {
        let file = self.address_file();
        let written = match endpoint {
            Some(endpoint) => home::write_private(&file, format!("{endpoint}\n").as_bytes()),
            None if file.exists() => fs::remove_file(&file),
            None => Ok(()),
        };
        written.with_context(|| format!("cannot change {}", file.display()))
    }

    /// A TLS listener for `endpoint`. Makes its certificate if there is none.
    fn listener(&self, endpoint: &Endpoint) -> anyhow::Result<ListenArgs> {
        let (certificate, key) = (self.certificate(endpoint), self.0.join("key.pem"));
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
        Ok(ListenArgs { tls_cert: Some(certificate), tls_key: Some(key), ..plain })
    }

    pub(crate) fn certificate(&self, endpoint: &Endpoint) -> PathBuf {
        self.0.join(format!("{}.crt", endpoint.host()))
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("address")
    }
}
