//! The way to the hub, and this machine's own: its settings, its sharing and its start on demand.
//!
//! Whoever runs the hub of an `$XFER_HOME` holds its `hub.lock`. A client that finds no hub takes
//! the lock, and hands it to the hub that it starts, so there is only ever one. That hub ends when
//! anything connects to `hub.sock`, which is how `xfer up` takes its place.

mod caller;
mod endpoint;
mod invitation;
mod lifetime;
mod lock;
mod log;
mod settings;
pub(crate) mod share;
mod start;

use svc_base::Home;
use xfer_client::{Client, Config};

pub(crate) use self::{
    caller::Caller,
    endpoint::Endpoint,
    invitation::Invitation,
    lifetime::Lifetime,
    lock::{stop, take_over},
    log::Log,
    settings::Settings,
};
use crate::views::output;

/// A client of the hub that the settings in `home` name.
pub(crate) fn client(home: &Home) -> anyhow::Result<Client> {
    client_of(home, Config::load(home)?)
}

/// A client that starts the local hub when it is needed, and says when it waits out an outage.
/// Unless the [`Caller`] is a person, the hub shows it no mail that is held.
pub(crate) fn client_of(home: &Home, config: Config) -> anyhow::Result<Client> {
    let home = home.clone();
    let client = Client::new(config)?.on_absent_hub(move || start::start(home.clone()));
    let client = if Caller::current().is_person() { client } else { client.for_session() };
    Ok(client.on_outage(|error| output::remark(&format!("{error} (trying again)"))))
}
