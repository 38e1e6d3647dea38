//! Bearer tokens: who may call, and for which names.

mod file;
mod scope;
#[cfg(test)]
mod tests;
mod token;

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Context;
use svc_base::{Drain, Home, People, home};
use tokio_util::sync::CancellationToken;
use xfer_proto::Name;

pub(crate) use self::scope::Pattern;
pub use self::{
    file::{Entry, TokenFile},
    scope::Scope,
    token::scope_of,
};

const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// The person whose hub it is, and the label of the token that a receiver makes for them.
pub fn owner() -> Name {
    "owner".parse().expect("it is a valid name")
}

/// What one token allows.
pub(crate) struct Grant {
    pub(crate) label: Name,
    /// Whose token it is: its label, or [`owner`] for a token of the owner's own.
    pub(crate) person: Name,
    pub(crate) scope: Scope,
    /// Fires when the token leaves the file, or its label or names change.
    pub(crate) revoked: CancellationToken,
    /// Fires when the token stays, but is now another person's.
    pub(crate) reassigned: CancellationToken,
}

pub(crate) struct Authority {
    file: TokenFile,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    version: Option<file::Version>,
    text: String,
    grants: HashMap<token::Hash, Arc<Grant>>,
}

impl Authority {
    /// Without a file of the operator's, uses the one in `home`, which the owner token is in.
    pub(crate) fn open(file: Option<PathBuf>, home: &Home) -> anyhow::Result<Arc<Self>> {
        let file = match file {
            Some(path) => TokenFile::new(path),
            None => with_owner(home)?,
        };
        file.entries()?;
        let authority = Self { file, loaded: Mutex::default() };
        authority.reread();
        Ok(Arc::new(authority))
    }

    pub(crate) fn grant(&self, token: &str) -> Option<Arc<Grant>> {
        let hash = token::hash(token);
        let find = || self.loaded().grants.get(&hash).cloned();
        // A token works from the moment that it is added.
        find().or_else(|| {
            if self.file.version() != self.loaded().version {
                self.reread();
            }
            find()
        })
    }

    /// Whether any token is that person's.
    pub(crate) fn knows(&self, person: Name) -> bool {
        self.reread();
        self.loaded().grants.values().any(|grant| grant.person == person)
    }

    /// The names of each token that is not `person`'s.
    pub(crate) fn scopes_of_others(&self, person: Name) -> Vec<Scope> {
        let loaded = self.loaded();
        let others = loaded.grants.values().filter(|grant| grant.person != person);
        others.map(|grant| grant.scope.clone()).collect()
    }

    pub(crate) async fn follow_file(self: Arc<Self>, drain: Drain) {
        while tokio::time::timeout(REREAD_INTERVAL, drain.started()).await.is_err() {
            self.reread();
        }
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A bad line grants nothing, and spoils no other. A file that is gone revokes every token.
    fn reread(&self) {
        let mut loaded = self.loaded();
        loaded.version = self.file.version();
        let text = match self.file.read() {
            Ok(text) => text,
            Err(_) if matches!(self.file.path().try_exists(), Ok(false)) => String::new(),
            Err(error) => return tracing::warn!("keeping the tokens as they were: {error:#}"),
        };
        if text == loaded.text {
            return;
        }
        let mut before = std::mem::take(&mut loaded.grants);
        let (entries, errors) = self.file.parse(&text);
        errors.iter().for_each(|error| tracing::warn!("{error}"));
        for Entry { label, person, hash, scope } in entries {
            loaded.grants.entry(hash).or_insert_with(|| {
                let stays = before
                    .get(&hash)
                    .is_some_and(|grant| grant.label == label && grant.scope == scope);
                match stays.then(|| before.remove(&hash)).flatten() {
                    Some(grant) if grant.person == person => return grant,
                    Some(grant) => grant.reassigned.cancel(),
                    None => {}
                }
                let (revoked, reassigned) = Default::default();
                Arc::new(Grant { label, person, scope, revoked, reassigned })
            });
        }
        before.values().for_each(|grant| grant.revoked.cancel());
        tracing::info!(tokens = loaded.grants.len(), "read the tokens file");
        loaded.text = text;
    }
}

impl People for Authority {
    fn person(&self, token: &str) -> Option<Name> {
        self.grant(token).map(|grant| grant.person)
    }
}

/// Makes the owner token if it is missing. One that exists and was revoked stays revoked.
fn with_owner(home: &Home) -> anyhow::Result<TokenFile> {
    let (file, owner_file) = (TokenFile::new(home.token_hashes()), home.owner_token());
    let owner = owner();
    if !owner_file.exists() {
        if file.path().exists() && file.entries()?.iter().any(|entry| entry.label == owner) {
            file.revoke(owner)?;
        }
        let token = file.add(owner, &Scope::everyone(), false)?;
        home::write_private(&owner_file, format!("{token}\n").as_bytes())
            .with_context(|| format!("cannot write {}", owner_file.display()))?;
    } else if !file.path().exists() {
        file.admit(owner, fs::read_to_string(owner_file)?.trim(), &Scope::everyone())?;
    }
    Ok(file)
}
