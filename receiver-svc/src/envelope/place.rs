//! The paragraphs that tell an agent where to edit.

use xfer_proto::{Kinship, text::shorten, v1::Workspace};

use super::{
    changes,
    markdown::{Code, Prose},
    reading::Reading,
};

const EDIT_HERE: &str = "make all file edits here unless the doc says otherwise.";
const LOCATE: &str = " If that path does not exist on this machine, locate the project (and \
                      worktree/branch if given) before editing — ask the user only if ambiguous.";
const REFERENCE_ONLY: &str = "for reference only; keep working in your own checkout.";
const YOUR_CHECKOUT: &str = "\n\n**Your checkout**: ";

/// These keep the longest possible paragraphs within an envelope.
const NAME_CHARS: usize = 100;
const LISTED_PATH_CHARS: usize = 200;
const LISTED_CHECKOUTS: usize = 3;

/// Where the reader is told to work.
#[derive(Default)]
pub(super) struct Place {
    /// Unset where no one directory is named, or the changes have yet to be applied.
    pub(super) dir: Option<String>,
    /// Edits there reach the sender only as the changes of a reply.
    pub(super) is_apart: bool,
}

/// Adds the paragraphs.
pub(super) fn describe(text: &mut String, reading: Reading<'_>) -> Place {
    if reading.audience.options.makes_worktrees && reading.is_work() {
        return in_worktree(text, reading);
    }
    let Some(sender) = reading.sender() else {
        let here = reading.here().filter(|_| reading.stays() && reading.is_work());
        return Place { dir: here.map(|here| own_checkout(text, here, None)), is_apart: false };
    };
    let (is_local, changes) = (reading.is_local(sender), reading.handoff.changes.as_ref());
    if reading.audience.may_quote(reading.handoff) || !reading.is_from_other() {
        sender_cwd(text, sender, !reading.points_at_sender(), is_local);
        // The first round's branch and commit would be stale.
        if Some(sender) == reading.handoff.workspace() {
            sender_checkout(text, sender, is_local || changes.is_some());
        }
    }
    if let Some(changes) = changes {
        return changes::describe(text, reading, sender, changes);
    }
    if reading.points_at_sender() && is_local {
        return Place { dir: Some(sender.cwd.clone()), is_apart: false };
    }
    if !reading.points_at_sender() && !reading.is_work() {
        return Place::default();
    }
    if let Some(checkout) = reading.thread_checkout(sender) {
        let dir = reading.directory_in(checkout, sender);
        append!(
            *text,
            "{YOUR_CHECKOUT}{} has this thread's work. {}",
            Code(&dir),
            edit_there(reading)
        );
        return Place { dir: Some(dir), is_apart: true };
    }
    if reading.stays() {
        let here = reading.here();
        let is_apart =
            !is_local && !reading.goes_back() && here.is_some_and(|here| here.shares_repo(sender));
        return Place { dir: here.map(|here| own_checkout(text, here, Some(sender))), is_apart };
    }
    let is_in_git = !sender.commit.is_empty() || !sender.repos.is_empty();
    Place { dir: matching_checkout(text, reading, sender), is_apart: is_in_git }
}

fn in_worktree(text: &mut String, reading: Reading<'_>) -> Place {
    let handoff = reading.handoff;
    if let Some(sender) = handoff.workspace().filter(|_| reading.audience.may_quote(handoff)) {
        sender_cwd(text, sender, true, true);
        sender_checkout(text, sender, handoff.changes.is_some());
    }
    append!(*text, "{YOUR_CHECKOUT}the directory that you run in, which is this thread's own");
    if let Some(changes) = &handoff.changes {
        append!(*text, ". It has the sender's {}", changes.extent());
    }
    text.push_str(". Edit there.");
    Place { dir: None, is_apart: true }
}

/// Follows the name of a directory. After "make all file edits here", it says what that comes to.
pub(super) fn edit_there(reading: Reading<'_>) -> &'static str {
    if reading.points_at_sender() {
        "On this machine, \"here\" means that directory."
    } else {
        "Edit there."
    }
}

fn sender_cwd(text: &mut String, sender: &Workspace, stays: bool, is_local: bool) {
    append!(
        *text,
        "\n\n**Sender cwd**: {} (project {} on machine {}) — {}{}",
        Code(&sender.cwd),
        Prose(&sender.project),
        Prose(&sender.machine),
        if stays { REFERENCE_ONLY } else { EDIT_HERE },
        if stays || is_local { "" } else { LOCATE },
    );
}

fn sender_checkout(text: &mut String, sender: &Workspace, are_in_reach: bool) {
    let repo = sender.repos.first().map_or("", String::as_str);
    // Each fact has one word before it when it comes first, and another when it follows.
    let facts = [
        ("branch ", "", &*sender.branch),
        ("commit ", " at ", short_commit(sender)),
        ("", " of ", repo),
    ];
    let mut facts = facts.into_iter().filter(|(.., fact)| !fact.is_empty());
    let Some((lead, _, first)) = facts.next() else { return };
    append!(*text, "\n\n**Sender checkout**: {lead}{}", Code(&shorten(first, NAME_CHARS)));
    for (_, lead, fact) in facts {
        append!(*text, "{lead}{}", Code(&shorten(fact, NAME_CHARS)));
    }
    text.push_str(match (sender.dirty, are_in_reach) {
        (Some(true), true) => ", with uncommitted changes.",
        (Some(true), false) => ", with uncommitted changes. They did not travel with this handoff.",
        (None, false) => ". Any uncommitted changes did not travel with this handoff.",
        _ => ".",
    });
}

fn own_checkout(text: &mut String, here: &Workspace, sender: Option<&Workspace>) -> String {
    append!(*text, "{YOUR_CHECKOUT}{}. Edit there.", Code(&here.cwd));
    if sender.is_some_and(|sender| here.shares_repo(sender) && commits_differ(sender, here)) {
        append!(
            *text,
            " Its commit differs from the sender's: it is at {}.",
            Code(short_commit(here))
        );
    }
    here.cwd.clone()
}

fn matching_checkout(
    text: &mut String,
    reading: Reading<'_>,
    sender: &Workspace,
) -> Option<String> {
    let found = reading.matches(sender);
    match (found.kinship, &found.checkouts[..]) {
        (Kinship::Unrelated, _) => {
            if sender.branch.len() + sender.commit.len() + sender.repos.len() > 0 {
                text.push_str(
                    " None of your known checkouts matches: confirm the repository before editing.",
                );
            }
        }
        (Kinship::SharedUpstream, checkouts) => {
            append!(
                *text,
                "{YOUR_CHECKOUT}none has the sender's origin, and only another remote is shared with"
            );
            list(text, checkouts);
            text.push_str(". That may be another project: confirm the repository before editing.");
        }
        (_, [checkout]) => return Some(one_checkout(text, reading, sender, checkout)),
        (_, checkouts) => {
            append!(
                *text,
                "{YOUR_CHECKOUT}several are the same repository and match equally well:"
            );
            list(text, checkouts);
            text.push_str(
                ". Work out which one is meant before editing, and ask the user if you cannot.",
            );
        }
    }
    None
}

fn one_checkout(
    text: &mut String,
    reading: Reading<'_>,
    sender: &Workspace,
    checkout: &Workspace,
) -> String {
    let dir = reading.directory_in(checkout, sender);
    append!(*text, "{YOUR_CHECKOUT}{} is the same repository, ", Code(&dir));
    if checkout.shares_branch(sender) {
        text.push_str("on that branch");
    } else if checkout.shares_commit(sender) {
        text.push_str("at that commit");
    } else if sender.branch.is_empty() || checkout.branch.is_empty() {
        text.push_str("but its branch may differ");
    } else {
        let branch = shorten(&checkout.branch, NAME_CHARS);
        append!(*text, "but its branch differs: it is on {}", Code(&branch));
    }
    append!(*text, ". {}", edit_there(reading));
    if commits_differ(sender, checkout) {
        append!(
            *text,
            " The commits differ: yours is {}. Fetch, and check that you have the sender's before \
             editing; if not, ask the sender to push it or to send again with `--with-changes`.",
            Code(short_commit(checkout))
        );
    }
    dir
}

fn list(text: &mut String, checkouts: &[&Workspace]) {
    for (index, checkout) in checkouts.iter().take(LISTED_CHECKOUTS).enumerate() {
        let comma = if index == 0 { "" } else { "," };
        append!(*text, "{comma} {}", Code(&shorten(checkout.top(), LISTED_PATH_CHARS)));
        if !checkout.branch.is_empty() {
            append!(*text, " (on {})", Code(&shorten(&checkout.branch, NAME_CHARS)));
        }
    }
    if checkouts.len() > LISTED_CHECKOUTS {
        append!(*text, " and {} more", checkouts.len() - LISTED_CHECKOUTS);
    }
}

fn commits_differ(a: &Workspace, b: &Workspace) -> bool {
    !a.commit.is_empty() && !b.commit.is_empty() && a.commit != b.commit
}

fn short_commit(workspace: &Workspace) -> &str {
    &workspace.commit[..workspace.commit.floor_char_boundary(7)]
}
