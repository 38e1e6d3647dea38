//! Reads a repository's remotes, format and work tree from git's configuration.

use std::{cell::RefCell, env, path::PathBuf};

use gix_config::File;
use gix_hash::Kind;
use xfer_proto::limits;

use super::{
    includes::{Loader, values},
    layout::Repository,
    remote,
    sources::{self, Sources},
    ssh,
};

#[derive(Clone, Default)]
pub(super) struct Config {
    /// For the main work tree only, as is `work_tree`.
    pub(super) is_bare: bool,
    /// `core.worktree`, which is absolute or relative to the git folder.
    pub(super) work_tree: Option<String>,
    /// None where the configuration cannot be read.
    pub(super) object_format: Option<Kind>,
    /// The identities of the remotes, origin first.
    pub(super) repos: Vec<String>,
}

#[derive(Default)]
struct Parsed {
    config: Config,
    sources: Sources,
    /// The git folder that it holds for, or the common one if it holds for every work tree.
    dir: PathBuf,
    is_for_one_work_tree: bool,
}

thread_local! {
    /// Parsing costs several times what reading does, and one repository tends to come again.
    static LAST: RefCell<Parsed> = RefCell::default();
}

impl Config {
    pub(super) fn read(repository: &Repository) -> Self {
        let dir =
            |is_for_one| if is_for_one { &repository.git_dir } else { &repository.common_dir };
        LAST.with_borrow_mut(|last| {
            if last.dir != *dir(last.is_for_one_work_tree) || !last.sources.are_unchanged() {
                let mut loader = Loader::new(&repository.git_dir);
                let config = Self::parse(repository, &mut loader).unwrap_or_default();
                let Loader { sources, is_for_one_work_tree, .. } = loader;
                let dir = dir(is_for_one_work_tree).clone();
                *last = Parsed { config, sources, dir, is_for_one_work_tree };
            }
            last.config.clone()
        })
    }

    fn parse(repository: &Repository, loader: &mut Loader<'_>) -> Option<Self> {
        let mut own = loader.load(&repository.common_dir.join("config"));
        let format = own.first()?.string("extensions.objectFormat");
        let object_format = format.map_or(Some(Kind::Sha1), |name| name.to_string().parse().ok());
        if is_set(&own, "extensions.worktreeConfig") {
            own.extend(loader.load_for_work_tree());
        }
        let work_tree = own.iter().rev().find_map(|file| file.string("core.worktree"));
        Some(Self {
            is_bare: is_set(&own, "core.bare"),
            work_tree: work_tree.map(|path| path.to_string()),
            object_format,
            repos: repos(&own, loader),
        })
    }
}

fn is_set(files: &[File], key: &str) -> bool {
    files.iter().rev().find_map(|file| file.boolean(key).ok()?).unwrap_or_default()
}

fn repos(own: &[File], loader: &mut Loader<'_>) -> Vec<String> {
    let mut urls = [values(own, "remote", "url"), values(own, "remote", "pushurl")].concat();
    urls.sort_by_key(|(remote, _)| remote != "origin");
    loader.urls = urls.into_iter().map(|(_, url)| url).collect();

    let home = sources::home();
    let xdg = env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let mut aliases = Vec::new();
    for files in
        [&loader.load(&xdg.join("git/config")), &loader.load(&home.join(".gitconfig")), own]
    {
        aliases.extend(values(files, "url", "insteadOf"));
    }
    let mut repos = Vec::new();
    for url in &loader.urls {
        for repo in
            remote::identify(url, &aliases, |host| ssh::host_name(host, &mut loader.sources))
        {
            if repos.len() < limits::REPOS && !repos.contains(&repo) {
                repos.push(repo);
            }
        }
    }
    repos
}
