//! A gRPC client as an integrator would write it, and the messages that tests send most.

use std::path::Path;

use svc_base::{
    Address,
    dial::{self, Bearer},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Status, service::interceptor::InterceptedService, transport::Channel};
use xfer_proto::v1::{
    handoff::Origin, mailbox_service_client::MailboxServiceClient,
    transfer_service_client::TransferServiceClient, upload_request::Part, upload_response::Event,
    *,
};

use crate::streams::{ack_request, answer};
pub use crate::{
    streams::{Acks, Subscriber, Transfer, outcome},
    uploads::{Begun, Upload, attachment, noise},
};

type Authorized = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Api {
    sender: Authorized,
    receiver: Authorized,
}

pub fn agent(name: &str) -> Agent {
    Agent { name: name.into(), ..Agent::default() }
}

/// A checkout of `git.example/acme/PROJECT` on a made-up machine.
pub fn workspace(project: &str) -> Workspace {
    Workspace {
        cwd: format!("/srv/{project}"),
        machine: "laptop".into(),
        repos: vec![format!("git.example/acme/{project}")],
        ..Workspace::default()
    }
}

/// The stamp of `workspace("app")`.
pub const STAMP: &str = "<!-- xfer:sender-cwd cwd=/srv/app project=app machine=laptop -->\n";

/// A task from the service `ci`.
pub fn task(id: &str, recipient: &str) -> Handoff {
    Handoff {
        id: id.into(),
        sender: "ci".into(),
        recipient: recipient.into(),
        document: format!("# Task {id}\n"),
        origin: Some(Origin::Service(ServiceOrigin {})),
        ..Handoff::default()
    }
}

/// A task from an agent in `workspace`.
pub fn task_from(workspace: Workspace, id: &str, recipient: &str) -> Handoff {
    Handoff { origin: Some(Origin::Agent(workspace)), ..task(id, recipient) }
}

pub fn subscription(name: &str) -> SubscribeRequest {
    SubscribeRequest { agent: Some(agent(name)), ..SubscribeRequest::default() }
}

pub fn poll(name: &str) -> ReceiveRequest {
    ReceiveRequest { agent: Some(agent(name)), max_envelopes: 1000, ..ReceiveRequest::default() }
}

pub fn id_of(envelope: &Envelope) -> &str {
    &envelope.handoff.as_ref().unwrap().id
}

pub fn ids_of(envelopes: &[Envelope]) -> Vec<&str> {
    envelopes.iter().map(id_of).collect()
}

#[track_caller]
pub fn assert_busy(status: &Status) {
    assert_eq!(status.code(), tonic::Code::ResourceExhausted, "{status}");
    assert!(svc_base::retry::is_transient(status), "{status}");
}

impl Api {
    /// An empty `token` sends none.
    pub fn new(sender: &Address, receiver: &Address, token: &str) -> Self {
        Self::trusting(None, sender, receiver, token)
    }

    pub fn trusting(
        ca_file: Option<&Path>,
        sender: &Address,
        receiver: &Address,
        token: &str,
    ) -> Self {
        let bearer = if token.is_empty() { Bearer::default() } else { Bearer::new(token).unwrap() };
        let dial = |address| {
            InterceptedService::new(dial::channel(address, ca_file).unwrap(), bearer.clone())
        };
        Self { sender: dial(sender), receiver: dial(receiver) }
    }

    /// Makes every call on its connection to the receiver.
    pub fn on_one_connection(self) -> Self {
        Self { sender: self.receiver.clone(), ..self }
    }

    pub fn mailboxes(&self) -> MailboxServiceClient<Authorized> {
        MailboxServiceClient::new(self.receiver.clone())
    }

    pub fn transfers(&self) -> TransferServiceClient<Authorized> {
        TransferServiceClient::new(self.sender.clone())
    }

    pub async fn open(&self) -> Result<Transfer, Status> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let answers = self.transfers().transfer(UnboundedReceiverStream::new(outgoing)).await?;
        Ok(Transfer { requests, answers: answers.into_inner() })
    }

    /// Sends on a stream of its own.
    pub async fn send(&self, handoff: Handoff) -> Result<Receipt, Refusal> {
        self.open().await.unwrap().exchange(handoff).await
    }

    /// Sends them all on one stream, and expects a receipt for each.
    pub async fn send_all(&self, handoffs: impl IntoIterator<Item = Handoff>) {
        let mut transfer = self.open().await.unwrap();
        for _ in 0..handoffs.into_iter().map(|handoff| transfer.push(handoff)).count() {
            outcome(transfer.answer().await.unwrap()).unwrap();
        }
    }

    pub async fn register(&self, name: &str) {
        let request = RegisterAgentRequest { agent: Some(agent(name)), ..Default::default() };
        self.mailboxes().register_agent(request).await.unwrap();
    }

    pub async fn subscribe(&self, request: SubscribeRequest) -> Result<Subscriber, Status> {
        Subscriber::greeted(self.mailboxes().subscribe(request).await?.into_inner()).await
    }

    pub async fn receive(&self, request: ReceiveRequest) -> Result<Vec<Envelope>, Status> {
        Ok(self.mailboxes().receive(request).await?.into_inner().envelopes)
    }

    pub async fn ack(&self, name: &str, ids: &[impl ToString]) -> Result<Vec<State>, Status> {
        Ok(self.mailboxes().ack(ack_request(name, ids)).await?.into_inner().states().collect())
    }

    pub async fn open_acks(&self) -> Result<Acks, Status> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let answers = self.mailboxes().ack_stream(UnboundedReceiverStream::new(outgoing)).await?;
        Ok(Acks { requests, answers: answers.into_inner() })
    }

    pub async fn cancel(&self, id: &str) -> Result<bool, Status> {
        let response = self
            .mailboxes()
            .cancel_handoff(CancelHandoffRequest { id: id.into(), ..Default::default() })
            .await?;
        Ok(response.into_inner().was_delivered)
    }

    pub async fn status(&self, id: &str) -> Result<HandoffStatus, Status> {
        let request = GetHandoffRequest { id: id.into(), omit_document: false };
        Ok(self.mailboxes().get_handoff(request).await?.into_inner().status.unwrap())
    }

    pub async fn state(&self, id: &str) -> State {
        self.status(id).await.unwrap().state()
    }

    /// Every page.
    pub async fn history(&self, mut request: ListHandoffsRequest) -> Vec<HandoffStatus> {
        let mut statuses = Vec::new();
        loop {
            let page = self.mailboxes().list_handoffs(request.clone()).await.unwrap().into_inner();
            statuses.extend(page.statuses);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return statuses;
            }
        }
    }

    /// The first page of the directory.
    pub async fn agents(&self) -> Vec<AgentStatus> {
        self.mailboxes()
            .list_agents(ListAgentsRequest::default())
            .await
            .unwrap()
            .into_inner()
            .agents
    }

    pub async fn agent(&self, name: &str) -> Option<AgentStatus> {
        let request = ListAgentsRequest { name: name.into(), ..ListAgentsRequest::default() };
        self.mailboxes().list_agents(request).await.unwrap().into_inner().agents.pop()
    }

    pub async fn begin_upload(&self, handoff: Handoff) -> Result<Begun, Status> {
        let (requests, outgoing) = mpsc::channel(1);
        requests.try_send(UploadRequest { part: Some(Part::Handoff(handoff)) }).unwrap();
        let mut responses =
            self.transfers().upload(ReceiverStream::new(outgoing)).await?.into_inner();
        Ok(match answer(&mut responses).await?.event.unwrap() {
            Event::Ready(_) => Begun::Ready(Upload { requests, responses }.into()),
            Event::Result(result) => Begun::Answered(outcome(result)),
        })
    }

    /// `bytes` are those of the handoff's attachments, end to end.
    pub async fn upload(
        &self,
        handoff: Handoff,
        bytes: &[u8],
    ) -> Result<Result<Receipt, Refusal>, Status> {
        match self.begin_upload(handoff).await? {
            Begun::Answered(outcome) => Ok(outcome),
            Begun::Ready(upload) => {
                upload.push(bytes).await;
                upload.finish().await
            }
        }
    }

    pub async fn read_attachment(&self, id: &str, name: &str) -> Result<Vec<u8>, Status> {
        let request = ReadAttachmentRequest { id: id.into(), name: name.into() };
        let (mut chunks, mut bytes) =
            (self.mailboxes().read_attachment(request).await?.into_inner(), Vec::new());
        while let Some(response) = chunks.message().await? {
            bytes.extend_from_slice(&response.chunk);
        }
        Ok(bytes)
    }
}
