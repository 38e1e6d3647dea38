//! The text of a token.
//!
//! It is `xfer_`, a secret and, unless it covers everyone, `_` and its names. The names only tell
//! a client which default name to take: receiver-svc goes by the tokens file.

use std::io;

use sha2::{Digest, Sha256};
use svc_base::home;

use super::scope::Scope;

/// Longer names are left out, since a token travels with every call.
const NAMES_BYTES: usize = 255;

pub(super) type Hash = [u8; 32];

/// Tokens are random and long, so a plain hash is enough.
pub(super) fn hash(token: &str) -> Hash {
    Sha256::digest(token).into()
}

pub(super) fn generate(scope: &Scope) -> io::Result<String> {
    let secret = home::random_secret()?;
    let names = scope.to_string();
    if scope.is_everyone() || names.len() > NAMES_BYTES {
        return Ok(format!("xfer_{secret}"));
    }
    // A bearer token may hold neither '*' nor ',', and a shell leaves these alone.
    Ok(format!("xfer_{secret}_{}", names.replace('*', "~").replace(',', "+")))
}

/// The names that `token` was made for, if it says.
pub fn scope_of(token: &str) -> Option<Scope> {
    let (_, names) = token.trim().strip_prefix("xfer_")?.split_once('_')?;
    names.replace('~', "*").replace('+', ",").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_tells_its_names_unless_it_covers_everyone() {
        let scope: Scope = "ci_bot,team.a-*".parse().unwrap();
        assert_eq!(scope_of(&generate(&scope).unwrap()), Some(scope));
        assert_eq!(scope_of(&generate(&Scope::everyone()).unwrap()), None);
    }
}
