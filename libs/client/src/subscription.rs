//! A subscription that connects again by itself, and keeps what it was working on.

use std::convert::Infallible;

use svc_base::retry::Backoff;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::timeout,
};
use tonic::{Status, Streaming};
use xfer_proto::{
    HandoffId, limits,
    v1::{
        Activity, Agent, Envelope, Heartbeat, SessionStatus, State, SubscribeRequest,
        SubscribeResponse, subscribe_response,
    },
};

use crate::{CallError, Error, Inbox, Mail, Result, client::Service};

/// How far saving may run ahead of the reader.
const UNREAD_EVENTS: usize = 16;

#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The name is held: at the start, and after each outage.
    Connected,
    /// An outage began. The subscription keeps trying.
    Disconnected(Error),
    Mail(Box<Mail>),
    /// The lease has ended: stop working on it, unless `state` is `Acked`.
    Lost {
        id: HandoffId,
        state: State,
    },
    /// The mailbox's counts. Its lost leases came just before, as events of their own.
    Heartbeat(Heartbeat),
}

/// Holds a name until it is dropped.
pub struct Subscription {
    events: mpsc::Receiver<Result<Event>>,
    request: watch::Sender<SubscribeRequest>,
    _task: JoinSet<()>,
}

impl Inbox {
    /// The inbox fills in the agent's name, `doc_dir`, `instance_id`, `process_id` and `held_ids`.
    /// With `keep_leases` or `shared`, mail that was handed out does not come again after an outage.
    pub fn subscribe(&self, mut request: SubscribeRequest) -> Subscription {
        request.agent = Some(self.named(request.agent.unwrap_or_default()));
        (request.doc_dir, request.instance_id) = (self.doc_dir.clone(), self.instance_id.clone());
        request.process_id = std::process::id();
        let (sender, events) = mpsc::channel(UNREAD_EVENTS);
        let subscriber = Subscriber {
            inbox: self.through(&self.client.without_retries()),
            events: sender,
            accepted: request.clone(),
            keeps_leases: request.keep_leases || request.shared,
            with_attachments: request.options.is_some_and(|options| options.saves_attachments),
            link: Link::Starting,
        };
        let (request, declared) = watch::channel(request);
        let mut task = JoinSet::new();
        task.spawn(subscriber.run(declared));
        Subscription { events, request, _task: task }
    }
}

impl Subscription {
    /// The next event. An error is final, as when the name is taken over. Safe in `select!`.
    pub async fn next(&mut self) -> Result<Event> {
        self.events.recv().await.unwrap_or(Err(Error::SubscriptionEnded))
    }

    /// An event that has already come.
    pub fn try_next(&mut self) -> Result<Option<Event>> {
        self.events.try_recv().ok().transpose()
    }

    /// Says where this consumer works now, and what it is doing. It costs nothing if neither
    /// has changed. A change that the receiver refuses is left out.
    pub fn declare(&self, agent: Agent, activity: Activity) {
        self.request.send_if_modified(|request| {
            let name = request.agent.as_ref().map(|agent| agent.name.clone()).unwrap_or_default();
            let agent = Some(Agent { name, ..agent });
            let is_new = request.agent != agent || request.activity() != activity;
            (request.agent, request.activity) = (agent, activity.into());
            is_new
        });
    }

    /// As [`Self::declare`], for what a `watch_only` subscriber says of its session.
    pub fn declare_session(&self, status: SessionStatus) {
        self.request.send_if_modified(|request| request.session.replace(status) != request.session);
    }
}

enum Link {
    Starting,
    Up,
    Down(Backoff),
}

struct Subscriber {
    inbox: Inbox,
    events: mpsc::Sender<Result<Event>>,
    /// The last request that the receiver took, or the first while it has taken none.
    accepted: SubscribeRequest,
    keeps_leases: bool,
    with_attachments: bool,
    link: Link,
}

type Stream = Streaming<SubscribeResponse>;
type Declared = watch::Receiver<SubscribeRequest>;

impl Subscriber {
    async fn run(mut self, mut declared: Declared) {
        loop {
            let Err(error) = self.follow(&mut declared).await;
            if !error.is_transient() {
                return drop(self.events.send(Err(error)).await);
            }
            if let Link::Down(backoff) = &mut self.link {
                backoff.pause().await;
            } else {
                self.link = Link::Down(Backoff::default());
                self.emit(Event::Disconnected(error)).await;
            }
        }
    }

    async fn follow(&mut self, declared: &mut Declared) -> Result<Infallible> {
        let mut stream = self.open(self.accepted.clone()).await?;
        self.accepted.take_over = false;
        if !matches!(std::mem::replace(&mut self.link, Link::Up), Link::Up) {
            self.emit(Event::Connected).await;
        }
        loop {
            tokio::select! {
                biased;
                response = self.read(&mut stream) => match response?.event {
                    Some(subscribe_response::Event::Envelope(envelope)) => {
                        self.deliver(envelope).await?;
                    }
                    Some(subscribe_response::Event::Heartbeat(beat)) => self.report(beat).await?,
                    None => {}
                },
                Ok(()) = declared.changed() => {
                    let request = declared.borrow_and_update().clone();
                    match self.change(&mut stream, request).await {
                        Err(error) if error.is_transient() => {
                            declared.mark_changed();
                            return Err(error);
                        }
                        // A refusal, as when the checkout now looks like another project, must
                        // not end the work in hand.
                        _ => {}
                    }
                }
            }
        }
    }

    async fn change(&mut self, stream: &mut Stream, mut request: SubscribeRequest) -> Result<()> {
        request.take_over = false;
        if self.keeps_leases {
            *stream = self.open(request.clone()).await?;
        } else {
            // A new stream would bring all the unacked mail again.
            let agent = request.agent.clone().unwrap_or_default();
            let mut registration = self.inbox.registration(agent, request.activity());
            registration.session.clone_from(&request.session);
            self.inbox.client.register_agent(registration).await?;
        }
        self.accepted = request;
        Ok(())
    }

    async fn open(&self, mut request: SubscribeRequest) -> Result<Stream> {
        request.held_ids = self.inbox.held().iter().map(ToString::to_string).collect();
        self.inbox.client.ask(request, |mut rpc, r| async move { rpc.subscribe(r).await }).await
    }

    /// Two missed heartbeats count as a broken stream: a proxy can keep a connection alive and
    /// forward nothing.
    async fn read(&self, stream: &mut Stream) -> Result<SubscribeResponse> {
        let client = &self.inbox.client;
        let read = timeout(limits::HEARTBEAT * 5 / 2, stream.message()).await;
        let read = read.map_err(|_| client.silence(Service::Receiver))?;
        read.and_then(|response| response.ok_or_else(|| Status::unavailable("the stream ended")))
            .map_err(|status| {
                CallError { address: client.config().receiver.clone(), status }.into()
            })
    }

    async fn deliver(&self, envelope: Envelope) -> Result<()> {
        let mut mail = Mail::new(envelope)?;
        if self.inbox.held().contains(&mail.id) {
            return Ok(());
        }
        mail.save(&self.inbox.client, &self.inbox.doc_dir, self.with_attachments).await?;
        if self.keeps_leases {
            self.inbox.held().insert(mail.id);
        }
        self.emit(Event::Mail(Box::new(mail))).await;
        Ok(())
    }

    async fn report(&self, mut heartbeat: Heartbeat) -> Result<()> {
        for lost in std::mem::take(&mut heartbeat.lost_leases) {
            let id = lost.id.parse()?;
            self.inbox.held().remove(&id);
            self.emit(Event::Lost { id, state: lost.state() }).await;
        }
        // Counts that nobody reads must not hold up the stream.
        drop(self.events.try_send(Ok(Event::Heartbeat(heartbeat))));
        Ok(())
    }

    async fn emit(&self, event: Event) {
        drop(self.events.send(Ok(event)).await);
    }
}
