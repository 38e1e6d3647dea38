//! Remembers which files a result was read from, to tell cheaply whether it still holds.

use std::{
    env,
    path::{Path, PathBuf},
};

use gix_glob::wildmatch::Mode;

use super::files;

const FILE_BYTES: u64 = 4 << 20;
/// Ends a circle of includes.
const FILES: usize = 64;

/// Every file that was tried, with what it held.
#[derive(Default)]
pub(super) struct Sources(Vec<(PathBuf, Option<Vec<u8>>)>);

impl Sources {
    pub(super) fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        if self.0.len() == FILES {
            return None;
        }
        let contents = files::read(path, FILE_BYTES).ok();
        self.0.push((path.to_owned(), contents.clone()));
        contents
    }

    pub(super) fn are_unchanged(&self) -> bool {
        self.0.iter().all(|(path, held)| files::read(path, FILE_BYTES).ok() == *held)
    }
}

pub(super) fn home() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

/// The path that a configuration file spells: below the home folder, absolute, or below `dir`.
pub(super) fn resolve(dir: &Path, spelled: &str) -> PathBuf {
    spelled.strip_prefix("~/").map_or_else(|| dir.join(spelled), |in_home| home().join(in_home))
}

/// Whether `text` fits a glob in which only `**` crosses a '/'.
pub(super) fn fits(pattern: &str, text: &str, ignore_case: bool) -> bool {
    let case = if ignore_case { Mode::IGNORE_CASE } else { Mode::empty() };
    gix_glob::wildmatch(pattern.into(), text.into(), case | Mode::NO_MATCH_SLASH_LITERAL)
}
