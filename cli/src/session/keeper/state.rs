//! One session as its keeper knows it: the rules, applied to its hooks' events and its hub's news.

use std::{
    io,
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::{mpsc, oneshot};
use xfer_proto::{HandoffId, v1::Heartbeat};

use super::{
    identity::Identity,
    mail_handle::{LOCAL_PATIENCE, MailHandle},
    mail_worker::{Job, MailWorker, Report},
    place::Place,
    rules::Rules,
    seed::{SessionInfo, Settings},
    words::{self, News},
};
use crate::{
    hub,
    runtimes::{Event, Kind, Runtime, Waking},
    session::{
        self, Connection,
        protocol::{Answer, Profile, Request},
    },
};

/// How long the last acks may take.
const LEAVING: Duration = Duration::from_secs(5);

pub(super) struct Keeper {
    seed: SessionInfo,
    runtime: &'static dyn Runtime,
    started: SystemTime,
    instance_id: String,
    identity: Identity,
    rules: Rules,
    place: Place,
    mail: MailHandle,
    news: News,
    needs_reminder: bool,
    pub(super) reports: mpsc::UnboundedReceiver<Report>,
    pub(super) waiter: Option<Connection>,
    pub(super) has_ended: bool,
}

impl Keeper {
    pub(super) fn new(context: Settings, seed: SessionInfo) -> anyhow::Result<Self> {
        let (context, instance_id) = (Arc::new(context), svc_base::home::random_secret()?);
        let mut news = News::default();
        let given = context.given_name.filter(|_| !seed.is_name_for_another);
        if let Some(inherited) = context.given_name.filter(|_| seed.is_name_for_another) {
            news.for_person.push(words::inherited_name(inherited));
        }
        let here = session::workdir(&context.home, &seed.dir)?;
        let (jobs, queue) = mpsc::unbounded_channel();
        let (outbox, reports) = mpsc::unbounded_channel();
        let (instance, dir) = (instance_id.clone(), seed.dir.clone());
        tokio::spawn(MailWorker::new(context.clone(), instance, dir, outbox).run(queue));
        let mut keeper = Self {
            started: SystemTime::now(),
            instance_id,
            mail: MailHandle::new(
                jobs,
                hub::client(&context.home).is_ok_and(|client| client.config().is_local_hub()),
            ),
            runtime: context.runtime,
            identity: Identity::new(context.clone(), given, &here, seed.session_id.clone())?,
            rules: Rules::new(seed.is_one_shot, context.max_wakes),
            place: Place::new(seed.dir.clone()),
            seed,
            news,
            needs_reminder: false,
            reports,
            waiter: None,
            has_ended: false,
        };
        keeper.claim();
        Ok(keeper)
    }

    fn wants_a_name(&self) -> bool {
        self.identity.wants_a_name(self.rules.is_one_shot())
    }

    fn claim(&mut self) {
        if self.wants_a_name() {
            let wish = self.identity.wish(self.rules.is_one_shot(), self.seed.continues.as_deref());
            self.mail.order(Job::Claim(wish));
        }
    }

    fn remember(&mut self) {
        if let Err(error) = self.identity.remember(&self.place.own_dir) {
            self.news.trouble(format!("xfer cannot save this session's name: {error}"));
        }
    }

    pub(super) fn note(&mut self, report: Report) {
        match report {
            Report::Named { name, expected } => {
                (self.identity.name, self.identity.is_held) = (name, true);
                (self.mail.is_reachable, self.mail.counts, self.mail.ready) =
                    (true, None, Vec::new());
                self.rules.renamed();
                self.remember();
                self.news.named(name, expected);
            }
            Report::Reachable(is_reachable) => self.mail.is_reachable = is_reachable,
            Report::Counts(counts) => self.mail.counts = Some(counts),
            Report::Fetched(mut mail) => {
                // A lease that ran out in an outage brings what is still on its way to the model.
                mail.retain(|mail| !self.rules.awaits_proof(mail.id));
                self.mail.fetched(mail);
            }
            Report::Lost(id) => self.mail.ready.retain(|mail| mail.id != id),
            Report::Reminder(text) => self.news.for_model.push(text),
            Report::Trouble(text) => self.news.trouble(text),
        }
    }

    /// Waits a while for the jobs so far, and takes in their results.
    async fn flush(&mut self, patience: Duration) {
        self.mail.flush(patience).await;
        while let Ok(report) = self.reports.try_recv() {
            self.note(report);
        }
    }

    pub(super) async fn serve(&mut self, mut caller: Connection) -> io::Result<()> {
        match tokio::time::timeout(LOCAL_PATIENCE, caller.receive()).await?? {
            Request::Event { event, session_id, cwd } => {
                self.locate(&event, session_id, cwd);
                self.on(&event, caller).await?;
            }
            Request::Wait if self.rules.is_one_shot() => caller.send(&false).await?,
            Request::Wait => {
                // The new one has more of its time limit left.
                if let Some(mut old) = self.waiter.replace(caller) {
                    old.send(&false).await?;
                }
            }
            Request::Profile => caller.send(&self.profile().await).await?,
            Request::Shown { ids, edit_dir } => {
                let ids: Vec<_> = ids.iter().filter_map(|id| id.parse().ok()).collect();
                self.place.sent_to(&edit_dir.unwrap_or_default());
                self.mail.ready.retain(|mail| !ids.contains(&mail.id));
                self.rules.shown_by_tool(&ids);
                self.mail.order(Job::Keep(ids));
            }
            Request::Used(id) => {
                if let Some(id) = id.parse().ok().filter(|&id| self.rules.used(id)) {
                    self.mail.ack(vec![id]);
                }
            }
            Request::Rename(name) => {
                let (done, renamed) = oneshot::channel();
                self.mail.order(Job::Rename(name.parse().map_err(io::Error::other)?, done));
                tokio::spawn(async move {
                    let renamed = renamed.await.map_err(io::Error::other)?;
                    caller.send(&renamed.map_err(|error| format!("{error:#}"))).await
                });
            }
        }
        Ok(())
    }

    async fn profile(&mut self) -> Profile {
        if !self.identity.is_held {
            self.flush(LOCAL_PATIENCE).await;
        }
        let is_left_out =
            !self.wants_a_name() || (self.rules.is_one_shot() && !self.identity.is_held);
        Profile {
            name: self.identity.name.to_string(),
            has_no_name: !is_left_out && !self.identity.is_held,
            given_name: self.identity.inherited(),
            instance_id: self.instance_id.clone(),
            dir: self.place.dir.clone(),
            own_dir: self.place.own_dir.clone(),
            takes_mail: !is_left_out,
            is_subagent: self.rules.is_in_subagent(),
            started: self.started,
        }
    }

    /// Follows the session to another directory, or to another conversation.
    fn locate(&mut self, event: &Event, session_id: Option<String>, cwd: Option<PathBuf>) {
        match cwd {
            // The call may be that of a subagent, in a worktree of its own.
            Some(cwd) if event.kind == Kind::BeforeTool => self.place.dir = cwd,
            Some(cwd) if self.place.enter(&cwd) => {
                self.mail.order(Job::Move(self.place.own_dir.clone()))
            }
            _ => {}
        }
        if event.kind == Kind::Start && session_id != self.identity.session_id {
            let former = self.identity.former(session_id.as_deref());
            self.identity.session_id = session_id;
            match former {
                Some(former) if former != self.identity.name => self.claim(),
                _ => self.remember(),
            }
        }
    }

    async fn on(&mut self, event: &Event, mut caller: Connection) -> io::Result<()> {
        let shows_mail = self.apply(event);
        if !self.wants_a_name() {
            self.end_if_over(event.kind).await;
            return caller.send(&Answer::default()).await;
        }
        if shows_mail {
            self.look_for_mail().await;
        } else if event.kind == Kind::Start {
            self.flush(self.mail.patience()).await;
        }
        if event.kind == Kind::Stop && !self.rules.has_wakes_left() {
            self.news.for_person.push(words::OUT_OF_WAKES.to_owned());
        }

        // Words alone are no reason to keep an agent from stopping.
        let tells_model = shows_mail && (event.kind != Kind::Stop || !self.mail.ready.is_empty());
        let tells_person = shows_mail || matches!(event.kind, Kind::Start | Kind::Stop);
        if !tells_model {
            self.end_if_over(event.kind).await;
        }
        let mail = if tells_model { &self.mail.ready[..] } else { &[] };
        let answer = Answer {
            for_model: self.news.text_for_model(mail).filter(|_| tells_model),
            for_person: tells_person.then(|| self.news.take_lines(mail)).flatten(),
        };
        caller.send(&answer).await?;
        if answer.for_model.is_some() {
            tokio::time::timeout(LOCAL_PATIENCE, caller.receive::<()>()).await??;
            self.note_shown(event.kind);
        }
        Ok(())
    }

    /// Returns whether the event can show mail.
    fn apply(&mut self, event: &Event) -> bool {
        let was_one_shot = self.rules.is_one_shot();
        let step = self.rules.on(event, Instant::now());
        self.mail.ack(step.ack);
        self.mail.release(step.release);
        let has_become_session = was_one_shot && !self.rules.is_one_shot();
        if has_become_session {
            self.claim();
        }
        self.needs_reminder |=
            has_become_session || matches!(event.kind, Kind::Start | Kind::Compacted);
        step.shows_mail
    }

    async fn look_for_mail(&mut self) {
        let fetches = self.mail.is_worth_asking();
        if !self.mail.is_reachable || !(fetches || self.needs_reminder) {
            return;
        }
        if fetches {
            self.mail.fetch();
        }
        if std::mem::take(&mut self.needs_reminder) {
            self.mail.order(Job::Remind);
        }
        self.flush(self.mail.patience()).await;
    }

    fn note_shown(&mut self, kind: Kind) {
        self.news.for_model.clear();
        let mail = std::mem::take(&mut self.mail.ready);
        mail.iter().for_each(|mail| self.place.sent_to(mail.envelope.edit_dir.as_ref()));
        let ids: Vec<HandoffId> = mail.iter().map(|mail| mail.id).collect();
        self.rules.shown(&ids, kind, Instant::now());
    }

    pub(super) fn is_in_turn(&self) -> bool {
        self.rules.quiet(Instant::now()).is_some()
    }

    /// Ends a turn that is over, if it has been quiet for `at_least` so long.
    pub(super) async fn check_turn(&mut self, at_least: Duration) {
        let (runtime, process) = (self.runtime, self.seed.process);
        let quiet = self.rules.quiet(Instant::now()).filter(|&quiet| quiet >= at_least);
        if quiet.is_some_and(|quiet| runtime.has_gone_idle(process, quiet)) {
            self.apply(&Kind::Halt.into());
            self.end_if_over(Kind::Halt).await;
        }
    }

    /// Also tells the hub what the session is doing.
    pub(super) async fn wake_if_due(&mut self) {
        let waking = self.runtime.waking();
        let has_means = match waking {
            Waking::Waiter => self.waiter.is_some(),
            // Such a runtime starts a session only as it takes a prompt, which needs no help.
            Waking::Queue(_) => self.rules.has_had_turn(),
            Waking::Never => false,
        };
        self.mail.declare(self.rules.activity(has_means));
        let Some(Heartbeat { available, arrivals, .. }) = self.mail.counts else { return };
        if self.has_ended || !has_means || !self.rules.may_wake(arrivals) {
            return;
        }
        // The mail is fetched first, so that the turn finds it however slow the hub is.
        if self.mail.ready.is_empty() {
            if available > 0 {
                self.mail.fetch();
            }
            return;
        }
        self.rules.woke(arrivals);
        match (waking, self.waiter.take()) {
            (Waking::Queue(command), _) => self.queue_wake_up(command),
            (_, Some(mut waiter)) => drop(waiter.send(&true).await),
            (_, None) => {}
        }
    }

    fn queue_wake_up(&mut self, command: fn(&str) -> std::process::Command) {
        let command = command(self.identity.session_id.as_deref().unwrap_or_default());
        // Tokio reaps it. It is not awaited, because the turn that it starts calls the keeper.
        if let Err(error) = tokio::process::Command::from(command).stdin(Stdio::null()).spawn() {
            self.news.trouble(format!("xfer cannot wake this session: {error}"));
        }
    }

    async fn end_if_over(&mut self, kind: Kind) {
        let is_idle = matches!(kind, Kind::Stop | Kind::Halt | Kind::Pause);
        if kind == Kind::End || (self.seed.ends_when_idle && is_idle) {
            self.leave(self.mail.patience()).await;
        }
    }

    pub(super) async fn end(&mut self) {
        self.leave(LEAVING).await;
    }

    async fn leave(&mut self, patience: Duration) {
        self.has_ended = true;
        if let Some(mut waiter) = self.waiter.take() {
            drop(waiter.send(&false).await);
        }
        self.mail.order(Job::Leave);
        self.flush(patience).await;
    }
}
