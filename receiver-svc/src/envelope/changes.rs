//! The paragraph that says what changes came with a handoff, and how to get them.

use xfer_proto::{
    path,
    text::shorten,
    v1::{Agent, Changes, Handoff, Kind, Workspace},
};

use super::markdown::{Code, Prose};

const LEFT_OUT_CHARS: usize = 300;

/// Adds the paragraph, and returns the directory to edit if one holds the changes already.
/// A reader that `stays` is sent neither to the sender's directory nor to another of its own.
pub(super) fn describe(
    text: &mut String,
    handoff: &Handoff,
    (sender, changes): (&Workspace, &Changes),
    reader: &Agent,
    stays: bool,
) -> Option<String> {
    append!(*text, "\n\n**Changes**: {} came with this.", changes.extent());
    let here = reader.workspace.as_ref();
    let others = reader.checkouts.iter().filter(|_| !stays);
    let dir = if let Some(holder) =
        here.into_iter().chain(others).find(|c| c.applied_id == handoff.id)
    {
        let dir = path::join(holder.top(), &sender.relative_cwd());
        append!(*text, " They are applied in {}. Edit there.", Code(&dir));
        Some(dir)
    } else if here
        .is_some_and(|here| here.shares_machine(sender) && (!stays || here.top() == sender.top()))
    {
        text.push_str(" They are in the sender's directory already, so there is nothing to apply.");
        Some(sender.cwd.clone())
    } else {
        how_to_apply(text, handoff, sender, reader);
        None
    };
    if !changes.left_out.is_empty() {
        let left_out = changes.left_out.join("; ");
        append!(*text, " Not carried: {}.", Prose(&shorten(&left_out, LEFT_OUT_CHARS)));
    }
    dir.filter(|_| !stays || handoff.kind() != Kind::Notification)
}

fn how_to_apply(text: &mut String, handoff: &Handoff, sender: &Workspace, reader: &Agent) {
    let id = &handoff.id;
    if !handoff.reply_to.is_empty() && handoff.on_behalf_of.is_empty() {
        append!(
            *text,
            " To merge them, run `xfer apply {id} --here` in the checkout that you sent from, or \
             use your xfer `apply` tool with `here`."
        );
        return;
    }
    append!(*text, " Before editing, use your xfer `apply` tool, or run `xfer apply {id}` in ");
    let found = reader.matches(sender);
    match found.checkouts.first().filter(|checkout| checkout.shares_repo(sender)) {
        Some(checkout) => append!(*text, "{}", Code(checkout.top())),
        None => text.push_str("your checkout of that repository"),
    }
    text.push_str(". It prints the path of a new worktree in the sender's state: edit only there");
    if handoff.kind() != Kind::Notification {
        text.push_str(", and reply from there with `--with-changes` or the `send_files` tool");
    }
    text.push('.');
}
