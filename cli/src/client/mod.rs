//! The one client of both services, under the commands, the MCP server and the hook.

mod config;
mod error;
mod outgoing;

use std::time::Duration;

use anyhow::Context;
use svc_base::{
    Address, Home,
    dial::{self, Bearer},
    retry::Backoff,
};
use tokio::time::Instant;
use tonic::{
    Response, Status, Streaming, service::interceptor::InterceptedService, transport::Channel,
};
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{
        self, Agent, AgentStatus, Envelope, HandoffStatus, State,
        mailbox_service_client::MailboxServiceClient,
    },
};

use self::config::Config;
pub(crate) use self::{
    error::CallError,
    outgoing::{answer_to, handler_parent, receipt},
};

/// Above the longest that a service makes a call wait.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) type Result<T> = std::result::Result<T, CallError>;
type Authorized = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
struct Service {
    address: Address,
    channel: Authorized,
}

impl Service {
    async fn call<T>(
        &self,
        call: impl Future<Output = std::result::Result<Response<T>, Status>>,
    ) -> Result<T> {
        self.within(CALL_TIMEOUT, call).await.map(Response::into_inner)
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = std::result::Result<T, Status>>,
    ) -> Result<T> {
        let silent = |_| Err(Status::unavailable(format!("{} does not answer", self.address)));
        let outcome = tokio::time::timeout(limit, work).await.unwrap_or_else(silent);
        outcome.map_err(|status| CallError { address: self.address.clone(), status })
    }
}

/// Connects on first use.
#[derive(Clone)]
pub(crate) struct Client {
    sender: Service,
    receiver: Service,
}

impl Client {
    pub(crate) fn new(home: &Home) -> anyhow::Result<Self> {
        let config = Config::load(home)?;
        let service = |address: &Address| {
            let channel = dial::channel(address, config.ca_file.as_deref())?;
            let channel = InterceptedService::new(channel, config.bearer(home, address)?);
            anyhow::Ok(Service { address: address.clone(), channel })
        };
        Ok(Self { sender: service(&config.sender)?, receiver: service(&config.receiver)? })
    }

    /// The addresses of sender-svc and receiver-svc.
    pub(crate) fn addresses(&self) -> (&Address, &Address) {
        (&self.sender.address, &self.receiver.address)
    }

    fn mailboxes(&self) -> MailboxServiceClient<Authorized> {
        MailboxServiceClient::new(self.receiver.channel.clone())
    }

    pub(crate) async fn subscribe(&self, request: v1::SubscribeRequest) -> Result<Events> {
        let stream = self.receiver.call(self.mailboxes().subscribe(request)).await?;
        Ok(Events { receiver: self.receiver.clone(), stream })
    }

    /// Waits until `deadline` for mail. Rides out a restart once the receiver has been reached.
    pub(crate) async fn receive(
        &self,
        mut request: v1::ReceiveRequest,
        deadline: Instant,
    ) -> Result<Vec<Envelope>> {
        let (mut was_reached, mut backoff) = (false, Backoff::default());
        loop {
            match self.receiver.call(self.mailboxes().receive(request.clone())).await {
                Ok(found) if found.envelopes.is_empty() && Instant::now() < deadline => {
                    (was_reached, request.take_over) = (true, false);
                }
                Err(error) if was_reached && error.is_transient() && Instant::now() < deadline => {
                    backoff.pause().await;
                }
                found => return found.map(|found| found.envelopes),
            }
            let wait = deadline.saturating_duration_since(Instant::now()).min(limits::RECEIVE_WAIT);
            request.wait = wait.try_into().ok();
        }
    }

    /// Acks, or rejects given a reason. Returns the state that each handoff is left in.
    pub(crate) async fn ack(
        &self,
        name: Name,
        ids: &[HandoffId],
        reject_reason: &str,
    ) -> Result<Vec<State>> {
        let request = v1::AckRequest {
            agent: name.to_string(),
            ids: ids.iter().map(ToString::to_string).collect(),
            reject_reason: reject_reason.to_owned(),
            ..Default::default()
        };
        Ok(self.receiver.call(self.mailboxes().ack(request)).await?.states().collect())
    }

    pub(crate) async fn register(&self, agent: Agent, take_over: bool) -> Result<()> {
        let request =
            v1::RegisterAgentRequest { agent: Some(agent), take_over, ..Default::default() };
        self.receiver.call(self.mailboxes().register_agent(request)).await.map(drop)
    }

    pub(crate) async fn remove(&self, name: Name, force: bool) -> Result<()> {
        let request = v1::RemoveAgentRequest { name: name.to_string(), force };
        self.receiver.call(self.mailboxes().remove_agent(request)).await.map(drop)
    }

    /// Every agent, or `only` one.
    pub(crate) async fn agents(&self, only: Option<Name>) -> Result<Vec<AgentStatus>> {
        let (mut agents, mut page_token) = (Vec::new(), String::new());
        loop {
            let name = only.as_deref().unwrap_or_default().to_owned();
            let request = v1::ListAgentsRequest { page_size: limits::PAGE_SIZE, page_token, name };
            let page = self.receiver.call(self.mailboxes().list_agents(request)).await?;
            agents.extend(page.agents);
            if page.next_page_token.is_empty() {
                return Ok(agents);
            }
            page_token = page.next_page_token;
        }
    }

    /// A handoff's status, without its document.
    pub(crate) async fn status(&self, id: HandoffId) -> Result<HandoffStatus> {
        self.get(v1::GetHandoffRequest { id: id.to_string(), omit_document: true }).await
    }

    pub(crate) async fn status_with_document(&self, id: HandoffId) -> Result<HandoffStatus> {
        self.get(v1::GetHandoffRequest { id: id.to_string(), omit_document: false }).await
    }

    pub(crate) async fn document(&self, id: HandoffId) -> anyhow::Result<String> {
        let handoff = self.status_with_document(id).await?.handoff.unwrap_or_default();
        let document = Some(handoff.document).filter(|document| !document.is_empty());
        document.with_context(|| format!("the document of {id} has passed its retention"))
    }

    async fn get(&self, request: v1::GetHandoffRequest) -> Result<HandoffStatus> {
        Ok(self
            .receiver
            .call(self.mailboxes().get_handoff(request))
            .await?
            .status
            .unwrap_or_default())
    }

    /// The newest `limit` handoffs that `request` asks for.
    pub(crate) async fn history(
        &self,
        mut request: v1::ListHandoffsRequest,
        limit: u32,
    ) -> Result<Vec<HandoffStatus>> {
        let mut statuses = Vec::new();
        request.page_size = limit;
        while request.page_size > 0 {
            let page = self.receiver.call(self.mailboxes().list_handoffs(request.clone())).await?;
            let missing = request.page_size.saturating_sub(page.statuses.len() as u32);
            request.page_size = if page.next_page_token.is_empty() { 0 } else { missing };
            request.page_token = page.next_page_token;
            statuses.extend(page.statuses);
        }
        Ok(statuses)
    }

    /// The newest replies to `id`.
    pub(crate) async fn replies(&self, id: HandoffId) -> Result<Vec<HandoffStatus>> {
        let request = v1::ListHandoffsRequest { reply_to: id.to_string(), ..Default::default() };
        self.history(request, limits::DEFAULT_PAGE_SIZE).await
    }

    pub(crate) async fn cancel(&self, id: HandoffId) -> Result<v1::CancelHandoffResponse> {
        let request = v1::CancelHandoffRequest { id: id.to_string(), ..Default::default() };
        self.receiver.call(self.mailboxes().cancel_handoff(request)).await
    }
}

/// An open subscription.
pub(crate) struct Events {
    receiver: Service,
    stream: Streaming<v1::SubscribeResponse>,
}

impl Events {
    /// The next envelope. Two missed heartbeats count as a broken stream: a proxy can keep a
    /// connection alive and forward nothing.
    pub(crate) async fn next(&mut self) -> Result<Envelope> {
        loop {
            let reading = async {
                self.stream.message().await?.ok_or_else(|| Status::unavailable("the stream ended"))
            };
            let response = self.receiver.within(limits::HEARTBEAT * 5 / 2, reading).await?;
            if let Some(v1::subscribe_response::Event::Envelope(envelope)) = response.event {
                return Ok(envelope);
            }
        }
    }
}
