//! Edits the settings files of agent runtimes, and keeps whatever the user has in them.

mod file;
pub(crate) mod hooks;
pub(crate) mod json;
mod record;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Context;

pub(crate) use self::{file::Change, record::SetupRecord};

/// What `xfer setup` is asked to do for one runtime.
pub(crate) struct Request {
    /// Take xfer out, instead of putting it in.
    pub(crate) remove: bool,
    /// The full path of the `xfer` command.
    pub(crate) program: String,
    /// Where documents are saved.
    pub(crate) documents: String,
    /// The folders that agents may edit; or, to remove, those that an earlier run allowed.
    pub(crate) allowed_dirs: Vec<String>,
}

/// What that would take. Nothing has been written yet.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) changes: Vec<Change>,
    /// Those of the request's folders that the user had not allowed already.
    pub(crate) added_dirs: Vec<String>,
    /// The folder that holds all the changes, if that is xfer's own.
    pub(crate) own_folder: Option<PathBuf>,
    /// What only the user may do, without which no mail comes.
    pub(crate) left_to_do: Option<&'static str>,
}

/// The folder that `variable` names.
pub(crate) fn folder_in(variable: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(env::var_os(variable).filter(|folder| !folder.is_empty())?);
    Some(match (folder.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder,
    })
}

pub(crate) fn user_home() -> anyhow::Result<PathBuf> {
    env::home_dir().context("cannot find your home folder; set HOME")
}

/// `path` as a settings file must spell it.
pub(crate) fn text_of(path: &Path) -> anyhow::Result<String> {
    Ok(path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?.to_owned())
}
