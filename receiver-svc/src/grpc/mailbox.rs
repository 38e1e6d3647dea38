//! Routes each call of `MailboxService` to its handler.

use tonic::{Request, Response, Status, Streaming};
use xfer_proto::v1::{self, mailbox_service_server::MailboxService};

use super::{
    Handlers, access::Caller, ack, attachments, consent, directory, history, receive, subscribe,
};

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl MailboxService for Handlers {
    type SubscribeStream = subscribe::Events;
    type AckStreamStream = ack::Answers;
    type ReadAttachmentStream = attachments::Chunks;

    async fn subscribe(&self, request: Request<v1::SubscribeRequest>) -> Answer<subscribe::Events> {
        let (caller, request) = Caller::of(request)?;
        subscribe::subscribe(self.clone(), caller, request).await.map(svc_base::streaming_response)
    }

    async fn ack(&self, request: Request<v1::AckRequest>) -> Answer<v1::AckResponse> {
        let (caller, request) = Caller::of(request)?;
        ack::one(self, &caller, request).await.map(Response::new)
    }

    async fn ack_stream(
        &self,
        request: Request<Streaming<v1::AckStreamRequest>>,
    ) -> Answer<ack::Answers> {
        let (caller, request) = Caller::of(request)?;
        Ok(Response::new(ack::stream(self.clone(), caller, request)))
    }

    async fn receive(&self, request: Request<v1::ReceiveRequest>) -> Answer<v1::ReceiveResponse> {
        let (caller, request) = Caller::of(request)?;
        receive::receive(self, caller, request).await
    }

    async fn extend_leases(
        &self,
        request: Request<v1::ExtendLeasesRequest>,
    ) -> Answer<v1::ExtendLeasesResponse> {
        let (caller, request) = Caller::of(request)?;
        receive::extend(self, caller, request).await.map(Response::new)
    }

    async fn release_leases(
        &self,
        request: Request<v1::ReleaseLeasesRequest>,
    ) -> Answer<v1::ReleaseLeasesResponse> {
        let (caller, request) = Caller::of(request)?;
        receive::release(self, caller, request).await.map(Response::new)
    }

    async fn put_off(&self, request: Request<v1::PutOffRequest>) -> Answer<v1::PutOffResponse> {
        let (caller, request) = Caller::of(request)?;
        ack::put_off(self, &caller, request).await.map(Response::new)
    }

    async fn register_agent(
        &self,
        request: Request<v1::RegisterAgentRequest>,
    ) -> Answer<v1::RegisterAgentResponse> {
        let (caller, request) = Caller::of(request)?;
        directory::register(self, caller, request).await.map(Response::new)
    }

    async fn remove_agent(
        &self,
        request: Request<v1::RemoveAgentRequest>,
    ) -> Answer<v1::RemoveAgentResponse> {
        let (caller, request) = Caller::of(request)?;
        directory::remove(self, caller, request).await.map(Response::new)
    }

    async fn list_agents(
        &self,
        request: Request<v1::ListAgentsRequest>,
    ) -> Answer<v1::ListAgentsResponse> {
        let (caller, request) = Caller::of(request)?;
        directory::list(self, caller, request).await.map(Response::new)
    }

    async fn get_handoff(
        &self,
        request: Request<v1::GetHandoffRequest>,
    ) -> Answer<v1::GetHandoffResponse> {
        let (caller, request) = Caller::of(request)?;
        history::get(self, caller, request).await.map(Response::new)
    }

    async fn list_handoffs(
        &self,
        request: Request<v1::ListHandoffsRequest>,
    ) -> Answer<v1::ListHandoffsResponse> {
        let (caller, request) = Caller::of(request)?;
        history::list(self, caller, request).await.map(Response::new)
    }

    async fn wait_for_tasks(
        &self,
        request: Request<v1::WaitForTasksRequest>,
    ) -> Answer<v1::WaitForTasksResponse> {
        let (caller, request) = Caller::of(request)?;
        history::wait(self, caller, request).await.map(Response::new)
    }

    async fn cancel_handoff(
        &self,
        request: Request<v1::CancelHandoffRequest>,
    ) -> Answer<v1::CancelHandoffResponse> {
        let (caller, request) = Caller::of(request)?;
        history::cancel(self, caller, request).await.map(Response::new)
    }

    async fn set_progress(
        &self,
        request: Request<v1::SetProgressRequest>,
    ) -> Answer<v1::SetProgressResponse> {
        let (caller, request) = Caller::of(request)?;
        history::set_progress(self, caller, request).await.map(Response::new)
    }

    async fn accept(&self, request: Request<v1::AcceptRequest>) -> Answer<v1::AcceptResponse> {
        let (caller, request) = Caller::of(request)?;
        consent::accept(self, caller, request).await.map(Response::new)
    }

    async fn read_attachment(
        &self,
        request: Request<v1::ReadAttachmentRequest>,
    ) -> Answer<attachments::Chunks> {
        let (caller, request) = Caller::of(request)?;
        attachments::read(self.clone(), caller, request).await.map(Response::new)
    }
}
