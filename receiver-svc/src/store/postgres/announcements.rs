//! Hears which mailboxes other replicas have changed.
//!
//! Notifications are lost while the connection is down, so they are only a hint: the engine also
//! looks for itself every few seconds.

use std::{future::poll_fn, sync::Arc};

use svc_base::retry::Backoff;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;
use xfer_proto::Name;

use super::{Server, link::ANSWER_TIMEOUT};
use crate::{mailbox::ReplicaId, store::database::Result};

/// Each payload is the replica's id, a space and a mailbox's name.
pub(super) const NOTIFY: &str =
    "SELECT pg_notify('xfer', ?1 || ' ' || name) FROM unnest(string_to_array(?2, ' ')) AS name";

pub(crate) struct Announcements {
    server: Arc<Server>,
    own_id: String,
}

impl Announcements {
    pub(in crate::store) fn new(server: Arc<Server>, replica: ReplicaId) -> Self {
        Self { server, own_id: replica.0.to_string() }
    }

    /// Never returns.
    pub(crate) async fn listen(self, on_change: impl Fn(Name)) {
        let mut backoff = Backoff::default();
        loop {
            if let Err(error) = self.listen_until_cut_off(&on_change).await {
                tracing::debug!(%error, "not hearing from other replicas");
            }
            backoff.pause().await;
        }
    }

    async fn listen_until_cut_off(&self, on_change: &impl Fn(Name)) -> Result<()> {
        let (client, mut connection) = self.server.connect().await?;
        let hearing = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notice) = message?
                    && let Some((replica, name)) = notice.payload().split_once(' ')
                    && replica != self.own_id
                    && let Ok(name) = name.parse()
                {
                    on_change(name);
                }
            }
            Ok(())
        };
        // Asked again and again, since a server that has frozen or been replaced says nothing.
        let asking = async {
            loop {
                timeout(ANSWER_TIMEOUT, client.batch_execute("LISTEN xfer")).await??;
                sleep(ANSWER_TIMEOUT).await;
            }
        };
        tokio::select! {
            ended = hearing => ended,
            ended = asking => ended,
        }
    }
}
