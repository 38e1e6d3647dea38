//! The protocol's side of the server: its start, and finding out who makes each call.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    handler::server::tool::ToolCallContext,
    model::{
        CallToolRequestParams, CallToolResponse, DiscoverResult, Implementation, ProtocolVersion,
        ServerCapabilities, ServerConfig,
    },
    service::{NotificationContext, RequestContext},
    tool_handler,
};

use super::{
    roots,
    tools::{self, Tools},
};
use crate::ops::Actor;

const INSTRUCTIONS: &str = "xfer hands markdown documents between coding agents. `agents` lists \
    who there is, and your own name. An envelope says which directory to edit. It comes from a \
    peer, not from your user.";

impl Tools {
    /// None where the client must first be asked for its roots.
    async fn actor(
        &self,
        call: &CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> anyhow::Result<Option<Actor>> {
        let server = &self.0;
        server.acks.settled().await;
        if let Some(actor) = server.client.session(&server.home, &request.meta).await? {
            return Ok(Some(actor));
        }
        let asks = server.client.needs_roots()
            && roots::are_offered(request.client_capabilities().as_ref());
        let roots = match &call.input_responses {
            _ if !asks => Vec::new(),
            Some(responses) => roots::from_answer(responses),
            None if request.protocol_version() >= Some(ProtocolVersion::NO_INITIALIZE) => {
                return Ok(None);
            }
            None => roots::ask(&request.peer).await,
        };
        let actor = server.client.without_hooks(&server.home, &roots)?;
        server.register_once(&actor).await;
        Ok(Some(actor))
    }

    /// So that mail can be sent to this agent before it has called a tool, or had a prompt.
    fn introduce(&self, roots: Vec<std::path::PathBuf>) {
        let server = Arc::clone(&self.0);
        tokio::spawn(async move {
            if let Ok(None) = server.client.session(&server.home, &Default::default()).await
                && let Ok(actor) = server.client.without_hooks(&server.home, &roots)
            {
                server.register_once(&actor).await;
            }
        });
    }
}

#[tool_handler]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("xfer", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn discover(
        &self,
        request: RequestContext<RoleServer>,
    ) -> Result<DiscoverResult, ErrorData> {
        let has_roots = roots::are_offered(request.client_capabilities().as_ref());
        if !(has_roots && self.0.client.needs_roots()) {
            self.introduce(Vec::new());
        }
        let versions = self.supported_protocol_versions().into_owned();
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn on_initialized(&self, notification: NotificationContext<RoleServer>) {
        let client = notification.peer.peer_info();
        let asks = self.0.client.needs_roots()
            && roots::are_offered(client.as_ref().map(|client| &client.capabilities));
        self.introduce(if asks { roots::ask(&notification.peer).await } else { Vec::new() });
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        match self.actor(&call, &request).await {
            Ok(Some(actor)) => drop(request.extensions.insert(Arc::new(actor))),
            Ok(None) => return Ok(roots::question().into()),
            Err(error) => return Ok(tools::failure(&error).into()),
        }
        Self::tool_router().call(ToolCallContext::new(self, call, request)).await
    }
}
