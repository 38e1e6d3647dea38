//! The handlers of `MailboxService`.

use std::{sync::Arc, time::Duration};

use tonic::{Request, Response, Status, Streaming};
use xfer_proto::{
    HandoffId, Invalid, Name, limits, path, text,
    v1::{self, Agent, State, mailbox_service_server::MailboxService},
};

use super::{Handlers, access::Caller, ack, pages, subscribe};
use crate::{
    engine::Claim,
    mailbox::{Denial, Poll},
    store::Filter,
};

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl MailboxService for Handlers {
    type SubscribeStream = subscribe::Events;
    type AckStreamStream = ack::Answers;

    type ReadAttachmentStream = tonic::codegen::BoxStream<v1::ReadAttachmentResponse>;

    async fn extend_leases(
        &self,
        _: Request<v1::ExtendLeasesRequest>,
    ) -> Answer<v1::ExtendLeasesResponse> {
        Err(Status::unimplemented("ExtendLeases"))
    }

    async fn release_leases(
        &self,
        _: Request<v1::ReleaseLeasesRequest>,
    ) -> Answer<v1::ReleaseLeasesResponse> {
        Err(Status::unimplemented("ReleaseLeases"))
    }

    async fn wait_for_tasks(
        &self,
        _: Request<v1::WaitForTasksRequest>,
    ) -> Answer<v1::WaitForTasksResponse> {
        Err(Status::unimplemented("WaitForTasks"))
    }

    async fn read_attachment(
        &self,
        _: Request<v1::ReadAttachmentRequest>,
    ) -> Answer<Self::ReadAttachmentStream> {
        Err(Status::unimplemented("ReadAttachment"))
    }

    async fn subscribe(&self, request: Request<v1::SubscribeRequest>) -> Answer<subscribe::Events> {
        let (caller, request) = Caller::of(request)?;
        let v1::SubscribeRequest { agent, instance_id, take_over, max_unacked, doc_dir, .. } =
            request;
        let (name, agent) = check_agent(&caller, agent)?;
        check_doc_dir(&doc_dir)?;
        text::check_exact("instance_id", &instance_id, limits::TEXT_BYTES)?;
        let max_unacked = match max_unacked {
            0 => limits::DEFAULT_UNACKED,
            given => given.min(limits::UNACKED),
        };
        let claim = Claim { agent, instance_id, take_over };
        let subscription = self.desk.subscribe(name, claim, max_unacked).await?;
        Ok(Response::new(subscribe::events(self.clone(), caller, subscription, doc_dir)))
    }

    async fn receive(&self, request: Request<v1::ReceiveRequest>) -> Answer<v1::ReceiveResponse> {
        let (caller, request) = Caller::of(request)?;
        let (name, agent) = check_agent(&caller, request.agent)?;
        check_doc_dir(&request.doc_dir)?;
        let wait = Duration::try_from(request.wait.unwrap_or_default())
            .map_err(|_| Invalid::new("wait", "must not be negative"))?;
        let poll = Poll {
            name,
            agent,
            doc_dir: request.doc_dir,
            operator_note: Arc::clone(&self.envelope_note),
            reply_to: HandoffId::parse_optional("reply_to", &request.reply_to)?,
            max_envelopes: request.max_envelopes.clamp(1, limits::UNACKED) as usize,
            max_text_bytes: match request.max_text_bytes {
                0 => usize::MAX,
                given => given as usize,
            },
        };
        tokio::select! {
            status = caller.interruption(&self.drain) => Err(status),
            envelopes = self.desk.receive(poll, request.take_over, wait.min(limits::RECEIVE_WAIT)) => {
                Ok(Response::new(v1::ReceiveResponse { envelopes: envelopes? }))
            }
        }
    }

    async fn ack(&self, request: Request<v1::AckRequest>) -> Answer<v1::AckResponse> {
        let (caller, request) = Caller::of(request)?;
        ack::one(self, &caller, request).await.map(Response::new)
    }

    async fn ack_stream(
        &self,
        request: Request<Streaming<v1::AckStreamRequest>>,
    ) -> Answer<ack::Answers> {
        let (caller, requests) = Caller::of(request)?;
        Ok(Response::new(ack::stream(self.clone(), caller, requests)))
    }

    async fn register_agent(
        &self,
        request: Request<v1::RegisterAgentRequest>,
    ) -> Answer<v1::RegisterAgentResponse> {
        let (caller, request) = Caller::of(request)?;
        let (name, agent) = check_agent(&caller, request.agent)?;
        self.desk.register(name, agent, request.take_over).await?;
        Ok(Response::new(v1::RegisterAgentResponse {}))
    }

    async fn remove_agent(
        &self,
        request: Request<v1::RemoveAgentRequest>,
    ) -> Answer<v1::RemoveAgentResponse> {
        let (caller, request) = Caller::of(request)?;
        let name = caller.act_as(Name::parse("name", &request.name)?)?;
        self.desk.remove(name, request.force).await?;
        Ok(Response::new(v1::RemoveAgentResponse {}))
    }

    async fn list_agents(
        &self,
        request: Request<v1::ListAgentsRequest>,
    ) -> Answer<v1::ListAgentsResponse> {
        let (caller, request) = Caller::of(request)?;
        let size = pages::size(request.page_size);
        let (after, only) =
            (pages::position(&request.page_token)?, Name::parse_optional("name", &request.name)?);
        let mut found = self.desk.reader().agents(after, only, size + 1).await?;
        for (name, status) in &mut found {
            if let Some(agent) = status.agent.as_mut().filter(|_| !caller.scope().covers(name)) {
                agent.workspace = None;
            }
        }
        let (agents, next_page_token) = pages::cut(found, size);
        Ok(Response::new(v1::ListAgentsResponse { agents, next_page_token }))
    }

    async fn get_handoff(
        &self,
        request: Request<v1::GetHandoffRequest>,
    ) -> Answer<v1::GetHandoffResponse> {
        let (caller, request) = Caller::of(request)?;
        let id = HandoffId::parse("id", &request.id)?;
        let may_see = move |record: &_| caller.may_see(record);
        let status = self.desk.reader().handoff(id, !request.omit_document, may_see).await?;
        let status = status.ok_or(Denial::NoSuchHandoff(id))?;
        Ok(Response::new(v1::GetHandoffResponse { status: Some(status) }))
    }

    async fn list_handoffs(
        &self,
        request: Request<v1::ListHandoffsRequest>,
    ) -> Answer<v1::ListHandoffsResponse> {
        let (caller, request) = Caller::of(request)?;
        let state = State::try_from(request.state)
            .map_err(|_| Invalid::new("state", "is not a known state"))?;
        let filter = Filter {
            sender: Name::parse_optional("sender", &request.sender)?,
            recipient: Name::parse_optional("recipient", &request.recipient)?,
            reply_to: HandoffId::parse_optional("reply_to", &request.reply_to)?,
            state: (state != State::Unspecified).then_some(state),
            scope: caller.scope().clone(),
            before: pages::position(&request.page_token)?,
        };
        let size = pages::size(request.page_size);
        let found = self.desk.reader().history(filter, size as usize + 1).await?;
        let (mut statuses, next_page_token) = pages::cut(found, size);
        // One that expired a moment ago is still stored under its old state.
        statuses.retain(|status| state == State::Unspecified || status.state() == state);
        Ok(Response::new(v1::ListHandoffsResponse { statuses, next_page_token }))
    }

    async fn cancel_handoff(
        &self,
        request: Request<v1::CancelHandoffRequest>,
    ) -> Answer<v1::CancelHandoffResponse> {
        let (caller, request) = Caller::of(request)?;
        let id = HandoffId::parse("id", &request.id)?;
        let record = self.desk.reader().record(id).await?.filter(|record| caller.may_see(record));
        let record = record.ok_or(Denial::NoSuchHandoff(id))?;
        caller.act_as(record.sender)?;
        let was_delivered = self.desk.cancel(id, record.recipient).await?;
        Ok(Response::new(v1::CancelHandoffResponse { was_delivered }))
    }
}

fn check_agent(caller: &Caller, agent: Option<Agent>) -> Result<(Name, Agent), Status> {
    let mut agent = agent.unwrap_or_default();
    Ok((caller.act_as(agent.check()?)?, agent))
}

fn check_doc_dir(doc_dir: &str) -> Result<(), Invalid> {
    if doc_dir.is_empty() { Ok(()) } else { path::check_absolute("doc_dir", doc_dir) }
}
