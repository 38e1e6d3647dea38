//! One checkout of the model, and what can be read from it.

use std::{array, collections::BTreeMap, fs, path::Path};

use super::{
    THREADS,
    oracle::{Knowledge, SLOTS, Side, Values, View},
};
use crate::{
    git::Git,
    tests::{Entry, Repo},
};

/// The first two have two slots each, far enough apart to merge. The others are one slot each.
const FILES: [&str; 5] = ["one", "src/two", "tracked", "new", "docs/new"];

pub(super) fn file_of(slot: usize) -> &'static str {
    FILES[if slot < 4 { slot / 2 } else { slot - 2 }]
}

pub(super) fn contents(values: &Values, slot: usize) -> Option<String> {
    if slot >= 4 {
        return values[slot].clone();
    }
    let [first, second] = [slot & !1, slot | 1].map(|slot| values[slot].clone().unwrap());
    Some(format!("{first}\n{}\n{second}", [file_of(slot); 3].join("\n")))
}

fn parse(read: impl Fn(&str) -> Option<String>) -> Values {
    let files = FILES.map(|file| (file, read(file)));
    array::from_fn(|slot| {
        let text = &files.iter().find(|(file, _)| *file == file_of(slot)).unwrap().1;
        match slot {
            0..4 => text.as_ref().unwrap().lines().nth(slot % 2 * 4).map(Into::into),
            _ => text.clone(),
        }
    })
}

pub(super) struct User {
    pub(super) repo: Repo,
    pub(super) name: &'static str,
    pub(super) knows: Knowledge,
    pub(super) files: Values,
    /// The files of its HEAD.
    pub(super) committed: Values,
    /// For each thread, the branch and the commit of each exchange.
    pub(super) places: [Vec<(String, String)>; THREADS],
    pub(super) last_merge: Option<LastMerge>,
}

pub(super) struct LastMerge {
    pub(super) thread: usize,
    pub(super) view: View,
    pub(super) places: usize,
    pub(super) before: (Values, String),
    pub(super) after: (Values, String, String),
}

impl User {
    pub(super) fn read(&self) -> Values {
        let values = parse(|file| fs::read_to_string(self.repo.0.join(file)).ok());
        // No byte around the slots has changed, and no other file has appeared.
        let whole = (0..SLOTS).filter_map(|slot| Some((file_of(slot), contents(&values, slot)?)));
        let mut whole: BTreeMap<_, _> =
            whole.map(|(f, text)| (f.into(), Entry::File(text.into()))).collect();
        whole.insert("ignored.env".into(), Entry::File(self.name.into()));
        let mut files = self.repo.files();
        files.retain(|path, _| !["src/a", "src/b", ".gitignore"].map(Path::new).contains(&&**path));
        assert_eq!(files, whole);
        values
    }

    pub(super) fn values_in(git: &Git, commit: &str) -> Values {
        let names: String = FILES.iter().map(|file| format!("{commit}:{file}\n")).collect();
        let output = git.fed(&["cat-file", "--batch=@"], names.as_bytes()).unwrap();
        let output = String::from_utf8(output).unwrap();
        let mut rest = &*output;
        let texts = FILES.map(|file| {
            let (header, after) = rest.split_once('\n').unwrap();
            let lines = if header != "@" {
                0
            } else if file == FILES[0] || file == FILES[1] {
                5
            } else {
                1
            };
            let end: usize = after.split_inclusive('\n').take(lines).map(str::len).sum();
            rest = &after[end..];
            (file, after[..end].strip_suffix('\n').map(str::to_owned))
        });
        parse(|name| texts.iter().find(|(file, _)| *file == name).unwrap().1.clone())
    }

    /// Gives the file of `slot` the contents that it has in `values`.
    pub(super) fn write(&self, values: &Values, slot: usize) {
        match contents(values, slot) {
            Some(text) => _ = self.repo.write(file_of(slot), &text),
            None => drop(fs::remove_file(self.repo.0.join(file_of(slot)))),
        }
    }

    /// Tells the oracle what has changed.
    pub(super) fn look(&mut self, is_put_away: bool, head_may_have_moved: bool) {
        let files = self.read();
        let committed = match head_may_have_moved {
            true => Self::values_in(&Git::at(&self.repo.0), "HEAD"),
            false => self.committed.clone(),
        };
        for slot in 0..SLOTS {
            self.knows.note_values(slot, &files[slot], &committed[slot]);
            if files[slot] != self.files[slot] || committed[slot] != self.committed[slot] {
                self.knows.note_change(slot, is_put_away && files[slot] != self.files[slot]);
            }
        }
        (self.files, self.committed) = (files, committed);
    }

    pub(super) fn place(&self) -> (String, String) {
        let both = self.repo.git("rev-parse HEAD --abbrev-ref HEAD");
        let (commit, branch) = both.split_once('\n').unwrap();
        (branch.into(), commit.into())
    }

    /// Whether it is on another branch than at `place`, and lacks that commit.
    pub(super) fn has_left(
        &self,
        (branch, commit): &(String, String),
        now: &(String, String),
    ) -> bool {
        *branch != now.0 && !Git::at(&self.repo.0).is_ancestor(commit, "HEAD").unwrap()
    }

    pub(super) fn tries(&self, line: &str) -> bool {
        let git = Git::at(&self.repo.0)
            .with_setting("user.name=x")
            .with_setting("user.email=x@xfer.example");
        git.bytes(&line.split(' ').collect::<Vec<_>>()).is_ok()
    }

    /// Whether the thread's value for `slot` is one that this checkout's history never had.
    pub(super) fn is_uncommitted(&self, side: &Side, slot: usize) -> bool {
        side.last(slot).is_some_and(|value| !self.knows.was_committed(slot, value))
            && self.committed[slot] == (slot < 5).then(|| format!("first {slot}"))
    }
}
