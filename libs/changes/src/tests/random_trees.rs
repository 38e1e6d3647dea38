use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::*;

#[derive(Debug, Clone)]
enum Step {
    Put(PathBuf, Entry),
    Remove(Index),
    Rename(Index, PathBuf),
    Stage,
    Unstage(Index),
    Commit,
}

/// Few names, so that files, folders and links often take each other's place.
fn path() -> impl Strategy<Value = PathBuf> {
    let names = ["src", "a", "b", "-n", "two words", "line\nbreak", "é*", ":(top)", "x.env"];
    vec(prop::sample::select(names.to_vec()), 1..=3).prop_map(PathBuf::from_iter)
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let bytes = || vec(any::<u8>(), 0..40);
    let entry = prop_oneof![
        bytes().prop_map(Entry::File),
        Just(Entry::File(b"one\r\ntwo\n".into())),
        bytes().prop_map(Entry::Program),
        path().prop_map(Entry::Link),
    ];
    let step = prop_oneof![
        8 => (path(), entry).prop_map(|(path, entry)| Step::Put(path, entry)),
        2 => any::<Index>().prop_map(Step::Remove),
        2 => (any::<Index>(), path()).prop_map(|(from, to)| Step::Rename(from, to)),
        2 => Just(Step::Stage),
        1 => any::<Index>().prop_map(Step::Unstage),
        1 => Just(Step::Commit),
    ];
    vec(step, 0..20)
}

fn work(repo: &Repo, steps: &[Step]) {
    for step in steps {
        let files: Vec<_> =
            repo.files().into_iter().filter(|(path, _)| path != ".gitignore").collect();
        match step {
            Step::Put(path, entry) => _ = repo.put(path, entry),
            Step::Stage => drop(repo.git("add -A")),
            Step::Commit => _ = repo.commit(),
            _ if files.is_empty() => {}
            Step::Remove(which) => _ = repo.remove(&which.get(&files).0),
            Step::Rename(which, to) => {
                let (from, entry) = which.get(&files);
                repo.remove(from).put(to, entry);
            }
            Step::Unstage(which) => {
                let path = crate::git::joined(std::slice::from_ref(&which.get(&files).0));
                let args = ["update-index", "--force-remove", "-z", "--stdin"];
                Git::at(&repo.0).fed(&args, &path).unwrap();
            }
        }
    }
}

fn unignored(mut files: BTreeMap<PathBuf, Entry>) -> BTreeMap<PathBuf, Entry> {
    files.retain(|path, _| path.iter().all(|name| name != "x.env"));
    files
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7422), cases: 48, max_shrink_iters: 50, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_working_tree_arrives_identical_and_comes_back(there in steps(), back in steps()) {
        let pair = Pair::new();
        work(&pair.laptop, &there);
        let (head, index, files) = pair.laptop.state();
        let worktree = pair.hand_over();
        prop_assert_eq!(worktree.state(), (head, index, unignored(files.clone())));

        work(&worktree, &back);
        match pair.hand_back(&worktree) {
            Err(Error::InTheWay(_)) => {
                prop_assert_ne!(&files, &unignored(files.clone()));
                prop_assert_eq!(pair.laptop.files(), files);
            }
            merged => {
                merged.unwrap();
                let mut expected = unignored(worktree.files());
                let sent = unignored(files.clone());
                expected.extend(files.into_iter().filter(|(path, _)| !sent.contains_key(path)));
                prop_assert_eq!(pair.laptop.files(), expected);
                prop_assert_eq!(pair.laptop.state().0, worktree.state().0);
            }
        }
    }
}
