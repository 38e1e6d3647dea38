//! Acks a handoff only once the tool result that carries it has been written to the client.

use std::{collections::HashMap, sync::Arc};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::Mutex;
use xfer_client::{HandoffId, Inbox};

/// The handoff that each pending result carries. Locked from a result's write to its ack.
#[derive(Default)]
pub(super) struct Acks(Mutex<HashMap<RequestId, (Inbox, HandoffId)>>);

impl Acks {
    pub(super) async fn after(&self, request: RequestId, inbox: Inbox, id: HandoffId) {
        self.0.lock().await.insert(request, (inbox, id));
    }

    /// Waits until whatever the client has been shown is acked.
    pub(super) async fn settled(&self) {
        drop(self.0.lock().await);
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
            let mut pending = acks.0.lock().await;
            let carried = request.and_then(|request| pending.remove(&request));
            writing.await?;
            if let Some((inbox, id)) = carried {
                // If this fails, the handoff comes again, marked as a repeat.
                drop(inbox.ack(&[id]).await);
            }
            Ok(())
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<ClientJsonRpcMessage>> + Send {
        self.inner.receive()
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.acks.settled().await;
        self.inner.close().await
    }
}
