//! Takes a `postgres://` URL apart, as libpq does.
//!
//! Errors quote no value from it, since a mistake in a URL can put its password anywhere.

use std::{collections::BTreeMap, net::IpAddr};

use anyhow::{Context, ensure};
use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 5432;
const NOT_VALID: &str =
    "the store's PostgreSQL URL is not valid; percent-encode any ? or % in its password";

/// One of the servers that a URL lists.
pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub(super) name: String,
    /// Spares looking the name up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn is_socket(&self) -> bool {
        self.name.starts_with('/') && self.address.is_none()
    }
}

/// Every other part of a URL, under libpq's keyword for it. None is empty.
pub(super) type Options = BTreeMap<String, String>;

pub(super) fn parse(url: &str) -> anyhow::Result<(Vec<Host>, Options)> {
    let mut options = keywords(url).context(NOT_VALID)?;
    let mut list = |key| {
        let list = options.remove(key).unwrap_or_default();
        list.split(',').map(str::to_owned).collect::<Vec<_>>()
    };
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len());
    ensure!(
        ports.len() == 1 || ports.len() == count,
        "the store's URL must give one port, or one for each host"
    );
    ensure!(
        names.len() == addresses.len() || names == [""] || addresses == [""],
        "the store's URL must give one hostaddr for each host"
    );
    let host = |at: usize| {
        let given = |list: &[String]| list.get(at).filter(|item| !item.is_empty()).cloned();
        let port = ports.get(at).unwrap_or(&ports[0]);
        let address = given(&addresses).map(|address| address.parse());
        Ok(Host {
            port: if port.is_empty() { DEFAULT_PORT } else { port.parse().context(NOT_VALID)? },
            address: address.transpose().context("the store's hostaddr is not an IP address")?,
            name: given(&names).or_else(|| given(&addresses)).context(
                "the store's URL names no host; for a Unix socket, add ?host=/its/folder",
            )?,
        })
    };
    Ok(((0..count).map(host).collect::<anyhow::Result<_>>()?, options))
}

fn keywords(url: &str) -> Option<Options> {
    let (_, url) = url.split_once("://")?;
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (credentials, url) = url.rsplit_once('@').unwrap_or(("", url));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, database) = url.split_once('/').unwrap_or((url, ""));
    let (names, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(name_and_port).unzip();
    let (names, ports) = (names.join(","), ports.join(","));

    let parts = [
        ("user", user),
        ("password", password),
        ("host", &names),
        ("port", &ports),
        ("dbname", database),
    ];
    let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let mut options = Options::new();
    for pair in parts.into_iter().map(Some).chain(query) {
        let (key, value) = pair?;
        if !value.is_empty() {
            options.insert(key.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into());
        }
    }
    Some(options)
}

fn name_and_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|host| host.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => host.split_once(':').unwrap_or((host, "")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_read_in_each_of_libpqs_forms() {
        for (url, expected) in [
            ("postgres://a/db", "a:5432"),
            ("postgresql://u:p@a:1,b,[2001:db8::1]:3/db", "a:1 b:5432 2001:db8::1:3"),
            ("postgres:///db?host=a,b&port=7", "a:7 b:7"),
            ("postgres://a/db?port=7", "a:7"),
            ("postgres://u@/db?host=/cloudsql/p:r:i", "/cloudsql/p:r:i:5432"),
            ("postgres://%2Frun%2Fpg:9/db", "/run/pg:9"),
            ("postgres:///db?hostaddr=192.0.2.1,192.0.2.2", "192.0.2.1:5432 192.0.2.2:5432"),
        ] {
            let hosts = parse(url).unwrap().0;
            let hosts: Vec<_> = hosts.iter().map(|h| format!("{}:{}", h.name, h.port)).collect();
            assert_eq!(hosts.join(" "), expected, "{url}");
        }
    }

    #[test]
    fn credentials_may_hold_what_providers_put_in_them() {
        let (_, options) = parse("postgres://me@corp:a+b/c#d%3F@host/db?options=x%3Dy+z").unwrap();
        assert_eq!(options["user"], "me@corp");
        assert_eq!(options["password"], "a+b/c#d?");
        assert_eq!(options["options"], "x=y+z");
        assert_eq!(parse("postgres://host/db?user=me@corp").unwrap().1["user"], "me@corp");
    }
}
