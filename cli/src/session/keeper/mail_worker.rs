//! The keeper's dealings with the hub. They run as a task of their own, one job after another, so
//! that a slow hub holds up no hook.

use std::{future::pending, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};
use xfer_client::{Client, Event, Inbox, Mail};
use xfer_proto::{
    HandoffId, Name,
    v1::{Activity, Agent, ConsumerOptions, Heartbeat, ReceiveRequest, SubscribeRequest},
};

use super::{
    Settings,
    naming::{self, Applicant, HeldName, NameWish},
    words,
};
use crate::{
    hub,
    session::{self, NOT_FOR_ONE_SHOTS, files::Siblings},
};

/// With what may be added, these stay below the 10,000 characters that runtimes show.
const ENVELOPES: u32 = 6;
const TEXT_BYTES: u32 = 6500;
/// From a remote hub a larger document is left for the `read` tool, so that it delays no mail.
const REMOTE_DOCUMENT_BYTES: u32 = 64 << 10;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, because the mail of a keeper that is killed stays hidden for this long.
const LEASE: Duration = Duration::from_secs(30);
/// How often leases are extended, and whatever failed is tried again.
const UPKEEP: Duration = Duration::from_secs(10);

pub(super) enum Job {
    /// Gives up any name, and finds one.
    Claim(NameWish),
    Rename(Name, oneshot::Sender<anyhow::Result<()>>),
    Move(PathBuf),
    Declare(Activity),
    /// Where mail is expected, the checkouts are searched afresh first.
    Fetch {
        is_expected: bool,
    },
    /// Keeps alive the leases that a tool took.
    Keep(Vec<HandoffId>),
    Ack(Vec<HandoffId>),
    Release(Vec<HandoffId>),
    Remind,
    Leave,
    /// Answers once the jobs before it are done.
    Flush(oneshot::Sender<()>),
}

pub(super) enum Report {
    /// With the name that was expected, which may be the same.
    Named {
        name: Name,
        expected: Name,
    },
    Reachable(bool),
    Counts(Heartbeat),
    Fetched(Vec<Mail>),
    Lost(HandoffId),
    Reminder(String),
    Trouble(String),
}

pub(super) struct MailWorker {
    context: Arc<Settings>,
    instance_id: String,
    reports: mpsc::UnboundedSender<Report>,
    own_dir: PathBuf,
    agent: Agent,
    activity: Activity,
    wish: Option<NameWish>,
    hold: Option<HeldName>,
    leased: Vec<HandoffId>,
    owed_acks: Vec<HandoffId>,
}

impl MailWorker {
    pub(super) fn new(
        context: Arc<Settings>,
        instance_id: String,
        own_dir: PathBuf,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        let (agent, wish, hold, leased, owed_acks) = Default::default();
        let activity = Activity::IdleUntilPrompted;
        Self {
            context,
            instance_id,
            reports,
            own_dir,
            agent,
            activity,
            wish,
            hold,
            leased,
            owed_acks,
        }
    }

    pub(super) async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let mut next_upkeep = Instant::now() + UPKEEP;
        loop {
            let needs_upkeep = (self.wish.is_some() && self.hold.is_none())
                || !(self.leased.is_empty() && self.owed_acks.is_empty());
            let done = tokio::select! {
                biased;
                event = next_event(&mut self.hold) => self.on(event).await,
                job = jobs.recv() => match job {
                    Some(job) => self.work(job).await,
                    None => return,
                },
                () = sleep_until(next_upkeep), if needs_upkeep => {
                    next_upkeep = Instant::now() + UPKEEP;
                    self.upkeep().await
                }
            };
            if let Err(error) = done {
                self.report(Report::Trouble(format!("xfer cannot bring in mail: {error:#}")));
            }
        }
    }

    fn report(&self, report: Report) {
        drop(self.reports.send(report));
    }

    async fn on(&mut self, event: xfer_client::Result<Event>) -> anyhow::Result<()> {
        match event {
            Ok(Event::Connected) => {
                self.report(Report::Reachable(true));
                self.send_acks().await?;
            }
            Ok(Event::Disconnected(_)) => self.report(Report::Reachable(false)),
            Ok(Event::Heartbeat(counts)) => self.report(Report::Counts(counts)),
            Ok(Event::Lost { id, .. }) => self.lose(id),
            Ok(_) => {}
            // The name was taken over or removed, or the token was revoked.
            Err(_) => {
                self.hold = None;
                self.claim().await?;
            }
        }
        Ok(())
    }

    async fn work(&mut self, job: Job) -> anyhow::Result<()> {
        match job {
            Job::Claim(wish) => {
                self.leave().await;
                self.wish = Some(wish);
                self.claim().await?;
            }
            Job::Rename(name, done) => drop(done.send(self.rename(name).await)),
            Job::Move(dir) => {
                self.own_dir = dir;
                self.describe().await;
            }
            Job::Declare(activity) => {
                self.activity = activity;
                self.declare();
            }
            Job::Fetch { is_expected } => {
                let fetched = self.fetch(is_expected).await;
                self.report(Report::Fetched(fetched.as_ref().cloned().unwrap_or_default()));
                fetched?;
            }
            Job::Keep(ids) => self.leased.extend(ids),
            Job::Ack(ids) => {
                self.owed_acks.extend(ids);
                self.send_acks().await?;
            }
            Job::Release(ids) => {
                self.leased.retain(|id| !ids.contains(id));
                if let Some(inbox) = self.inbox() {
                    // If this fails, the leases run out.
                    drop(inbox.release(&ids).await);
                }
            }
            Job::Remind => self.remind().await?,
            Job::Leave => self.leave().await,
            Job::Flush(done) => done.send(()).unwrap_or_default(),
        }
        Ok(())
    }

    fn inbox(&self) -> Option<Inbox> {
        self.hold.as_ref().map(|hold| hold.inbox.clone())
    }

    fn client(&self) -> anyhow::Result<Client> {
        Ok(hub::client(&self.context.home)?.without_retries().with_timeout(CALL_TIMEOUT))
    }

    fn applicant(&self) -> anyhow::Result<Applicant<'_>> {
        let (agent, activity) = (Some(self.agent.clone()), self.activity.into());
        Ok(Applicant {
            home: &self.context.home,
            client: self.client()?,
            instance_id: &self.instance_id,
            request: SubscribeRequest { agent, activity, ..SubscribeRequest::default() },
        })
    }

    /// A directory that has gone keeps its last description.
    async fn describe(&mut self) {
        if let (Some(wish), Ok(here)) =
            (self.wish, session::workdir(&self.context.home, &self.own_dir))
        {
            self.agent = here.agent(wish.first, &self.context.search).await;
            self.declare();
        }
    }

    fn declare(&self) {
        if let Some(hold) = &self.hold {
            hold.subscription.declare(self.agent.clone(), self.activity);
        }
    }

    /// Does nothing if a name is held, or none is wanted.
    async fn claim(&mut self) -> anyhow::Result<()> {
        let Some(wish) = self.wish.filter(|_| self.hold.is_none()) else { return Ok(()) };
        self.describe().await;
        match self.applicant()?.claim(wish).await? {
            Some(hold) => self.adopt(hold, wish.former.unwrap_or(wish.first))?,
            None => self.wish = None,
        }
        Ok(())
    }

    fn adopt(&mut self, hold: HeldName, expected: Name) -> anyhow::Result<()> {
        let name = self.hold.insert(hold).inbox.name();
        self.report(Report::Named { name, expected });
        let wish = self.wish.as_mut().context("no name is wanted")?;
        wish.former = Some(name);
        Ok(Siblings::note(&self.context.home, wish.first, name, None)?)
    }

    async fn rename(&mut self, name: Name) -> anyhow::Result<()> {
        self.claim().await?;
        let inbox = self.inbox().context(NOT_FOR_ONE_SHOTS)?;
        let (client, old) = (inbox.client(), inbox.name());
        if name == old {
            return Ok(());
        }
        let has_mail = client.agents(Some(old)).await?.iter().any(|agent| agent.waiting > 0);
        ensure!(
            !has_mail && client.open_tasks(old).await?.is_empty(),
            "{old} has mail or open tasks, which would stay behind; see `xfer tasks`"
        );
        let hold = self.applicant()?.try_name(name, false).await?;
        let hold = hold.with_context(|| format!("{name} belongs to another agent"))?;
        self.leave().await;
        self.adopt(hold, name)
    }

    async fn fetch(&mut self, is_expected: bool) -> anyhow::Result<Vec<Mail>> {
        self.claim().await?;
        let Some(inbox) = self.inbox() else { return Ok(Vec::new()) };
        self.send_acks().await?;
        if is_expected {
            self.describe().await;
        }
        let is_local = inbox.client().config().is_local_hub();
        let request = ReceiveRequest {
            agent: Some(self.agent.clone()),
            keep_entry: true,
            max_envelopes: ENVELOPES,
            max_text_bytes: TEXT_BYTES,
            lease: LEASE.try_into().ok(),
            options: Some(ConsumerOptions {
                notices: true,
                max_document_bytes: if is_local { 0 } else { REMOTE_DOCUMENT_BYTES },
                ..ConsumerOptions::default()
            }),
            ..ReceiveRequest::default()
        };
        let mail = match inbox.poll(request.clone(), Instant::now()).await {
            // The envelopes can still come, and the `read` tool needs no folder.
            Err(error @ xfer_client::Error::Save { .. }) => {
                self.report(Report::Trouble(format!("xfer {error}")));
                let options =
                    request.options.map(|o| ConsumerOptions { max_document_bytes: 1, ..o });
                inbox.poll(ReceiveRequest { options, ..request }, Instant::now()).await?
            }
            mail => mail?,
        };
        self.leased.extend(mail.iter().map(|mail| mail.id));
        Ok(mail)
    }

    async fn send_acks(&mut self) -> anyhow::Result<()> {
        if let Some(inbox) = self.inbox() {
            inbox.ack(&self.owed_acks).await?;
            self.leased.retain(|id| !self.owed_acks.contains(id));
            self.owed_acks.clear();
        }
        Ok(())
    }

    fn lose(&mut self, lost: HandoffId) {
        self.leased.retain(|&id| id != lost);
        self.report(Report::Lost(lost));
    }

    async fn upkeep(&mut self) -> anyhow::Result<()> {
        self.claim().await?;
        self.send_acks().await?;
        if let Some(inbox) = self.inbox().filter(|_| !self.leased.is_empty()) {
            for lost in inbox.extend(&self.leased, LEASE).await? {
                self.lose(lost.id.parse()?);
            }
        }
        Ok(())
    }

    async fn remind(&mut self) -> anyhow::Result<()> {
        let (Some(inbox), Some(wish)) = (self.inbox(), self.wish) else { return Ok(()) };
        let tasks = naming::working_tasks(inbox.client(), inbox.name()).await?;
        if let Some(reminder) = words::reminder(inbox.name(), &tasks) {
            self.report(Report::Reminder(reminder));
            let ids = tasks.into_iter().map(|task| task.id).collect();
            Siblings::note(&self.context.home, wish.first, inbox.name(), Some(ids))?;
        }
        Ok(())
    }

    /// If a call fails, the hub still sees the stream close, and the mail comes again.
    async fn leave(&mut self) {
        drop(self.send_acks().await);
        (self.leased, self.owed_acks) = Default::default();
        if let Some(hold) = self.hold.take() {
            drop(hold.inbox.leave().await);
        }
    }
}

async fn next_event(hold: &mut Option<HeldName>) -> xfer_client::Result<Event> {
    match hold {
        Some(hold) => hold.subscription.next().await,
        None => pending().await,
    }
}
