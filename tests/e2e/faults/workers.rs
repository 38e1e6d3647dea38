//! Pool members and pollers. Each finishes what it takes, whatever breaks meanwhile, so no
//! handoff may ever be taken twice unless it was given back.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use fastrand::Rng;
use tonic::Status;
use xfer_proto::v1::*;
use xfer_tests::{Api, api::*};

use super::{
    clients::{POLLED, POOL, World, name, parse_id, pause_after},
    history::{Event, digest},
};

/// How long a member with nothing new keeps its running job.
const JOB_TIME: Duration = Duration::from_millis(50);

fn is_to_fail(id: &str) -> bool {
    parse_id(id).1.is_multiple_of(20)
}

impl World {
    async fn retry<T, F>(&self, random: &mut Rng, call: impl Fn(Api) -> F) -> T
    where
        F: Future<Output = Result<T, Status>>,
    {
        loop {
            match call(self.route(random).clone()).await {
                Ok(value) => return value,
                Err(status) => pause_after(&status).await,
            }
        }
    }

    async fn take(&self, name: usize, envelopes: Vec<Envelope>, random: &mut Rng) -> Vec<String> {
        let mut ids = Vec::new();
        for Handoff { id, document, attachments, .. } in
            envelopes.into_iter().flat_map(|e| e.handoff)
        {
            let mut file = Vec::new();
            if !attachments.is_empty() {
                let id = &id;
                file = self
                    .retry(random, |api| async move { api.read_attachment(id, "file").await })
                    .await;
            }
            self.history.record(Event::Took {
                name,
                id: parse_id(&id),
                digest: digest(&document, &file),
            });
            ids.push(id);
        }
        ids
    }

    /// A rejection goes through only if the lease has lasted.
    async fn finish(&self, number: usize, instance_id: &str, ids: Vec<String>, random: &mut Rng) {
        let (failed, done): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| is_to_fail(id));
        for (ids, reason, expected) in
            [(failed, "It failed", State::Rejected), (done, "", State::Acked)]
        {
            let (agent, instance_id, done) =
                (name(number), instance_id.to_owned(), reason.is_empty());
            let request =
                &AckRequest { agent, ids, reject_reason: reason.into(), instance_id, done };
            if !request.ids.is_empty() {
                let acked = self
                    .retry(random, |api| async move { api.mailboxes().ack(request.clone()).await });
                assert!(
                    acked.await.get_ref().states().all(|state| state == expected),
                    "{request:?}"
                );
            }
        }
    }

    async fn release(&self, number: usize, instance_id: &str, leave: bool, random: &mut Rng) {
        let (agent, instance_id) = (name(number), instance_id.to_owned());
        let request = &ReleaseLeasesRequest { agent, instance_id, ids: Vec::new(), leave };
        self.retry(
            random,
            |api| async move { api.mailboxes().release_leases(request.clone()).await },
        )
        .await;
    }

    /// Always has a job running, so that each fault meets one. Now and then it leaves, and
    /// another member comes.
    pub(super) async fn work_in_pool(self: Arc<Self>, mut random: Rng) {
        let (mut instance_id, mut running) = (random.u64(..).to_string(), Vec::new());
        loop {
            let request = SubscribeRequest {
                instance_id: instance_id.clone(),
                shared: true,
                held_ids: running.clone(),
                max_unacked: 32,
                ..subscription(&name(POOL))
            };
            let working = async {
                let mut member = self.route(&mut random).subscribe(request).await?;
                while running.is_empty() || random.u8(..) > 0 {
                    let burst = tokio::time::timeout(JOB_TIME, member.burst()).await;
                    let mut taken =
                        self.take(POOL, burst.unwrap_or(Ok(Vec::new()))?, &mut random).await;
                    taken.extend(std::mem::replace(
                        &mut running,
                        taken.last().cloned().into_iter().collect(),
                    ));
                    taken.retain(|id| !running.contains(id));
                    self.finish(POOL, &instance_id, taken, &mut random).await;
                }
                Ok(())
            };
            if let Err(status) = working.await {
                pause_after(&status).await;
                continue;
            }
            for id in running.drain(..) {
                self.history.record(Event::GaveBack { id: parse_id(&id) });
            }
            self.release(POOL, &instance_id, true, &mut random).await;
            instance_id = random.u64(..).to_string();
        }
    }

    /// A member that fails every job, whatever it is.
    pub(super) async fn fail_in_pool(self: Arc<Self>, mut random: Rng) {
        let instance_id = &random.u64(..).to_string();
        loop {
            let request = SubscribeRequest {
                instance_id: instance_id.clone(),
                shared: true,
                max_unacked: 2,
                ..subscription(&name(POOL))
            };
            let failing = async {
                let mut member = self.route(&mut random).subscribe(request).await?;
                loop {
                    for envelope in member.burst().await? {
                        let request = &PutOffRequest {
                            agent: name(POOL),
                            instance_id: instance_id.clone(),
                            id: id_of(&envelope).into(),
                            attempt: envelope.attempt,
                            reason: "Its model is out of reach".into(),
                            failed: true,
                            ..PutOffRequest::default()
                        };
                        let put_off = |api: Api| async move {
                            api.mailboxes().put_off(request.clone()).await
                        };
                        self.retry(&mut random, put_off).await;
                        self.failed_runs.fetch_add(1, Relaxed);
                    }
                }
            };
            let Err::<Infallible, Status>(status) = failing.await;
            pause_after(&status).await;
        }
    }

    pub(super) async fn poll(self: Arc<Self>, mut random: Rng) {
        let mut instance_id = random.u64(..).to_string();
        loop {
            let request = ReceiveRequest {
                instance_id: instance_id.clone(),
                max_envelopes: 32,
                wait: Duration::from_secs(2).try_into().ok(),
                // Long enough never to lapse under its work, and short enough for the run to end if
                // a poll that was cut off gets mail after its release.
                lease: Duration::from_secs(40).try_into().ok(),
                ..poll(&name(POLLED))
            };
            match self.route(&mut random).receive(request).await {
                Ok(envelopes) => {
                    let taken = self.take(POLLED, envelopes, &mut random).await;
                    self.finish(POLLED, &instance_id, taken, &mut random).await;
                }
                Err(status) => {
                    pause_after(&status).await;
                    self.release(POLLED, &instance_id, false, &mut random).await;
                    instance_id = random.u64(..).to_string();
                }
            }
        }
    }

    /// At the end of the run. Returns the number of rejections.
    pub(super) async fn read_notices(&self, api: &Api) -> usize {
        let rejected = api
            .history(ListHandoffsRequest { state: State::Rejected.into(), ..Default::default() })
            .await;
        for status in &rejected {
            assert_eq!(
                status.reject_reason, "It failed",
                "a job failed through no fault of its own"
            );
            self.history
                .record(Event::Rejected { id: parse_id(&status.handoff.as_ref().unwrap().id) });
        }
        let options = Some(ConsumerOptions { notices: true, ..ConsumerOptions::default() });
        loop {
            let notices = api.receive(ReceiveRequest { options, ..poll("ci") }).await.unwrap();
            if notices.is_empty() {
                return rejected.len();
            }
            api.ack("ci", &ids_of(&notices)).await.unwrap();
            for notice in notices.into_iter().flat_map(|envelope| envelope.handoff) {
                self.history.record(Event::Noticed { id: parse_id(&notice.reply_to) });
            }
        }
    }
}
