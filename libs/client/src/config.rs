//! Where the services are, and which token to show them.

use std::{env, fs, io, path::PathBuf};

use serde::Deserialize;
use svc_base::{Address, Home};

use crate::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    sender: Option<String>,
    receiver: Option<String>,
    token: Option<String>,
    ca_file: Option<PathBuf>,
}

/// What a [`Client`](crate::Client) needs to reach a hub.
#[derive(Clone)]
pub struct Config {
    pub sender: Address,
    pub receiver: Address,
    pub token: Option<String>,
    /// The authorities to trust. None: the system's.
    pub ca_file: Option<PathBuf>,
    /// Without `token`, the sockets in this folder are shown its owner token.
    pub home: Option<Home>,
}

impl Config {
    /// The settings that the `xfer` command would use.
    pub fn from_env() -> Result<Self> {
        Self::load(&Home::locate().map_err(Error::config)?)
    }

    /// Reads `config.toml` in `home`. Each `XFER_*` variable wins over its key in the file.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        let file = read(home)
            .map_err(|cause| Error::Config(format!("cannot use {}: {cause}", path.display())))?;
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let address = |name: &str, in_file: Option<String>| {
            let address = variable(name).or(in_file).map(|text| text.trim().parse()).transpose();
            address.map_err(|cause| {
                let path = path.display();
                Error::Config(format!("{name}, or its key in {path}, is not valid: {cause}"))
            })
        };
        Ok(Self {
            sender: address("XFER_SENDER", file.sender)?.unwrap_or_else(|| home.sender_socket()),
            receiver: address("XFER_RECEIVER", file.receiver)?
                .unwrap_or_else(|| home.receiver_socket()),
            ca_file: (variable("XFER_CA_FILE").map(PathBuf::from))
                .or_else(|| file.ca_file.map(|file| home.dir().join(file))),
            token: variable("XFER_TOKEN").or(file.token),
            home: Some(home.clone()),
        })
    }

    /// Whether both services are at the sockets of `xfer up`.
    pub fn is_local_hub(&self) -> bool {
        self.home.as_ref().is_some_and(|home| {
            self.sender == home.sender_socket() && self.receiver == home.receiver_socket()
        })
    }

    /// The owner token goes only to the sockets in `home`: a loopback port may be someone else's.
    /// It is read for each call, because a hub makes it when it first starts.
    pub(crate) fn token_for(&self, address: &Address) -> Option<String> {
        self.token.clone().or_else(|| {
            let home = self.home.as_ref().filter(|home| home.holds(address))?;
            fs::read_to_string(home.owner_token()).ok()
        })
    }
}

fn read(home: &Home) -> Result<File, String> {
    let bytes = match fs::read(home.config()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(File::default()),
        bytes => bytes.map_err(|error| error.to_string())?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // The error's own text would quote the line, which may hold the token.
    toml::from_str(&text).map_err(|error| {
        let line = xfer_proto::text::line_at(&text, error.span().map_or(0, |span| span.start));
        format!("line {line}: {}", error.message())
    })
}
