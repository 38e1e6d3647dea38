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

impl Pattern {
    fn covers(&self, name: &Name) -> bool {
        match self {
            Self::Everyone => true,
            Self::Prefix(prefix) => name.starts_with(prefix.as_str()),
            Self::Exact(exact) => name == exact,
        }
    }
}

impl Scope {
    pub(crate) fn everyone() -> Self {
        Self(vec![Pattern::Everyone])
    }

    pub fn is_everyone(&self) -> bool {
        self.0.contains(&Pattern::Everyone)
    }

    pub fn covers(&self, name: &Name) -> bool {
        self.0.iter().any(|pattern| pattern.covers(name))
    }

    /// Whether some name is covered by both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let reaches = |ours: &Self, theirs: &Self| {
            theirs.0.iter().any(|pattern| match pattern {
                Pattern::Everyone => true,
                Pattern::Prefix(name) | Pattern::Exact(name) => ours.covers(name),
            })
        };
        reaches(self, other) || reaches(other, self)
    }

    /// `name` if it is covered. Otherwise `name` behind the first prefix, or else the first exact
    /// name. Where the whole would be over `limit` bytes, the start of `name` is dropped.
    pub fn fit(&self, name: Name, limit: usize) -> Name {
        let prefixed = self.0.iter().find_map(|pattern| {
            let Pattern::Prefix(prefix) = pattern else { return None };
            let excess = (prefix.len() + name.len()).saturating_sub(limit);
            format!("{prefix}{}", name.get(excess..)?).parse().ok()
        });
        match self.0[0] {
            Pattern::Prefix(first) | Pattern::Exact(first) if !self.covers(&name) => {
                prefixed.unwrap_or(first)
            }
            _ => name,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(text: &str) -> Scope {
        text.parse().unwrap()
    }

    #[test]
    fn a_name_is_changed_only_as_far_as_the_scope_needs() {
        for (names, fitted) in [
            ("*", "app-1a2b3c"),
            ("ci,app-*", "app-1a2b3c"),
            ("alice,alice-*", "alice-app-1a2b3c"),
            ("a-long-team-*", "a-long-team-p-1a2b3c"),
            ("ci,build", "ci"),
        ] {
            assert_eq!(scope(names).fit("app-1a2b3c".parse().unwrap(), 20).as_str(), fitted);
        }
    }

    #[test]
    fn scopes_overlap_where_one_name_fits_both() {
        let alice = scope("alice,alice-*");
        for other in ["alice", "al*", "alice-b-*", "ci,alice-ci", "*"] {
            assert!(alice.overlaps(&scope(other)) && scope(other).overlaps(&alice), "{other}");
        }
        for other in ["al", "alice2,alice2-*", "alice.b", "bob-*"] {
            assert!(!alice.overlaps(&scope(other)), "{other}");
        }
    }
}
