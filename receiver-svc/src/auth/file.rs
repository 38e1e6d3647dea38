//! The tokens file: one `LABEL [mine] sha256:HEX NAMES` line a token. It holds no token itself.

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
    owner,
    scope::Scope,
    token::{Hash, generate, hash},
};

/// The inode, size and time of change of a file.
pub(super) type Version = (u64, u64, SystemTime);

/// Marks a token as the owner's own.
const MINE: &str = "mine";

pub struct Entry {
    pub label: Name,
    /// Whose token it is: its label, or the owner.
    pub person: Name,
    pub scope: Scope,
    pub(super) hash: Hash,
}

impl Entry {
    /// None for a blank line or a comment.
    fn parse(line: &str) -> Option<Result<Self, ()>> {
        let line = line.trim_start_matches('\u{feff}').split('#').next()?;
        let mut words = line.split_whitespace().peekable();
        let label = words.next()?;
        let entry = || {
            let label = label.parse().ok()?;
            let person = words.next_if_eq(&MINE).map_or(label, |_| owner());
            let hash = hex::decode(words.next()?.strip_prefix("sha256:")?).ok()?.try_into().ok()?;
            let scope = words.collect::<Vec<_>>().join(" ").parse().ok()?;
            Some(Self { label, person, scope, hash })
        };
        Some(entry().ok_or(()))
    }
}

/// An operator's file may name no owner. If just one of its tokens covers every name, that one
/// does the owner's job, and so counts as the owner's. Returns its label.
fn infer_owner(entries: &mut [Entry]) -> Option<Name> {
    let is_named = entries.iter().any(|entry| entry.person == owner());
    let mut unlimited = entries.iter_mut().filter(|entry| entry.scope.is_everyone());
    let (false, Some(only), None) = (is_named, unlimited.next(), unlimited.next()) else {
        return None;
    };
    only.person = owner();
    Some(only.label)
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
        let (entries, errors) = self.parse(&self.read()?);
        errors.into_iter().next().map_or(Ok(entries), Err)
    }

    /// Adds a token and returns it. Nothing can show it again.
    pub fn add(&self, label: Name, scope: &Scope, is_mine: bool) -> anyhow::Result<String> {
        let token = generate(scope)?;
        self.edit(|lines| push_entry(lines, label, &token, scope, is_mine))?;
        Ok(token)
    }

    /// As [`Self::add`], but refuses names that another token covers, other than one for everyone.
    pub fn invite(&self, label: Name, scope: &Scope, is_mine: bool) -> anyhow::Result<String> {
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
            push_entry(lines, label, &token, scope, is_mine)
        })?;
        Ok(token)
    }

    /// Whether `label` was ever invited, even if its token has been revoked since.
    pub fn has_invited(&self, label: Name) -> bool {
        self.read().is_ok_and(|text| text.lines().any(|line| line == invited(label)))
    }

    pub(super) fn admit(&self, label: Name, token: &str, scope: &Scope) -> anyhow::Result<()> {
        self.edit(|lines| push_entry(lines, label, token, scope, false))
    }

    /// Makes a token count as the owner's own, or as its label's again. Returns whose it now is.
    pub fn set_mine(&self, label: Name, is_mine: bool) -> anyhow::Result<Name> {
        ensure!(is_mine || label != owner(), "the token labelled {label} is always the owner's");
        self.edit(|lines| {
            ensure!(lines.iter().any(|line| has_label(line, label)), no_such_token(label));
            mark_inferred_owner(lines);
            mark(lines, label, is_mine);
            Ok(())
        })?;
        let (entries, _) = self.parse(&self.read()?);
        let entry = entries.iter().find(|entry| entry.label == label);
        Ok(entry.with_context(|| no_such_token(label))?.person)
    }

    pub fn revoke(&self, label: Name) -> anyhow::Result<()> {
        self.edit(|lines| {
            let before = lines.len();
            lines.retain(|line| !has_label(line, label));
            ensure!(lines.len() < before, no_such_token(label));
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

    /// The good lines, and an error for each bad one. An error leaves the line's text out: someone
    /// may have pasted a token there.
    pub(super) fn parse(&self, text: &str) -> (Vec<Entry>, Vec<anyhow::Error>) {
        let (mut entries, mut errors) = (Vec::new(), Vec::new());
        for (line, number) in text.lines().zip(1..) {
            match Entry::parse(line) {
                Some(Ok(entry)) => entries.push(entry),
                Some(Err(())) => errors.push(anyhow!(
                    "line {number} of {} is not `LABEL sha256:HEX NAMES`",
                    self.0.display()
                )),
                None => {}
            }
        }
        infer_owner(&mut entries);
        (entries, errors)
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
    is_mine: bool,
) -> anyhow::Result<()> {
    ensure!(
        !lines.iter().any(|line| has_label(line, label)),
        "a token labelled {label} exists; revoke it first, or choose another label"
    );
    if is_mine {
        mark_inferred_owner(lines);
    }
    lines.push(format!("{label} sha256:{} {scope}", hex::encode(hash(token))));
    mark(lines, label, is_mine);
    Ok(())
}

/// Comes before another token is marked, since that would end the inference.
fn mark_inferred_owner(lines: &mut [String]) {
    let mut entries: Vec<_> = lines.iter().filter_map(|line| Entry::parse(line)?.ok()).collect();
    if let Some(label) = infer_owner(&mut entries) {
        mark(lines, label, true);
    }
}

/// Keeps the rest of the line, with any comment, as it is.
fn mark(lines: &mut [String], label: Name, is_mine: bool) {
    let start = if is_mine { format!("{label} {MINE} ") } else { format!("{label} ") };
    for line in lines.iter_mut().filter(|line| has_label(line, label)) {
        line.replace_range(..line.find("sha256:").expect("the line has been parsed"), &start);
    }
}

fn no_such_token(label: Name) -> String {
    format!("no token is labelled {label}; see `xfer token list`")
}

/// A comment, which revoking leaves in the file.
fn invited(label: Name) -> String {
    format!("# invited {label}")
}

fn has_label(line: &str, label: Name) -> bool {
    matches!(Entry::parse(line), Some(Ok(entry)) if entry.label == label)
}
