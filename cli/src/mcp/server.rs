//! What all the tools share.

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use rmcp::model::RequestId;
use svc_base::Home;
use tokio::sync::{Mutex, OnceCell};
use xfer_checkout::Search;
use xfer_client::Inbox;
use xfer_proto::{
    HandoffId,
    v1::{Activity, Handoff},
};

use super::{acking::Acks, client::ClientInfo};
use crate::ops::{Actor, SHORTEST_TIMEOUT};

/// The tightest clients allow a call 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);

pub(super) struct Server {
    pub(super) home: Home,
    pub(super) search: Search,
    pub(super) client: ClientInfo,
    pub(super) acks: Arc<Acks>,
    /// Kept, so that reading a document in pages fetches it once.
    pub(super) last_read: Mutex<Option<Handoff>>,
    /// The notices of the stalls that `wait` has returned for.
    pub(super) told_stalls: Mutex<HashSet<HandoffId>>,
    registered: OnceCell<()>,
}

impl Server {
    pub(super) fn new(home: Home, client: ClientInfo, search: Search) -> Self {
        let (acks, last_read, told_stalls, registered) = Default::default();
        Self { home, search, client, acks, last_read, told_stalls, registered }
    }

    /// Gives a client without hooks its mailbox. If that fails, `receive` makes it.
    pub(super) async fn register_once(&self, actor: &Actor) {
        let register = async || {
            let inbox = actor.inbox(None)?;
            // The first call waits for this, and must have time left for its own work.
            let client = inbox.client().without_retries().with_timeout(SHORTEST_TIMEOUT);
            let agent = actor.agent(&self.search).await;
            anyhow::Ok(inbox.through(&client).register(agent, Activity::Unspecified).await?)
        };
        self.registered.get_or_init(async || drop(register().await)).await;
    }

    /// Sees that `ids`, which the result of `call` carries, are acked once the model has them.
    pub(super) async fn ack_when_seen(
        &self,
        actor: &Actor,
        call: RequestId,
        inbox: Inbox,
        ids: Vec<HandoffId>,
        edit_dir: Option<PathBuf>,
    ) {
        match actor.session() {
            _ if ids.is_empty() => {}
            Some(session) if session.profile.takes_mail => session.note_shown(&ids, edit_dir).await,
            _ => self.acks.after(call, inbox, ids).await,
        }
    }
}

/// When a wait of `seconds` ends.
pub(super) fn deadline(seconds: Option<u32>, default: Duration) -> tokio::time::Instant {
    let wait = seconds.map_or(default, |seconds| Duration::from_secs(seconds.into()));
    tokio::time::Instant::now() + wait.min(LONGEST_WAIT)
}
