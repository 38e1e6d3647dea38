//! Whom a call is counted for.

use std::sync::Arc;

use tonic::service::Routes;
use xfer_proto::Name;

/// The response metadata that names the person whose token a call came with.
pub const PERSON_METADATA: &str = "xfer-person";

tokio::task_local! {
    static CURRENT: Person;
}

/// One who has a share of each [`Budget`](super::Budget).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Person {
    /// All callers without a valid token together, and the service's own work.
    #[default]
    Unknown,
    Known(Name),
}

impl Person {
    /// Whose call is being served. It is set in a handler and in its response stream, so that code
    /// deep below them needs no argument for it. It is not set in a task that they spawn.
    pub fn current() -> Self {
        CURRENT.try_get().unwrap_or_default()
    }

    /// Runs `work` with this as the [current](Self::current) person.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(super) fn sync_scope<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }
}

/// Tells whose a token is. This decides only whose share a call uses; handlers decide on access.
pub trait People: Send + Sync {
    fn person(&self, token: &str) -> Option<Name>;
}

/// gRPC services, and the people who may call them.
pub struct Services {
    pub routes: Routes,
    pub people: Arc<dyn People>,
    /// The most memory that their handlers hold, besides requests and responses.
    pub handler_bytes: usize,
}
