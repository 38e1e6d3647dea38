//! The answers that a listener gives for its handler.

use std::{fs::File, os::unix::fs::FileExt};

use xfer_client::{Inbox, Mail};
use xfer_proto::{
    limits,
    v1::{Handoff, ServiceOrigin, handoff::Origin},
};

use xfer_checkout::Workdir;

const NOTHING: &str = "The handler finished, and printed nothing.\n";
const CUT: &str = "The handler printed more than a document can hold. This is the end of it.\n\n";
const KEPT_BYTES: usize = limits::DOCUMENT_BYTES - CUT.len();

pub(super) async fn fail(inbox: &Inbox, task: &Mail, reason: &str) -> xfer_client::Result<()> {
    let answer = Handoff {
        document: reason.to_owned(),
        origin: Some(Origin::Service(ServiceOrigin {})),
        failed: true,
        ..xfer_client::answer_to(task.handoff())?
    };
    inbox.client().send(answer).await.map(drop)
}

/// Answers with what the handler printed, for `listen --reply`.
pub(super) async fn send(
    inbox: &Inbox,
    workdir: &Workdir,
    task: &Mail,
    printed: File,
) -> anyhow::Result<()> {
    let size = printed.metadata()?.len();
    let start = size.saturating_sub(KEPT_BYTES as u64);
    let mut bytes = vec![0; (size - start) as usize];
    printed.read_exact_at(&mut bytes, start)?;
    let answer = Handoff {
        document: document(&bytes, start > 0),
        origin: Some(Origin::Agent(workdir.workspace_with_status().await)),
        ..xfer_client::answer_to(task.handoff())?
    };
    inbox.client().send(answer).await?;
    Ok(())
}

/// The work is done, so no output is too odd to answer with.
fn document(printed: &[u8], was_cut: bool) -> String {
    let text = String::from_utf8_lossy(printed).replace('\0', "\u{fffd}");
    let start = text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES));
    if was_cut || start > 0 {
        [CUT, &text[start..]].concat()
    } else if text.trim().is_empty() {
        NOTHING.to_owned()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_output_makes_a_valid_document() {
        assert_eq!(document(b" \n", false), NOTHING);
        assert_eq!(document(b"a\0\xffb\n", false), "a\u{fffd}\u{fffd}b\n");
        let grown = document(&[&vec![0xff; KEPT_BYTES - 3][..], b"end"].concat(), false);
        assert!(grown.starts_with(CUT) && grown.ends_with("end"));
        assert!(grown.len() <= limits::DOCUMENT_BYTES);
    }
}
