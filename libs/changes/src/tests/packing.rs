use super::*;

#[test]
fn packing_writes_nothing_and_gives_the_same_bytes_again() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    laptop.write("src/b", "committed").commit().write("src/b", "stashed").git("stash");
    laptop.write("src/a", "staged").git("add src/a");
    laptop.write("src/a", "unstaged").write("notes", "new").write("secret.env", "ignored");
    let everything = || (laptop.files(), Repo(laptop.0.join(".git")).files());
    let before = everything();

    let first = laptop.pack().unwrap();
    assert_eq!(everything(), before);
    assert_eq!(
        first.to_string(),
        "Packed 1 unpushed commit and 2 uncommitted files.\n  Committed: src/b\n  Changed: src/a\n  Untracked: notes"
    );
    laptop.git("gc -q");
    let second = laptop.pack().unwrap();
    assert_eq!(fs::read(first.file()).unwrap(), fs::read(second.file()).unwrap());
}

#[test]
fn what_cannot_be_carried_is_named() {
    let pair = Pair::new();
    let laptop = &pair.laptop;
    laptop.git(&format!("submodule add -q {}/origin vendor/lib", pair.dir.path().display()));
    laptop.write(".gitattributes", "*.psd filter=lfs\n").commit();
    laptop.write("vendor/lib/src/b", "edited").write("art.psd", "pixels").git("init -q scratch");
    let said = laptop.pack().unwrap().to_string();
    assert_says(&said, "submodule or nested repository vendor/lib, scratch/");
    assert_says(&said, "Not carried: the LFS content of art.psd");
    assert_eq!(pair.hand_over().git("status --porcelain"), "?? art.psd");
}

#[test]
fn an_unfinished_merge_travels_as_its_markers() {
    let pair = Pair::new();
    pair.laptop.write("src/b", "stashed\n").git("stash");
    pair.laptop.write("src/b", "committed\n").commit();
    Git::at(&pair.laptop.0).bytes(&["stash", "pop"]).unwrap_err();
    assert_says(pair.laptop.pack().unwrap(), "Not carried: the unfinished merge");
    assert_says(pair.hand_over().read("src/b"), "<<<<<<<");
}

#[test]
fn a_huge_file_is_refused_by_name_before_it_is_read() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    fs::File::create(laptop.0.join("core.dump")).unwrap().set_len(64 << 30).unwrap();
    assert_says(laptop.pack().err().unwrap(), "the largest is core.dump");
}

#[test]
fn commits_past_the_limit_of_an_attachment_are_refused() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    // Without compression, zeros make a large pack quickly.
    laptop.git("config pack.compression 0");
    fs::File::create(laptop.0.join("video")).unwrap().set_len(65 << 20).unwrap();
    assert_says(laptop.commit().pack().err().unwrap(), "over the limit of 64.0 MiB");
}

#[test]
fn what_was_removed_after_one_round_travels_in_no_later_one_but_to_its_owner() {
    let pair = Pair::new();
    let key = pair.laptop.write("key", "private").git("hash-object key");
    let worktree = pair.hand_over();
    let holds_key = |sent: Sent| {
        let empty = Repo(pair.dir.path().join(&sent.handoff.id));
        pair.dev.git(&format!("init -q {}", empty.0.display()));
        let git = Git::at(&empty.0);
        git.fed(&["unpack-objects"], &fs::read(sent.packed.file()).unwrap()).unwrap();
        git.bytes(&["cat-file", "-e", &key]).is_ok()
    };
    assert!(holds_key(worktree.remove("key").send("back")));
    assert!(!holds_key(worktree.try_send("t1", "on", ["dev", "carol"]).unwrap()));
    assert!(!holds_key(pair.laptop.remove("key").send("again")));
}

#[test]
fn sending_again_under_one_id_gives_the_same_bytes_and_leaves_git_as_it_was() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    let git_has = || ["for-each-ref", "count-objects -v"].map(|line| laptop.git(line));
    let before = git_has();
    let [first, second] = [(); 2].map(|()| laptop.write("notes", "new").send("t1"));
    assert_eq!(fs::read(first.packed.file()).unwrap(), fs::read(second.packed.file()).unwrap());
    assert_eq!(git_has(), before);
}

#[test]
fn a_file_that_usually_holds_a_secret_stays_behind_until_it_is_added() {
    let pair = Pair::new();
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade up\n";
    let secrets = [".ENV.local", ".aws/credentials", "cloud.json", "deploy", "src/id_ed25519"];
    secrets.iter().for_each(|path| _ = pair.laptop.write(path, "value"));
    pair.laptop.write("deploy", key).write("cloud.json", &format!("{{\"private_key\": {key:?}}}"));
    pair.laptop.write(".env.example", "").write("id_ed25519.pub", "").write("src/environment", "");
    pair.laptop.write("tls.key", "on purpose").git("add tls.key");
    let said = pair.laptop.pack().unwrap().to_string();
    assert_says(said, &format!("was not added to git: {}", secrets.join(", ")));
    assert_eq!(
        pair.hand_over().git("status --porcelain"),
        "A  tls.key\n?? .env.example\n?? id_ed25519.pub\n?? src/environment"
    );
}

#[test]
fn what_was_ignored_when_the_thread_began_stays_behind() {
    let pair = Pair::new();
    pair.laptop.write("build/dump", "private");
    let worktree = pair.hand_over();
    pair.hand_back(worktree.remove(".gitignore")).unwrap();
    let sent = pair.laptop.write("build/later", "private").write("notes", "new").send("t2");
    assert_says(&sent.packed, "or was when the thread began: build/dump, build/later");
    sent.merge(&worktree).unwrap();
    assert!(worktree.has("notes") && !worktree.has("build"));
    assert_says(worktree.write("build/own", "private").pack().unwrap(), "began: build/own");
}

#[test]
fn what_is_hidden_or_put_away_reaches_nobody_who_has_not_had_it() {
    for hide in ["rm -q --cached tls.key", "stash -q"] {
        for (recipient, withdrawn) in [("dev", vec!["t1".into()]), ("carol", vec![])] {
            let pair = Pair::new();
            pair.laptop.write("tls.key", "private").git("add tls.key");
            let Sent { handoff, thread, .. } = pair.laptop.send("t1");
            pair.laptop.git(hide);
            let thread = Thread { withdrawn, ..thread };
            let packed = crate::pack(&pair.laptop.0, &thread, "t2", recipient).unwrap();
            Sent { handoff, packed, thread }.merge(&pair.dev).unwrap();
            assert!(!pair.dev.has("tls.key"), "{hide}, to {recipient}");
        }
    }
}
