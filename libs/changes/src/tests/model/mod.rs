//! Two or three checkouts work on several threads at random, on real git.
//!
//! `XFER_MODEL_SEEDS=FIRST..END` runs other seeds than the usual ones.

mod oracle;

use std::{array, env, ops::Range};

use fastrand::Rng;

use self::oracle::{Knowledge, SLOTS, Side, Values, View};
use super::*;
use crate::Undone;

const STEPS: usize = 32;
const THREADS: usize = 2;
/// The first two have two slots each, far enough apart to merge. The others are one slot each.
const FILES: [&str; 5] = ["one", "src/two", "tracked", "new", "docs/new"];

fn file_of(slot: usize) -> &'static str {
    FILES[if slot < 4 { slot / 2 } else { slot - 2 }]
}

fn contents(values: &Values, slot: usize) -> Option<String> {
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

struct User {
    repo: Repo,
    name: &'static str,
    knows: Knowledge,
    files: Values,
    /// The files of its HEAD.
    committed: Values,
    /// For each thread, the branch and the commit of each exchange.
    places: [Vec<(String, String)>; THREADS],
    last_merge: Option<LastMerge>,
}

struct LastMerge {
    thread: usize,
    view: View,
    places: usize,
    before: (Values, String),
    after: (Values, String, String),
}

struct Message {
    sent: Sent,
    thread: usize,
    to: usize,
    side: Side,
    /// The paths that its sender was shown.
    shown: Vec<PathBuf>,
}

impl User {
    fn read(&self) -> Values {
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

    fn values_in(git: &Git, commit: &str) -> Values {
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

    /// Tells the oracle what has changed.
    fn look(&mut self, is_put_away: bool, head_may_have_moved: bool) {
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

    fn place(&self) -> (String, String) {
        let both = self.repo.git("rev-parse HEAD --abbrev-ref HEAD");
        let (commit, branch) = both.split_once('\n').unwrap();
        (branch.into(), commit.into())
    }

    /// Whether it is on another branch than at `place`, and lacks that commit.
    fn has_left(&self, (branch, commit): &(String, String), now: &(String, String)) -> bool {
        *branch != now.0 && !Git::at(&self.repo.0).is_ancestor(commit, "HEAD").unwrap()
    }

    fn tries(&self, line: &str) -> bool {
        let git = Git::at(&self.repo.0)
            .with_setting("user.name=x")
            .with_setting("user.email=x@xfer.example");
        git.bytes(&line.split(' ').collect::<Vec<_>>()).is_ok()
    }
}

struct World {
    users: Vec<User>,
    messages: Vec<Message>,
    rng: Rng,
    edits: usize,
    merges: usize,
    _pair: Pair,
}

impl World {
    fn new(seed: u64) -> Self {
        let (pair, mut rng) = (Pair::new(), Rng::with_seed(seed));
        let origin = Repo(pair.dir.path().canonicalize().unwrap().join("origin"));
        let first: Values = array::from_fn(|slot| (slot < 5).then(|| format!("first {slot}")));
        (0..5).for_each(|slot| _ = origin.write(file_of(slot), &contents(&first, slot).unwrap()));
        origin.commit();
        let users = ["ann", "ben", "cat"].into_iter().take(rng.usize(2..=3)).map(|name| {
            origin.git(&format!("clone -q --template= . ../{name}"));
            let repo = Repo(origin.0.with_file_name(name));
            repo.write("ignored.env", name);
            let (files, committed, knows) = (first.clone(), first.clone(), Knowledge::new(THREADS));
            let (places, last_merge) = Default::default();
            let mut user = User { repo, name, knows, files, committed, places, last_merge };
            user.look(false, false);
            user
        });
        Self { users: users.collect(), messages: Vec::new(), rng, edits: 0, merges: 0, _pair: pair }
    }

    fn step(&mut self) {
        let (who, roll) = (self.rng.usize(..self.users.len()), self.rng.u32(..100));
        let user = &mut self.users[who];
        let line = match roll {
            0..30 => return self.edit(who),
            30..50 => return self.send(who),
            50..76 => return self.merge(),
            76..81 => return self.undo(who),
            81..85 => format!("add {}", file_of(self.rng.usize(..SLOTS))),
            85..88 => "commit -q -a -m Work".into(),
            88..90 => "commit -q -m Work".into(),
            90..93 => "stash -q".into(),
            93..95 => "stash -q -u".into(),
            95..97 => "switch -q -c side".into(),
            _ => format!("switch -q {}", ["main", "side"][self.rng.usize(..2)]),
        };
        println!("{}: git {line}", user.name);
        if user.tries(&line) {
            user.look(
                line.starts_with("stash") || line.starts_with("switch"),
                !line.starts_with("add"),
            );
        }
    }

    fn edit(&mut self, who: usize) {
        let (user, slot) = (&mut self.users[who], self.rng.usize(..SLOTS));
        let mut files = user.files.clone();
        files[slot] = match self.rng.u32(..10) {
            0..2 => user.committed[slot].clone(),
            2 if slot >= 4 => None,
            _ => Some(self.rng.u64(..).to_string()),
        };
        println!("{}: slot {slot} = {:?}", user.name, files[slot]);
        match contents(&files, slot) {
            Some(text) => _ = user.repo.write(file_of(slot), &text),
            None => drop(fs::remove_file(user.repo.0.join(file_of(slot)))),
        }
        user.look(false, false);
    }

    fn send(&mut self, who: usize) {
        let to = (who + self.rng.usize(1..self.users.len())) % self.users.len();
        let thread = usize::from(self.rng.u32(..4) == 0);
        let (id, peer, user) =
            (format!("m{}", self.messages.len()), self.users[to].name, &self.users[who]);
        let now = user.place();
        // Work on another branch is another line of work, which users send in a thread of its own.
        if user.places[thread].iter().any(|place| user.has_left(place, &now)) {
            return;
        }
        // Work that is put away goes only to a peer who has had it, which has a test of its own.
        let is_with_another = |m: &Message| {
            let ends = [&*m.sent.handoff.sender, self.users[m.to].name];
            m.thread == thread && ends.contains(&user.name) && !ends.contains(&peer)
        };
        if user.knows.threads[&thread].has_shelf && self.messages.iter().any(is_with_another) {
            return;
        }
        println!("{}: send {id} to {peer} in thread {thread}", user.name);
        let before = user.repo.state();
        let sent = user.repo.try_send(&format!("t{thread}"), &id, [user.name, peer]);
        assert_eq!(user.repo.state(), before);
        let user = &mut self.users[who];
        let sent = match sent {
            Err(Error::PutAway(_)) if user.knows.threads[&thread].has_shelf => return,
            sent => sent.unwrap(),
        };
        let mut side = user.knows.side(thread, &user.files, &mut self.edits);
        let objects = user.repo.0.join(format!(".git/xfer/threads/t{thread}/objects"));
        let git = Git::at(&user.repo.0).with_variable("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects);
        let carried = User::values_in(&git, &sent.packed.changes.snapshot);
        let shown = &sent.packed.listing;
        check_put_away(user, thread, &side, &carried, &shown.put_away);
        user.knows.note_send(thread, &mut side, carried);
        user.places[thread].push(now);

        let lists = [
            &shown.committed,
            &shown.tracked,
            &shown.untracked,
            &shown.taken_back,
            &shown.put_away,
        ];
        let shown: Vec<_> = lists.into_iter().flatten().cloned().collect();
        self.messages.push(Message { sent, thread, to, side, shown });
    }

    fn merge(&mut self) {
        // Mostly one of the latest, so that some rounds are skipped, repeated or late.
        let back = [0, 0, 0, 1, 1, 2, 4][self.rng.usize(..7)];
        let Some(message) = self.messages.iter().nth_back(back) else { return };
        let Message { sent, thread, side: theirs, shown, .. } = message;
        let (thread, user) = (*thread, &mut self.users[message.to]);
        let (before, now) = (user.repo.state(), user.place());
        let has_left = user.places[thread].last().is_some_and(|place| user.has_left(place, &now));
        if !has_left && user.places[thread].iter().any(|place| user.has_left(place, &now)) {
            return;
        }
        println!("{}: merge {}", user.name, sent.handoff.id);
        let mut outcome = None;
        if self.rng.u32(..5) == 0 {
            // The last step is left out: after it, the merge has happened and returns nothing.
            outcome = at_step(self.rng.usize(..3), kill, || sent.merge(&user.repo));
            if outcome.is_none() {
                println!("  killed");
                assert!(matches!(undo(&user.repo.0, None), Ok(Undone::HalfMerge)));
                assert_eq!(user.repo.state(), before);
            }
        }
        let ours = user.knows.side(thread, &user.files, &mut self.edits);
        let merged = match outcome.unwrap_or_else(|| sent.merge(&user.repo)) {
            Ok(merged) => merged,
            Err(error) => {
                println!("  {error}");
                assert_eq!(user.repo.state(), before);
                let is_foreseen = match error {
                    Error::OtherBranch { .. } => has_left,
                    Error::PutAway(_) => user.knows.threads[&thread].has_shelf,
                    Error::Conflict { .. } => may_conflict(user, &ours, theirs),
                    _ => false,
                };
                return assert!(is_foreseen, "{error}");
            }
        };
        println!("  {merged}");
        assert!(!has_left);
        let after = user.read();
        check_merge(user, thread, (&ours, theirs), &after, &merged.restored);
        for slot in (0..SLOTS).filter(|&slot| after[slot] != user.files[slot]) {
            let file = PathBuf::from(file_of(slot));
            assert!(
                shown.contains(&file) || merged.restored.contains(&file),
                "{file:?} was not shown"
            );
        }

        let (view, files) = (user.knows.threads[&thread].clone(), user.files.clone());
        user.look(false, true);
        // What the merge changed is news to the other threads alone.
        user.knows.threads.insert(thread, view.clone());
        let is_repeat = user.knows.note_merge(thread, theirs, &after);
        let place = user.place();
        if !is_repeat || after != files || place != now {
            let (before, after) = ((files, now.1), (after, place.0.clone(), place.1.clone()));
            let places = user.places[thread].len();
            user.last_merge = Some(LastMerge { thread, view, places, before, after });
            user.places[thread].push(place);
        }
        self.merges += 1;
    }

    fn undo(&mut self, who: usize) {
        let user = &mut self.users[who];
        println!("{}: undo", user.name);
        let (state, (branch, head)) = (user.repo.state(), user.place());
        let outcome = undo(&user.repo.0, None);
        let Some(last) = &user.last_merge else {
            return assert!(matches!(outcome, Err(Error::NothingToUndo)), "{outcome:?}");
        };
        let differs = |a: &Values, b: &Values, slot| contents(a, slot) != contents(b, slot);
        let touched: Vec<_> =
            (0..SLOTS).filter(|&s| differs(&last.before.0, &last.after.0, s)).collect();
        let is_edited = touched.iter().any(|&slot| differs(&user.files, &last.after.0, slot));
        let has_moved = (&branch, &head) != (&last.after.1, &last.after.2);
        if let Err(error) = outcome {
            assert_eq!(user.repo.state(), state);
            let was_staged = last.before.1 != last.after.2 && error.to_string().contains("staged");
            return assert!(is_edited || has_moved || was_staged, "{error}");
        }
        assert!(!is_edited && !has_moved);
        let mut expected = user.files.clone();
        touched.iter().for_each(|&slot| expected[slot] = last.before.0[slot].clone());
        assert_eq!((user.read(), user.place().1), (expected, last.before.1.clone()));
        let last = user.last_merge.take().unwrap();
        let since = user.knows.threads[&last.thread].clone();
        user.look(false, true);
        user.knows.note_undo(last.thread, last.view, &since);
        user.places[last.thread].truncate(last.places);
    }
}

/// What is sent is what is on disk, but for the thread's work that was put away.
fn check_put_away(user: &User, thread: usize, side: &Side, carried: &Values, named: &[PathBuf]) {
    for (slot, carried) in carried.iter().enumerate() {
        let is_named = named.iter().any(|path| path == file_of(slot));
        if *carried != user.files[slot] {
            assert!(is_named && user.knows.threads[&thread].has_shelf, "slot {slot}");
            assert_eq!(Some(carried), side.last(slot), "slot {slot}");
        } else if let Some(work) = side.put_away(slot).filter(|_| user.is_uncommitted(side, slot)) {
            assert_eq!(carried, work, "slot {slot} was put away, and is sent as undone");
        }
    }
}

/// Each way to read this checkout's files: as they are, or with the thread's work back in them.
fn readings(user: &User, ours: &Side) -> [Values; 2] {
    let back = array::from_fn(|slot| ours.last(slot).unwrap_or(&user.files[slot]).clone());
    [user.files.clone(), back]
}

fn may_conflict(user: &User, ours: &Side, theirs: &Side) -> bool {
    readings(user, ours).iter().any(|files| ours.expect(files, theirs).may_conflict)
}

fn check_merge(
    user: &User,
    thread: usize,
    (ours, theirs): (&Side, &Side),
    after: &Values,
    restored: &[PathBuf],
) {
    let [plain, back] = readings(user, ours).map(|files| ours.expect(&files, theirs).values);
    for slot in 0..SLOTS {
        let said = format!("slot {slot} of {:?} became {:?}", user.files, after[slot]);
        let is_restored = restored.iter().any(|path| path == file_of(slot));
        if ours.put_away(slot).is_some() && user.is_uncommitted(ours, slot) {
            assert!(back[slot].contains(&after[slot]), "{said}, and the thread's work is missing");
        } else if !plain[slot].contains(&after[slot]) {
            // Only a value that a commit has too may give way to the thread's earlier work.
            let is_clean = user.knows.was_committed(slot, &user.files[slot]);
            assert!(
                is_restored && is_clean && back[slot].contains(&after[slot]),
                "{said} in thread {thread}"
            );
        }
    }
}

impl User {
    /// Whether the thread's value for `slot` is one that this checkout's history never had.
    fn is_uncommitted(&self, side: &Side, slot: usize) -> bool {
        side.last(slot).is_some_and(|value| !self.knows.was_committed(slot, value))
            && self.committed[slot] == (slot < 5).then(|| format!("first {slot}"))
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = env::var("XFER_MODEL_SEEDS") else { return 0..16 };
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_order_of_work_loses_an_edit() {
    let mut merges = 0;
    for seed in seeds() {
        println!("\nSeed {seed}");
        let mut world = World::new(seed);
        (0..STEPS).for_each(|_| world.step());
        merges += world.merges;
    }
    assert!(merges >= seeds().count(), "only {merges} merges were made");
}
