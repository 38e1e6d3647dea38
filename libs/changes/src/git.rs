//! Runs git in one checkout.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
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
        Ok(git)
    }

    pub(crate) fn at(root: &Path) -> Self {
        // Where this repository is damaged, git would go on to the one around it.
        let above = root.parent().and_then(|dir| env::join_paths([dir]).ok()).unwrap_or_default();
        let options = vec!["--no-optional-locks".into(), "--no-replace-objects".into()];
        Self { root: root.into(), options, variables: Vec::new(), filters_off: Vec::new() }
            .with_variable("GIT_CEILING_DIRECTORIES", above)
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

    /// For writing a peer's files: runs no configured program that could be one of them.
    pub(crate) fn guarded(mut self) -> Result<Self> {
        for key in fields(&self.bytes(&["config", "-z", "--list", "--name-only"])?) {
            let Some(dot) = key.iter().rposition(|&byte| byte == b'.') else { continue };
            let section = &key[..dot];
            let switches: &[&str] = if section.starts_with(b"hook.") {
                &["enabled"]
            } else if let Some(filter) = section.strip_prefix(b"filter.")
                && !TRUSTED_FILTERS.iter().any(|name| filter == name.as_bytes())
            {
                self.filters_off.push(filter.into());
                &["clean", "smudge", "process", "required"]
            } else {
                &[]
            };
            for switch in switches {
                let mut option = OsString::from("--config-env=");
                option.push(OsStr::from_bytes(section));
                option.push(format!(".{switch}={OFF}"));
                self.options.push(option);
            }
        }
        Ok(self
            .with_variable(OFF, "")
            // The sender's LFS content may not be on the server. Its pointer then stays.
            .with_variable("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1")
            .with_setting("core.fsmonitor=false")
            .with_setting("core.sparseCheckout=false")
            .with_setting("submodule.recurse=false"))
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

    /// Where the repository keeps `name`, such as `index`.
    pub(crate) fn path(&self, name: &str) -> Result<PathBuf> {
        let line = self.bytes(&["rev-parse", "--git-path", name])?;
        Ok(self.root.join(path(line.strip_suffix(b"\n").unwrap_or(&line))))
    }

    pub(crate) fn empty_tree(&self) -> Result<String> {
        self.line(&["mktree"])
    }

    /// The paths that differ between two trees, of the kinds that `--diff-filter` selects.
    pub(crate) fn changed(&self, from: &str, to: &str, kinds: &str) -> Result<Vec<PathBuf>> {
        let filter = format!("--diff-filter={kinds}");
        let names = self.bytes(&["diff-tree", "-r", "-z", "--name-only", &filter, from, to])?;
        Ok(fields(&names).map(path).collect())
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

    /// Those of `paths` that a filter would have changed, had this not been [`Self::guarded`].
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
pub(crate) fn joined(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).flatten().copied().collect()
}
