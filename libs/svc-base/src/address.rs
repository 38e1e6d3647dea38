//! The address of a service, and whether reaching it takes TLS.

use std::{fmt, net::IpAddr, path::PathBuf, str::FromStr};

use tonic::codegen::http::uri::Authority;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp { host: String, port: u16, tls: bool },
}

/// Leaves the text out, since a mistaken URL may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("an address is unix:PATH, HOST:PORT, http://HOST:PORT or https://HOST:PORT")]
pub struct AddressError;

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self::Tcp { host: "127.0.0.1".to_owned(), port, tls: false }
    }

    /// Whether only this machine can be at the other end.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Unix(_) => true,
            Self::Tcp { host, .. } => Self::is_loopback(host),
        }
    }

    pub fn is_loopback(host: &str) -> bool {
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    /// `HOST:PORT`, as in the `:authority` header.
    pub fn authority(&self) -> String {
        match self {
            Self::Unix(_) => "localhost".to_owned(),
            Self::Tcp { host, port, .. } if host.contains(':') => format!("[{host}]:{port}"),
            Self::Tcp { host, port, .. } => format!("{host}:{port}"),
        }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if matches!(self, Self::Tcp { tls: true, .. }) { "https" } else { "http" }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if let Some(path) = text.strip_prefix("unix://").or_else(|| text.strip_prefix("unix:")) {
            return std::path::absolute(path).map(Self::Unix).map_err(|_| AddressError);
        }
        let (tls, default_port, rest) = match text.split_once("://") {
            Some(("https", rest)) => (Some(true), Some(443), rest),
            Some(("http", rest)) => (Some(false), Some(80), rest),
            Some(_) => return Err(AddressError),
            None => (None, None, text),
        };
        let authority: Authority = rest.trim_end_matches('/').parse().map_err(|_| AddressError)?;
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => default_port,
            Some(_) => authority.port_u16(),
            None => None,
        };
        let host = authority.host().trim_matches(['[', ']']);
        match port {
            Some(port) if !host.is_empty() && !rest.contains('@') => {
                let tls = tls.unwrap_or_else(|| !Self::is_loopback(host));
                Ok(Self::Tcp { host: host.to_owned(), port, tls })
            }
            _ => Err(AddressError),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp { .. } => write!(f, "{}://{}", self.scheme(), self.authority()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_the_default_off_loopback() {
        for (text, meaning) in [
            ("xfer.example:7421", "https://xfer.example:7421"),
            ("http://xfer.example:7421/", "http://xfer.example:7421"),
            ("https://xfer.example", "https://xfer.example:443"),
            ("localhost:7421", "http://localhost:7421"),
            ("[::1]:7421", "http://[::1]:7421"),
            ("unix:///run/xfer.sock", "unix:/run/xfer.sock"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), meaning);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "host", ":1", "unix:", "ftp://h:1", "http://h:99999", "u:p@h:1", "h:1/x"] {
            assert!(text.parse::<Address>().is_err(), "{text:?}");
        }
    }
}
