//! `$XFER_HOME`, the folder where the programs find each other, and the private files in it.

use std::{
    env,
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use etcetera::{BaseStrategy, base_strategy::Xdg};
use tempfile::NamedTempFile;

use crate::Address;

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// Finds the folder without creating it.
    pub fn locate() -> anyhow::Result<Self> {
        let dir = match env::var_os("XFER_HOME").filter(|dir| !dir.is_empty()) {
            Some(dir) => std::path::absolute(dir)?,
            None => Xdg::new()
                .ok()
                .and_then(|xdg| xdg.state_dir())
                .context("cannot find a home folder; set XFER_HOME")?
                .join("xfer"),
        };
        Ok(Self(dir))
    }

    /// `dir` must be absolute.
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn sender_socket(&self) -> Address {
        Address::Unix(self.0.join("sender.sock"))
    }

    pub fn receiver_socket(&self) -> Address {
        Address::Unix(self.0.join("receiver.sock"))
    }

    /// Whether `address` is a socket in this folder, where only its owner can listen.
    pub fn holds(&self, address: &Address) -> bool {
        matches!(address, Address::Unix(path) if path.parent() == Some(&self.0))
    }

    pub fn owner_token(&self) -> PathBuf {
        self.0.join("token")
    }

    pub fn token_hashes(&self) -> PathBuf {
        self.0.join("tokens")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("xfer.db")
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn documents(&self) -> PathBuf {
        self.0.join("docs")
    }

    /// Has a link to each thread's worktree.
    pub fn worktrees(&self) -> PathBuf {
        self.dir().join("worktrees")
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }

    /// A random value that is made on first use, and tells this machine from its clones.
    pub fn machine_seed(&self) -> io::Result<Vec<u8>> {
        let file = self.0.join("machine-id");
        if !file.exists() {
            write_private_once(&file, random_secret()?.as_bytes())?;
        }
        std::fs::read(file)
    }
}

/// The folder that holds `file`, created for this user alone if it is missing.
pub fn create_parent(file: &Path) -> io::Result<&Path> {
    let parent = file.parent().filter(|dir| dir != &Path::new("")).unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
    Ok(parent)
}

/// Replaces `file` at one stroke with a synced one that only this user can read.
pub fn write_private(file: &Path, contents: &[u8]) -> io::Result<()> {
    stage(file, contents)?.persist(file)?;
    Ok(())
}

/// As [`write_private`], but a file that is already there wins.
pub fn write_private_once(file: &Path, contents: &[u8]) -> io::Result<()> {
    match stage(file, contents)?.persist_noclobber(file) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

fn stage(file: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut staged = NamedTempFile::new_in(create_parent(file)?)?;
    staged.write_all(contents)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// 256 bits from the system's generator, in hex.
pub fn random_secret() -> io::Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    Ok(hex::encode(secret))
}
