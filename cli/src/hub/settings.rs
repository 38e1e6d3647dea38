//! `$XFER_HOME/hub.json`: every setting that `xfer up` was given, until it is given another.
//!
//! Each start of the hub has them. With the defaults instead, it would open another store, or drop
//! documents that a longer `--retention` was keeping.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use anyhow::Context;
use clap::{ArgAction, Args, Command, FromArgMatches};
use receiver_svc::MailArgs;
use serde::{Deserialize, Serialize};
use svc_base::{Home, home::write_private};

use super::Endpoint;

/// The variables that hold a path, each with what comes before that path.
const PATHS: [(&str, &str); 3] =
    [("XFER_STORE", "sqlite://"), ("XFER_STORE", "sqlite:"), ("XFER_TOKENS", "")];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    /// Where relative paths start.
    pub(super) dir: PathBuf,
    /// The flags of the store and its limits, each under the name of its variable.
    variables: BTreeMap<String, String>,
    /// How other machines reach the hub, if it is shared.
    pub(crate) share: Option<Endpoint>,
}

impl Settings {
    pub(crate) fn load(home: &Home) -> anyhow::Result<Self> {
        let load = || {
            let mut settings: Self = match fs::read(file(home)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Self::default(),
                bytes => serde_json::from_slice(&bytes?)?,
            };
            if let Ok(address) = fs::read_to_string(old_share_file(home)) {
                settings.share = Some(address.trim().parse()?);
            }
            anyhow::Ok(settings)
        };
        let file = file(home);
        load().with_context(|| {
            format!("cannot use {}; `xfer up --reset` replaces it", file.display())
        })
    }

    pub(crate) fn save(&self, home: &Home) -> anyhow::Result<()> {
        write_private(&file(home), &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", file(home).display()))?;
        drop(fs::remove_file(old_share_file(home)));
        Ok(())
    }

    /// Takes in the `variables` of a run in `dir`.
    pub(crate) fn update(&mut self, variables: BTreeMap<String, String>, dir: PathBuf) {
        self.variables = self.with_full_paths();
        self.variables.extend(variables);
        self.dir = dir;
    }

    fn with_full_paths(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables.clone();
        for (name, prefix) in PATHS {
            if let Some(value) = variables.get_mut(name)
                && let Some(path) = value.strip_prefix(prefix).filter(|path| !path.is_empty())
            {
                *value = format!("{prefix}{}", self.dir.join(path).display());
            }
        }
        variables
    }

    /// Each flag that it holds, such as `--retention`, with its value.
    pub(crate) fn flags(&self) -> Vec<(String, String)> {
        let mut variables = self.with_full_paths();
        let command = MailArgs::augment_args(Command::new("up"));
        let flags = command.get_arguments().filter_map(|flag| {
            Some((format!("--{}", flag.get_long()?), variables.remove(flag.get_env()?.to_str()?)?))
        });
        flags.collect()
    }

    pub(crate) fn mail_args(&self) -> anyhow::Result<MailArgs> {
        let flags = self.flags().into_iter().map(|(flag, value)| format!("{flag}={value}"));
        let command = MailArgs::augment_args(Command::new("up").no_binary_name(true));
        let command = command.mut_args(|flag| match flag.get_action() {
            ArgAction::SetTrue => flag.action(ArgAction::Set).default_value("false"),
            _ => flag,
        });
        Ok(MailArgs::from_arg_matches(&command.try_get_matches_from(flags)?)?)
    }
}

fn file(home: &Home) -> PathBuf {
    home.dir().join("hub.json")
}

/// Where xfer 0.2.0 kept the shared address.
fn old_share_file(home: &Home) -> PathBuf {
    home.dir().join("share/address")
}
