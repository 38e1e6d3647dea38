//! Turns libpq's options into the driver's settings, and names any that xfer cannot honour.

use std::{env, time::Duration};

use anyhow::{Context, bail};
use tokio_postgres::{Config, config::TargetSessionAttrs};

use super::url::Options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Fills in what the URL leaves out.
pub(super) fn add_defaults(options: &mut Options) {
    let variables = [
        ("password", "PGPASSWORD"),
        ("sslrootcert", "PGSSLROOTCERT"),
        ("sslcert", "PGSSLCERT"),
        ("sslkey", "PGSSLKEY"),
    ];
    let variables = variables.map(|(key, name)| (key, env::var(name).unwrap_or_default()));
    let fixed =
        [("application_name", "xfer"), ("keepalives_idle", "10"), ("keepalives_interval", "5")];
    for (key, value) in variables.into_iter().chain(fixed.map(|(key, value)| (key, value.into()))) {
        if !value.is_empty() {
            options.entry(key.to_owned()).or_insert(value);
        }
    }
}

/// Takes the time that each address gets to answer.
pub(super) fn take_connect_timeout(options: &mut Options) -> anyhow::Result<Duration> {
    let seconds = options.remove("connect_timeout").map_or(Ok(0), |seconds| seconds.parse());
    Ok(match seconds.context("the store's connect_timeout must be a number of seconds")? {
        // To libpq this means no limit, which would let one silent server stop a receiver for good.
        0 => CONNECT_TIMEOUT,
        seconds => Duration::from_secs(seconds),
    })
}

/// The settings for every host, from the options that nothing else has taken.
pub(super) fn driver_config(options: &Options) -> anyhow::Result<Config> {
    let (mut settings, mut session) = (String::new(), TargetSessionAttrs::ReadWrite);
    for (key, value) in options {
        let driver_key = match (key.as_str(), value.as_str()) {
            // A receiver writes, so even `any` must not settle on a standby.
            ("target_session_attrs", "any" | "primary" | "read-write" | "prefer-standby") => {
                continue;
            }
            ("target_session_attrs", "read-only" | "standby") => {
                session = TargetSessionAttrs::ReadOnly;
                continue;
            }
            ("pgbouncer", "true") => bail!(
                "the store's URL has pgbouncer=true, but xfer cannot work through transaction \
                 pooling; use the direct URL, or the one for session pooling"
            ),
            // These ask for what is done anyway, or make no difference to a receiver.
            ("gssencmode", "disable" | "prefer")
            | ("sslcertmode", "allow")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("sslsni" | "sslcompression" | "client_encoding" | "fallback_application_name", _)
            | ("load_balance_hosts" | "krbsrvname" | "gsslib", _) => continue,
            ("keepalives_count", _) => "keepalives_retries",
            (key, _) => key,
        };
        let setting =
            format!("{driver_key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
        if setting.parse::<Config>().is_err() {
            bail!(
                "xfer does not support the option `{key}` of the store's URL, or not with that value"
            );
        }
        settings += &setting;
    }
    let mut config: Config = settings.parse()?;
    config.target_session_attrs(session);
    Ok(config)
}
