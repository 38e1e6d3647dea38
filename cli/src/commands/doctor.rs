//! `xfer doctor`: takes a handoff over every hop, and names the first one that fails. Then it
//! checks each runtime's set-up.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use tokio::time::Instant;
use xfer_client::{Client, Code, Inbox};
use xfer_proto::{
    HandoffId, Name, stamp,
    v1::{Agent, Handoff, Kind, ReceiveRequest, State, handoff::Origin},
};

use super::Context;
use crate::{
    hub::{Caller, Log},
    ops::setup,
    runtimes::{self, SetupRecord},
    views::{
        output, people,
        table::{BAD, Cell, GOOD, Table},
    },
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A probe that a failed run leaves behind goes away by itself.
const PROBE_TTL: Duration = Duration::from_secs(60);
const PROBE: &str = "A check by `xfer doctor`. Nothing needs doing.\n";

struct Doctor<'a> {
    context: &'a Context,
    client: Client,
    report: Table,
}

pub(super) async fn run(context: &Context) -> anyhow::Result<()> {
    let mut doctor =
        Doctor { context, client: context.client()?.without_retries(), report: Table::default() };
    let outcome = doctor.examine().await;
    let outcome = match outcome {
        Ok(()) => doctor.note_held_mail().await,
        failed => failed,
    };
    let runtimes = doctor.examine_runtimes().await;
    for (whose, log) in
        [("hub's", Log::of_hub(&context.home)), ("keepers'", Log::of_keepers(&context.home))]
    {
        if log.path().exists() && !context.json {
            doctor
                .report
                .row(["-".into(), format!("the {whose} log is {}", log.path().display()).into()]);
        }
    }
    doctor.report.print()?;
    outcome.and(runtimes)
}

/// Whether `handoff`, which may lack its document, was sent by this command.
pub(super) fn is_probe(handoff: &Handoff) -> bool {
    handoff.sender == handoff.recipient && handoff.summary == PROBE.trim_end()
}

/// The same round trip through `client`, without the report.
pub(super) async fn check(context: &Context, client: &Client) -> anyhow::Result<()> {
    Doctor { context, client: client.without_retries(), report: Table::default() }.examine().await
}

impl Doctor<'_> {
    async fn examine(&mut self) -> anyhow::Result<()> {
        let client = self.client.clone();
        let (sender, receiver) = (&client.config().sender, &client.config().receiver);
        let reach = async { Ok(client.agents("doctor".parse().ok()).await?) };
        self.hop(&format!("this client to receiver-svc at {receiver}"), reach).await?;
        let reach = async { Ok(client.ping_sender().await?) };
        self.hop(&format!("this client to sender-svc at {sender}"), reach).await?;
        let own_name = self.context.actor().await?.name;
        let name =
            self.hop("the token's right to a mailbox", open_mailbox(&client, own_name)).await?;

        let outcome = self.round_trip(&client, name).await;
        if name != own_name {
            drop(tokio::time::timeout(TIMEOUT, client.remove(name, true)).await);
        }
        outcome
    }

    /// The second probe answers the first, so that it can be received without touching other mail.
    async fn round_trip(&mut self, client: &Client, name: Name) -> anyhow::Result<()> {
        let probe = Handoff {
            sender: name.to_string(),
            recipient: name.to_string(),
            document: PROBE.to_owned(),
            origin: Some(Origin::Agent(self.context.workdir()?.workspace())),
            kind: Kind::Notification.into(),
            ttl: PROBE_TTL.try_into().ok(),
            ..Handoff::default()
        };
        let send = async |reply_to| {
            anyhow::Ok(client.send(Handoff { reply_to, ..probe.clone() }).await?.id)
        };
        let sending = async {
            let first = send(String::new()).await?;
            Ok([first, send(first.to_string()).await?])
        };
        let ids = self.hop("sender-svc to receiver-svc and its store", sending).await?;

        let inbox = Inbox::new(client, name, self.context.home.documents())?;
        let receiving = async {
            let request = ReceiveRequest { reply_to: ids[0].to_string(), ..Default::default() };
            let mail = inbox.poll(request, Instant::now()).await?.pop();
            let mail = mail.context("the probe did not come back")?;
            std::fs::remove_file(&mail.envelope.doc_path)?;
            let document = &mail.handoff().document;
            ensure!(
                stamp::begins(document) && stamp::strip(document) == PROBE,
                "the probe did not come back whole"
            );
            ensure!(inbox.ack(&ids).await? == [State::Acked; 2], "the probe was not acked");
            Ok(())
        };
        self.hop("delivery and ack", receiving).await
    }

    /// Some runtimes cannot tell of it while they are idle, so it may look like lost mail.
    async fn note_held_mail(&mut self) -> anyhow::Result<()> {
        if !self.context.json && Caller::current().is_person() {
            for line in people::held_for(&self.client.agents(None).await?) {
                self.report.row(["-".into(), line.into()]);
            }
        }
        Ok(())
    }

    /// A runtime that was never set up is no fault.
    async fn examine_runtimes(&mut self) -> anyhow::Result<()> {
        let (record, mut outcome) = (SetupRecord::load(&self.context.home)?, Ok(()));
        for runtime in runtimes::ALL.iter().copied() {
            let name = runtime.name();
            if record.runtimes.contains_key(name) {
                let checked = setup::check(&self.context.home, runtime).await;
                outcome = outcome.and(self.note(&format!("{name} is set up"), checked));
            } else if setup::is_installed(runtime) && !self.context.json {
                let advice = format!("{name} is not set up; `xfer setup {name}` joins it");
                self.report.row(["-".into(), advice.into()]);
            }
        }
        outcome
    }

    async fn hop<T>(
        &mut self,
        hop: &str,
        check: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let outcome = tokio::time::timeout(TIMEOUT, check).await;
        let outcome = outcome.unwrap_or_else(|_| {
            anyhow::bail!("no answer within {} s; see that service's log", TIMEOUT.as_secs())
        });
        self.note(hop, outcome).with_context(|| hop.to_owned())
    }

    fn note<T>(&mut self, hop: &str, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        if self.context.json {
            output::line(&serde_json::json!({ "hop": hop, "ok": outcome.is_ok() }).to_string())?;
        } else {
            let verdict = if outcome.is_ok() {
                Cell::styled(GOOD, "ok")
            } else {
                Cell::styled(BAD, "FAILED")
            };
            self.report.row([verdict, hop.into()]);
        }
        outcome
    }
}

/// A throw-away name if the token covers one, else the client's own.
async fn open_mailbox(client: &Client, own_name: Name) -> anyhow::Result<Name> {
    let unique = HandoffId::generate();
    let scratch = format!("{own_name:.48}.doctor-{}", &unique[unique.len() - 6..]);
    let register =
        |name: &str| client.register(Agent { name: name.to_owned(), ..Agent::default() }, false);
    match register(&scratch).await {
        Err(error) if error.code() == Some(Code::PermissionDenied) => {
            register(&own_name).await.context("choose a name with --as")?;
            Ok(own_name)
        }
        registered => Ok(registered.map(|()| scratch)?.parse()?),
    }
}
