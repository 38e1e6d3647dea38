//! Folders of git objects outside the repository's own. What is in them is safe from `git gc`, and
//! is never pushed.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    checkout::{Checkout, entries},
    error::Result,
    git::{self, Git},
};

impl Checkout {
    pub(crate) fn objects(&self) -> PathBuf {
        self.repository.common_dir.join("objects")
    }

    /// Writes new objects to `folder`. It reads those of the repository and of `others` too.
    pub(crate) fn git_with_objects(&self, folder: &Path, others: &[&Path]) -> Result<Git> {
        let own = self.objects();
        let others = others.iter().copied().chain([&*own]).filter(|other| other.is_dir());
        let lines: Vec<_> = others.map(|other| other.as_os_str().as_bytes()).collect();
        fs::create_dir_all(folder.join("info"))?;
        fs::create_dir_all(folder.join("pack"))?;
        fs::write(folder.join("info/alternates"), lines.join(&b'\n'))?;
        Ok(self.git.clone().with_variable("GIT_OBJECT_DIRECTORY", folder))
    }

    /// Copies into the repository what `revisions` reach and `head` does not.
    pub(crate) fn publish(&self, git: &Git, revisions: &[&str], head: Option<&str>) -> Result<()> {
        let mut input: String = revisions.iter().map(|revision| format!("{revision}\n")).collect();
        input.extend(head.map(|head| format!("^{head}\n^{head}^{{tree}}\n")));
        let options = ["--revs", "--quiet", "--non-empty", "--missing=allow-promisor"];
        let mut pack = git.command(&["pack-objects"]);
        pack.args(options).arg(self.objects().join("pack/pack"));
        git::run("pack-objects", pack.stdin(git::stdin(input.as_bytes())?)).map(drop)
    }
}

/// Adds the objects of the folder `from` to the folder `to`.
pub(crate) fn keep(from: &Path, to: &Path) -> Result<()> {
    for folder in entries(from)?.iter().filter(|folder| !folder.ends_with("info")) {
        let target = to.join(folder.file_name().unwrap_or_default());
        fs::create_dir_all(&target)?;
        let mut files = entries(folder)?;
        // git sees a pack as soon as it has an index.
        files.sort_by_key(|file| file.extension().is_some_and(|ending| ending == "idx"));
        for file in files {
            let copy = target.join(file.file_name().unwrap_or_default());
            if !copy.exists() {
                let draft = tempfile::NamedTempFile::new_in(to)?.into_temp_path();
                fs::copy(file, &draft)?;
                draft.persist(copy).map_err(std::io::Error::from)?;
            }
        }
    }
    Ok(())
}
