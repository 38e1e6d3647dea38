//! Validated names and handoff ids. Both are short enough to copy rather than allocate.

use std::{fmt, ops::Deref, str::FromStr};

use arrayvec::ArrayString;

use crate::{Invalid, limits::NAME_BYTES, text::all_bytes};

macro_rules! identifier {
    ($(#[$doc:meta])* $type:ident, $noun:literal, $rule:literal, $allows:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub struct $type(ArrayString<NAME_BYTES>);

        impl $type {
            /// Folds upper case. An error names `field`.
            pub fn parse(field: &str, text: &str) -> Result<Self, Invalid> {
                let mut folded = ArrayString::from(text)
                    .ok()
                    .filter(|text| !text.is_empty())
                    .filter(|text| $allows(text))
                    .ok_or_else(|| Invalid::new(field, $rule))?;
                folded.make_ascii_lowercase();
                Ok(Self(folded))
            }

            /// As [`Self::parse`], for a field that may be unset.
            pub fn parse_optional(field: &str, text: &str) -> Result<Option<Self>, Invalid> {
                (!text.is_empty()).then(|| Self::parse(field, text)).transpose()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                Self::parse($noun, text)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

identifier!(
    /// The name of a mailbox or a sender.
    Name,
    "name",
    "must be 1 to 64 of a-z, 0-9, '.', '_' and '-', and begin with a letter or digit",
    |text: &str| text.starts_with(char::is_alphanumeric)
        && all_bytes(text, |byte| byte.is_ascii_alphanumeric() | matches!(byte, b'.' | b'_' | b'-'))
);

identifier!(
    /// The id of a handoff. Safe as part of a file name.
    HandoffId,
    "id",
    "must be 1 to 64 of a-z, 0-9, '_' and '-'",
    |text: &str| all_bytes(text, |byte| byte.is_ascii_alphanumeric() | matches!(byte, b'_' | b'-'))
);

const SHORT_ID_BYTES: usize = 8;

impl HandoffId {
    /// A UUIDv7: ids in time order keep the store's index compact.
    pub fn generate() -> Self {
        let mut id = ArrayString::new();
        id.push_str(uuid::Uuid::now_v7().hyphenated().encode_lower(&mut [0; 36]));
        Self(id)
    }

    /// What tables print for `id`: the end of a UUID, since its start is only a time, and all of
    /// any other id.
    pub fn short(id: &str) -> &str {
        let is_uuid = id.len() == 36 && uuid::Uuid::try_parse(id).is_ok();
        if is_uuid { &id[id.len() - SHORT_ID_BYTES..] } else { id }
    }

    /// Whether this could be the short form of a UUID.
    pub fn may_be_short(&self) -> bool {
        self.len() == SHORT_ID_BYTES && self.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upper_case_is_folded() {
        assert_eq!("Team-A.lead_1".parse::<Name>().unwrap().as_str(), "team-a.lead_1");
        assert_eq!("_Job-7".parse::<HandoffId>().unwrap().as_str(), "_job-7");
    }

    #[test]
    fn anything_else_is_refused() {
        for name in ["", ".hidden", "-x", "a b", "a/b", "é", &"a".repeat(65)] {
            assert!(name.parse::<Name>().is_err(), "{name:?}");
        }
        for id in ["", "..", "a.b", "a/b", &"a".repeat(65)] {
            assert!(id.parse::<HandoffId>().is_err(), "{id:?}");
        }
    }
}
