//! Senders and subscribers that behave as the manual says, and write down all that they see.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use svc_base::retry;
use tokio::sync::Notify;
use tonic::{Code, Status};
use xfer_proto::v1::*;
use xfer_tests::{Api, api::*};

use super::history::{Event, History, Id, digest};

/// These many names have a lone subscriber. After them come the pool's and the pollers'.
pub(super) const NAMES: usize = 6;
pub(super) const POOL: usize = NAMES;
pub(super) const POLLED: usize = NAMES + 1;
const IN_FLIGHT: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct World {
    pub(super) history: History,
    /// One for each way to the services.
    pub(super) routes: Vec<Api>,
    pub(super) receipts: AtomicUsize,
    pub(super) uploads: AtomicUsize,
    /// Those of the member that always fails.
    pub(super) failed_runs: AtomicUsize,
    pub(super) keep_sending: AtomicBool,
    /// Makes a new runtime take the name over.
    pub(super) take_over: [Notify; NAMES],
}

pub(super) fn name(number: usize) -> String {
    format!("agent-{number}")
}

fn nanos(time: Option<prost_types::Timestamp>) -> i128 {
    time.map_or(0, |time| i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos))
}

pub(super) fn parse_id(id: &str) -> Id {
    let (sender, number) = id.split_once('-').unwrap();
    (sender.parse().unwrap(), number.parse().unwrap())
}

pub(super) async fn pause_after(status: &Status) {
    assert!(retry::is_transient(status), "{status:?}");
    tokio::time::sleep(RETRY_PAUSE).await;
}

impl World {
    pub(super) fn route(&self, random: &mut fastrand::Rng) -> &Api {
        &self.routes[random.usize(..self.routes.len())]
    }

    /// Ends once it is told to stop and has a receipt for everything.
    pub(super) async fn send(self: Arc<Self>, sender: usize, mut random: fastrand::Rng) {
        let (mut unanswered, mut numbers) = (VecDeque::<Handoff>::new(), 0..);
        loop {
            let api = self.route(&mut random);
            let streaming = async {
                let mut transfer = api.open().await?;
                unanswered.iter().for_each(|handoff| transfer.push(handoff.clone()));
                loop {
                    while unanswered.len() < IN_FLIGHT && self.keep_sending.load(Relaxed) {
                        let (id, to) = ((sender, numbers.next().unwrap()), random.usize(..=POLLED));
                        let handoff = self.compose(id, to, &[], &mut random);
                        transfer.push(handoff.clone());
                        unanswered.push_back(handoff);
                    }
                    let Some(first) = unanswered.front() else { return Ok(()) };
                    let answer = transfer.answer().await?;
                    assert_eq!(answer.id, first.id);
                    let (id, accepted_at) =
                        (parse_id(&first.id), nanos(outcome(answer).unwrap().accepted_at));
                    self.history.record(Event::Receipt { id, accepted_at });
                    // Now and then the receipt counts as lost, and the handoff goes again.
                    match unanswered.pop_front().filter(|_| random.u8(..50) == 0) {
                        Some(again) => transfer.push(unanswered.push_back_mut(again).clone()),
                        None => drop(self.receipts.fetch_add(1, Relaxed)),
                    }
                }
            };
            match streaming.await {
                Ok(()) => return,
                Err(status) => pause_after(&status).await,
            }
        }
    }

    /// As [`Self::send`], one handoff at a time and each with an attachment.
    pub(super) async fn upload(self: Arc<Self>, sender: usize, mut random: fastrand::Rng) {
        for id in
            (0..).map(|number| (sender, number)).take_while(|_| self.keep_sending.load(Relaxed))
        {
            let mut file = vec![
                0;
                if random.u8(..8) == 0 {
                    random.usize(..2 << 20)
                } else {
                    random.usize(1..9000)
                }
            ];
            random.fill(&mut file);
            let handoff = self.compose(id, POLLED, &file, &mut random);
            let receipt = loop {
                match self.route(&mut random).upload(handoff.clone(), &file).await {
                    Ok(outcome) => break outcome.unwrap(),
                    Err(status) => pause_after(&status).await,
                }
            };
            self.history.record(Event::Receipt { id, accepted_at: nanos(receipt.accepted_at) });
            self.uploads.fetch_add(1, Relaxed);
        }
    }

    fn compose(&self, id: Id, to: usize, file: &[u8], random: &mut fastrand::Rng) -> Handoff {
        let words = if random.u8(..) == 0 { 10_000 } else { random.usize(1..200) };
        let document = format!("é {}\n", random.u64(..)).repeat(words);
        self.history.record(Event::Sent {
            id,
            to,
            digest: digest(&format!("{STAMP}{document}"), file),
        });
        Handoff {
            document,
            attachments: (!file.is_empty()).then(|| attachment("file", file)).into_iter().collect(),
            ..task_from(workspace("app"), &format!("{}-{}", id.0, id.1), &name(to))
        }
    }

    /// Starts a runtime for the name, and another each time that it is to be taken over.
    pub(super) async fn keep_subscribed(self: Arc<Self>, name: usize, mut random: fastrand::Rng) {
        let mut runtimes = tokio::task::JoinSet::new();
        loop {
            if runtimes.is_empty() {
                runtimes.spawn(Arc::clone(&self).subscribe(name, random.fork()));
            }
            tokio::select! {
                () = self.take_over[name].notified() => drop(runtimes.spawn(Arc::clone(&self).subscribe(name, random.fork()))),
                Some(ended) = runtimes.join_next() => ended.unwrap(),
            }
        }
    }

    /// Ends when another runtime has the name.
    async fn subscribe(self: Arc<Self>, number: usize, mut random: fastrand::Rng) {
        let name = name(number);
        let mut request = SubscribeRequest {
            instance_id: random.u64(..).to_string(),
            take_over: true,
            max_unacked: random.u32(8..256),
            ..subscription(&name)
        };
        loop {
            let call = self.history.record(Event::Called { name: number });
            let streaming = async {
                let mut subscriber = self.route(&mut random).subscribe(request.clone()).await?;
                request.take_over = false;
                let mut acks = self.route(&mut random).open_acks().await?;
                loop {
                    let burst = subscriber.burst().await?;
                    for envelope in &burst {
                        let digest = digest(&envelope.handoff.as_ref().unwrap().document, &[]);
                        let (id, accepted_at) =
                            (parse_id(id_of(envelope)), nanos(envelope.accepted_at));
                        self.history.record(Event::Delivered { call, id, digest, accepted_at });
                    }
                    // Now and then it dies with envelopes unacked.
                    if random.u8(..) == 0 {
                        return Err::<(), _>(Status::unavailable("the runtime lost its place"));
                    }
                    let ids = ids_of(&burst);
                    let states = if random.bool() {
                        acks.exchange(&name, &ids).await?
                    } else {
                        self.route(&mut random).ack(&name, &ids).await?
                    };
                    assert_eq!(states, vec![State::Acked; ids.len()]);
                    for id in ids {
                        self.history.record(Event::Acked { id: parse_id(id) });
                    }
                }
            };
            match streaming.await {
                Err(status) if !matches!(status.code(), Code::Aborted | Code::AlreadyExists) => {
                    pause_after(&status).await
                }
                _ => return,
            }
        }
    }
}
