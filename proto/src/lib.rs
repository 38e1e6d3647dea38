//! The xfer wire contract, and the rules about its values that every program shares.

mod attachment;
mod changes;
mod checked;
mod codec;
mod decode;
mod error;
pub mod limits;
mod matching;
mod name;
pub mod path;
pub mod stamp;
mod summary;
pub mod text;
mod workspace;

use std::sync::LazyLock;

pub use checked::Route;
pub use codec::Codec;
pub use decode::decode;
pub use error::Invalid;
pub use matching::Matches;
pub use name::{HandoffId, Name};
pub use summary::summarize;
pub use workspace::Kinship;

/// The messages, clients and servers of package `xfer.v1`.
#[allow(unreachable_pub, clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("xfer.v1");
}

/// The contract as an encoded `FileDescriptorSet`, for reflection and JSON.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The metadata by which a caller says that it is a session.
pub const SESSION_METADATA: &str = "xfer-session";

static NO_HANDOFF: LazyLock<v1::Handoff> = LazyLock::new(v1::Handoff::default);

impl v1::Envelope {
    /// A receiver always sets it. If it is unset, this is an empty one.
    pub fn handoff(&self) -> &v1::Handoff {
        self.handoff.as_ref().unwrap_or(&NO_HANDOFF)
    }
}

impl v1::HandoffStatus {
    /// A receiver always sets it. If it is unset, this is an empty one.
    pub fn handoff(&self) -> &v1::Handoff {
        self.handoff.as_ref().unwrap_or(&NO_HANDOFF)
    }
}

impl v1::State {
    /// Whether the handoff can no longer be delivered as mail.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Unspecified | Self::Queued | Self::Delivered)
    }

    /// The state as a person would write it, such as `acked`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("STATE_").to_ascii_lowercase()
    }
}

impl v1::Kind {
    /// Whether a reply of this kind, which goes back to a task's sender, answers it in `state`.
    pub fn answers(self, state: v1::State) -> bool {
        self == Self::Notification && state != v1::State::Cancelled
    }
}

impl v1::Outcome {
    /// Whether the task still needs an answer.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Working)
    }

    /// The outcome as a person would write it, such as `working`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("OUTCOME_").to_ascii_lowercase()
    }
}

impl v1::StallCause {
    /// The cause as a person would write it, such as `gone`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("STALL_CAUSE_").to_ascii_lowercase()
    }

    /// What the word means, said of the task's recipient.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unspecified => "nobody is working on it",
            Self::Gone => "its session ended or is cut off",
            Self::Stopped => "its turn ended without an answer",
            Self::Error => "its model or its runtime failed",
            Self::Blocked => "it waits for its user",
        }
    }
}

impl v1::RefusalReason {
    /// The reason as a label, such as `unknown_recipient`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("REFUSAL_REASON_").to_ascii_lowercase()
    }
}

impl v1::Refusal {
    pub fn new(reason: v1::RefusalReason, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

impl v1::TransferResponse {
    pub fn accepted(id: String, receipt: v1::Receipt) -> Self {
        Self { id, outcome: Some(v1::transfer_response::Outcome::Accepted(receipt)) }
    }

    /// The id may be the very thing that was refused, so only its start is echoed.
    pub fn refused(id: &str, refusal: v1::Refusal) -> Self {
        Self {
            id: id[..id.floor_char_boundary(limits::TEXT_BYTES)].to_owned(),
            outcome: Some(v1::transfer_response::Outcome::Refused(refusal)),
        }
    }
}
