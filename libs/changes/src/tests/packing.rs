use super::*;

#[test]
fn packing_writes_nothing_and_gives_the_same_bytes_again() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    laptop.write("src/b", "committed").commit().write("src/b", "stashed").git("stash");
    laptop.write("src/a", "staged").git("add src/a");
    laptop.write("src/a", "unstaged").write("notes", "new").write("secret.env", "ignored");
    let everything = || (laptop.files(), Repo(laptop.0.join(".git")).files());
    let before = everything();

    let first = pack(&laptop.0, None).unwrap();
    assert_eq!(everything(), before);
    assert_eq!(
        first.to_string(),
        "Packed 1 unpushed commit and 2 uncommitted files.\n  Changed: src/a\n  Untracked: notes"
    );
    laptop.git("gc -q");
    let second = pack(&laptop.0, None).unwrap();
    assert_eq!(fs::read(first.file()).unwrap(), fs::read(second.file()).unwrap());
}

#[test]
fn what_cannot_be_carried_is_named() {
    let pair = Pair::new();
    let laptop = &pair.laptop;
    laptop.git(&format!("submodule add -q {}/origin vendor/lib", pair.dir.path().display()));
    laptop.write(".gitattributes", "*.psd filter=lfs\n").commit();
    laptop.write("vendor/lib/src/b", "edited").write("art.psd", "pixels").git("init -q scratch");
    let said = pack(&laptop.0, None).unwrap().to_string();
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
    assert_says(pack(&pair.laptop.0, None).unwrap(), "Not carried: the unfinished merge");
    assert_says(pair.hand_over().read("src/b"), "<<<<<<<");
}

#[test]
fn a_huge_file_is_refused_by_name_before_it_is_read() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    fs::File::create(laptop.0.join("core.dump")).unwrap().set_len(64 << 30).unwrap();
    assert_says(pack(&laptop.0, None).err().unwrap(), "the largest is core.dump");
}

#[test]
fn commits_past_the_limit_of_an_attachment_are_refused() {
    let Pair { laptop, dir: _dir, .. } = Pair::new();
    // Without compression, zeros make a large pack quickly.
    laptop.git("config pack.compression 0");
    fs::File::create(laptop.0.join("video")).unwrap().set_len(65 << 20).unwrap();
    assert_says(pack(&laptop.commit().0, None).err().unwrap(), "over the limit of 64.0 MiB");
}

#[test]
fn a_peers_snapshot_goes_back_to_that_peer_alone() {
    let pair = Pair::new();
    pair.laptop.write("key", "private");
    let worktree = pair.hand_over();
    worktree.remove("key");
    let began_from = |to| pack(&worktree.0, to).unwrap().changes.began_from;
    assert_eq!(began_from(Some("laptop")), pack(&pair.laptop.0, None).unwrap().changes.snapshot);
    assert_eq!([began_from(Some("carol")), began_from(None)], ["", ""]);
}
