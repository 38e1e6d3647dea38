//! Whose each token is, as receiver-svc has said. sender-svc needs that to share itself out.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
};

use svc_base::{People, dial::Bearer};
use xfer_proto::Name;

/// It holds only tokens that receiver-svc has accepted, so callers cannot make it grow.
#[derive(Default)]
pub(crate) struct SeenTokens {
    /// Its key is random, and the hashes stand in for the tokens, which are secret.
    hasher: RandomState,
    people: Mutex<HashMap<u64, Name>>,
}

impl SeenTokens {
    /// Without a `person`, forgets the token.
    pub(crate) fn record(&self, bearer: &Bearer, person: Option<Name>) {
        let Some(hash) = bearer.token().map(|token| self.hasher.hash_one(token)) else { return };
        match person {
            Some(person) => self.people().insert(hash, person),
            None => self.people().remove(&hash),
        };
    }

    fn people(&self) -> MutexGuard<'_, HashMap<u64, Name>> {
        self.people.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl People for SeenTokens {
    fn person(&self, token: &str) -> Option<Name> {
        self.people().get(&self.hasher.hash_one(token)).copied()
    }
}
