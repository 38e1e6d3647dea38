//! For a client without hooks: acks a handoff only once the tool result that carries it has been
//! written, to a client that is still there.

use std::{collections::HashMap, sync::Arc};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::{Mutex, SetOnce};
use xfer_client::{HandoffId, Inbox};

#[derive(Default)]
pub(super) struct Acks {
    /// The handoffs that each pending result carries. Locked from a result's write to its ack.
    carried: Mutex<HashMap<RequestId, (Inbox, Vec<HandoffId>)>>,
    /// Set once the client has closed its end.
    pub(super) hung_up: SetOnce<()>,
}

impl Acks {
    pub(super) async fn after(&self, request: RequestId, inbox: Inbox, ids: Vec<HandoffId>) {
        self.carried.lock().await.insert(request, (inbox, ids));
    }

    /// Waits until whatever the client has been shown is acked.
    pub(super) async fn settled(&self) {
        drop(self.carried.lock().await);
    }
}

pub(super) struct Acking<T> {
    inner: T,
    acks: Arc<Acks>,
}

impl<T> Acking<T> {
    pub(super) fn new(inner: T, acks: Arc<Acks>) -> Self {
        Self { inner, acks }
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Acking<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let request = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            _ => None,
        };
        let (writing, acks) = (self.inner.send(message), Arc::clone(&self.acks));
        async move {
            let mut pending = acks.carried.lock().await;
            let carried = request.and_then(|request| pending.remove(&request));
            let is_listening = !acks.hung_up.initialized();
            let written = writing.await;
            // If either call fails, the handoff comes again, marked as a repeat.
            match carried {
                Some((inbox, ids)) if is_listening && written.is_ok() => {
                    drop(inbox.ack(&ids).await)
                }
                Some((inbox, ids)) => drop(inbox.release(&ids).await),
                None => {}
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inner.receive().await;
        if message.is_none() {
            self.acks.hung_up.set(()).unwrap_or_default();
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.acks.settled().await;
        self.inner.close().await
    }
}
