//! What makes a handoff's list of attachments valid.

use crate::{Invalid, limits, text, v1::Attachment};

impl Attachment {
    /// Passes only a name that is safe to join to a folder, on any system.
    pub fn check_name(name: &str) -> Result<(), Invalid> {
        text::check_exact("attachments.name", name, limits::TEXT_BYTES)?;
        if matches!(name, "" | "." | "..") || name.contains(['/', '\\']) {
            return Err(Invalid::new("attachments.name", "must be a file name, with no folder"));
        }
        Ok(())
    }

    /// The size of `attachments` together.
    pub fn total_size(attachments: &[Self]) -> u64 {
        attachments.iter().fold(0, |total, attachment| total.saturating_add(attachment.size))
    }

    pub(crate) fn check_all(attachments: &[Self]) -> Result<(), Invalid> {
        Invalid::check_size("attachments", attachments.len(), limits::ATTACHMENTS, "files")?;
        let size = usize::try_from(Self::total_size(attachments)).unwrap_or(usize::MAX);
        Invalid::check_size("attachments", size, limits::ATTACHMENT_BYTES, "bytes")?;
        let mut names = Vec::new();
        for Self { name, sha256, .. } in attachments {
            Self::check_name(name)?;
            if sha256.len() != 64 || !text::all_bytes(sha256, is_lower_hex) {
                return Err(Invalid::new("attachments.sha256", "must be 64 lower-case hex digits"));
            }
            // They are saved in one folder, and some file systems ignore case.
            let folded = name.to_lowercase();
            if names.contains(&folded) {
                let rule = format!("has two files named {name}; rename one");
                return Err(Invalid::new("attachments", rule));
            }
            names.push(folded);
        }
        Ok(())
    }
}

pub(crate) fn is_lower_hex(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'a'..=b'f')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, size: u64) -> Attachment {
        Attachment { name: name.into(), size, sha256: "0".repeat(64) }
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for name in ["", ".", "..", "../x", "/etc/passwd", r"a\b", "a\nb"] {
            assert!(Attachment::check_all(&[file(name, 1)]).is_err(), "{name:?}");
        }
        Attachment::check_all(&[file("..log é.png", 0)]).unwrap();
    }

    #[test]
    fn the_limits_cover_all_files_together() {
        let error = |files: &[Attachment]| Attachment::check_all(files).unwrap_err().to_string();
        assert!(error(&[file("a", 64 << 20), file("b", 1)]).contains("the limit is 67108864"));
        assert!(error(&[file("a", u64::MAX), file("b", 2)]).contains("the limit is 67108864"));
        assert!(error(&vec![file("a", 1); 33]).contains("the limit is 32"));
        assert!(error(&[file("a", 1), file("A", 1)]).contains("two files named A"));
    }
}
