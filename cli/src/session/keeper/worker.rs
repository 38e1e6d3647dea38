//! The keeper's calls to the hub. They run one job after another, beside the state machine, so
//! that a slow hub holds up no hook.

use std::{convert::Infallible, future::pending, path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use tokio::{sync::mpsc, time::Instant};
use xfer_client::{Event, Inbox, Mail, Subscription};
use xfer_proto::{
    Name,
    v1::{Agent, ConsumerOptions, ReceiveRequest, SessionStatus},
};

use super::{
    Settings,
    mailbox::{Doing, Job, Report},
    naming::{self, Claim, NameRequest},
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

pub(super) struct Worker<'a> {
    settings: &'a Settings,
    instance_id: String,
    own_dir: PathBuf,
    reports: mpsc::UnboundedSender<Report>,
    agent: Agent,
    doing: Doing,
    /// The name that it first asked for, and the inbox of the last one that it got.
    named: Option<(Name, Inbox)>,
    /// Holds that name.
    subscription: Option<Subscription>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        instance_id: String,
        own_dir: PathBuf,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        let (agent, doing, named, subscription) = Default::default();
        Self { settings, instance_id, own_dir, reports, agent, doing, named, subscription }
    }

    pub(super) async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) -> Infallible {
        loop {
            tokio::select! {
                biased;
                event = next_event(&mut self.subscription) => self.pass_on(event),
                Some(job) = jobs.recv() => {
                    if let Err(error) = self.work(job).await {
                        self.report(Report::Trouble(format!("xfer cannot bring in mail: {error:#}")));
                    }
                    self.report(Report::Done);
                }
            }
        }
    }

    fn report(&self, report: Report) {
        drop(self.reports.send(report));
    }

    fn pass_on(&mut self, event: xfer_client::Result<Event>) {
        let report = match event {
            Ok(Event::Connected) => Report::Connected(true),
            Ok(Event::Disconnected(_)) => Report::Connected(false),
            Ok(Event::Heartbeat(counts)) => Report::Counts(counts),
            Ok(Event::Lost { id, .. }) => Report::LeaseLost(id),
            Ok(_) => return,
            Err(_) => {
                self.subscription = None;
                Report::NameLost
            }
        };
        self.report(report);
    }

    async fn work(&mut self, job: Job) -> anyhow::Result<()> {
        match (job, self.named.clone()) {
            (Job::Claim(request), _) => {
                let claimed = self.claim(request).await;
                let name = claimed.as_ref().ok().copied().flatten();
                self.report(Report::Claimed { name, is_taken: matches!(claimed, Ok(None)) });
                name.map(|name| Siblings::note(&self.settings.home, request.first, name, None))
                    .transpose()?;
                claimed?;
            }
            (Job::Rename(name), _) => {
                let renamed = self.rename(name).await.map_err(|error| format!("{error:#}"));
                self.report(Report::Renamed(renamed.map(|()| name)));
            }
            (Job::Move(dir), _) => {
                self.own_dir = dir;
                self.describe().await;
            }
            (Job::Declare(doing), _) => {
                self.doing = doing;
                self.declare();
            }
            (Job::Fetch { is_expected }, _) => {
                let fetched = self.fetch(is_expected).await;
                self.report(Report::Fetched(fetched.as_ref().cloned().unwrap_or_default()));
                fetched?;
            }
            (_, None) => {}
            (Job::Extend(ids), Some((_, inbox))) => {
                for lost in inbox.extend(&ids, LEASE).await? {
                    self.report(Report::LeaseLost(lost.id.parse()?));
                }
            }
            (Job::Ack(ids), Some((_, inbox))) => {
                inbox.ack(&ids).await?;
                self.report(Report::Acked(ids));
            }
            // If either of these fails, the leases run out and the mail comes again.
            (Job::Release(ids), Some((_, inbox))) => drop(inbox.release(&ids).await),
            (Job::Leave, Some((_, inbox))) => {
                drop(inbox.leave().await);
                self.subscription = None;
            }
            (Job::Check(check), Some((_, inbox))) => {
                let tasks = naming::open_tasks(inbox.client(), inbox.name()).await?;
                self.report(Report::Checked(check, tasks));
            }
            (Job::Remind, Some((first, inbox))) => {
                let tasks = naming::open_tasks(inbox.client(), inbox.name()).await?;
                if let Some(reminder) = words::reminder(inbox.name(), &tasks) {
                    self.report(Report::Reminder(reminder));
                    let ids = tasks.owed.into_iter().map(|task| task.id).collect();
                    Siblings::note(&self.settings.home, first, inbox.name(), Some(ids))?;
                }
            }
        }
        Ok(())
    }

    /// A directory that has gone keeps its last description.
    async fn describe(&mut self) {
        if let Ok(workdir) = session::workdir(&self.settings.home, &self.own_dir) {
            self.agent = workdir.agent(&self.settings.search).await;
            self.declare();
        }
    }

    fn declare(&self) {
        if let Some(held) = &self.subscription {
            held.declare(self.agent.clone(), self.doing.activity);
            held.declare_session(self.session());
        }
    }

    fn session(&self) -> SessionStatus {
        let (runtime, Doing { stall, detail, .. }) = (self.settings.runtime.name(), &self.doing);
        SessionStatus { runtime: runtime.into(), stall: (*stall).into(), detail: detail.clone() }
    }

    fn new_claim(&self) -> anyhow::Result<Claim<'_>> {
        let home = &self.settings.home;
        let client = hub::client(home)?.without_retries().with_timeout(CALL_TIMEOUT);
        let (instance_id, agent, activity) = (&self.instance_id, &self.agent, self.doing.activity);
        Ok(Claim { home, client, instance_id, agent, activity, session: self.session() })
    }

    async fn claim(&mut self, request: NameRequest) -> anyhow::Result<Option<Name>> {
        self.describe().await;
        let Some((inbox, held)) = self.new_claim()?.first_free(request).await? else {
            return Ok(None);
        };
        (self.named, self.subscription) = (Some((request.first, inbox.clone())), Some(held));
        Ok(Some(inbox.name()))
    }

    async fn rename(&mut self, name: Name) -> anyhow::Result<()> {
        let held = self.named.clone().filter(|_| self.subscription.is_some());
        let (first, old_inbox) = held.context(NOT_FOR_ONE_SHOTS)?;
        let (client, old) = (old_inbox.client(), old_inbox.name());
        if name == old {
            return Ok(());
        }
        let has_mail = client.agents(Some(old)).await?.iter().any(|agent| agent.waiting > 0);
        ensure!(
            !has_mail && client.open_tasks(old).await?.is_empty(),
            "{old} has mail or open tasks, which would stay behind; see `xfer tasks`"
        );
        let taken = self.new_claim()?.try_name(name, false).await?;
        let (inbox, held) = taken.with_context(|| format!("{name} belongs to another agent"))?;
        Siblings::note(&self.settings.home, first, name, None)?;
        drop(old_inbox.leave().await);
        (self.named, self.subscription) = (Some((first, inbox)), Some(held));
        Ok(())
    }

    async fn fetch(&mut self, is_expected: bool) -> anyhow::Result<Vec<Mail>> {
        let held = self.named.clone().filter(|_| self.subscription.is_some());
        let Some((_, inbox)) = held else { return Ok(Vec::new()) };
        if is_expected {
            self.describe().await;
        }
        let poll = |max_document_bytes| {
            let options =
                ConsumerOptions { notices: true, max_document_bytes, ..Default::default() };
            let request = ReceiveRequest {
                agent: Some(self.agent.clone()),
                keep_entry: true,
                max_envelopes: ENVELOPES,
                max_text_bytes: TEXT_BYTES,
                lease: LEASE.try_into().ok(),
                options: Some(options),
                ..ReceiveRequest::default()
            };
            inbox.poll(request, Instant::now())
        };
        let is_local = inbox.client().config().is_local_hub();
        match poll(if is_local { 0 } else { REMOTE_DOCUMENT_BYTES }).await {
            // The envelopes can still come, and the `read` tool needs no folder.
            Err(error @ xfer_client::Error::Save { .. }) => {
                self.report(Report::Trouble(format!("xfer {error}")));
                Ok(poll(1).await?)
            }
            mail => Ok(mail?),
        }
    }
}

async fn next_event(subscription: &mut Option<Subscription>) -> xfer_client::Result<Event> {
    match subscription {
        Some(subscription) => subscription.next().await,
        None => pending().await,
    }
}
