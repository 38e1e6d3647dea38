//! The names that a token covers.

use std::{fmt, str::FromStr};

use xfer_proto::{Invalid, Name};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope(Vec<Pattern>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pattern {
    Everyone,
    Prefix(Name),
    Exact(Name),
}

impl Scope {
    pub(crate) fn everyone() -> Self {
        Self(vec![Pattern::Everyone])
    }

    pub fn is_everyone(&self) -> bool {
        self.0.contains(&Pattern::Everyone)
    }

    pub(crate) fn covers(&self, name: &Name) -> bool {
        self.0.iter().any(|pattern| match pattern {
            Pattern::Everyone => true,
            Pattern::Prefix(prefix) => name.starts_with(prefix.as_str()),
            Pattern::Exact(exact) => name == exact,
        })
    }

    pub(crate) fn patterns(&self) -> &[Pattern] {
        &self.0
    }
}

impl FromStr for Scope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let patterns = text.split(',').map(str::trim).map(|text| match text.strip_suffix('*') {
            Some("") => Ok(Pattern::Everyone),
            Some(prefix) => prefix.parse().map(Pattern::Prefix),
            None => text.parse().map(Pattern::Exact),
        });
        let rule = "must be names, or starts of names followed by '*', with commas between";
        patterns.collect::<Result<_, _>>().map(Self).map_err(|_| Invalid::new("names", rule))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns = self.0.iter().map(|pattern| match pattern {
            Pattern::Everyone => "*".to_owned(),
            Pattern::Prefix(prefix) => format!("{prefix}*"),
            Pattern::Exact(name) => name.to_string(),
        });
        f.write_str(&patterns.collect::<Vec<_>>().join(","))
    }
}
