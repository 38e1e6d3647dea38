//! Two or three checkouts work on several threads at random, on real git.
//!
//! `XFER_MODEL_SEEDS=FIRST..END` runs other seeds than the usual ones.

mod oracle;
mod user;

use std::{array, env, ops::Range};

use fastrand::Rng;

use self::{
    oracle::{Knowledge, SLOTS, Side, Values},
    user::{LastMerge, User, contents, file_of},
};
use super::*;
use crate::Undone;

const STEPS: usize = 32;
const THREADS: usize = 2;

struct Message {
    sent: Sent,
    thread: usize,
    to: usize,
    side: Side,
    /// The paths that its sender was shown.
    shown: Vec<PathBuf>,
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
            let (files, committed, knows) =
                (first.clone(), first.clone(), Knowledge::new(name, THREADS));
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
            50..76 => {
                // Mostly one of the latest, so that some rounds are skipped, repeated or late.
                let back = [0, 0, 0, 1, 1, 2, 4][self.rng.usize(..7)];
                return self.merge(back, true);
            }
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
        user.write(&files, slot);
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

    /// Merges the message `back` before the last. A user who `yields` settles a conflict by
    /// taking the sender's files, and tries again.
    fn merge(&mut self, back: usize, yields: bool) {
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
                assert!(is_foreseen, "{error}");
                if let (Error::Conflict { paths, .. }, true) = (error, yields) {
                    let is_in_conflict = |&slot: &usize| paths.iter().any(|p| p == file_of(slot));
                    (0..SLOTS)
                        .filter(is_in_conflict)
                        .for_each(|slot| user.write(&theirs.values, slot));
                    user.look(false, false);
                    self.merge(back, false);
                }
                return;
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
    println!("{merges} merges were made");
    assert!(merges + 1 >= seeds().count(), "only {merges} merges were made");
}
