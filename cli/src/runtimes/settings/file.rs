//! One file's old and new text, and a write that keeps its link, mode and line ends.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use svc_base::home::write_private;

const BOM: &str = "\u{feff}";

pub(crate) struct Change {
    pub(crate) path: PathBuf,
    /// None: there is no such file.
    before: Option<String>,
    after: Option<String>,
}

impl Change {
    /// `edit` gets and returns text with plain line ends. A missing file is empty text, and a file
    /// that is edited down to nothing goes.
    pub(crate) fn edit(
        path: PathBuf,
        edit: impl FnOnce(&str) -> anyhow::Result<String>,
    ) -> anyhow::Result<Self> {
        let plan = || {
            let before = read(&path)?;
            let saved = before.as_deref().unwrap_or_default();
            let (bom, text) = saved.strip_prefix(BOM).map_or(("", saved), |text| (BOM, text));
            let lines = text.matches('\n').count();
            let line_end =
                if lines > 0 && text.matches("\r\n").count() == lines { "\r\n" } else { "\n" };
            let text = text.replace(line_end, "\n");

            let edited = edit(&text)?;
            if edited == text {
                return Ok((before.clone(), before));
            }
            let is_read_only = fs::metadata(&path).is_ok_and(|file| file.permissions().readonly());
            ensure!(!is_read_only, "it is read-only");
            let after = [bom, &edited.replace('\n', line_end)].concat();
            Ok((before, (!edited.is_empty() || path.is_symlink()).then_some(after)))
        };
        let (before, after) = plan().with_context(|| format!("left {} alone", path.display()))?;
        Ok(Self { path, before, after })
    }

    /// A file that is all xfer's own.
    pub(crate) fn own(path: PathBuf, contents: &str, remove: bool) -> anyhow::Result<Self> {
        Self::edit(path, |_| Ok(if remove { "" } else { contents }.to_owned()))
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.before != self.after
    }

    pub(crate) fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "edit",
        }
    }

    pub(crate) fn apply(&self) -> anyhow::Result<()> {
        let apply = || {
            // A running runtime rewrites some of these files.
            ensure!(read(&self.path)? == self.before, "it has just changed; run this again");
            match (&self.before, &self.after) {
                (_, None) => {
                    fs::remove_file(&self.path)?;
                    // This fails unless the folder is empty now.
                    drop(self.path.parent().filter(|dir| !is_the_users(dir)).map(fs::remove_dir));
                }
                (None, Some(text)) => write_private(&self.path, text.as_bytes())?,
                (Some(_), Some(text)) => {
                    let file = self.path.canonicalize()?;
                    let permissions = fs::metadata(&file)?.permissions();
                    write_private(&file, text.as_bytes())?;
                    fs::set_permissions(&file, permissions)?;
                }
            }
            Ok(())
        };
        apply().with_context(|| format!("cannot {} {}", self.verb(), self.path.display()))
    }
}

/// Whether a variable, such as `HOME`, names `dir`.
fn is_the_users(dir: &Path) -> bool {
    let mut named = env::vars_os().filter_map(|(name, _)| super::folder_in(name.to_str()?));
    named.any(|named| named == dir) || env::home_dir().is_some_and(|home| home == dir)
}

fn read(path: &Path) -> anyhow::Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound if path.is_symlink() => bail!("it is a link to nothing"),
            io::ErrorKind::NotFound => Ok(None),
            io::ErrorKind::InvalidData => bail!("it is not UTF-8; save it as that"),
            _ => Err(error.into()),
        },
    }
}
