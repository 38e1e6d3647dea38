//! Which states of a thread a checkout holds now.

use std::{collections::HashSet, path::Path};

use xfer_proto::{HandoffId, limits, v1::Handoff};

use crate::{
    checkout,
    error::{Error, Result},
    git::Git,
    rounds::{Round, Rounds},
    status::Status,
};

/// The thread that changes belong to.
#[derive(Debug, Clone)]
pub struct Thread {
    pub id: HandoffId,
    /// Handoffs of it that were sent from this machine, oldest first. They stand in for what a
    /// checkout has no record of, as when it sent no changes or could not be written to.
    pub sent: Vec<Handoff>,
    /// The ids of those that were cancelled. Nothing of them may reach the peer with a later one.
    pub withdrawn: Vec<String>,
}

pub(crate) struct Held {
    /// Oldest first.
    pub(crate) rounds: Vec<Round>,
}

impl Thread {
    pub fn new(id: HandoffId) -> Self {
        Self { id, sent: Vec::new(), withdrawn: Vec::new() }
    }

    /// Whether the checkout whose top is `root` has sent in this thread, or merged its changes.
    pub fn is_held_in(&self, root: &Path) -> Result<bool> {
        let rounds = Rounds::read(&checkout::repository(root)?, &self.id)?;
        Ok(rounds.live().next().is_some() || self.rounds_from(root).next().is_some())
    }

    /// The ids of the handoffs that took changes from the checkout whose top is `root`.
    pub fn sent_from(&self, root: &Path) -> Result<Vec<String>> {
        let mut rounds = Rounds::read(&checkout::repository(root)?, &self.id)?;
        self.complete(&mut rounds, root);
        Ok(rounds.live().filter(|round| round.was_sent).map(|round| round.id.clone()).collect())
    }

    /// Those that were sent from the checkout at `root`. One without changes has no snapshot.
    fn rounds_from(&self, root: &Path) -> impl Iterator<Item = Round> {
        let known = |fact: &String| Some(fact.clone()).filter(|fact| !fact.is_empty());
        self.sent.iter().filter_map(move |handoff| {
            let from = handoff.workspace().filter(|from| Path::new(&from.root) == root)?;
            let snapshot = handoff.changes.clone().unwrap_or_default().snapshot;
            Some(Round {
                id: handoff.id.clone(),
                peer: handoff.recipient.clone(),
                was_sent: true,
                commit: snapshot.clone(),
                snapshot,
                head: known(&from.commit),
                branch: known(&from.branch),
                ..Round::default()
            })
        })
    }

    /// Adds the rounds that were sent from `root`, and that it has no record of.
    pub(crate) fn complete(&self, rounds: &mut Rounds, root: &Path) {
        let mut unknown: Vec<_> = self.rounds_from(root).collect();
        unknown.retain(|sent| {
            !sent.snapshot.is_empty() && rounds.list.iter().all(|round| round.id != sent.id)
        });
        rounds.list.extend(unknown);
    }

    /// Fails where the checkout has left the branch that the thread was last on.
    pub(crate) fn check_branch(&self, git: &Git, rounds: &Rounds, now: &Status) -> Result<()> {
        let last = rounds.live().next_back().cloned();
        match last.or_else(|| self.rounds_from(git.root()).last()) {
            Some(last) if was_left(git, &last, now)? => Err(Error::OtherBranch {
                left: branch_name(&last.branch),
                commit: last.head.unwrap_or_default(),
                now: branch_name(&now.branch),
            }),
            _ => Ok(()),
        }
    }
}

impl Held {
    /// Those of `rounds` that git still has, and that were not left behind on another branch.
    pub(crate) fn among<'a>(
        rounds: impl Iterator<Item = &'a Round>,
        git: &Git,
        now: &Status,
    ) -> Result<Self> {
        let mut held = Vec::new();
        for round in rounds {
            if !was_left(git, round, now)? {
                held.push(round.clone());
            }
        }
        let are_whole = |rounds: &[Round]| {
            let mut walk = git.command(&["rev-list", "--quiet"]);
            walk.args(rounds.iter().map(|round| &round.commit)).arg("--not").args(&now.head);
            rounds.is_empty() || walk.output().is_ok_and(|output| output.status.success())
        };
        if !are_whole(&held) {
            held.retain(|round| are_whole(std::slice::from_ref(round)));
        }
        Ok(Self { rounds: held })
    }

    pub(crate) fn commits(&self) -> impl Iterator<Item = &str> {
        self.rounds.iter().map(|round| &*round.commit)
    }

    /// The newest snapshots whose work is here, oldest first.
    pub(crate) fn snapshots(&self) -> Vec<String> {
        let all = self.rounds.iter().flat_map(|r| r.includes.iter().chain([&r.snapshot]));
        let mut newest: Vec<_> = all.rev().take(limits::HELD_SNAPSHOTS).cloned().collect();
        newest.reverse();
        newest
    }

    /// Those that another checkout holds too, which names its own as `snapshots`.
    pub(crate) fn shared(&self, snapshots: &[&str]) -> Self {
        let rounds = self.rounds.iter().filter(|round| snapshots.contains(&&*round.snapshot));
        Self { rounds: rounds.cloned().collect() }
    }

    /// Whether `commit` builds on one that HEAD was at in some round, and has dropped since.
    pub(crate) fn was_dropped_under(&self, commit: &str, git: &Git, now: &Status) -> Result<bool> {
        let heads: HashSet<_> = self.rounds.iter().map(|round| &round.head).collect();
        for then in heads.into_iter().filter(|&head| *head != now.head).flatten() {
            if git.is_ancestor(then, commit)? && !git.is_ancestor(then, "HEAD")? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A commit with the work of all the rounds. Where two conflict, it has the newer one's file.
    pub(crate) fn work(&self, git: &Git) -> Result<Option<String>> {
        let mut commits: Vec<_> = self.commits().collect();
        if commits.len() > 1 {
            let tips = git.line(&[&["merge-base", "--independent"], &commits[..]].concat())?;
            commits.retain(|commit| tips.contains(commit));
            commits.dedup();
        }
        let Some(mut work) = commits.pop().map(str::to_owned) else { return Ok(None) };
        for older in commits {
            let merge = git.merge(&work, older)?;
            let mut tree = merge.tree;
            if !merge.conflicts.is_empty() {
                let mut newer = git.diff(&tree, &work)?;
                newer.retain(|change| merge.conflicts.contains(&change.path));
                tree = git.edited(&tree, &newer, tempfile::tempdir()?.path())?;
            }
            work = git.commit_tree(&tree, [&*work, older], "Rounds")?;
        }
        Ok(Some(work))
    }
}

/// Whether the checkout is on another branch than in `round`, and lacks the commit that it was at.
fn was_left(git: &Git, round: &Round, now: &Status) -> Result<bool> {
    match &round.head {
        Some(then) if round.branch != now.branch => Ok(!git.is_ancestor(then, "HEAD")?),
        _ => Ok(false),
    }
}

fn branch_name(branch: &Option<String>) -> String {
    branch.as_ref().map_or("a detached HEAD".into(), |name| format!("branch {name}"))
}
