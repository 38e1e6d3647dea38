//! The tools' parameters. Their comments are what a model reads.

use std::path::PathBuf;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

/// The server's own directory means nothing to a model, so a relative path is refused.
pub(super) fn absolute(cwd: Option<PathBuf>) -> anyhow::Result<Option<PathBuf>> {
    anyhow::ensure!(cwd.iter().all(|cwd| cwd.is_absolute()), "`cwd` must be an absolute path");
    Ok(cwd)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Send {
    /// The name of an agent, as `agents` lists it.
    pub(super) recipient: String,
    /// The whole task or message, in markdown. The recipient sees nothing of your conversation.
    pub(super) document: String,
    /// What is asked, in one line. Default: the document's first line.
    pub(super) summary: Option<String>,
    /// The absolute directory that the work is in. Default: your working directory.
    pub(super) cwd: Option<PathBuf>,
    /// True tells the recipient to work in its own checkout. By default it is sent to yours.
    pub(super) own_checkout: Option<bool>,
    /// The id of a handoff to you that this passes on or answers.
    pub(super) reply_to: Option<String>,
    /// A task asks for one reply, and a notification for none. Default: a task, unless it answers.
    pub(super) kind: Option<Kind>,
    /// Only for a retry: the id that the failed call gave, so that nothing arrives twice.
    pub(super) id: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Kind {
    Task,
    Notification,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    /// The id of the handoff to answer.
    pub(super) id: String,
    /// The answer, in markdown.
    pub(super) document: String,
    /// The absolute directory that you worked in. Default: your working directory.
    pub(super) cwd: Option<PathBuf>,
    /// A task asks something back. Default: a notification.
    pub(super) kind: Option<Kind>,
    /// True says that you could not do the task. The document says why.
    #[serde(default)]
    pub(super) failed: bool,
    /// True only says how far you are, in one line. The task stays open, and nobody is woken.
    #[serde(default)]
    pub(super) progress: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SendFiles {
    /// The name of an agent. Leave it out to answer `reply_to`.
    pub(super) recipient: Option<String>,
    /// The id of a handoff to you that this answers or passes on.
    pub(super) reply_to: Option<String>,
    /// The whole task or answer, in markdown.
    pub(super) document: String,
    /// The absolute paths of files to send along: at most 32, and 64 MiB in all.
    #[serde(default)]
    pub(super) attach: Vec<PathBuf>,
    /// True also sends your checkout's unpushed commits and uncommitted files, untracked ones too.
    #[serde(default)]
    pub(super) with_changes: bool,
    /// True only shows what would go.
    #[serde(default)]
    pub(super) dry_run: bool,
    /// As in `send`.
    pub(super) summary: Option<String>,
    /// As in `send`.
    pub(super) cwd: Option<PathBuf>,
    /// As in `send`.
    pub(super) own_checkout: Option<bool>,
    /// As in `send`.
    pub(super) kind: Option<Kind>,
    /// As in `send`.
    pub(super) id: Option<String>,
    /// As in `reply`.
    #[serde(default)]
    pub(super) failed: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Apply {
    /// The id of a handoff that came with changes. `undo` needs none.
    pub(super) id: Option<String>,
    /// True merges them into your checkout. By default they go into their thread's worktree.
    #[serde(default)]
    pub(super) here: bool,
    /// True merges what it can, and leaves git's markers in the files that conflict.
    #[serde(default)]
    pub(super) conflicts: bool,
    /// True takes back the last merge in your checkout.
    #[serde(default)]
    pub(super) undo: bool,
    /// The absolute directory of the checkout. Default: your working directory.
    pub(super) cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tasks {
    /// True also lists those that have ended.
    #[serde(default)]
    pub(super) all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// The ids of tasks that you sent.
    pub(super) ids: Vec<String>,
    /// True returns as soon as one has ended.
    #[serde(default)]
    pub(super) any: bool,
    /// How long to wait. Default, and at most: 45.
    pub(super) wait_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cancel {
    /// The handoff's id.
    pub(super) id: String,
    /// True also withdraws a task that is being worked on, and tells its recipient.
    #[serde(default)]
    pub(super) working: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    /// The task's id.
    pub(super) id: String,
    /// The agent to give it to. Default: the same one.
    pub(super) to: Option<String>,
    /// True also takes it from an agent that is blocked, or has not stalled, and so may still be editing.
    #[serde(default)]
    pub(super) force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Receive {
    /// How long to wait for mail, at most 45. Default: 0.
    pub(super) wait_seconds: Option<u32>,
    /// Take only the answer to this handoff of yours, and leave other mail waiting.
    pub(super) reply_to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// The handoff's id.
    pub(super) id: String,
    /// Where to start, as the page before gave it. Default: 0.
    pub(super) offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Id {
    /// The handoff's id.
    pub(super) id: String,
}
