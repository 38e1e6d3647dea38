//! The `HOST[:PORT]` of `xfer up --share`.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    str::FromStr,
};

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use svc_base::Address;

/// Apart from the plain loopback ports, which go on working.
const DEFAULT_PORT: u16 = 7423;

/// How other machines reach the hub. One port serves both services.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    pub(crate) fn address(&self) -> Address {
        Address::Tcp { host: self.host.clone(), port: self.port, tls: true }
    }

    /// Every interface, since the host may be a router's address, or a VPN's that comes up later.
    pub(super) fn listen_address(&self) -> Address {
        let host = match self.host() {
            host if Address::is_loopback(host) => host,
            host if host.parse::<Ipv6Addr>().is_ok() => "::",
            _ => "0.0.0.0",
        };
        Address::Tcp { host: host.to_owned(), port: self.port, tls: true }
    }
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.to_ascii_lowercase();
        let text = if text.parse::<Ipv6Addr>().is_ok() { format!("[{text}]") } else { text };
        let address = text.parse().or_else(|_| format!("{text}:{DEFAULT_PORT}").parse());
        let (Ok(Address::Tcp { host, port: port @ 1.., .. }), false) =
            (address, text.contains('/'))
        else {
            bail!("give HOST or HOST:PORT, such as devbox.example or 192.0.2.7:{DEFAULT_PORT}");
        };
        ensure!(
            !host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()),
            "give the name or address by which other machines reach this one"
        );
        Ok(Self { host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address().authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional_and_only_a_loopback_host_stays_on_loopback() {
        for (text, shown, listens) in [
            ("DevBox.example", "devbox.example:7423", "0.0.0.0:7423"),
            ("192.0.2.7:9000", "192.0.2.7:9000", "0.0.0.0:9000"),
            ("2001:db8::7", "[2001:db8::7]:7423", "[::]:7423"),
            ("[2001:db8::7]:9000", "[2001:db8::7]:9000", "[::]:9000"),
            ("localhost", "localhost:7423", "localhost:7423"),
        ] {
            let endpoint: Endpoint = text.parse().unwrap();
            assert_eq!(endpoint.to_string(), shown);
            assert_eq!(endpoint.listen_address().authority(), listens);
        }
    }

    #[test]
    fn what_no_other_machine_could_dial_is_refused() {
        for text in ["", "0.0.0.0", "::", "box:0", "box:port", "http://box", "unix:x", "a b"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text:?}");
        }
    }
}
