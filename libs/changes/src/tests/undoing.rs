use super::*;

#[test]
fn undo_puts_back_the_files_the_index_and_head_and_the_round_comes_again() {
    let pair = Pair::new();
    pair.laptop.write("scrap", "x").write("src/b", "staged").git("add src/b");
    let worktree = pair.hand_over();
    worktree.remove("scrap").write("src/b", "dev").commit().write("new/file", "dev");
    let before = pair.laptop.write("src/a", "meanwhile").state();
    let reply = worktree.send("r1");
    reply.merge(&pair.laptop).unwrap();
    // Merging it twice leaves the first merge as the one to undo.
    reply.merge(&pair.laptop).unwrap();
    pair.laptop.write("later", "mine");

    assert_says(undo(&pair.laptop.0, Some("r0")).unwrap_err(), "the last merge here was of r1");
    assert_says(undo(&pair.laptop.0, None).unwrap(), "Put back 3 files: new/file, scrap, src/b");
    assert_eq!(pair.laptop.remove("later").state(), before);
    assert!(!pair.laptop.has("new"));
    assert_says(undo(&pair.laptop.0, None).unwrap_err(), "undone already");

    pair.laptop.send("t2").merge(&worktree).unwrap();
    pair.hand_back(&worktree).unwrap();
    assert_eq!(pair.laptop.files(), worktree.files());
    assert_eq!(pair.laptop.read("new/file"), "dev");
}

#[test]
fn undo_refuses_to_lose_a_later_edit() {
    type Later = fn(&Repo) -> &Repo;
    let cases: [(Later, _); 4] = [
        (|repo| repo.write("src/b", "later"), "src/b changed after"),
        (|repo| repo.write("src/a", "later"), "does not track here: src/a"),
        (|repo| repo.remove("new"), "new changed after"),
        (|repo| repo.commit(), "HEAD moved after"),
    ];
    for (later, cause) in cases {
        let pair = Pair::new();
        pair.hand_back(pair.dev.remove("src/a").write("src/b", "dev").write("new", "dev")).unwrap();
        let before = later(&pair.laptop).state();
        assert_says(undo(&pair.laptop.0, None).unwrap_err(), cause);
        assert_eq!(pair.laptop.state(), before);
    }
}
