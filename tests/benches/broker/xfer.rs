//! The job on xfer as shipped: two processes on loopback, tokens, and stamps from a real checkout.

use std::{path::Path, sync::Arc};

use tokio::task::JoinSet;
use xfer_proto::v1::{
    Handoff, State, SubscribeRequest, TransferRequest, Workspace, handoff::Origin,
};
use xfer_tests::{Repo, Stack, Store, api, scratch};

use crate::load::{Job, Load, Sample};

pub(crate) struct Xfer {
    pub(crate) stack: Stack,
    pub(crate) repo: Repo,
}

impl Xfer {
    /// On SQLite, unless `store` is given. `flags` go to receiver-svc.
    pub(crate) async fn start(store: Option<String>, flags: &[&str]) -> Self {
        Self::start_from(Path::new(""), store, flags).await
    }

    /// The same, with the services in the folder `programs`.
    pub(crate) async fn start_from(programs: &Path, store: Option<String>, flags: &[&str]) -> Self {
        let dir = scratch();
        let sqlite = Store::Sqlite.create(dir.path()).await;
        let stack =
            Stack::launch_from(programs, dir, store.unwrap_or(sqlite), flags, Some("127.0.0.1:0"));
        Self { repo: stack.repo("app"), stack }
    }

    /// sender-svc fills in everything but `cwd`.
    pub(crate) fn task(&self) -> Handoff {
        let workspace = Workspace { cwd: self.repo.path().into(), ..Workspace::default() };
        Handoff {
            sender: "lead".into(),
            origin: Some(Origin::Agent(workspace)),
            ..Handoff::default()
        }
    }

    pub(crate) async fn run(&self, job: Job) -> Sample {
        let (load, mut workers) = (Load::new(job), JoinSet::new());
        let names: Vec<String> =
            (0..job.recipients).map(|number| format!("worker-{number}")).collect();
        for name in names.clone() {
            let (api, load) = (self.stack.api(), Arc::clone(&load));
            let request = SubscribeRequest {
                doc_dir: "/home/worker/docs".into(),
                max_unacked: job.in_flight as u32,
                take_over: true,
                ..api::subscription(&name)
            };
            let mut subscriber = api.subscribe(request).await.unwrap();
            let mut acks = api.open_acks().await.unwrap();
            workers.spawn(async move {
                loop {
                    let handoffs =
                        subscriber.burst().await.unwrap().into_iter().flat_map(|e| e.handoff);
                    let (numbers, ids): (Vec<_>, Vec<_>) = handoffs
                        .map(|handoff| (load.number_of(handoff.document.as_bytes()), handoff.id))
                        .unzip();
                    let states = if job.ack_calls {
                        api.ack(&name, &ids).await
                    } else {
                        acks.exchange(&name, &ids).await
                    };
                    assert!(states.unwrap().iter().all(|&state| state == State::Acked));
                    load.step(numbers);
                }
            });
        }

        let api::Transfer { requests, mut answers } = self.stack.api().open().await.unwrap();
        let (sending, confirming, task) = (Arc::clone(&load), Arc::clone(&load), self.task());
        workers.spawn(async move {
            while let Some(numbers) = sending.next().await {
                for number in numbers {
                    let handoff = Handoff {
                        id: if job.random_ids {
                            uuid::Uuid::new_v4().to_string()
                        } else {
                            String::new()
                        },
                        recipient: names[number % names.len()].clone(),
                        document: job.document(number),
                        ..task.clone()
                    };
                    requests.send(TransferRequest { handoff: Some(handoff) }).unwrap();
                }
            }
        });
        workers.spawn(async move {
            for number in 0..job.handoffs {
                api::outcome(answers.message().await.unwrap().unwrap()).unwrap();
                confirming.step([number]);
            }
        });
        load.sample(workers, || self.stack.peak_mib()).await
    }
}
