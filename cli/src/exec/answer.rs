//! The answer that a listener gives for its handler, which it keeps on disk until the hub has it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use svc_base::home;
use xfer_proto::{HandoffId, limits};

use crate::views::output;

const NOTHING: &str = "The handler finished, and printed nothing.\n";
const CUT: &str = "The handler printed more than a document can hold. This is the end of it.\n\n";
const KEPT_BYTES: usize = limits::DOCUMENT_BYTES - CUT.len();

/// A run that has succeeded.
#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    pub(super) mail: String,
    pub(super) task: Option<String>,
    pub(super) thread: String,
    /// Where it ran.
    pub(super) dir: PathBuf,
    /// Set under `--reply`.
    pub(super) answer: Option<Answer>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    /// Chosen once, so that the hub stores it once however often it is sent.
    pub(super) id: String,
    pub(super) document: String,
}

impl Answer {
    pub(super) fn of(printed: File) -> io::Result<Self> {
        let size = printed.metadata()?.len();
        let start = size.saturating_sub(KEPT_BYTES as u64);
        let mut bytes = vec![0; (size - start) as usize];
        printed.read_exact_at(&mut bytes, start)?;
        Ok(Self { id: HandoffId::generate().to_string(), document: document(&bytes, start > 0) })
    }
}

/// The folder of one name's answers that the hub does not have yet.
pub(crate) struct SavedAnswers(pub(crate) PathBuf);

impl SavedAnswers {
    fn path(&self, mail: &str) -> PathBuf {
        self.0.join(format!("{mail}.json"))
    }

    /// Without a copy on disk, the answer still waits for as long as this listener lives.
    pub(super) fn save(&self, finished: &Finished) {
        let path = self.path(&finished.mail);
        let write = || home::write_private(&path, &serde_json::to_vec(finished)?);
        if let Some(Err(error)) = finished.answer.is_some().then(write) {
            output::remark(&format!("cannot save an answer as {}: {error}", path.display()));
        }
    }

    pub(super) fn load(&self, mail: &str) -> Option<Finished> {
        read(&self.path(mail))
    }

    pub(super) fn list(&self) -> Vec<Finished> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let whole = files.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        whole.filter_map(|path| read(&path)).collect()
    }

    /// One that stays is found to be sent already when the next listener starts.
    pub(super) fn remove(&self, finished: &Finished) {
        drop(fs::remove_file(self.path(&finished.mail)));
    }
}

/// A job whose answer cannot be read runs again.
fn read(path: &Path) -> Option<Finished> {
    let read = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    read.inspect_err(|error| {
        if path.exists() {
            output::remark(&format!("cannot read the answer in {}: {error}", path.display()));
        }
    })
    .ok()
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
