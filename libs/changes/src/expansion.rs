//! Measures what a pack would expand to, before git spends memory on it.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{ChildStdin, ChildStdout, Stdio},
};

use bytesize::ByteSize;
use gix_hash::Kind;
use gix_object::TreeRefIter;
use gix_pack::data;
use gix_zlib::{Decompress, stream::inflate};

use crate::{
    checkout::{MERGES, WORKTREES},
    error::{Error, Result},
    git::Git,
};

/// The files that changes add or alter, and the folders that hold them.
pub(crate) const FILES: u64 = 100_000;
const OBJECTS: u32 = 500_000;
/// git holds a whole file in memory, and the one that it is a delta of.
const FILE_BYTES: u64 = 256 << 20;
const TOTAL_BYTES: u64 = 1 << 30;
/// No project nests its folders deeper than this.
const DEPTH: usize = 256;

fn refuse(limit: &str) -> Error {
    Error::Expands(limit.into())
}

pub(crate) fn too_many_files() -> Error {
    refuse(&format!("{FILES} files"))
}

fn check_bytes(one: u64, total: u64) -> Result<()> {
    if one > FILE_BYTES {
        return Err(refuse(&format!("{} in one file", ByteSize(FILE_BYTES))));
    }
    if total > TOTAL_BYTES {
        return Err(refuse(&format!("{} once unpacked", ByteSize(TOTAL_BYTES))));
    }
    Ok(())
}

fn hash_kind(hash: &str) -> Kind {
    Kind::from_hex_len(hash.len()).unwrap_or(Kind::Sha1)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the pack of the changes is damaged")
}

/// Checks the size that each object of `pack` says it has. git holds it to that.
pub(crate) fn check_objects(pack: &Path, snapshot: &str) -> Result<()> {
    let mut pack = BufReader::new(File::open(pack)?);
    let mut header = [0; data::header::SIZE];
    pack.read_exact(&mut header).map_err(|_| damaged())?;
    let (_, count) = data::header::decode(&header).map_err(|_| damaged())?;
    if count > OBJECTS {
        return Err(refuse(&format!("{OBJECTS} git objects")));
    }
    let (mut total, mut state, mut buffer) = (0, Decompress::new(), vec![0; 64 << 10]);
    for _ in 0..count {
        let entry = data::Entry::from_read(&mut pack, 0, hash_kind(snapshot).len_in_bytes());
        let entry = entry.map_err(|_| damaged())?;
        total = entry.decompressed_size.saturating_add(total);
        check_bytes(entry.decompressed_size, total)?;
        state.reset();
        let mut read = inflate::read(&mut pack, &mut state, &mut buffer)?;
        if entry.header.is_delta() {
            let size = size_of_result(&buffer[..read]).ok_or_else(damaged)?;
            total = size.saturating_add(total);
            check_bytes(size, total)?;
        }
        while read == buffer.len() && state.total_out() <= entry.decompressed_size {
            read = inflate::read(&mut pack, &mut state, &mut buffer)?;
        }
        if state.total_out() != entry.decompressed_size {
            return Err(damaged().into());
        }
    }
    Ok(())
}

/// A delta begins with two numbers, seven bits to a byte: the size of its base, and of its result.
fn size_of_result(delta: &[u8]) -> Option<u64> {
    let number = delta.split_inclusive(|byte| byte & 0x80 == 0).nth(1)?;
    let mut digits = number.iter().rev().map(|byte| u64::from(byte & 0x7f));
    digits.try_fold(0_u64, |size, digit| size.checked_mul(128)?.checked_add(digit))
}

/// Checks the files by which each of `commits` differs from `base`. A few small trees can name each
/// other so often that they hold billions, so this stops as soon as it is past a limit.
pub(crate) fn check_files(git: &Git, base: Option<&str>, commits: &[&str]) -> Result<()> {
    let mut reader = git.command(&["cat-file", "--batch-command"]);
    let mut child =
        reader.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(damaged)?;
    let mut walk = Walk { input, output: BufReader::new(output), known: HashMap::new() };
    let base = base.map(|base| format!("{base}^{{tree}}"));
    let checked = commits.iter().try_for_each(|commit| {
        walk.compare(base.as_deref(), &format!("{commit}^{{tree}}"), 0).map(drop)
    });
    drop(walk);
    child.wait()?;
    checked
}

#[derive(Clone, Copy, Default)]
struct Extent {
    files: u64,
    bytes: u64,
}

struct Walk {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// For each pair of trees that has been compared.
    known: HashMap<(Option<String>, String), Extent>,
}

impl Walk {
    fn compare(&mut self, old: Option<&str>, new: &str, depth: usize) -> Result<Extent> {
        let pair = (old.map(str::to_owned), new.to_owned());
        if let Some(&extent) = self.known.get(&pair) {
            return Ok(extent);
        }
        if depth > DEPTH {
            return Err(refuse(&format!("{DEPTH} folders inside each other")));
        }
        let old = old.map(|old| self.entries(old)).transpose()?.unwrap_or_default();
        let mut extent = Extent::default();
        for (name, entry) in self.entries(new)? {
            let before = old.get(&name);
            let inside = match &entry {
                _ if before == Some(&entry) => continue,
                _ if [WORKTREES, MERGES]
                    .iter()
                    .any(|own| name.eq_ignore_ascii_case(own.as_bytes())) =>
                {
                    return Err(Error::OwnFolder(String::from_utf8_lossy(&name).into()));
                }
                Item::Folder(tree) => {
                    self.compare(before.and_then(Item::folder), tree, depth + 1)?
                }
                Item::File(blob) => Extent { files: 0, bytes: self.ask("info", blob)?.1 },
                Item::Submodule => Extent::default(),
            };
            extent.files += 1 + inside.files;
            extent.bytes += inside.bytes;
            check_bytes(0, extent.bytes)?;
            if extent.files > FILES {
                return Err(too_many_files());
            }
        }
        self.known.insert(pair, extent);
        Ok(extent)
    }

    /// The object's hash and size.
    fn ask(&mut self, command: &str, object: &str) -> io::Result<(String, u64)> {
        self.input.write_all(format!("{command} {object}\n").as_bytes())?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [hash, _, size] => Ok((hash.into(), size.parse().map_err(|_| damaged())?)),
            _ => Err(io::Error::other(format!(
                "the changes need the object {object}, which this repository lacks"
            ))),
        }
    }

    fn entries(&mut self, tree: &str) -> io::Result<HashMap<Vec<u8>, Item>> {
        let (hash, size) = self.ask("contents", tree)?;
        let mut bytes = Vec::new();
        // A line break follows the contents.
        self.output.by_ref().take(size + 1).read_to_end(&mut bytes)?;
        bytes.pop();
        let entries = TreeRefIter::from_bytes(&bytes, hash_kind(&hash)).map(|entry| {
            let entry = entry.map_err(|_| damaged())?;
            let item = match entry.oid.to_string() {
                tree if entry.mode.is_tree() => Item::Folder(tree),
                _ if entry.mode.is_commit() => Item::Submodule,
                blob => Item::File(blob),
            };
            Ok((entry.filename.to_vec(), item))
        });
        entries.collect()
    }
}

#[derive(PartialEq)]
enum Item {
    Folder(String),
    File(String),
    Submodule,
}

impl Item {
    fn folder(&self) -> Option<&str> {
        if let Self::Folder(tree) = self { Some(tree) } else { None }
    }
}
