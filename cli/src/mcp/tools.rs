//! The tools as MCP sees them: their names, their descriptions and the shape of a result.
//!
//! The server runs outside the agent's sandbox. So a tool that `xfer setup` approves reads and
//! writes none of the user's files, and runs no program that a repository configures. The others
//! are marked as open-world or destructive, which makes runtimes ask.

use std::sync::Arc;

use rmcp::{
    RoleServer,
    handler::server::{common::Extension, wrapper::Parameters},
    model::{CallToolResult, ContentBlock},
    service::RequestContext,
    tool, tool_router,
};

use super::{following, pages::Texts, params, reading, sending, server::Server};
use crate::ops::Actor;

type Request = RequestContext<RoleServer>;
type By = Extension<Arc<Actor>>;

pub(super) struct Tools(pub(super) Arc<Server>);

/// A failure is a result that the model can read, not an error of the protocol.
pub(super) fn failure(error: &anyhow::Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))])
}

fn result(outcome: Texts) -> CallToolResult {
    match outcome {
        Ok(texts) => CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect()),
        Err(error) => failure(&error),
    }
}

impl Tools {
    /// Stops waiting for mail once nobody would read it.
    async fn while_wanted(
        &self,
        request: &Request,
        wait: impl Future<Output = Texts>,
    ) -> CallToolResult {
        tokio::select! {
            biased;
            () = request.ct.cancelled() => result(Ok(Vec::new())),
            _ = self.0.acks.hung_up.wait() => result(Ok(Vec::new())),
            found = wait => result(found),
        }
    }
}

#[tool_router(vis = "pub(super)")]
impl Tools {
    /// Send another agent a task or a note. It is told to edit your checkout, unless you set own_checkout.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn send(&self, by: By, Parameters(params): Parameters<params::Send>) -> CallToolResult {
        result(sending::send(&by.0, params).await)
    }

    /// Answer a handoff that you received, or say that it failed. Send one reply to a task, and none to a notification.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn reply(&self, by: By, Parameters(params): Parameters<params::Reply>) -> CallToolResult {
        result(sending::reply(&by.0, params).await)
    }

    /// As `send` or `reply`, with files from this machine, or with your checkout's unpushed and uncommitted changes.
    #[tool(annotations(destructive_hint = false, open_world_hint = true))]
    async fn send_files(
        &self,
        by: By,
        Parameters(params): Parameters<params::SendFiles>,
    ) -> CallToolResult {
        result(sending::send_files(&by.0, params).await)
    }

    /// Take your oldest waiting handoff: its envelope, then the first page of its document.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn receive(
        &self,
        by: By,
        Parameters(params): Parameters<params::Receive>,
        request: Request,
    ) -> CallToolResult {
        self.while_wanted(&request, reading::receive(&self.0, &by.0, request.id.clone(), params))
            .await
    }

    /// Read a handoff's document, one page a call.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read(&self, by: By, Parameters(params): Parameters<params::Read>) -> CallToolResult {
        result(reading::read(&self.0, &by.0, params).await)
    }

    /// Save a handoff's attachments in xfer's own folder, and list their paths.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = false))]
    async fn attachments(
        &self,
        by: By,
        Parameters(params): Parameters<params::Id>,
    ) -> CallToolResult {
        result(reading::attachments(&by.0, params).await)
    }

    /// Write out the changes that came with a handoff: in their thread's git worktree, or merged into your checkout.
    #[tool(annotations(destructive_hint = true, open_world_hint = false))]
    async fn apply(&self, by: By, Parameters(params): Parameters<params::Apply>) -> CallToolResult {
        result(reading::apply(&self.0, &by.0, params).await)
    }

    /// See how a handoff stands, and the replies to it.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn status(&self, by: By, Parameters(params): Parameters<params::Id>) -> CallToolResult {
        result(following::status(&by.0, params).await)
    }

    /// List the tasks that you sent or received and that have no answer yet.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn tasks(&self, by: By, Parameters(params): Parameters<params::Tasks>) -> CallToolResult {
        result(following::tasks(&by.0, params).await)
    }

    /// Wait for tasks that you sent to end or stall, and take their answers.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn wait(
        &self,
        by: By,
        Parameters(params): Parameters<params::Wait>,
        request: Request,
    ) -> CallToolResult {
        self.while_wanted(&request, following::wait(&self.0, &by.0, request.id.clone(), params))
            .await
    }

    /// Withdraw a handoff that you sent.
    #[tool(annotations(destructive_hint = true, idempotent_hint = true, open_world_hint = false))]
    async fn cancel(
        &self,
        by: By,
        Parameters(params): Parameters<params::Cancel>,
    ) -> CallToolResult {
        result(sending::cancel(&by.0, params).await)
    }

    /// Send a failed or stalled task of yours again, with its files, and withdraw the old one.
    #[tool(annotations(destructive_hint = true, open_world_hint = false))]
    async fn retry(&self, by: By, Parameters(params): Parameters<params::Retry>) -> CallToolResult {
        result(sending::retry(&by.0, params).await)
    }

    /// List the agents that you can send to, with each one's runtime and work, and your own name.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn agents(&self, by: By) -> CallToolResult {
        result(following::agents(&by.0).await)
    }
}
