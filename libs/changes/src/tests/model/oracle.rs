//! What a merge has to do, worked out from who has seen which edit. It knows nothing of snapshots,
//! or of how a base is picked.

use std::collections::{BTreeMap, BTreeSet};

/// Each is one line of a file, or a whole file that may be absent.
pub(super) const SLOTS: usize = 7;
pub(super) type Values = [Option<String>; SLOTS];
type Edits = BTreeSet<usize>;

/// What one checkout knows of one thread.
#[derive(Clone, Default)]
pub(super) struct View {
    /// The edits that it has sent or merged in the thread. Each handoff counts as one too.
    seen: Edits,
    /// Who first brought each of those that were not made here.
    brought_by: BTreeMap<usize, &'static str>,
    /// For each slot, the edits that its value stands on. None for the first value of all.
    edits: [Edits; SLOTS],
    /// The values that go with `edits`. None until its first exchange.
    values: Option<Values>,
    /// The slots that have changed since, by any means.
    changed: BTreeSet<usize>,
    /// The slots that have changed since its last merge.
    ever_changed: BTreeSet<usize>,
    /// Those of `changed` that were last changed by being put away.
    put_away: BTreeSet<usize>,
    /// Whether anything was put away since, and so may clash with a later edit.
    pub(super) has_shelf: bool,
}

#[derive(Default)]
pub(super) struct Knowledge {
    name: &'static str,
    pub(super) threads: BTreeMap<usize, View>,
    /// Every value that each slot has had here.
    had: BTreeSet<(usize, Option<String>)>,
    /// Those that its HEAD has had.
    committed: BTreeSet<(usize, Option<String>)>,
}

/// A checkout's side of one exchange.
#[derive(Clone)]
pub(super) struct Side {
    name: &'static str,
    view: View,
    pub(super) values: Values,
    had: BTreeSet<(usize, Option<String>)>,
}

pub(super) struct Expected {
    /// The values that each slot may have after the merge.
    pub(super) values: [Vec<Option<String>>; SLOTS],
    /// Whether two edits that knew nothing of each other meet.
    pub(super) may_conflict: bool,
}

impl Knowledge {
    pub(super) fn new(name: &'static str, threads: usize) -> Self {
        Self {
            name,
            threads: (0..threads).map(|id| (id, View::default())).collect(),
            ..Self::default()
        }
    }

    pub(super) fn note_values(
        &mut self,
        slot: usize,
        file: &Option<String>,
        head: &Option<String>,
    ) {
        self.had.extend([(slot, file.clone()), (slot, head.clone())]);
        self.committed.insert((slot, head.clone()));
    }

    pub(super) fn was_committed(&self, slot: usize, value: &Option<String>) -> bool {
        self.committed.contains(&(slot, value.clone()))
    }

    pub(super) fn note_change(&mut self, slot: usize, is_put_away: bool) {
        for view in self.threads.values_mut() {
            view.changed.insert(slot);
            view.ever_changed.insert(slot);
            view.put_away.remove(&slot);
            if is_put_away && view.values.is_some() {
                view.put_away.insert(slot);
                view.has_shelf = true;
            }
        }
    }

    /// Makes each change since the thread's last exchange an edit, numbered from `edits`.
    pub(super) fn side(&self, thread: usize, now: &Values, edits: &mut usize) -> Side {
        let mut view = self.threads[&thread].clone();
        for &slot in &view.changed {
            *edits += 1;
            view.edits[slot].insert(*edits);
            view.seen.insert(*edits);
        }
        *edits += 1;
        view.seen.insert(*edits);
        Side { name: self.name, view, values: now.clone(), had: self.had.clone() }
    }

    /// `carried` is what the handoff has. What is put away here is still so.
    pub(super) fn note_send(&mut self, thread: usize, side: &mut Side, carried: Values) {
        side.view.changed = side.view.put_away.clone();
        side.view.values = Some(carried.clone());
        side.values = carried;
        self.threads.insert(thread, side.view.clone());
    }

    /// This checkout's own unsent edits stay unknown to the thread. Says whether it had the
    /// handoff already.
    pub(super) fn note_merge(&mut self, thread: usize, theirs: &Side, after: &Values) -> bool {
        let view = self.threads.get_mut(&thread).unwrap();
        let is_repeat = theirs.view.seen.is_subset(&view.seen);
        let mut values = view.values.clone().unwrap_or_else(|| theirs.values.clone());
        for slot in 0..SLOTS {
            if !theirs.view.edits[slot].is_subset(&view.seen) {
                let is_newer = view.edits[slot].is_subset(&theirs.view.seen);
                values[slot] =
                    if is_newer { theirs.values[slot].clone() } else { after[slot].clone() };
                view.edits[slot].extend(&theirs.view.edits[slot]);
            }
            if after[slot] != values[slot] {
                view.changed.insert(slot);
            }
        }
        view.brought_by.extend(theirs.view.seen.difference(&view.seen).map(|&e| (e, theirs.name)));
        view.seen.extend(&theirs.view.seen);
        view.values = Some(values);
        if !is_repeat {
            view.ever_changed.clear();
        }
        view.put_away.clear();
        view.has_shelf = false;
        self.had.extend(theirs.had.iter().cloned());
        is_repeat
    }

    /// The thread is as it was `before` the merge, but for what has changed `since`.
    pub(super) fn note_undo(&mut self, thread: usize, mut before: View, since: &View) {
        before.changed.extend(&since.changed);
        before.changed.extend(&since.ever_changed);
        before.put_away.retain(|slot| !since.ever_changed.contains(slot));
        before.has_shelf |= since.has_shelf;
        self.threads.insert(thread, before);
    }
}

impl Side {
    /// The value that the thread has for `slot`, if that is put away here.
    pub(super) fn put_away(&self, slot: usize) -> Option<&Option<String>> {
        let values = self.view.values.as_ref().filter(|_| self.view.put_away.contains(&slot));
        values.map(|values| &values[slot])
    }

    /// The value that the thread had for `slot` at this checkout's last exchange.
    pub(super) fn last(&self, slot: usize) -> Option<&Option<String>> {
        self.view.values.as_ref().map(|values| &values[slot])
    }

    /// For a merge of `theirs` into this checkout, whose files count as `ours`.
    pub(super) fn expect(&self, ours: &Values, theirs: &Self) -> Expected {
        let mut may_conflict = false;
        let values = std::array::from_fn(|slot| {
            let (mine, other) = (&ours[slot], &theirs.values[slot]);
            let is_news = |of: &Self, to: &Self| !of.view.edits[slot].is_subset(&to.view.seen);
            match (is_news(self, theirs), is_news(theirs, self)) {
                _ if mine == other => vec![mine.clone()],
                (_, false) => vec![mine.clone()],
                (false, true) => {
                    // The two share no round with an edit that came by a third. A change to it
                    // may look like a rival, and taking it back like no change.
                    let mut by =
                        self.view.edits[slot].iter().filter_map(|e| self.view.brought_by.get(e));
                    let is_secondhand = by.any(|name| *name != theirs.name);
                    may_conflict |= is_secondhand;
                    let may_stay = is_secondhand && self.had.contains(&(slot, other.clone()));
                    [other].into_iter().chain(may_stay.then_some(mine)).cloned().collect()
                }
                (true, true) => {
                    may_conflict = true;
                    // A value may give way only to a checkout that has had it.
                    let wins = |winner: &Self, loser: &Option<String>| {
                        winner.had.contains(&(slot, loser.clone()))
                    };
                    let both = [(mine, wins(self, other)), (other, wins(theirs, mine))];
                    both.into_iter().filter(|(_, wins)| *wins).map(|(v, _)| v.clone()).collect()
                }
            }
        });
        Expected { values, may_conflict }
    }
}
