//! What happens to an envelope before it is shown: its files are saved where its text says.

use std::path::Path;

use svc_base::home;
use tonic::Code;
use xfer_proto::{
    HandoffId, path,
    v1::{Envelope, Handoff},
};

use crate::{Client, Error, Result, disk::blocking};

const MISSING_EDIT_DIR: &str = "the directory that this envelope says to edit is missing on this \
    machine. Do not fall back to your own checkout: ask the sender or your user where to work.";

/// A handoff that is leased to this consumer, with its files saved. Show its text, then ack it.
#[derive(Debug, Clone)]
pub struct Mail {
    pub id: HandoffId,
    pub envelope: Envelope,
}

impl Mail {
    pub fn handoff(&self) -> &Handoff {
        self.envelope.handoff()
    }

    /// Whether an attachment is missing from `doc_dir`. The text then warns of that.
    pub fn lacks_attachments(&self, doc_dir: &str) -> bool {
        let mut files = self.handoff().attachments.iter();
        files.any(|file| !Path::new(&path::attachment(doc_dir, &self.id, &file.name)).is_file())
    }

    pub(crate) fn new(envelope: Envelope) -> Result<Self> {
        let id = envelope.handoff.as_ref().ok_or(Error::UnknownAnswer)?.id.parse()?;
        Ok(Self { id, envelope })
    }

    /// The paths are worked out here, so that no server chooses where a file is written.
    pub(crate) async fn save(
        &mut self,
        client: &Client,
        doc_dir: &str,
        with_attachments: bool,
    ) -> Result<()> {
        // A notice has no document to save, and a large one may have been left out.
        if !self.envelope.doc_path.is_empty() {
            self.envelope.doc_path = path::document(doc_dir, &self.id);
            let (path, document) =
                (self.envelope.doc_path.clone(), self.handoff().document.clone());
            let saving = blocking(move || home::write_private(path.as_ref(), document.as_bytes()));
            saving.await.map_err(Error::saving(self.envelope.doc_path.as_ref()))?;
        }
        if with_attachments {
            match client.save_attachments(self.handoff(), doc_dir).await {
                // It would fail every time, and hold up the mail behind it.
                Err(error) if is_lost(&error) => {
                    self.warn(&format!("not every attachment was saved: {error}."));
                }
                Err(error @ Error::Save { .. }) => self.warn(&format!(
                    "not every attachment was saved: {error}. Once that is mended, `xfer show {} \
                     --attachments` saves them.",
                    self.id
                )),
                saved => drop(saved?),
            }
        }
        if !self.envelope.edit_dir.is_empty() && !Path::new(&self.envelope.edit_dir).is_dir() {
            self.warn(MISSING_EDIT_DIR);
        }
        Ok(())
    }

    fn warn(&mut self, warning: &str) {
        self.envelope.text += &format!("\n\n**Warning**: {warning}");
    }
}

fn is_lost(error: &Error) -> bool {
    matches!(error, Error::Damaged { .. })
        || matches!(error.code(), Some(Code::NotFound | Code::DataLoss))
}
