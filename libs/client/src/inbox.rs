//! One consumer of a mailbox: it fetches and saves mail, and finishes it once it has been shown.

use std::{
    collections::HashSet,
    convert::Infallible,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;
use tonic::{Request, Status, client::Grpc, codegen::http::uri::PathAndQuery};
use xfer_proto::{
    Codec, HandoffId, Invalid, Name, limits,
    v1::{
        self, AckRequest, Activity, Agent, Envelope, LostLease, PutOffRequest, PutOffResponse,
        ReceiveRequest, State,
    },
};

use crate::{
    Client, Error, Mail, Result,
    client::{Authorized, Service},
    error::unanswered,
    queries::strings,
    retry::{Timer, wait_left},
};

/// Takes the mail of one name. Its clones are the same consumer.
///
/// Whatever it fetches is leased to it, and comes again unless it is acked or rejected.
#[derive(Clone)]
pub struct Inbox {
    pub(crate) client: Client,
    name: Name,
    pub(crate) doc_dir: String,
    pub(crate) instance_id: String,
    /// What a subscription has handed out, and is not yet finished.
    held: Arc<Mutex<HashSet<HandoffId>>>,
}

impl Inbox {
    /// A new consumer, which saves documents in `doc_dir`.
    pub fn new(client: &Client, name: Name, doc_dir: impl AsRef<Path>) -> Result<Self> {
        let doc_dir = doc_dir.as_ref();
        let absolute = std::path::absolute(doc_dir).map_err(Error::saving(doc_dir))?;
        let doc_dir = absolute.into_os_string().into_string();
        Ok(Self {
            client: client.clone(),
            name,
            doc_dir: doc_dir
                .map_err(|_| Error::config("the documents folder's path is not UTF-8"))?,
            instance_id: svc_base::home::random_secret().map_err(Error::config)?,
            held: Arc::default(),
        })
    }

    /// Carries on as an earlier consumer, such as another process of one runtime, with its leases.
    #[must_use]
    pub fn with_instance(self, instance_id: impl Into<String>) -> Self {
        Self { instance_id: instance_id.into(), ..self }
    }

    /// The same consumer, making its calls through `client`, which may have another deadline.
    #[must_use]
    pub fn through(&self, client: &Client) -> Self {
        Self { client: client.clone(), ..self.clone() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn name(&self) -> Name {
        self.name
    }

    pub fn doc_dir(&self) -> &str {
        &self.doc_dir
    }

    /// Waits `until` then for mail, and saves it. The inbox fills in the agent's name, `doc_dir`,
    /// `instance_id` and `wait`.
    pub async fn poll(&self, request: ReceiveRequest, until: Instant) -> Result<Vec<Mail>> {
        let with_attachments = request.options.is_some_and(|options| options.saves_attachments);
        let lease = request.lease.and_then(|lease| lease.try_into().ok());
        let envelopes = self.fetch(request, until).await?;
        let mut mail = envelopes.into_iter().map(Mail::new).collect::<Result<Vec<_>>>()?;
        let ids: Vec<_> = mail.iter().map(|mail| mail.id).collect();
        let saving = async {
            for mail in &mut mail {
                mail.save(&self.client, &self.doc_dir, with_attachments).await?;
            }
            Ok(())
        };
        let saved = tokio::select! {
            saved = saving => saved,
            never = self.keep_extending(&ids, lease) => match never {},
        };
        if saved.is_err() {
            // If this fails too, the leases run out.
            drop(self.through(&self.client.without_retries()).release(&ids).await);
        }
        saved.map(|()| mail)
    }

    async fn fetch(&self, mut request: ReceiveRequest, until: Instant) -> Result<Vec<Envelope>> {
        request.agent = Some(self.named(request.agent.unwrap_or_default()));
        (request.doc_dir, request.instance_id) = (self.doc_dir.clone(), self.instance_id.clone());
        loop {
            let timer = self.client.timer_for_wait(until);
            let attempt = |channel| receive(channel, request.clone(), until, &timer);
            match self.client.call(Service::Receiver, &timer, attempt).await {
                Ok(found) if found.is_empty() && Instant::now() < until => {
                    (request.take_over, request.keep_entry, request.must_exist) =
                        (false, true, true);
                }
                Err(error) if self.client.waits_through(&error, until) => {}
                found => return found,
            }
        }
    }

    /// A large attachment can take longer to save than a lease lasts.
    async fn keep_extending(&self, ids: &[HandoffId], lease: Option<Duration>) -> Infallible {
        let lease = lease.unwrap_or(limits::DEFAULT_LEASE);
        loop {
            tokio::time::sleep((lease / 3).max(Duration::from_secs(1))).await;
            drop(self.extend(ids, lease).await);
        }
    }

    /// Says that these were shown. Returns the state of each, which may have ended otherwise first.
    pub async fn ack(&self, ids: &[HandoffId]) -> Result<Vec<State>> {
        self.finish(ids, AckRequest::default()).await
    }

    /// As [`Self::ack`], and the work is done as well, so these tasks need no answer.
    pub async fn ack_done(&self, ids: &[HandoffId]) -> Result<Vec<State>> {
        self.finish(ids, AckRequest { done: true, ..AckRequest::default() }).await
    }

    /// Rejects a handoff, unless another consumer has it by now. Its sender can read `reason`.
    pub async fn reject(&self, id: HandoffId, reason: &str) -> Result<State> {
        // On the wire, a rejection with no reason is an ack.
        if reason.is_empty() {
            return Err(Invalid::new("reason", "must not be empty").into());
        }
        let request = AckRequest { reject_reason: reason.to_owned(), ..AckRequest::default() };
        self.finish(&[id], request).await?.pop().ok_or(Error::UnknownAnswer)
    }

    async fn finish(&self, ids: &[HandoffId], request: AckRequest) -> Result<Vec<State>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (agent, instance_id) = (self.name.to_string(), self.instance_id.clone());
        let request = AckRequest { agent, instance_id, ids: strings(ids), ..request };
        let acked = self.client.ask(request, |mut rpc, r| async move { rpc.ack(r).await }).await?;
        self.held().retain(|id| !ids.contains(id));
        Ok(acked.states().collect())
    }

    /// Makes a poll's leases last for `lease` from now. Returns those that it no longer has.
    pub async fn extend(&self, ids: &[HandoffId], lease: Duration) -> Result<Vec<LostLease>> {
        let request = v1::ExtendLeasesRequest {
            agent: self.name.to_string(),
            instance_id: self.instance_id.clone(),
            ids: strings(ids),
            lease: lease.min(limits::LONGEST_LEASE).try_into().ok(),
        };
        let extending =
            self.client.ask(request, |mut rpc, r| async move { rpc.extend_leases(r).await });
        Ok(extending.await?.lost_leases)
    }

    /// Gives leases back, so that their handoffs come again at once. With no `ids`, all of them.
    pub async fn release(&self, ids: &[HandoffId]) -> Result<()> {
        self.give_back(ids, false).await
    }

    /// Gives back a subscription's job that could not be done. The inbox fills in the agent's
    /// name, `instance_id`, `id` and `attempt`.
    pub async fn put_off(&self, mail: &Mail, request: PutOffRequest) -> Result<PutOffResponse> {
        let request = PutOffRequest {
            agent: self.name.to_string(),
            instance_id: self.instance_id.clone(),
            id: mail.id.to_string(),
            attempt: mail.envelope.attempt,
            ..request
        };
        // First, because it may come again before the answer does.
        self.held().remove(&mail.id);
        self.client.ask(request, |mut rpc, r| async move { rpc.put_off(r).await }).await
    }

    /// A clean stop: gives back every lease, and ends this consumer's subscription.
    pub async fn leave(&self) -> Result<()> {
        self.give_back(&[], true).await
    }

    async fn give_back(&self, ids: &[HandoffId], leave: bool) -> Result<()> {
        // First, because they may come again before the answer does.
        self.held().retain(|id| !ids.is_empty() && !ids.contains(id));
        let (agent, instance_id) = (self.name.to_string(), self.instance_id.clone());
        let request = v1::ReleaseLeasesRequest { agent, instance_id, ids: strings(ids), leave };
        let releasing =
            self.client.ask(request, |mut rpc, r| async move { rpc.release_leases(r).await });
        releasing.await.map(drop)
    }

    /// Updates the directory entry as this consumer, and says what it is doing.
    pub async fn register(&self, agent: Agent, activity: Activity) -> Result<()> {
        self.client.register_agent(self.registration(agent, activity)).await
    }

    pub(crate) fn registration(
        &self,
        agent: Agent,
        activity: Activity,
    ) -> v1::RegisterAgentRequest {
        v1::RegisterAgentRequest {
            agent: Some(self.named(agent)),
            instance_id: self.instance_id.clone(),
            activity: activity.into(),
            ..Default::default()
        }
    }

    pub(crate) fn named(&self, agent: Agent) -> Agent {
        Agent { name: self.name.to_string(), ..agent }
    }

    pub(crate) fn held(&self) -> MutexGuard<'_, HashSet<HandoffId>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads the answer as a stream, to tell a large one on a slow link from a silent receiver.
async fn receive(
    channel: Authorized,
    mut request: ReceiveRequest,
    until: Instant,
    timer: &Timer,
) -> Result<Vec<Envelope>, Status> {
    request.wait = wait_left(until).try_into().ok();
    let (mut grpc, codec) = (Grpc::new(channel), Codec::<_, v1::ReceiveResponse>::default());
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let path = PathAndQuery::from_static("/xfer.v1.MailboxService/Receive");
    let mut answer = grpc.server_streaming(Request::new(request), path, codec).await?.into_inner();
    timer.reset();
    let response = answer.message().await?.ok_or_else(unanswered)?;
    // A stream that is dropped before its end is reset, and servers limit resets.
    answer.trailers().await?;
    Ok(response.envelopes)
}
