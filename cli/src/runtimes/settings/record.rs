//! What `xfer setup` has done, which it keeps in `$XFER_HOME`.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use svc_base::{Home, home::write_private};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetupRecord {
    /// The `xfer` that the runtimes run, and that starts on demand as the hub.
    pub(crate) program: String,
    /// Each runtime that is set up, with the folders that `--allow-dir` added to its settings.
    pub(crate) runtimes: BTreeMap<String, Vec<String>>,
}

impl SetupRecord {
    /// Empty before the first `xfer setup`.
    pub(crate) fn load(home: &Home) -> anyhow::Result<Self> {
        let load = || match fs::read(path(home)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => anyhow::Ok(serde_json::from_slice(&bytes?)?),
        };
        load().with_context(|| format!("cannot use {}", path(home).display()))
    }

    pub(crate) fn save(&self, home: &Home) -> anyhow::Result<()> {
        let saved = write_private(&path(home), &serde_json::to_vec_pretty(self)?);
        saved.with_context(|| format!("cannot write {}", path(home).display()))
    }
}

fn path(home: &Home) -> PathBuf {
    home.dir().join("setup.json")
}
