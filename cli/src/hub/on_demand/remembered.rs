//! The store and limits of the last `xfer up`, which a hub that starts on demand has too.
//!
//! With the defaults instead, it would open another store, or drop documents that a longer
//! `--retention` was keeping.

use std::{collections::BTreeMap, env, fs, io, path::PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use receiver_svc::MailArgs;
use serde::{Deserialize, Serialize};
use svc_base::{Home, home::write_private};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Remembered {
    /// Where relative paths start.
    pub(super) dir: PathBuf,
    /// Each flag that was given, as its variable, so that no password shows in a process list.
    pub(super) variables: BTreeMap<String, String>,
}

impl Remembered {
    pub(super) fn load(home: &Home) -> io::Result<Self> {
        match fs::read(path(home)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    pub(crate) fn save(&self, home: &Home) -> io::Result<()> {
        if !self.variables.is_empty() {
            write_private(&path(home), &serde_json::to_vec_pretty(self)?)
        } else if path(home).exists() {
            fs::remove_file(path(home))
        } else {
            Ok(())
        }
    }
}

fn path(home: &Home) -> PathBuf {
    home.dir().join("hub.json")
}

/// It has no flags of its own, and reads those of the [`MailArgs`] beside it.
impl Args for Remembered {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Remembered {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = MailArgs::augment_args(Command::new("up"));
        let given = flags.get_arguments().filter_map(|flag| {
            let id = flag.get_id().as_str();
            matches.value_source(id).filter(|source| *source != ValueSource::DefaultValue)?;
            let value = matches.get_raw(id)?.next()?.to_str()?;
            Some((flag.get_env()?.to_str()?.to_owned(), value.to_owned()))
        });
        Ok(Self { dir: env::current_dir().unwrap_or_default(), variables: given.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|remembered| *self = remembered)
    }
}
