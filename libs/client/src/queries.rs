//! The calls about agents, and about handoffs that were sent.

use tokio::time::Instant;
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{self, Agent, AgentStatus, HandoffStatus, mailbox_service_client::MailboxServiceClient},
};

use crate::{Client, Error, Result, client::Service, retry::wait_left};

impl Client {
    /// Makes a mailbox, or updates its directory entry.
    pub async fn register(&self, agent: Agent, take_over: bool) -> Result<()> {
        let agent = Some(agent);
        self.register_agent(v1::RegisterAgentRequest { agent, take_over, ..Default::default() })
            .await
    }

    pub(crate) async fn register_agent(&self, request: v1::RegisterAgentRequest) -> Result<()> {
        self.ask(request, |mut rpc, r| async move { rpc.register_agent(r).await }).await.map(drop)
    }

    /// Removes a mailbox. `force` cancels the mail that waits in it.
    pub async fn remove(&self, name: Name, force: bool) -> Result<()> {
        let request = v1::RemoveAgentRequest { name: name.to_string(), force };
        self.ask(request, |mut rpc, r| async move { rpc.remove_agent(r).await }).await.map(drop)
    }

    /// Every agent, or `only` one.
    pub async fn agents(&self, only: Option<Name>) -> Result<Vec<AgentStatus>> {
        let (mut agents, mut page_token) = (Vec::new(), String::new());
        loop {
            let name = only.as_deref().unwrap_or_default().to_owned();
            let request = v1::ListAgentsRequest { page_size: limits::PAGE_SIZE, page_token, name };
            let page =
                self.ask(request, |mut rpc, r| async move { rpc.list_agents(r).await }).await?;
            agents.extend(page.agents);
            if page.next_page_token.is_empty() {
                return Ok(agents);
            }
            page_token = page.next_page_token;
        }
    }

    /// A handoff's status, without its document.
    pub async fn status(&self, id: HandoffId) -> Result<HandoffStatus> {
        self.get(v1::GetHandoffRequest { id: id.to_string(), omit_document: true }).await
    }

    pub async fn status_with_document(&self, id: HandoffId) -> Result<HandoffStatus> {
        self.get(v1::GetHandoffRequest { id: id.to_string(), omit_document: false }).await
    }

    pub async fn document(&self, id: HandoffId) -> Result<String> {
        let handoff = self.status_with_document(id).await?.handoff.unwrap_or_default();
        Some(handoff.document).filter(|text| !text.is_empty()).ok_or(Error::DocumentGone(id))
    }

    async fn get(&self, request: v1::GetHandoffRequest) -> Result<HandoffStatus> {
        let found = self.ask(request, |mut rpc, r| async move { rpc.get_handoff(r).await }).await?;
        found.status.ok_or(Error::UnknownAnswer)
    }

    /// Returns when one of `ids` is not open, when their sender's count of `arrivals` has risen
    /// past the one given, or at `until`.
    pub async fn wait_for_tasks(
        &self,
        ids: &[HandoffId],
        arrivals: u64,
        until: Instant,
    ) -> Result<v1::WaitForTasksResponse> {
        let attempt = |channel| async move {
            let (ids, wait) = (strings(ids), wait_left(until).try_into().ok());
            let request = v1::WaitForTasksRequest { ids, wait, arrivals };
            Ok(MailboxServiceClient::new(channel).wait_for_tasks(request).await?.into_inner())
        };
        loop {
            match self.call(Service::Receiver, &self.timer_for_wait(until), attempt).await {
                Ok(found)
                    if found.arrivals == arrivals
                        && found.statuses.iter().all(|status| status.outcome().is_open())
                        && Instant::now() < until => {}
                Err(error) if self.waits_through(&error, until) => {}
                found => return found,
            }
        }
    }

    /// Says how far the work on the open task `id` is. It shows in the task's status, and wakes nobody.
    pub async fn set_progress(&self, id: HandoffId, progress: &str) -> Result<()> {
        let request = v1::SetProgressRequest { id: id.to_string(), progress: progress.to_owned() };
        self.ask(request, |mut rpc, r| async move { rpc.set_progress(r).await }).await.map(drop)
    }

    /// Withdraws a handoff. With `working`, also a task that has been acked.
    pub async fn cancel(&self, id: HandoffId, working: bool) -> Result<v1::CancelHandoffResponse> {
        let request = v1::CancelHandoffRequest { id: id.to_string(), working };
        self.ask(request, |mut rpc, r| async move { rpc.cancel_handoff(r).await }).await
    }
}

pub(crate) fn strings(ids: &[HandoffId]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}
