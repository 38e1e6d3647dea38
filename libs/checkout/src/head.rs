//! Reads which branch and commit a work tree is on.

use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};

use gix_hash::{Kind, ObjectId};
use gix_ref::{FullName, Target, file::loose, packed};

use super::{files, layout::Repository};

/// Git's own limit on a chain of symbolic refs.
const LINKS: usize = 5;
/// Larger packed-refs files are mapped, so that a look-up reads only a few pages.
const READ_WHOLE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct Head {
    pub(super) branch: Option<String>,
    pub(super) commit: Option<String>,
}

/// Without a known `hash` format, no commit is reported. A reftable repository gives nothing: its
/// HEAD file names the invalid ref `refs/heads/.invalid`.
pub(super) fn read(repository: &Repository, hash: Option<Kind>) -> Head {
    let (name, commit) = resolve(repository, hash.unwrap_or(Kind::Sha1)).unwrap_or_default();
    let branch = name.as_ref().and_then(|name| name.as_bstr().strip_prefix(b"refs/heads/"));
    Head {
        branch: branch.and_then(|branch| String::from_utf8(branch.to_vec()).ok()),
        commit: hash.and(commit).map(|commit| commit.to_string()),
    }
}

/// The last ref that HEAD leads to, and its commit.
fn resolve(repository: &Repository, hash: Kind) -> Option<(Option<FullName>, Option<ObjectId>)> {
    let mut name = FullName::try_from("HEAD").ok()?;
    let mut file = repository.git_dir.join("HEAD");
    for _ in 0..LINKS {
        let commit = match files::read(&file, files::LINE_BYTES) {
            Ok(line) => match loose::Reference::try_from_path(name.clone(), &line, hash) {
                Ok(loose::Reference { target: Target::Symbolic(next), .. }) => {
                    file = repository.common_dir.join(str::from_utf8(next.as_bstr()).ok()?);
                    name = next;
                    continue;
                }
                Ok(loose::Reference { target: Target::Object(commit), .. }) => Some(commit),
                Err(_) => None,
            },
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {
                find_packed(repository, &name, hash)
            }
            // The packed ref behind a damaged loose one is out of date.
            Err(_) => None,
        };
        return Some((Some(name), commit));
    }
    None
}

fn find_packed(repository: &Repository, name: &FullName, hash: Kind) -> Option<ObjectId> {
    let file = repository.common_dir.join("packed-refs");
    if !name.as_bstr().starts_with(b"refs/") || !file.is_file() {
        return None;
    }
    let refs = packed::Buffer::open(file, READ_WHOLE_BYTES, hash).ok()?;
    Some(refs.try_find(name.as_bstr()).ok()??.target())
}
