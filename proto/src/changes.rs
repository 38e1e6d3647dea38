//! What makes the description of a handoff's changes valid.

use crate::{
    Invalid,
    attachment::is_lower_hex,
    limits,
    text::{self, counted},
    v1::{Changes, Handoff},
};

impl Changes {
    /// Such as `2 unpushed commits and 1 uncommitted file`.
    pub fn extent(&self) -> String {
        let commits = counted(self.commits.into(), "unpushed commit");
        format!("{commits} and {}", counted(self.files.into(), "uncommitted file"))
    }

    /// Passes only hashes that are safe to give to git as arguments.
    pub fn check(&self, handoff: &Handoff) -> Result<(), Invalid> {
        if handoff.workspace().is_none() {
            return Err(Invalid::new("changes", "can come only from an `agent`"));
        }
        if !handoff.attachments.iter().any(|file| file.name == self.attachment) {
            return Err(Invalid::new("changes.attachment", "must name one of `attachments`"));
        }
        check_hash("changes.snapshot", &self.snapshot)?;
        if !self.began_from.is_empty() {
            check_hash("changes.began_from", &self.began_from)?;
        }
        for (field, list) in [("changes.bases", &self.bases), ("changes.left_out", &self.left_out)]
        {
            Invalid::check_size(field, list.len(), limits::CHANGES_LISTED, "entries")?;
        }
        Invalid::check_size("changes.held", self.held.len(), limits::HELD_SNAPSHOTS, "entries")?;
        self.held.iter().try_for_each(|snapshot| check_hash("changes.held", snapshot))?;
        self.bases.iter().try_for_each(|base| check_hash("changes.bases", base))?;
        (self.left_out.iter())
            .try_for_each(|what| text::check_exact("changes.left_out", what, limits::PATH_BYTES))
    }
}

fn check_hash(field: &str, hash: &str) -> Result<(), Invalid> {
    if matches!(hash.len(), 40 | 64) && text::all_bytes(hash, is_lower_hex) {
        return Ok(());
    }
    Err(Invalid::new(field, "must be a full commit hash, in lower-case hex"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Attachment, handoff::Origin};

    #[test]
    fn a_hash_cannot_be_an_option_or_a_ref() {
        let handoff = Handoff {
            origin: Some(Origin::Agent(Default::default())),
            attachments: vec![Attachment { name: "pack".into(), ..Default::default() }],
            ..Default::default()
        };
        let good =
            Changes { attachment: "pack".into(), snapshot: "a".repeat(40), ..Default::default() };
        good.check(&handoff).unwrap();
        for bad in [
            Changes { snapshot: "refs/stash".into(), ..good.clone() },
            Changes { began_from: format!("--output={}", "a".repeat(31)), ..good.clone() },
            Changes { bases: vec!["HEAD".into()], ..good.clone() },
            Changes { held: vec!["HEAD".into()], ..good.clone() },
            Changes { attachment: "other".into(), ..good.clone() },
            Changes { left_out: vec!["a\nb".into()], ..good },
        ] {
            assert!(bad.check(&handoff).is_err(), "{bad:?}");
        }
    }
}
