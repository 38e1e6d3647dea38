use super::*;

#[test]
fn no_program_that_a_handoff_brings_is_run() {
    let pair = Pair::new();
    let ran = pair.dir.path().join("ran");
    let script = Entry::Program(format!("#!/bin/sh\ntouch {}\ncat\n", ran.display()).into());
    for name in ["post-checkout", "post-index-change", "reference-transaction", "0-tool"] {
        pair.laptop.put(&Path::new("hooks").join(name), &script);
    }
    pair.laptop.write(".gitattributes", "src/* filter=a=b\n").write("src/b", "edited").commit();
    for setting in [
        "core.hooksPath hooks",
        "core.fsmonitor hooks/0-tool",
        "filter.a=b.smudge hooks/0-tool",
        "filter.a=b.clean hooks/0-tool",
        "hook.check.command hooks/0-tool",
        "hook.check.event post-index-change",
    ] {
        pair.dev.git(&format!("config {setting}"));
    }
    let sent = pair.laptop.send("t1");
    let made = sent.make(&pair.dev).unwrap();
    assert_says(made.warning.unwrap(), "a peer's code: src/a, src/b");
    assert_says(sent.merge(&pair.dev).unwrap(), "a peer's code: src/b");
    assert!(!ran.exists());

    // The settings are live: git itself now runs what came.
    pair.dev.git("status");
    assert!(ran.exists());
}

/// Writes objects as a hostile peer would, past git's own checks.
struct Forger<'a>(&'a Repo);

impl Forger<'_> {
    fn object(&self, kind: &str, bytes: &[u8]) -> String {
        let write = ["hash-object", "-w", "--literally", "--stdin", "-t", kind];
        String::from_utf8(Git::at(&self.0.0).fed(&write, bytes).unwrap()).unwrap().trim().to_owned()
    }

    fn tree(&self, entries: &[(impl AsRef<str>, &str)]) -> String {
        let entries = entries.iter().flat_map(|(entry, id)| {
            let id = (0..id.len()).step_by(2).map(|at| u8::from_str_radix(&id[at..at + 2], 16));
            entry.as_ref().bytes().chain([0]).chain(id.map(Result::unwrap))
        });
        self.object("tree", &entries.collect::<Vec<_>>())
    }

    /// A tree that has `object` under a hundred names.
    fn hundredfold(&self, mode: &str, object: &str) -> String {
        self.tree(&(100..200).map(|name| (format!("{mode} {name}"), object)).collect::<Vec<_>>())
    }

    fn send(&self, tree: &str) -> Sent {
        let mut sent = self.0.send("t1");
        let snapshot = self.0.git(&format!("commit-tree -m Bad -p HEAD {tree}"));
        let revisions = format!("{snapshot}\n");
        let pack =
            Git::at(&self.0.0).fed(&["pack-objects", "--revs", "--stdout"], revisions.as_bytes());
        fs::write(sent.packed.file(), pack.unwrap()).unwrap();
        sent.packed.changes.snapshot = snapshot;
        sent
    }
}

#[track_caller]
fn assert_refused(pair: &Pair, sent: &Sent, cause: &str) {
    let everything = || Repo(pair.dev.0.with_file_name("")).files();
    let before = everything();
    assert_says(sent.worktree(&pair.dev).unwrap_err(), cause);
    assert_says(sent.merge(&pair.dev).unwrap_err(), cause);
    assert_eq!(everything(), before);
    assert!(!pair.dev.has(".git/planted") && !pair.dev.has(WORKTREES));
}

#[test]
fn no_path_leaves_the_worktree_or_enters_the_repository() {
    let pair = Pair::new();
    let forger = Forger(&pair.laptop);
    let up = forger.object("blob", b"..");
    let folder = forger.tree(&[("100644 planted", &up)]);
    for entries in [
        &[("40000 ..", &*folder)][..],
        &[("40000 .git", &folder)],
        &[("40000 .GIT", &folder)],
        &[("100644 ../planted", &up)],
        &[("120000 out", &up), ("40000 out", &folder)],
    ] {
        assert_refused(&pair, &forger.send(&forger.tree(entries)), "`git index-pack` failed");
    }
    let link = forger.tree(&[("120000 .xfer-worktrees", &up)]);
    assert_refused(&pair, &forger.send(&link), "a folder of xfer's own");
}

#[test]
fn a_small_pack_that_expands_past_a_limit_is_refused() {
    let pair = Pair::new();
    let forger = Forger(&pair.laptop);
    let nested =
        |levels, tree| (0..levels).fold(tree, |tree: String, _| forger.hundredfold("40000", &tree));
    let files = forger.hundredfold("100644", &forger.object("blob", b"x"));
    assert_refused(&pair, &forger.send(&nested(9, files)), "more than 100000 files");
    let large = forger.hundredfold("100644", &forger.object("blob", &vec![0; 1 << 20]));
    assert_refused(&pair, &forger.send(&nested(1, large)), "more than 1.0 GiB once unpacked");

    // One delta, stored without compression, which says that it makes 32 GiB of a byte.
    let delta = [0x78, 1, 1, 7, 0, !7, !0, 1, 0x80, 0x80, 0x80, 0x80, 0x80, 1, 0xa, 0xf, 0x2, 0x83];
    let sent = pair.laptop.send("t1");
    let pack = [&b"PACK\0\0\0\x02\0\0\0\x01\x77"[..], &[1; 20], &delta].concat();
    fs::write(sent.packed.file(), pack).unwrap();
    assert_refused(&pair, &sent, "more than 256.0 MiB in one file");
}
