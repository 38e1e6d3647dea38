//! What all the tools share.

use std::{path::PathBuf, sync::Arc, time::Duration};

use rmcp::model::RequestId;
use tokio::sync::{Mutex, OnceCell};
use xfer_client::{Client, Inbox};
use xfer_proto::{
    HandoffId,
    v1::{Activity, Agent},
};

use super::{
    acking::Acks,
    caller::{Caller, Callers},
};
use crate::ops::{context::Context, here::Search};

/// The tightest clients allow a call 60 s, and its result 20 KB.
const WAIT: Duration = Duration::from_secs(45);
pub(super) const RESULT_BYTES: usize = 16_000;
/// The first call waits for the registration, and must have time left for its own work.
const REGISTERING: Duration = Duration::from_secs(3);

/// The blocks of text in a tool's result.
pub(super) type Texts = anyhow::Result<Vec<String>>;

pub(super) struct Server {
    pub(super) context: Context,
    pub(super) search: Search,
    pub(super) callers: Callers,
    pub(super) acks: Arc<Acks>,
    /// Kept, so that reading a document in pages fetches it once.
    pub(super) last_read: Mutex<Option<(HandoffId, String)>>,
    registered: OnceCell<()>,
}

impl Server {
    pub(super) fn new(context: Context, cwd: Option<PathBuf>, search: Search) -> Self {
        let (acks, last_read, registered) = Default::default();
        Self { context, search, callers: Callers::new(cwd), acks, last_read, registered }
    }

    /// A new one for each call, which picks up settings that did not exist at the start.
    pub(super) async fn client(&self) -> anyhow::Result<Client> {
        self.acks.settled().await;
        self.context.client()
    }

    pub(super) async fn inbox(&self, caller: &Caller) -> anyhow::Result<Inbox> {
        self.acks.settled().await;
        let inbox = self.context.inbox(caller.name, None)?;
        Ok(match &caller.session {
            Some(session) => session.adopt(inbox),
            None => inbox,
        })
    }

    /// The caller as the reader of its mail.
    pub(super) async fn agent(&self, caller: &Caller) -> Agent {
        let own = match &caller.session {
            Some(session) => session.own_place(&self.context.home),
            None => caller.here.clone(),
        };
        match own {
            Some(here) => here.agent(caller.name, &self.search).await,
            None => Agent::default(),
        }
    }

    /// Gives a caller without hooks its mailbox. If that fails, `receive` makes it.
    pub(super) async fn register_once(&self, caller: &Caller) {
        let register = async || {
            let inbox = self.inbox(caller).await?;
            let inbox = inbox.through(&inbox.client().without_retries().with_timeout(REGISTERING));
            anyhow::Ok(inbox.register(self.agent(caller).await, Activity::Unspecified).await?)
        };
        self.registered.get_or_init(async || drop(register().await)).await;
    }

    /// Sees that `ids`, which the result of `call` carries, are acked once the model has them.
    pub(super) async fn ack_when_seen(
        &self,
        caller: &Caller,
        call: RequestId,
        inbox: Inbox,
        ids: Vec<HandoffId>,
        edit_dir: Option<PathBuf>,
    ) {
        match &caller.session {
            Some(session) if session.profile.takes_mail => session.note_shown(&ids, edit_dir),
            _ => self.acks.after(call, inbox, ids).await,
        }
    }
}

/// When a wait of `seconds` ends.
pub(super) fn deadline(seconds: Option<u32>, default: Duration) -> tokio::time::Instant {
    let wait = seconds.map_or(default, |seconds| Duration::from_secs(seconds.into()));
    tokio::time::Instant::now() + wait.min(WAIT)
}

/// The whole lines of `table` that fit in a result, and `rest` if some did not.
pub(super) fn fit(mut table: String, rest: &str) -> String {
    if table.len() > RESULT_BYTES {
        table.truncate(table[..table.floor_char_boundary(RESULT_BYTES)].rfind('\n').unwrap_or(0));
        table += &format!("\n{rest}");
    }
    table
}
