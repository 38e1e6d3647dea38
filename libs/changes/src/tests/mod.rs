//! Real repositories: a laptop and a dev box that have cloned one origin.

mod applying;
mod interrupted;
mod merging;
mod model;
mod packing;
mod random_trees;
mod rounds;
mod undoing;
mod untrusted;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use xfer_proto::{HandoffId, v1::Handoff};

use crate::{
    Error, Incoming, Merged, OnConflict, Packed, Thread, Worktree, Worktrees, checkout::WORKTREES,
    git::Git, undo,
};

const TEN_LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

thread_local! {
    static BETWEEN_STEPS: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
}

pub(crate) fn between_steps() {
    BETWEEN_STEPS.with_borrow_mut(|action| action.iter_mut().for_each(|action| action()));
}

/// Runs `work`, with `action` before step number `step` of its transactions. None if that panics.
fn at_step<T>(step: usize, action: impl Fn() + 'static, work: impl FnOnce() -> T) -> Option<T> {
    let mut steps = 0..;
    BETWEEN_STEPS.set(Some(Box::new(move || {
        if steps.next() == Some(step) {
            action();
        }
    })));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    BETWEEN_STEPS.set(None);
    outcome.map_err(|cause| assert!(cause.is::<Killed>())).ok()
}

struct Killed;

/// Stops as a kill does. No transaction takes anything back on its way out of a panic.
fn kill() {
    panic::resume_unwind(Box::new(Killed))
}

struct Pair {
    laptop: Repo,
    dev: Repo,
    dir: TempDir,
}

impl Pair {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = Repo(dir.path().canonicalize().unwrap());
        top.git("init -q -b main origin");
        let origin = Repo(top.0.join("origin"));
        origin.write(".gitignore", "*.env\nbuild/\n").write("src/a", TEN_LINES).write("src/b", "b");
        origin.commit();
        let [laptop, dev] = ["laptop/app", "dev/app"].map(|name| {
            top.git(&format!("clone -q origin {name}"));
            Repo(top.0.join(name))
        });
        Self { laptop, dev, dir }
    }

    /// The dev box's new worktree for the laptop's changes.
    fn hand_over(&self) -> Repo {
        self.laptop.send("t1").worktree(&self.dev).unwrap()
    }

    fn hand_back(&self, worktree: &Repo) -> Result<Merged, Error> {
        worktree.send(&HandoffId::generate()).merge(&self.laptop)
    }
}

#[derive(Debug)]
struct Repo(PathBuf);

#[derive(Debug, Clone, PartialEq)]
enum Entry {
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(PathBuf),
}

impl Repo {
    #[track_caller]
    fn git(&self, line: &str) -> String {
        let git = Git::at(&self.0)
            .with_variable("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_setting("user.name=xfer tests")
            .with_setting("user.email=tests@xfer.example")
            .with_setting("protocol.file.allow=always");
        git.line(&line.split(' ').collect::<Vec<_>>()).unwrap()
    }

    fn commit(&self) -> &Self {
        self.git("add -A");
        self.git("commit -q --allow-empty -m Work");
        self
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        self.put(Path::new(path), &Entry::File(text.into()))
    }

    /// Replaces whatever is at `path`, or in the way of it.
    fn put(&self, path: &Path, entry: &Entry) -> &Self {
        let folders: Vec<_> = path.ancestors().skip(1).map(|dir| self.0.join(dir)).collect();
        for folder in folders.iter().rev() {
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                drop(fs::remove_file(folder));
                fs::create_dir(folder).unwrap();
            }
        }
        let path = self.0.join(path);
        drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)));
        match entry {
            Entry::Link(target) => symlink(target, &path).unwrap(),
            Entry::File(bytes) => fs::write(&path, bytes).unwrap(),
            Entry::Program(bytes) => {
                fs::write(&path, bytes).unwrap();
                fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
            }
        }
        self
    }

    fn remove(&self, path: impl AsRef<Path>) -> &Self {
        fs::remove_file(self.0.join(path)).unwrap();
        self
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap()
    }

    /// Every file outside `.git` and the threads' worktrees.
    fn files(&self) -> BTreeMap<PathBuf, Entry> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.0.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                let entry = match found.permissions().mode() & 0o100 {
                    _ if path.ends_with(".git") || path.ends_with(WORKTREES) => continue,
                    _ if found.is_dir() => {
                        folders.push(path);
                        continue;
                    }
                    _ if found.is_symlink() => Entry::Link(fs::read_link(&path).unwrap()),
                    0 => Entry::File(fs::read(&path).unwrap()),
                    _ => Entry::Program(fs::read(&path).unwrap()),
                };
                files.insert(path.strip_prefix(&self.0).unwrap().into(), entry);
            }
        }
        files
    }

    /// HEAD, the index and the files.
    fn state(&self) -> (String, String, BTreeMap<PathBuf, Entry>) {
        (self.git("rev-parse HEAD"), self.git("ls-files --stage"), self.files())
    }

    /// The laptop's checkouts send to `dev`, and all others to `laptop`.
    fn ends(&self) -> [&'static str; 2] {
        if self.0.iter().any(|name| name == "laptop") {
            ["laptop", "dev"]
        } else {
            ["dev", "laptop"]
        }
    }

    /// What it would send in the thread `t1`.
    fn pack(&self) -> Result<Packed, Error> {
        crate::pack(&self.0, &Thread::new("t1".parse().unwrap()), "next", self.ends()[1])
    }

    /// In the thread `t1`.
    fn send(&self, id: &str) -> Sent {
        self.try_send("t1", id, self.ends()).unwrap()
    }

    fn try_send(&self, thread: &str, id: &str, [from, to]: [&str; 2]) -> Result<Sent, Error> {
        let thread = Thread::new(thread.parse().unwrap());
        let packed = crate::pack(&self.0, &thread, id, to)?;
        packed.record()?;
        let handoff = Handoff { id: id.into(), sender: from.into(), ..Handoff::default() };
        Ok(Sent { handoff, packed, thread })
    }

    fn has(&self, path: &str) -> bool {
        self.0.join(path).symlink_metadata().is_ok()
    }

    fn worktrees(&self) -> Worktrees {
        Worktrees::new(self.0.with_file_name("links"))
    }
}

struct Sent {
    handoff: Handoff,
    packed: Packed,
    thread: Thread,
}

impl Sent {
    fn apply<T>(&self, how: impl FnOnce(Incoming<'_>) -> T) -> T {
        let Self { handoff, packed, thread } = self;
        how(Incoming { handoff, changes: &packed.changes, pack: &packed.file(), thread })
    }

    fn make(&self, repo: &Repo) -> Result<Worktree, Error> {
        self.apply(|it| repo.worktrees().apply(&it, &repo.0, &repo.0, OnConflict::Refuse))
    }

    fn worktree(&self, repo: &Repo) -> Result<Repo, Error> {
        self.make(repo).map(|made| Repo(made.root))
    }

    fn merge(&self, repo: &Repo) -> Result<Merged, Error> {
        self.apply(|incoming| incoming.merge_into(&repo.0, OnConflict::Refuse))
    }
}

#[track_caller]
fn assert_says(said: impl ToString, part: &str) {
    let said = said.to_string();
    assert!(said.contains(part), "{part:?} is not in:\n{said}");
}
