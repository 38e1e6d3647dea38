//! Finds a name for a session that no other holds, and takes it.

use anyhow::bail;
use futures_util::{StreamExt, stream};
use svc_base::Home;
use xfer_client::{Client, Code, Event, Inbox, Subscription};
use xfer_proto::{
    Name,
    v1::{Activity, Agent, ConsumerOptions, Handoff, SessionStatus, SubscribeRequest},
};

use super::stalls::OpenTasks;
use crate::session::files::{self, Siblings};

const LAST_SUFFIX: u32 = 99;
/// Leaves room for a suffix in a name's 64 bytes.
const STEM_BYTES: usize = 61;
/// Hides the round trips to a distant hub.
const LOOKUPS_AT_ONCE: usize = 8;

/// The names that a session would like.
#[derive(Clone, Copy, Debug)]
pub(super) struct NameRequest {
    /// The name that it was given, or its checkout's.
    pub(super) first: Name,
    pub(super) is_given: bool,
    /// The name that it has, or had before.
    pub(super) former: Option<Name>,
    /// A one-shot takes `first` or nothing.
    pub(super) takes_another: bool,
}

impl NameRequest {
    pub(super) fn hoped_for(&self) -> Name {
        self.former.unwrap_or(self.first)
    }
}

/// A name's inbox, and the subscription that holds the name for as long as it lives.
type HeldName = (Inbox, Subscription);

/// All that is needed to ask for a name.
pub(super) struct Claim<'a> {
    pub(super) home: &'a Home,
    pub(super) client: Client,
    pub(super) instance_id: &'a str,
    pub(super) agent: &'a Agent,
    pub(super) activity: Activity,
    pub(super) session: SessionStatus,
}

impl Claim<'_> {
    /// None for a one-shot whose name is taken.
    pub(super) async fn first_free(
        &self,
        request: NameRequest,
    ) -> anyhow::Result<Option<HeldName>> {
        let NameRequest { first, is_given, former, takes_another } = request;
        if !takes_another {
            return self.try_name(first, false).await;
        }
        // The hub takes a second to refuse a name, in case its holder is just leaving. That is
        // worth it only for the session's own.
        if let Some(former) = former
            && let Some(held) = self.try_name(former, true).await?
        {
            return Ok(Some(held));
        }
        let _turn = files::take_turn(self.home, first).await?;
        let preferred =
            if former.is_none() { self.name_with_work_left(first).await? } else { None };
        let look_up = async |name| (name, self.client.agents(Some(name)).await);
        let names = stream::iter(preferred.into_iter().chain(variants(first)));
        let mut found = names.map(look_up).buffered(LOOKUPS_AT_ONCE);
        while let Some((name, agents)) = found.next().await {
            // Its own mail follows it when its folder is renamed. A given name's may be another's.
            if !agents?.iter().any(|agent| agent.online)
                && let Some(held) = self.try_name(name, !is_given && name != first).await?
            {
                return Ok(Some(held));
            }
        }
        bail!("{first} is taken, with every suffix up to {LAST_SUFFIX}")
    }

    /// None if another holds it, or if it has mail for another project and is not `is_own`.
    pub(super) async fn try_name(
        &self,
        name: Name,
        is_own: bool,
    ) -> anyhow::Result<Option<HeldName>> {
        let inbox = Inbox::new(&self.client, name, self.home.documents())?;
        let inbox = inbox.with_instance(self.instance_id);
        let mut held = self.subscribe(&inbox).await;
        if is_own && held.as_ref().is_err_and(|e| e.code() == Some(Code::FailedPrecondition)) {
            self.client
                .register(Agent { name: name.to_string(), ..self.agent.clone() }, true)
                .await?;
            held = self.subscribe(&inbox).await;
        }
        match held {
            Ok(subscription) => Ok(Some((inbox, subscription))),
            Err(e) if matches!(e.code(), Some(Code::AlreadyExists | Code::FailedPrecondition)) => {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn subscribe(&self, inbox: &Inbox) -> xfer_client::Result<Subscription> {
        let options = Some(ConsumerOptions { notices: true, ..ConsumerOptions::default() });
        let (agent, activity) = (Some(self.agent.clone()), self.activity.into());
        let session = Some(self.session.clone());
        let request = SubscribeRequest {
            watch_only: true,
            options,
            agent,
            activity,
            session,
            ..Default::default()
        };
        let mut subscription = inbox.subscribe(request);
        match subscription.next().await? {
            Event::Disconnected(error) => Err(error),
            _ => Ok(subscription),
        }
    }

    /// The name of an ended session that has mail, or open tasks that no session was told of.
    async fn name_with_work_left(&self, first: Name) -> anyhow::Result<Option<Name>> {
        let mut siblings = Siblings::load(self.home, first).0;
        let of_first = siblings.remove(&*first).unwrap_or_default();
        if siblings.is_empty() {
            return Ok(None);
        }
        for (name, reminded) in [(first.to_string(), of_first)].into_iter().chain(siblings) {
            let name = name.parse()?;
            let Some(agent) = self.client.agents(Some(name)).await?.pop() else { continue };
            if agent.online {
                continue;
            }
            let is_new = |task: &Handoff| !reminded.contains(&task.id);
            if agent.waiting > 0 || open_tasks(&self.client, name).await?.owed.iter().any(is_new) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

pub(super) async fn open_tasks(client: &Client, name: Name) -> anyhow::Result<OpenTasks> {
    Ok(OpenTasks::of(&name, client.open_tasks(name).await?))
}

/// `app`, `app-2`, `app-3` and so on.
fn variants(first: Name) -> impl Iterator<Item = Name> {
    let suffixed = (2..=LAST_SUFFIX).filter_map(move |suffix| {
        format!("{}-{suffix}", &first[..first.len().min(STEM_BYTES)]).parse().ok()
    });
    [first].into_iter().chain(suffixed)
}
