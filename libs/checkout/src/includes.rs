//! Loads a git configuration file with those that it includes.
//!
//! gix would read them without the guards of [`files::read`](super::files::read).

use std::path::Path;

use gix_config::{File, file::Metadata};

use super::sources::{self, Sources};

pub(super) struct Loader<'a> {
    pub(super) sources: Sources,
    git_dir: &'a Path,
    /// Whether another work tree of this repository could get another result.
    pub(super) is_for_one_work_tree: bool,
    /// What `hasconfig:remote.*.url` looks at.
    pub(super) urls: Vec<String>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(git_dir: &'a Path) -> Self {
        Self { sources: Sources::default(), git_dir, is_for_one_work_tree: false, urls: Vec::new() }
    }

    /// The file at `path`, then those that it includes. Empty if it cannot be read.
    pub(super) fn load(&mut self, path: &Path) -> Vec<File> {
        let parse = |bytes: Vec<u8>| {
            File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default()).ok()
        };
        let Some(file) = self.sources.read(path).and_then(parse) else { return Vec::new() };
        let dir = path.parent().unwrap_or(path);
        let always = file.strings("include.path").into_iter().flatten();
        let mut includes: Vec<_> = always.map(|include| include.to_string()).collect();
        let mut files = vec![file];
        for (condition, include) in values(&files, "includeIf", "path") {
            if self.holds(&condition, dir) {
                includes.push(include);
            }
        }
        files.extend(includes.iter().flat_map(|path| self.load(&sources::resolve(dir, path))));
        files
    }

    pub(super) fn load_for_work_tree(&mut self) -> Vec<File> {
        self.is_for_one_work_tree = true;
        self.load(&self.git_dir.join("config.worktree"))
    }

    /// `dir` holds the file that has the condition.
    fn holds(&mut self, condition: &str, dir: &Path) -> bool {
        if let Some(glob) = condition.strip_prefix("hasconfig:remote.*.url:") {
            return self.urls.iter().any(|url| sources::fits(glob, url, false));
        }
        let Some((kind, glob)) = condition.split_once(':') else { return false };
        let glob = if glob.ends_with('/') { format!("{glob}**") } else { glob.into() };
        self.is_for_one_work_tree = true;
        match kind {
            "gitdir" | "gitdir/i" => {
                let below = |dir: &Path, rest: &str| {
                    dir.canonicalize().unwrap_or(dir.into()).join(rest).display().to_string()
                };
                let glob = match glob.split_once('/') {
                    Some(("~", rest)) => below(&sources::home(), rest),
                    Some((".", rest)) => below(dir, rest),
                    Some(("", _)) => glob,
                    _ => format!("**/{glob}"),
                };
                sources::fits(&glob, &self.git_dir.to_string_lossy(), kind == "gitdir/i")
            }
            "onbranch" => {
                let head = self.sources.read(&self.git_dir.join("HEAD")).unwrap_or_default();
                let head = String::from_utf8_lossy(&head);
                let branch = head.trim_end().strip_prefix("ref: refs/heads/");
                branch.is_some_and(|branch| sources::fits(&glob, branch, false))
            }
            _ => false,
        }
    }
}

/// Each `key` of each `[section "name"]`, with that name.
pub(super) fn values(files: &[File], section: &str, key: &str) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for found in files.iter().filter_map(|file| file.sections_by_name(section)).flatten() {
        let Some(name) = found.header().subsection_name() else { continue };
        values.extend(found.values(key).iter().map(|value| (name.to_string(), value.to_string())));
    }
    values
}
