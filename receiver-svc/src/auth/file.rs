//! The tokens file: one `LABEL sha256:HEX NAMES` line a token. It holds no token itself.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, anyhow, bail, ensure};
use svc_base::home;
use xfer_proto::Name;

use super::{
    scope::Scope,
    token::{Hash, generate, hash},
};

/// The inode, size and time of change of a file.
pub(super) type Version = (u64, u64, SystemTime);

pub struct Entry {
    pub label: Name,
    pub scope: Scope,
    pub(super) hash: Hash,
}

impl Entry {
    /// None for a blank line or a comment.
    fn parse(line: &str) -> Option<Result<Self, ()>> {
        let line = line.trim_start_matches('\u{feff}').split('#').next()?;
        let mut words = line.split_whitespace();
        let label = words.next()?;
        let entry = || {
            let hash = hex::decode(words.next()?.strip_prefix("sha256:")?).ok()?.try_into().ok()?;
            let scope = words.collect::<Vec<_>>().join(" ").parse().ok()?;
            Some(Self { label: label.parse().ok()?, scope, hash })
        };
        Some(entry().ok_or(()))
    }
}

pub struct TokenFile(PathBuf);

impl TokenFile {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        self.parse(&self.read()?).collect()
    }

    /// Adds a token and returns it. Nothing can show it again.
    pub fn add(&self, label: Name, scope: &Scope) -> anyhow::Result<String> {
        let token = generate(scope)?;
        self.admit(label, &token, scope)?;
        Ok(token)
    }

    /// As [`Self::add`], but refuses names that another token covers, other than one for everyone.
    pub fn invite(&self, label: Name, scope: &Scope) -> anyhow::Result<String> {
        let token = generate(scope)?;
        self.edit(|lines| {
            let mut others = lines.iter().filter_map(|line| Entry::parse(line)?.ok());
            let clash = others.find(|other| {
                other.label != label && !other.scope.is_everyone() && other.scope.overlaps(scope)
            });
            if let Some(Entry { label: owner, scope: theirs, .. }) = clash {
                bail!("{scope} overlaps {theirs}, the names of {owner}; choose another label");
            }
            if !lines.contains(&invited(label)) {
                lines.push(invited(label));
            }
            push_entry(lines, label, &token, scope)
        })?;
        Ok(token)
    }

    /// Whether `label` was ever invited, even if its token has been revoked since.
    pub fn has_invited(&self, label: Name) -> bool {
        self.read().is_ok_and(|text| text.lines().any(|line| line == invited(label)))
    }

    pub(super) fn admit(&self, label: Name, token: &str, scope: &Scope) -> anyhow::Result<()> {
        self.edit(|lines| push_entry(lines, label, token, scope))
    }

    pub fn revoke(&self, label: Name) -> anyhow::Result<()> {
        self.edit(|lines| {
            let before = lines.len();
            lines.retain(|line| !has_label(line, label));
            ensure!(lines.len() < before, "no token is labelled {label}; see `xfer token list`");
            Ok(())
        })
    }

    /// Changes whenever the file does, and costs far less than reading it.
    pub(super) fn version(&self) -> Option<Version> {
        let found = fs::metadata(&self.0).ok()?;
        Some((found.ino(), found.len(), found.modified().ok()?))
    }

    pub(super) fn read(&self) -> anyhow::Result<String> {
        fs::read_to_string(&self.0)
            .with_context(|| format!("cannot read the tokens file {}", self.0.display()))
    }

    /// An error leaves the line's text out: someone may have pasted a token there.
    pub(super) fn parse(&self, text: &str) -> impl Iterator<Item = anyhow::Result<Entry>> {
        text.lines().zip(1..).filter_map(|(line, number)| {
            Some(Entry::parse(line)?.map_err(|()| {
                anyhow!("line {number} of {} is not `LABEL sha256:HEX NAMES`", self.0.display())
            }))
        })
    }

    fn edit(
        &self,
        change: impl FnOnce(&mut Vec<String>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let cannot_write = || format!("cannot write the tokens file {}", self.0.display());
        // The file is replaced, so editors take turns by locking its folder.
        let folder =
            home::create_parent(&self.0).and_then(File::open).with_context(cannot_write)?;
        folder.lock().with_context(cannot_write)?;
        let text = if self.0.exists() { self.read()? } else { String::new() };
        let mut lines = text.lines().map(str::to_owned).collect();
        change(&mut lines)?;
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        home::write_private(&self.0, text.as_bytes()).with_context(cannot_write)
    }
}

fn push_entry(
    lines: &mut Vec<String>,
    label: Name,
    token: &str,
    scope: &Scope,
) -> anyhow::Result<()> {
    ensure!(
        !lines.iter().any(|line| has_label(line, label)),
        "a token labelled {label} exists; revoke it first, or choose another label"
    );
    lines.push(format!("{label} sha256:{} {scope}", hex::encode(hash(token))));
    Ok(())
}

/// A comment, which revoking leaves in the file.
fn invited(label: Name) -> String {
    format!("# invited {label}")
}

fn has_label(line: &str, label: Name) -> bool {
    matches!(Entry::parse(line), Some(Ok(entry)) if entry.label == label)
}
