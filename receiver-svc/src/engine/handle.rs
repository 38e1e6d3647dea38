//! The engine as its callers see it: one async method for each use of the rules.

use std::{
    sync::{Arc, atomic::Ordering, mpsc},
    time::Duration,
};

use prometheus_client::registry::Registry;
use svc_base::Probe;
use tokio::sync::oneshot;
use xfer_proto::{
    HandoffId, Name,
    v1::{LostLease, PutOffResponse, Receipt, Refusal, State},
};

use super::call::{Message, Rule, SendOrder, Shared};
use crate::{
    mailbox::{
        Actor, Consent, Ending, Error, Incoming, InstanceId, Needs, Record, Registration,
        ReplicaId, Session, Setback, StoreError, WorkingSet,
    },
    metrics::Metrics,
    store::Reader,
};

#[derive(Clone)]
pub(crate) struct EngineHandle {
    pub(super) inbox: mpsc::Sender<Message>,
    pub(super) reader: Arc<Reader>,
    pub(super) replica: ReplicaId,
    pub(super) shared: Arc<Shared>,
}

impl EngineHandle {
    pub(crate) fn reader(&self) -> &Arc<Reader> {
        &self.reader
    }

    pub(crate) fn counters(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// An engine that has stopped drops the message, and a call in it then fails.
    pub(super) fn send(&self, message: Message) {
        drop(self.inbox.send(message));
    }

    /// Queues `rule` at once. It commits even if the returned future is dropped.
    pub(super) fn call<T, F>(
        &self,
        needs: Needs,
        rule: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut WorkingSet<'_>) -> Result<T, Error> + Send + 'static,
    {
        self.call_in_order(needs, None, rule)
    }

    fn call_in_order<T, F>(
        &self,
        needs: Needs,
        order: Option<SendOrder>,
        rule: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(&mut WorkingSet<'_>) -> Result<T, Error> + Send + 'static,
    {
        let (caller, answer) = oneshot::channel();
        self.send(Message::Call(Box::new(Rule { needs, rule, order, outcome: None, caller })));
        async { answer.await.unwrap_or_else(|_| Err(StoreError::closed().into())) }
    }

    /// Another replica has changed `name`.
    pub(super) fn changed_elsewhere(&self, name: Name) {
        self.shared.watchers.notify([name]);
        self.send(Message::Dirty(name));
    }

    /// Gives one outcome for each handoff. `memory` is held until they have left memory.
    pub(crate) fn accept<M: Send + 'static>(
        &self,
        order: &SendOrder,
        burst: Vec<Incoming>,
        memory: M,
    ) -> impl Future<Output = Result<Vec<Result<Receipt, Refusal>>, Error>> + use<M> {
        let mut needs = Needs::default();
        burst.iter().for_each(|incoming| incoming.declare(&mut needs));
        self.call_in_order(needs, Some(order.clone()), move |set| {
            let _held = &memory;
            burst.iter().map(|incoming| Error::split_refusal(set.accept(incoming))).collect()
        })
    }

    /// A place in `ids` is empty for text that is no id.
    pub(crate) async fn ack(
        &self,
        name: Name,
        ids: Vec<Option<HandoffId>>,
        ending: Ending,
        actor: Actor,
    ) -> Result<Vec<State>, Error> {
        let mut needs =
            Needs { ids: ids.iter().flatten().copied().collect(), ..Needs::mailbox(name) };
        if !matches!(ending, Ending::Ack) {
            // The senders are told. Locking them with the rest keeps replicas from deadlocking.
            let records = self.reader.records(needs.ids.clone()).await?;
            needs.names.extend(records.iter().map(|record| record.sender));
        }
        let acked = self.call(needs, move |set| {
            let mut ack = |id| set.ack(name, id, &ending, actor);
            Ok(ids.iter().map(|id| id.map_or(State::Unspecified, &mut ack)).collect())
        });
        acked.await
    }

    pub(crate) async fn extend_leases(
        &self,
        name: Name,
        instance: InstanceId,
        ids: Vec<HandoffId>,
        length: Duration,
    ) -> Result<Vec<LostLease>, Error> {
        let needs = Needs { ids: ids.clone(), ..Needs::mailbox(name) };
        self.call(needs, move |set| Ok(set.extend_leases(name, instance, &ids, length))).await
    }

    /// Takes effect even if the returned future is dropped.
    pub(crate) fn release_leases(
        &self,
        name: Name,
        instance: InstanceId,
        ids: Vec<HandoffId>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let needs = Needs { ids: ids.clone(), ..Needs::mailbox(name) };
        self.call(needs, move |set| {
            set.release_leases(name, instance, &ids);
            Ok(())
        })
    }

    pub(crate) async fn put_off(
        &self,
        name: Name,
        setback: Setback,
    ) -> Result<PutOffResponse, Error> {
        let mut needs = Needs { ids: vec![setback.id], ..Needs::mailbox(name) };
        // The job may fail, and then its sender is told.
        let records = self.reader.records(needs.ids.clone()).await?;
        needs.names.extend(records.iter().map(|record| record.sender));
        self.call(needs, move |set| Ok(set.put_off(name, &setback))).await
    }

    pub(crate) async fn leave(&self, name: Name, instance: InstanceId) -> Result<(), Error> {
        self.call(Needs::mailbox(name), move |set| Ok(set.leave(name, instance)?)).await
    }

    pub(crate) async fn register(&self, given: Registration) -> Result<(), Error> {
        self.call(Needs::mailbox_and_agent(given.name), move |set| set.register(&given)).await
    }

    pub(crate) async fn remove(&self, name: Name, force: bool) -> Result<(), Error> {
        self.call(Needs::mailbox(name), move |set| set.remove(name, force)).await
    }

    pub(crate) async fn set_progress(&self, task: &Record, progress: String) -> Result<(), Error> {
        let (id, mailbox) = (task.id, Needs::mailbox(task.recipient));
        self.call(Needs { ids: vec![id], ..mailbox }, move |set| set.set_progress(id, &progress))
            .await
    }

    /// Returns how many handoffs that let through or held. The consent commits first, so each
    /// handoff that another replica takes meanwhile either meets it or is screened again here.
    pub(crate) async fn set_consent(
        &self,
        person: Name,
        consent: Consent,
        is_given: bool,
    ) -> Result<u32, Error> {
        const MAILBOXES_AT_ONCE: usize = 64;
        self.call(Needs::default(), move |set| set.set_consent(person, &consent, is_given)).await?;
        let mut moved = 0;
        for names in self.reader.sessions_of(person).await?.chunks(MAILBOXES_AT_ONCE) {
            let (needs, names) =
                (Needs { names: names.to_vec(), ..Needs::default() }, names.to_vec());
            let screening = self.call(needs, move |set| {
                names.iter().try_fold(0, |moved, &name| Ok(moved + set.screen_again(name)?))
            });
            moved += screening.await?;
        }
        Ok(moved)
    }

    pub(crate) async fn accepted_people(&self, session: Session) -> Result<Vec<Name>, Error> {
        self.call(Needs::default(), move |set| Ok(set.consents(&session)?.people.clone())).await
    }

    pub(crate) async fn cancel(
        &self,
        record: &Record,
        even_if_working: bool,
    ) -> Result<bool, Error> {
        let &Record { id, sender, recipient, reply_to, .. } = record;
        let needs = Needs {
            names: vec![sender, recipient],
            ids: reply_to.into_iter().chain([id]).collect(),
            replies_to: reply_to.into_iter().collect(),
            ..Needs::default()
        };
        self.call(needs, move |set| set.cancel(id, even_if_working)).await
    }
}

#[tonic::async_trait]
impl Probe for EngineHandle {
    fn is_ready(&self) -> bool {
        self.shared.is_healthy.load(Ordering::Relaxed)
    }

    async fn metrics(&self) -> &Registry {
        let metrics = self.counters();
        if let Ok(backlog) = self.reader.backlog().await {
            metrics.backlog.set(backlog.handoffs);
            metrics.oldest_age.set(backlog.oldest.as_secs().cast_signed());
        }
        &metrics.registry
    }
}
