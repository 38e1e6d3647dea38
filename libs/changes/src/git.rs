//! Runs git in one checkout.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{Seek, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

use xfer_proto::text;

use crate::error::{Error, Result};

/// `git merge-tree --write-tree` came with this version.
const OLDEST: [u32; 2] = [2, 38];
/// Inside a git hook these would point at another repository.
const REDIRECTIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
/// These filters are installed programs. Any other may be a script that a handoff replaces.
const TRUSTED_FILTERS: [&str; 2] = ["lfs", "git-crypt"];
/// An empty variable, for `--config-env`. Unlike `-c`, that takes a key with '=' in it.
const OFF: &str = "XFER_GIT_OFF";

#[derive(Clone)]
pub(crate) struct Git {
    root: PathBuf,
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    /// Each setting's key and value, as they were when this was opened.
    config: Arc<[(Vec<u8>, Vec<u8>)]>,
    /// The filters that are configured, and are not run.
    filters_off: Vec<Vec<u8>>,
}

impl Git {
    /// `root` is the top of a work tree.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let git = Self::at(root);
        let version = git.line(&["version"])?;
        let numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
        if numbers.lt(OLDEST) {
            return Err(Error::OldGit(version));
        }
        git.configured()
    }

    pub(crate) fn at(root: &Path) -> Self {
        // Where this repository is damaged, git would go on to the one around it.
        let above = root.parent().and_then(|dir| env::join_paths([dir]).ok()).unwrap_or_default();
        let options = vec!["--no-optional-locks".into(), "--no-replace-objects".into()];
        let (variables, config, filters_off) = Default::default();
        Self { root: root.into(), options, variables, config, filters_off }
            .with_variable("GIT_CEILING_DIRECTORIES", above)
            .with_variable(OFF, "")
            .with_setting("core.hooksPath=/dev/null")
            .with_setting("core.safecrlf=false")
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn with_setting(mut self, setting: &str) -> Self {
        self.options.extend(["-c".into(), setting.into()]);
        self
    }

    pub(crate) fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn configured(mut self) -> Result<Self> {
        let list = self.bytes(&["config", "-z", "--list"])?;
        let settings = fields(&list).map(|setting| {
            let mut parts = setting.splitn(2, |&byte| byte == b'\n').map(<[u8]>::to_vec);
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
        });
        self.config = settings.collect();
        // Without its program, LFS would fail every command. Its pointers then stay as they are.
        let commands = self.values(b"filter.lfs.", b"process");
        let commands = commands.chain(self.values(b"filter.lfs.", b"smudge"));
        let program = commands.last().and_then(|line| shlex::bytes::Shlex::new(line).next());
        if program.is_some_and(|name| which::which(OsStr::from_bytes(&name)).is_err()) {
            self.turn_filter_off(b"lfs");
        }
        Ok(self)
    }

    /// The values of the settings whose keys begin and end so.
    pub(crate) fn values<'a>(
        &'a self,
        start: &'a [u8],
        end: &'a [u8],
    ) -> impl Iterator<Item = &'a [u8]> {
        let settings = self.config.iter();
        let matching = settings.filter(|(key, _)| key.starts_with(start) && key.ends_with(end));
        matching.map(|(_, value)| &value[..])
    }

    /// For writing a peer's files: runs no configured program that could be one of them.
    pub(crate) fn guarded(&self) -> Self {
        let mut git = self.clone();
        for (key, _) in &*self.config {
            let Some(dot) = key.iter().rposition(|&byte| byte == b'.') else { continue };
            let section = &key[..dot];
            if section.starts_with(b"hook.") {
                git.turn_off(section, "enabled");
            } else if let Some(filter) = section.strip_prefix(b"filter.")
                && !TRUSTED_FILTERS.iter().any(|name| filter == name.as_bytes())
            {
                git.turn_filter_off(filter);
            }
        }
        // The sender's LFS content may not be on the server. Its pointer then stays.
        git.with_variable("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1")
            .with_setting("core.fsmonitor=false")
            .with_setting("submodule.recurse=false")
    }

    fn turn_filter_off(&mut self, filter: &[u8]) {
        for switch in ["clean", "smudge", "process", "required"] {
            self.turn_off(&[b"filter.", filter].concat(), switch);
        }
        self.filters_off.push(filter.into());
    }

    fn turn_off(&mut self, section: &[u8], switch: &str) {
        let mut option = OsString::from("--config-env=");
        option.push(OsStr::from_bytes(section));
        option.push(format!(".{switch}={OFF}"));
        self.options.push(option);
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for variable in REDIRECTIONS {
            command.env_remove(variable);
        }
        command.envs(self.variables.iter().cloned());
        command.arg("-C").arg(&self.root).args(&self.options).args(args).stdin(Stdio::null());
        command
    }

    /// The standard output of a command that has to succeed.
    pub(crate) fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        run(args[0], &mut self.command(args))
    }

    pub(crate) fn line(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end().to_owned())
    }

    pub(crate) fn fed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        run(args[0], self.command(args).stdin(stdin(input)?))
    }

    /// Runs a quick command that takes one of git's own locks. A signal to this process's group
    /// does not reach it, so it leaves none behind, and it keeps `lock` until it ends.
    pub(crate) fn to_the_end(&self, args: &[&str], input: &[u8], lock: &File) -> Result<()> {
        let mut command = self.command(args);
        command.process_group(0).stdin(stdin(input)?).stdout(lock.try_clone()?);
        run(args[0], &mut command).map(drop)
    }

    /// A commit is its own ancestor.
    pub(crate) fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        Ok(self
            .command(&["merge-base", "--is-ancestor", earlier, later])
            .output()?
            .status
            .success())
    }

    /// The commit that `revision` names, if the repository has it.
    pub(crate) fn commit(&self, revision: &str) -> Result<Option<String>> {
        match self.line(&["rev-parse", "--quiet", "--verify", &format!("{revision}^{{commit}}")]) {
            Err(Error::Git { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Those of `paths` whose attributes name one of `filters`.
    pub(crate) fn filtered(&self, paths: &[PathBuf], filters: &[Vec<u8>]) -> Result<Vec<PathBuf>> {
        if paths.is_empty() || filters.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.fed(&["check-attr", "-z", "--stdin", "filter"], &joined(paths))?;
        let fields: Vec<_> = fields(&output).collect();
        let records = fields.as_chunks().0.iter();
        let matching = records.filter(|[_, _, value]| filters.iter().any(|name| name == value));
        Ok(matching.map(|[name, ..]| path(name)).collect())
    }

    /// Those of `paths` that a filter would have changed, had it been run.
    pub(crate) fn unfiltered(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.filtered(paths, &self.filters_off)
    }
}

/// `git ARGS` for the work tree whose top is `root`, and for no other, with its hooks off.
pub fn git_command(root: &Path, args: &[&str]) -> Command {
    Git::at(root).command(args)
}

pub(crate) fn run(name: &str, command: &mut Command) -> Result<Vec<u8>> {
    checked(name, command.output().map_err(Error::NoGit)?)
}

pub(crate) fn checked(name: &str, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = text::fold(&String::from_utf8_lossy(&output.stderr));
    Err(Error::Git { command: name.into(), stderr: text::shorten(&stderr, 1000).into() })
}

/// A file, since a pipe could fill up while git waits for its output to be read.
pub(crate) fn stdin(input: &[u8]) -> Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(file.into())
}

/// The fields of output that was asked for with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).filter_map(|field| field.strip_suffix(b"\0"))
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Input for `-z --stdin`.
pub(crate) fn joined<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    let fields = paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
    fields.flatten().copied().collect()
}
