//! What a runtime tells its hook, and what that means for mail.

use std::{io, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that a wake-up says. Codex takes it for the user's words, so it must carry no mail.
pub(crate) const WAKE_UP: &str = "xfer: mail has come for you from another agent.";

/// The hook's input. The runtimes share these fields, and each leaves some out.
#[derive(Default, Deserialize)]
pub(crate) struct Input {
    pub(crate) hook_event_name: String,
    pub(crate) session_id: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) transcript_path: Option<PathBuf>,
    pub(super) source: Option<String>,
    pub(super) prompt: Option<String>,
    pub(super) prompt_id: Option<String>,
    pub(super) turn_id: Option<String>,
    pub(super) agent_id: Option<String>,
    pub(super) tool_name: Option<String>,
    // These take any value, so that a change in their shape cannot stop the mail.
    pub(super) error: Option<Value>,
    pub(super) notification_type: Option<Value>,
    pub(super) prompt_response: Option<Value>,
    pub(super) background_tasks: Option<Value>,
    pub(super) session_crons: Option<Value>,
}

impl Input {
    /// Reads one value, without waiting for the input to close.
    pub(crate) fn read() -> serde_json::Result<Self> {
        Self::deserialize(&mut serde_json::Deserializer::from_reader(io::stdin().lock()))
    }

    /// Whether the prompt is xfer's own.
    pub(super) fn is_wake_up(&self) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| prompt.contains(WAKE_UP))
    }

    /// What `SessionStart` means, which also fires after a compaction.
    pub(super) fn start(&self) -> Kind {
        if self.source.as_deref() == Some("compact") { Kind::Compacted } else { Kind::Start }
    }
}

/// A step in a session's life, in words that are the same for every runtime.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    /// None where the runtime does not number its turns. Each prompt of the user's then begins one.
    pub(crate) turn: Option<String>,
    /// The model has had all that was shown earlier in this turn.
    pub(crate) is_proof: bool,
    /// It can come after its turn has ended, and then means nothing.
    #[serde(default)]
    pub(crate) may_be_late: bool,
    /// The turn ends because its model failed. It holds the runtime's word for how, if any.
    #[serde(default)]
    pub(crate) failure: Option<String>,
    /// At a stop: work goes on in the background, whose end will start a turn.
    #[serde(default)]
    pub(crate) has_background_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// A conversation begins: a new one, a resumed one or a cleared one.
    Start,
    Compacted,
    /// A prompt from the user.
    Prompt,
    /// A prompt from a program, such as xfer's own wake-up.
    Woken,
    /// One of xfer's tools is about to run, perhaps for a subagent.
    BeforeTool,
    AfterTools,
    /// Until the matching end, the events are a subagent's, though nothing marks them so.
    SubagentStart,
    SubagentEnd,
    ModelAnswered,
    /// It waits for its user, as at a permission prompt.
    AsksUser,
    /// Its user has answered.
    GoesOn,
    /// The turn ends, unless the hook gives the agent more to do.
    Stop,
    /// The turn was cut short.
    Halt,
    /// As `Halt`, and the runtime takes no wake-up before the next prompt.
    Pause,
    End,
    /// The keeper has changed a file that the runtime watches, to have a line shown to the person.
    Alert,
    /// One that only a later version of xfer knows.
    #[serde(other)]
    Unknown,
}

impl From<Kind> for Event {
    fn from(kind: Kind) -> Self {
        let (turn, is_proof, may_be_late, failure, has_background_work) = Default::default();
        Self { kind, turn, is_proof, may_be_late, failure, has_background_work }
    }
}
