//! Finds a name for a session that no other holds, and takes it.

use anyhow::bail;
use svc_base::Home;
use xfer_client::{Client, Code, Event, Inbox, Subscription};
use xfer_proto::{
    Name,
    v1::{ConsumerOptions, Handoff, Outcome, SubscribeRequest},
};

use crate::session::files::Siblings;

const LAST_SUFFIX: u32 = 99;
/// Leaves room for a suffix in a name's 64 bytes.
const STEM_BYTES: usize = 61;

/// The names that a session would like.
#[derive(Clone, Copy)]
pub(super) struct NameWish {
    /// The name that it was given, or its checkout's.
    pub(super) first: Name,
    pub(super) is_given: bool,
    /// The name that it had before.
    pub(super) former: Option<Name>,
    /// A one-shot takes `first` or nothing.
    pub(super) takes_another: bool,
}

/// A name, held for as long as this lives.
pub(super) struct HeldName {
    pub(super) inbox: Inbox,
    pub(super) subscription: Subscription,
}

/// All that is needed to ask for a name.
pub(super) struct Applicant<'a> {
    pub(super) home: &'a Home,
    pub(super) client: Client,
    pub(super) instance_id: &'a str,
    pub(super) request: SubscribeRequest,
}

impl Applicant<'_> {
    /// None for a one-shot whose name is taken.
    pub(super) async fn claim(&self, wish: NameWish) -> anyhow::Result<Option<HeldName>> {
        if !wish.takes_another {
            return self.try_name(wish.first, false).await;
        }
        let preferred = match wish.former {
            Some(former) => Some(former),
            None => self.name_with_work_left(wish.first).await?,
        };
        for name in preferred.into_iter().chain(variants(wish.first)) {
            // Its own mail follows it when its folder is renamed. A given name's may be another's.
            let is_own = wish.former == Some(name) || (!wish.is_given && name != wish.first);
            if let Some(hold) = self.try_name(name, is_own).await? {
                return Ok(Some(hold));
            }
        }
        bail!("{} is taken, with every suffix up to {LAST_SUFFIX}", wish.first)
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
            let mut agent = self.request.agent.clone().unwrap_or_default();
            agent.name = name.to_string();
            self.client.register(agent, true).await?;
            held = self.subscribe(&inbox).await;
        }
        match held {
            Ok(subscription) => Ok(Some(HeldName { inbox, subscription })),
            Err(e) if matches!(e.code(), Some(Code::AlreadyExists | Code::FailedPrecondition)) => {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn subscribe(&self, inbox: &Inbox) -> xfer_client::Result<Subscription> {
        let options = Some(ConsumerOptions { notices: true, ..ConsumerOptions::default() });
        let request = SubscribeRequest { watch_only: true, options, ..self.request.clone() };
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
            let is_news = |task: &Handoff| !reminded.contains(&task.id);
            if agent.waiting > 0 || working_tasks(&self.client, name).await?.iter().any(is_news) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

/// The tasks that `name` has taken and not answered, newest first.
pub(super) async fn working_tasks(client: &Client, name: Name) -> anyhow::Result<Vec<Handoff>> {
    let open = client.open_tasks(name).await?.into_iter();
    let working = open.filter(|status| status.outcome() == Outcome::Working);
    Ok(working.filter_map(|status| status.handoff).filter(|task| task.recipient == *name).collect())
}

/// `app`, `app-2`, `app-3` and so on.
fn variants(first: Name) -> impl Iterator<Item = Name> {
    let suffixed = (2..=LAST_SUFFIX).filter_map(move |suffix| {
        format!("{}-{suffix}", &first[..first.len().min(STEM_BYTES)]).parse().ok()
    });
    [first].into_iter().chain(suffixed)
}
