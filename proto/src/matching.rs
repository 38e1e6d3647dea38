//! Finds the recipient's own checkout of the sender's repository.

use crate::{
    Kinship,
    v1::{Agent, Workspace},
};

/// The checkouts that fit a sender's best, all equally well.
pub struct Matches<'a> {
    pub kinship: Kinship,
    /// Empty where all are unrelated. The agent's own workspace is first, if it is among them.
    pub checkouts: Vec<&'a Workspace>,
}

impl Agent {
    /// The best among its workspace and its checkouts.
    pub fn matches(&self, sender: &Workspace) -> Matches<'_> {
        Matches::among(self.workspace.iter().chain(&self.checkouts), sender)
    }
}

impl<'a> Matches<'a> {
    /// Only a shared remote makes a candidate: a folder's name proves nothing. The closest kin
    /// win, then those on the sender's branch, then those at its commit.
    pub fn among(offered: impl Iterator<Item = &'a Workspace>, sender: &Workspace) -> Self {
        let mut best = (Kinship::Unrelated, false, false);
        let mut checkouts: Vec<&Workspace> = Vec::new();
        for checkout in offered {
            let kinship = checkout.kinship(sender);
            if kinship == Kinship::Unrelated
                || checkouts.iter().any(|listed| listed.top() == checkout.top())
            {
                continue;
            }
            let rank = (kinship, checkout.shares_branch(sender), checkout.shares_commit(sender));
            if rank > best {
                best = rank;
                checkouts.clear();
            }
            if rank == best {
                checkouts.push(checkout);
            }
        }
        Self { kinship: best.0, checkouts }
    }
}

impl Workspace {
    /// Whether both are known to be on a branch of one name.
    pub fn shares_branch(&self, other: &Self) -> bool {
        !self.branch.is_empty() && self.branch == other.branch
    }

    /// Whether both are known to be at one commit.
    pub fn shares_commit(&self, other: &Self) -> bool {
        !self.commit.is_empty() && self.commit == other.commit
    }
}
