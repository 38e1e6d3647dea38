//! Reads a repository's remotes and format from git's configuration.

use std::{
    cell::RefCell,
    env,
    path::{Path, PathBuf},
};

use gix_config::{File, file::Metadata};
use gix_hash::Kind;
use xfer_proto::limits;

use super::{files, remote};

const CONFIG_BYTES: u64 = 4 << 20;
/// Ends a circle of includes.
const FILES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Config {
    pub(super) is_bare: bool,
    /// None where the configuration cannot be read.
    pub(super) object_format: Option<Kind>,
    /// The identities of the remotes, origin first.
    pub(super) repos: Vec<String>,
}

/// Every file that was tried, with what it held.
#[derive(Default)]
struct Sources(Vec<(PathBuf, Option<Vec<u8>>)>);

thread_local! {
    /// Parsing costs several times what reading does, and one repository tends to come again.
    static LAST: RefCell<(Sources, Config)> = RefCell::default();
}

impl Config {
    pub(super) fn read(common_dir: &Path) -> Self {
        let path = common_dir.join("config");
        LAST.with_borrow_mut(|(sources, config)| {
            if !sources.are_unchanged(&path) {
                *sources = Sources::default();
                *config = Self::parse(&path, sources).unwrap_or_default();
            }
            config.clone()
        })
    }

    fn parse(path: &Path, sources: &mut Sources) -> Option<Self> {
        let own = sources.load(path);
        let main = own.first()?;
        let home = env::home_dir().unwrap_or_default();
        let xdg =
            env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        let mut aliases = Vec::new();
        for files in
            [&sources.load(&xdg.join("git/config")), &sources.load(&home.join(".gitconfig")), &own]
        {
            aliases.extend(values(files, "url", "insteadOf"));
        }

        let mut urls = [values(&own, "remote", "url"), values(&own, "remote", "pushurl")].concat();
        urls.sort_by_key(|(remote, _)| remote != "origin");
        let mut repos = Vec::new();
        for repo in urls.iter().filter_map(|(_, url)| remote::identify(url, &aliases)) {
            if repos.len() < limits::REPOS && !repos.contains(&repo) {
                repos.push(repo);
            }
        }
        let format = main.string("extensions.objectFormat");
        Some(Self {
            is_bare: matches!(main.boolean("core.bare"), Ok(Some(true))),
            object_format: format.map_or(Some(Kind::Sha1), |name| name.to_string().parse().ok()),
            repos,
        })
    }
}

impl Sources {
    fn are_unchanged(&self, first: &Path) -> bool {
        self.0.first().is_some_and(|(path, _)| path == first)
            && self.0.iter().all(|(path, held)| files::read(path, CONFIG_BYTES).ok() == *held)
    }

    /// The file at `path`, then those that it includes. gix would read these without the guards
    /// of [`files::read`].
    fn load(&mut self, path: &Path) -> Vec<File> {
        if self.0.len() == FILES {
            return Vec::new();
        }
        let contents = files::read(path, CONFIG_BYTES).ok();
        let parse =
            |bytes| File::from_bytes_no_includes(bytes, Metadata::api(), Default::default()).ok();
        let file = contents.as_deref().and_then(parse);
        self.0.push((path.to_owned(), contents));

        let includes = file.as_ref().and_then(|file| file.strings("include.path"));
        let included = includes.into_iter().flatten().flat_map(|include| {
            let include = include.to_string();
            self.load(&match include.strip_prefix("~/") {
                Some(in_home) => env::home_dir().unwrap_or_default().join(in_home),
                None => path.with_file_name(include),
            })
        });
        file.into_iter().chain(included).collect()
    }
}

/// Each `key` of each `[section "name"]`, with that name.
fn values(files: &[File], section: &str, key: &str) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for found in files.iter().filter_map(|file| file.sections_by_name(section)).flatten() {
        let Some(name) = found.header().subsection_name() else { continue };
        values.extend(found.values(key).iter().map(|value| (name.to_string(), value.to_string())));
    }
    values
}
