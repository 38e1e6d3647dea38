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
    let sent = pair.laptop.send("t1", "laptop", None);
    let made = sent.apply(|incoming| incoming.make_worktree(&pair.dev.0)).unwrap();
    assert_says(made.warning().unwrap(), "a peer's code: src/a, src/b");
    assert_says(sent.merge(&pair.dev).unwrap(), "a peer's code: src/b");
    assert!(!ran.exists());

    // The settings are live: git itself now runs what came.
    pair.dev.git("status");
    assert!(ran.exists());
}

#[test]
fn no_path_leaves_the_worktree_or_enters_the_repository() {
    let pair = Pair::new();
    let git = Git::at(&pair.laptop.0);
    let object = |kind: &str, bytes: &[u8]| {
        let id = git.fed(&["hash-object", "-w", "--literally", "--stdin", "-t", kind], bytes);
        String::from_utf8(id.unwrap()).unwrap().trim().to_owned()
    };
    let tree = |entries: &[(&str, &str)]| {
        let entries = entries.iter().flat_map(|(entry, id)| {
            let id = (0..id.len()).step_by(2).map(|at| u8::from_str_radix(&id[at..at + 2], 16));
            entry.bytes().chain([0]).chain(id.map(Result::unwrap))
        });
        object("tree", &entries.collect::<Vec<_>>())
    };
    let up = object("blob", b"..");
    let folder = tree(&[("100644 planted", &up)]);
    let everything = || Repo(pair.dev.0.with_file_name("")).files();
    let before = everything();
    for entries in [
        &[("40000 ..", &*folder)][..],
        &[("40000 .git", &folder)],
        &[("40000 .GIT", &folder)],
        &[("100644 ../planted", &up)],
        &[("120000 out", &up), ("40000 out", &folder)],
    ] {
        let mut sent = pair.laptop.send("t1", "laptop", None);
        let snapshot = pair.laptop.git(&format!("commit-tree -m Bad -p HEAD {}", tree(entries)));
        let pack =
            git.fed(&["pack-objects", "--revs", "--stdout"], format!("{snapshot}\n").as_bytes());
        fs::write(sent.packed.file(), pack.unwrap()).unwrap();
        sent.packed.changes.snapshot = snapshot;
        assert_says(sent.worktree(&pair.dev).unwrap_err(), "`git index-pack` failed");
        assert_says(sent.merge(&pair.dev).unwrap_err(), "`git index-pack` failed");
        assert_eq!(everything(), before);
        assert!(!pair.dev.0.join(".git/planted").exists());
    }
}
