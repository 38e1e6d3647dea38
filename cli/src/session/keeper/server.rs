//! The keeper's process: its socket, its clock, its log and its files, around the state machine.

use std::{
    collections::VecDeque,
    fs,
    future::pending,
    io::{self, Write},
    os::{fd::AsFd, unix::net},
    path::PathBuf,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant, SystemTime},
};

use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep_until, timeout},
};
use xfer_proto::Name;

use super::{
    SessionInfo, Settings,
    mailbox::Job,
    naming::NameRequest,
    place::Place,
    rules::Rules,
    state::{Config, Effect, Identity, Input, Keeper},
    words,
    worker::Worker,
};
use crate::{
    hub::{self, Log},
    runtimes::{self, Event, Kind, Turn, Waking},
    session::{
        self, Connection,
        files::{self, SavedSession},
        names,
        protocol::{Profile, Request},
    },
    views::output,
};

/// How often a turn is checked for a change that fired no event.
const TURN_CHECK: Duration = Duration::from_secs(1);
/// How long after a failure its runtime may write down the limit that caused it.
const LIMIT_CHECK: Duration = Duration::from_secs(5);
/// A later end than this is taken for a misreading.
const LONGEST_LIMIT: Duration = Duration::from_secs(32 * 24 * 60 * 60);
/// Connections are read in turn, so one that is stuck must not keep the others out.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

struct Server<'a> {
    settings: &'a Settings,
    session: SessionInfo,
    keeper: Keeper<Connection>,
    jobs: mpsc::UnboundedSender<Job>,
    wake_ups: JoinSet<io::Result<ExitStatus>>,
    place: Place,
    /// The name that it was given, unless that was meant for another session.
    given: Option<Name>,
    /// The last name that it held.
    name: Option<Name>,
    transcript: Option<PathBuf>,
    alert: PathBuf,
    instance_id: String,
    started: SystemTime,
}

/// Keeps the session that [`super::start`] described.
pub(crate) async fn run(settings: Settings, session: &str) -> anyhow::Result<()> {
    // The terminal's signals, and those for the hook's process group, are not meant for it.
    rustix::process::setsid()?;
    let listener = net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let socket = listener.local_addr()?.as_pathname().map(PathBuf::from).unwrap_or_default();
    let listener = UnixListener::from_std(listener)?;
    files::forget_old_sessions(&settings.home);

    let ((jobs, orders), (outbox, mut reports)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let mut server =
        Server::new(&settings, serde_json::from_str(session)?, jobs, files::alert(&socket))?;
    let worker =
        Worker::new(&settings, server.instance_id.clone(), server.session.dir.clone(), outbox);
    let mut working = pin!(worker.run(orders));
    let mut runtime_exit = pin!(runtimes::exit_of(server.session.process));
    let (mut terminate, mut turn_check) = (signal(SignalKind::terminate())?, interval(TURN_CHECK));
    turn_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut has_exited, mut is_terminated) = (false, false);
    server.log(&format!(
        "keeps a {} session in {}",
        settings.runtime.name(),
        server.session.dir.display()
    ));
    server.feed(Input::Tick).await;

    while !server.keeper.has_ended(Instant::now()) {
        let (deadline, is_watching) = (server.keeper.next_deadline(), server.is_watching());
        let input = tokio::select! {
            biased;
            never = &mut working => match never {},
            () = &mut runtime_exit, if !has_exited => {
                has_exited = true;
                Some(Input::Quit)
            }
            _ = terminate.recv() => {
                is_terminated = true;
                Some(Input::Quit)
            }
            Some(report) = reports.recv() => Some(Input::Hub(report)),
            () = hang_up(&mut server.keeper.waiter) => Some(Input::WaiterLeft),
            Some(queued) = server.wake_ups.join_next() => match queued? {
                Ok(status) if status.success() => Some(Input::WakeQueued),
                Ok(status) => Some(Input::WakeFailed(status.to_string())),
                Err(error) => Some(Input::WakeFailed(error.to_string())),
            },
            accepted = listener.accept() => server.read(Connection::new(accepted?.0)).await,
            () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => Some(Input::Tick),
            _ = turn_check.tick(), if is_watching => server.check_limit().or_else(|| server.check_turn()),
        };
        server.feed(input.unwrap_or(Input::Tick)).await;
    }
    server.feed(Input::Tick).await;
    server.log("ends");
    // A socket that stays tells the tools of a live session that they have no name.
    if has_exited || !is_terminated {
        fs::remove_file(socket)?;
    }
    if has_exited {
        drop(fs::remove_file(&server.alert));
    }
    Ok(())
}

/// Returns once `waiter` has hung up, and never if there is none.
async fn hang_up(waiter: &mut Option<Connection>) {
    match waiter {
        Some(waiter) => drop(waiter.receive::<()>().await),
        None => pending().await,
    }
}

impl<'a> Server<'a> {
    fn new(
        settings: &'a Settings,
        session: SessionInfo,
        jobs: mpsc::UnboundedSender<Job>,
        alert: PathBuf,
    ) -> anyhow::Result<Self> {
        let home = &settings.home;
        let given = settings.given_name.filter(|_| !session.is_name_for_another);
        let of_checkout = || names::of_checkout(home, &session::workdir(home, &session.dir)?);
        let mut conversations = session.session_id.iter().chain(&session.continues);
        let former = conversations.find_map(|id| SavedSession::load(home, id)?.name_under(given));
        let config = Config {
            names: NameRequest {
                first: given.map_or_else(of_checkout, Ok)?,
                is_given: given.is_some(),
                former: former
                    .filter(|&name| !session.is_one_shot && names::is_covered(home, name)),
                takes_another: true,
            },
            is_in_handler: given.and_then(names::handled_by).is_some(),
            waking: settings.runtime.waking(),
            is_hub_local: hub::client(home).is_ok_and(|client| client.config().is_local_hub()),
            ends_when_idle: session.ends_when_idle,
        };
        let rules = Rules::new(session.is_one_shot, settings.max_wakes);
        let mut keeper = Keeper::new(config, rules, Instant::now());
        if let Waking::Queue(_) = settings.runtime.waking() {
            keeper.is_waking_broken = which::which(settings.runtime.name()).is_err();
        }
        let inherited = settings.given_name.filter(|_| session.is_name_for_another);
        keeper.notes.for_person.extend(inherited.map(words::inherited_name));
        Ok(Self {
            settings,
            keeper,
            jobs,
            wake_ups: JoinSet::new(),
            place: Place::new(session.dir.clone()),
            session,
            given,
            name: None,
            transcript: None,
            alert,
            instance_id: svc_base::home::random_secret()?,
            started: SystemTime::now(),
        })
    }

    fn log(&self, text: &str) {
        let (time, id) = (humantime::format_rfc3339_seconds(SystemTime::now()), std::process::id());
        let line = format!("{time} keeper {id} {}\n", output::escape(text, |_| false));
        // There is nowhere else to say that this failed.
        drop(
            Log::of_keepers(&self.settings.home)
                .open()
                .and_then(|mut log| log.write_all(line.as_bytes())),
        );
    }

    async fn read(&mut self, mut from: Connection) -> Option<Input<Connection>> {
        let request = match timeout(READ_TIMEOUT, from.receive()).await.ok()? {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.log(&format!("cannot read a request: {error}"));
                return None;
            }
            request => request.ok()?,
        };
        Some(match request {
            Request::Event { event, session_id, cwd, transcript } => {
                // These may come from a subagent, with its own transcript and directory.
                if !matches!(event.kind, Kind::AsksUser | Kind::GoesOn) {
                    self.transcript = transcript;
                    self.follow(event.kind, session_id, cwd).await;
                }
                self.event(Some(from), event)
            }
            Request::Wait => Input::Waiter(from),
            Request::Profile => Input::Identify(from),
            Request::Shown { ids, edit_dir } => {
                self.place.sent_to(&edit_dir.unwrap_or_default());
                Input::ToolShowed(ids.iter().filter_map(|id| id.parse().ok()).collect())
            }
            Request::Used(id) => Input::Used(id.parse().ok()?),
            Request::Rename(name) => Input::Rename(from, name.parse().ok()?),
        })
    }

    fn event(&self, hook: Option<Connection>, event: Event) -> Input<Connection> {
        let mut unseen: Vec<_> = self.keeper.rules.unproven().filter(|_| event.is_proof).collect();
        if !unseen.is_empty() {
            unseen = self.settings.runtime.unseen(self.transcript.as_deref(), unseen);
        }
        for id in &unseen {
            self.log(&format!("leaves {id} unacked, because it did not reach the model"));
        }
        Input::Event { hook, event, unseen }
    }

    /// Follows the session to another directory, or to another conversation.
    async fn follow(&mut self, kind: Kind, session_id: Option<String>, cwd: Option<PathBuf>) {
        match cwd {
            // The call may be that of a subagent, in a worktree of its own.
            Some(cwd) if kind == Kind::BeforeTool => self.place.dir = cwd,
            Some(cwd) if self.place.enter(&cwd) => {
                self.feed(Input::Moved(self.place.own_dir.clone())).await
            }
            _ => {}
        }
        if kind == Kind::Start && session_id != self.session.session_id {
            let saved =
                session_id.as_ref().and_then(|id| SavedSession::load(&self.settings.home, id));
            self.session.session_id = session_id;
            match saved.and_then(|saved| saved.name_under(self.given)) {
                Some(former) => self.feed(Input::Resumed(former)).await,
                None => self.save(),
            }
        }
    }

    fn is_watching(&self) -> bool {
        let (Keeper { rules, stalls, .. }, now) = (&self.keeper, Instant::now());
        let has_just_failed = stalls.failed_for(now).is_some_and(|time| time < LIMIT_CHECK);
        rules.is_in_turn() || stalls.blocked_for(now).is_some() || has_just_failed
    }

    fn check_turn(&self) -> Option<Input<Connection>> {
        let now = Instant::now();
        let blocked_for = self.keeper.stalls.blocked_for(now);
        let turn = Turn {
            process: self.session.process,
            session_id: self.session.session_id.as_deref(),
            transcript: self.transcript.as_deref(),
            quiet: blocked_for.or(self.keeper.rules.quiet(now)).filter(|&it| it >= TURN_CHECK)?,
            blocked_for,
        };
        Some(self.event(None, self.settings.runtime.unreported(&turn)?))
    }

    fn check_limit(&self) -> Option<Input<Connection>> {
        self.keeper.stalls.failed_for(Instant::now())?;
        let end = self.settings.runtime.end_of_limit(self.transcript.as_ref()?)?;
        let left = end.duration_since(SystemTime::now()).ok().filter(|&it| it < LONGEST_LIMIT)?;
        let time = humantime::format_rfc3339_seconds(end).to_string();
        Some(Input::LimitEnds(Instant::now() + left, time))
    }

    /// Runs one step of the state machine, and those that its effects lead to. A connection that
    /// has hung up needs no answer.
    async fn feed(&mut self, input: Input<Connection>) {
        let mut effects = VecDeque::from(self.keeper.step(input, Instant::now()));
        while let Some(effect) = effects.pop_front() {
            match effect {
                Effect::Answer(mut hook, answer) if answer.for_model.is_some() => {
                    let is_printed = hook.ask::<()>(&answer, READ_TIMEOUT).await.is_ok();
                    effects.extend(self.keeper.step(Input::Printed(is_printed), Instant::now()));
                }
                Effect::Answer(mut hook, answer) => drop(hook.send(&answer).await),
                Effect::EndWait(mut waiter, wakes) => drop(waiter.send(&wakes).await),
                Effect::Identify(mut asker, it) => drop(asker.send(&self.profile(&it)).await),
                Effect::Renamed(mut asker, renamed) => drop(asker.send(&renamed).await),
                Effect::QueueWakeUp => self.queue_wake_up(),
                Effect::Alert => self.alert(),
                Effect::Order(job) => drop(self.jobs.send(job)),
                Effect::Named(name) => {
                    self.log(&format!("holds the name {name}"));
                    self.name = Some(name);
                    self.save();
                }
                Effect::SentTo(dir) => self.place.sent_to(&dir),
                Effect::Log(text) => self.log(&text),
            }
        }
    }

    /// The hook has made the file, if the runtime watches it. If not, the next event shows the line.
    fn alert(&self) {
        drop(fs::File::options().append(true).open(&self.alert).and_then(|mut it| it.write(b".")));
    }

    /// It is not awaited here, because the turn that it starts calls the keeper.
    fn queue_wake_up(&mut self) {
        if let Waking::Queue(command) = self.settings.runtime.waking() {
            let id = self.session.session_id.clone().unwrap_or_default();
            self.wake_ups.spawn_blocking(move || command(&id).stdin(Stdio::null()).status());
        }
    }

    fn profile(&self, identity: &Identity) -> Profile {
        Profile {
            name: identity.name.to_string(),
            has_no_name: identity.has_no_name,
            given_name: self.settings.given_name.map(|name| name.to_string()),
            instance_id: self.instance_id.clone(),
            dir: self.place.dir.clone(),
            own_dir: self.place.own_dir.clone(),
            takes_mail: identity.takes_mail,
            is_subagent: identity.is_subagent,
            started: self.started,
        }
    }

    /// Remembers the name for a resume.
    fn save(&mut self) {
        let (Some(id), Some(name)) = (&self.session.session_id, self.name) else { return };
        let given_name = self.settings.given_name.map(|name| name.to_string());
        let saved =
            SavedSession { name: name.to_string(), given_name, dir: self.place.own_dir.clone() };
        if let Err(error) = saved.save(&self.settings.home, id) {
            self.keeper.notes.trouble(&format!("xfer cannot save this session's name: {error}"));
        }
    }
}
