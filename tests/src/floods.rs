//! What one token can do to use a hub up, and the work of another person that must go on meanwhile.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;
use xfer_proto::v1::{Handoff, Kind, ListHandoffsRequest};

use crate::{Api, api::*, until};

/// The label and the name of the token that floods.
pub const FLOODER: &str = "hog";
/// Those of the other person.
pub const BYSTANDER: &str = "alice";
/// What that person does.
pub const STEPS: [&str; 4] = ["send", "send --attach", "show", "reply"];

/// A flood that is under way. Dropping it ends it.
#[derive(Default)]
pub struct Flood {
    tasks: JoinSet<()>,
    answered: Arc<AtomicUsize>,
    streams: Vec<Transfer>,
}

fn to_itself() -> Handoff {
    Handoff { sender: FLOODER.into(), ..task("", FLOODER) }
}

impl Flood {
    pub const LOOK_UPS: usize = 1000;

    /// Takes all 32 turns for uploads and sends no bytes. As many more uploads wait for a turn.
    pub async fn idle_uploads(api: &Api) -> Self {
        api.register(FLOODER).await;
        let flood = Self::of(64, api, |api, answered| async move {
            let handoff = Handoff { attachments: vec![attachment("file", b"text")], ..to_itself() };
            if let Ok(Begun::Ready(_upload)) = api.begin_upload(handoff).await {
                answered.fetch_add(1, Relaxed);
                std::future::pending().await
            }
        });
        flood.after(32).await
    }

    /// Keeps [`Self::LOOK_UPS`] calls open, each for the longest page of its 20,000 open tasks.
    pub async fn look_ups(api: &Api) -> Self {
        api.register(FLOODER).await;
        api.send_all((0..20_000).map(|_| to_itself())).await;
        let flood = Self::of(Self::LOOK_UPS, api, |api, answered| async move {
            let request = ListHandoffsRequest {
                party: FLOODER.into(),
                only_open: true,
                page_size: 1000,
                ..Default::default()
            };
            loop {
                api.mailboxes().list_handoffs(request.clone()).await.unwrap();
                answered.fetch_add(1, Relaxed);
            }
        });
        flood.after(20).await
    }

    /// Tries to open `count` `Transfer` streams, and sends nothing on them.
    pub async fn idle_streams(api: &Api, count: usize) -> Self {
        let opened = stream::iter(0..count).map(|_| api.open()).buffer_unordered(256);
        let opened = opened.filter_map(async |opened| opened.inspect_err(assert_busy).ok());
        let streams: Vec<_> = opened.collect().await;
        Self { answered: Arc::new(streams.len().into()), streams, ..Self::default() }
    }

    /// Mails itself documents of 1 MiB and acks them, past `mib` in all and on from there.
    pub async fn finished_mail(api: &Api, mib: usize) -> Self {
        api.register(FLOODER).await;
        let flood = Self::of(2, api, |api, answered| async move {
            loop {
                let (id, document) = (uuid::Uuid::new_v4().to_string(), "x".repeat(1 << 20));
                let kind = Kind::Notification.into();
                if api.send(Handoff { id: id.clone(), document, kind, ..to_itself() }).await.is_ok()
                {
                    api.ack(FLOODER, &[id]).await.unwrap();
                }
                answered.fetch_add(1, Relaxed);
            }
        });
        flood.after(mib).await
    }

    /// How many of its calls the hub has answered or let in.
    pub fn answered(&self) -> usize {
        self.answered.load(Relaxed)
    }

    /// Checks that no part of it has failed, which would have made the load lighter.
    pub fn end(mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.unwrap();
        }
        drop(self.streams);
    }

    fn of<F>(count: usize, api: &Api, caller: impl Fn(Api, Arc<AtomicUsize>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut flood = Self::default();
        for _ in 0..count {
            flood.tasks.spawn(caller(api.clone(), Arc::clone(&flood.answered)));
        }
        flood
    }

    async fn after(self, answers: usize) -> Self {
        until("the flood is under way", async || self.answered() >= answers).await;
        self
    }
}

/// A person who has a task open, and uses the `xfer` command.
pub struct Bystander<F> {
    xfer: F,
    file: String,
}

impl<F: Fn() -> Command> Bystander<F> {
    /// `xfer` makes the command, with the token of `api`. A file to attach is written in `dir`.
    pub async fn new(api: &Api, dir: &Path, xfer: F) -> Self {
        api.register(BYSTANDER).await;
        api.send(Handoff { sender: BYSTANDER.into(), ..task("open", BYSTANDER) }).await.unwrap();
        api.ack(BYSTANDER, &["open"]).await.unwrap();
        let file = dir.join("attached");
        fs::write(&file, noise(4096)).unwrap();
        Self { xfer, file: file.to_str().unwrap().to_owned() }
    }

    /// Does the [`STEPS`]. Gives the time that each took, or what went wrong.
    pub async fn work(&self) -> Vec<Result<Duration, String>> {
        let id = format!("task-{}", fastrand::u32(..));
        let mut outcomes = Vec::new();
        for (args, expected) in [
            (&["send", BYSTANDER, "-m", "Text", "--id", &id][..], ""),
            (&["send", BYSTANDER, "-m", "Text", "--attach", &self.file], ""),
            (&["show", "open", "--doc"], "# Task open"),
            (&["reply", &id, "-m", "Done"], ""),
        ] {
            let mut command = (self.xfer)();
            command.args(args).env("XFER_NAME", BYSTANDER);
            // On another thread, so that the flood goes on.
            let timed = move || (Instant::now(), command.output().unwrap(), Instant::now());
            let (started, output, ended) = tokio::task::spawn_blocking(timed).await.unwrap();
            let is_right = output.status.success()
                && String::from_utf8_lossy(&output.stdout).contains(expected);
            outcomes.push(if is_right { Ok(ended - started) } else { Err(format!("{output:?}")) });
        }
        outcomes
    }
}
