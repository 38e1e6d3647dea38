//! The paragraph that says what changes came with a handoff, and how to get them.

use xfer_proto::{
    text::shorten,
    v1::{Changes, Workspace},
};

use super::{
    markdown::{Code, Prose},
    place::{Place, edit_there},
    reading::Reading,
};

const LEFT_OUT_CHARS: usize = 300;

/// Adds the paragraph. It names a directory to edit only if that holds the changes already.
pub(super) fn describe(
    text: &mut String,
    reading: Reading<'_>,
    sender: &Workspace,
    changes: &Changes,
) -> Place {
    append!(*text, "\n\n**Changes**: {} came with this.", changes.extent());
    let mut place = Place { dir: None, is_apart: !reading.goes_back() };
    if let Some(checkout) = applied_in(reading, sender) {
        let dir = place.dir.insert(reading.directory_in(checkout, sender));
        append!(*text, " They are applied in {}. {}", Code(dir), edit_there(reading));
    } else if are_in_place(reading, sender) {
        if reading.handoff.retry_of.is_empty() {
            text.push_str(
                " They are in the sender's directory already, so there is nothing to apply.",
            );
        } else {
            text.push_str(" They were in the sender's directory when this was first sent. If they have gone, ");
            merge_here(text, &reading.handoff.id, Some(sender));
        }
        place = Place { dir: Some(sender.cwd.clone()), is_apart: false };
    } else {
        how_to_apply(text, reading, sender);
    }
    if !changes.left_out.is_empty() && reading.audience.may_quote(reading.handoff) {
        let left_out = changes.left_out.join("; ");
        append!(*text, " Not carried: {}.", Prose(&shorten(&left_out, LEFT_OUT_CHARS)));
    }
    Place { dir: place.dir.filter(|_| reading.points_at_sender() || reading.is_work()), ..place }
}

fn applied_in<'a>(reading: Reading<'a>, sender: &Workspace) -> Option<&'a Workspace> {
    let others = reading.audience.agent.checkouts.iter().filter(|_| !reading.stays());
    let mut offered =
        reading.here().into_iter().chain(others).chain(reading.thread_checkout(sender));
    offered.find(|checkout| checkout.applied_id == reading.handoff.id)
}

/// Whether the reader works in the very checkout that they came from.
fn are_in_place(reading: Reading<'_>, sender: &Workspace) -> bool {
    let own = reading.sent_from().filter(|_| reading.goes_back()).or(reading.here());
    reading.is_local(sender)
        && (reading.points_at_sender() || own.is_some_and(|own| own.top() == sender.top()))
}

fn how_to_apply(text: &mut String, reading: Reading<'_>, sender: &Workspace) {
    let id = &reading.handoff.id;
    if reading.goes_back() {
        text.push_str(" To merge them, ");
        return merge_here(text, id, reading.sent_from());
    }
    text.push_str(" Before editing, ");
    let checkout = reading.thread_checkout(sender);
    // Without changes in the first round, the work began in a checkout of the reader's own.
    if checkout.is_some() && reading.earlier_round().is_some_and(|first| !first.had_changes) {
        merge_here(text, id, checkout);
        append!(*text, " {}", edit_there(reading));
        return;
    }
    append!(*text, "use your xfer `apply` tool, or run `xfer apply {id}` in ");
    let matching = || reading.matches(sender).checkouts.into_iter().find(|c| c.shares_repo(sender));
    match checkout.or_else(matching) {
        Some(checkout) => append!(*text, "{}", Code(checkout.top())),
        None => text.push_str("your checkout of that repository"),
    }
    append!(
        *text,
        ". It puts them in this thread's worktree, and prints the path. {}",
        edit_there(reading)
    );
}

fn merge_here(text: &mut String, id: &str, checkout: Option<&Workspace>) {
    append!(*text, "run `xfer apply {id} --here` in ");
    match checkout {
        Some(checkout) => append!(*text, "{}", Code(checkout.top())),
        None => text.push_str("the checkout that you sent from"),
    }
    text.push_str(", or use your xfer `apply` tool with `here` and that `cwd`.");
}
