//! `--wait`: follows a handoff that was just sent.

use std::time::Duration;

use anyhow::bail;
use svc_base::retry::Backoff;
use tokio::time::Instant;
use xfer_client::Client;
use xfer_proto::{
    HandoffId, Name, stamp,
    v1::{Agent, ReceiveRequest, State, Workspace},
};

use crate::{context::Context, exit::NothingCame, output};

/// How often a wait for a reply checks that the task has not failed.
const STATE_INTERVAL: Duration = Duration::from_secs(1);
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum For {
    Acked,
    Reply,
}

pub(super) fn deadline(wait: Option<Duration>) -> Instant {
    Instant::now() + wait.map_or(FOR_EVER, |wait| wait.min(FOR_EVER))
}

pub(super) struct Waiter<'a> {
    pub(super) context: &'a Context,
    pub(super) client: &'a Client,
    pub(super) id: HandoffId,
    pub(super) deadline: Instant,
}

impl Waiter<'_> {
    pub(super) async fn for_ack(&self) -> anyhow::Result<()> {
        let mut backoff = Backoff::between(Duration::from_millis(2), Duration::from_millis(250));
        while !self.is_acked().await? {
            self.check_time("ack")?;
            backoff.pause().await;
        }
        if !self.context.json {
            output::line("It was acked.")?;
        }
        Ok(())
    }

    /// Asks only for answers to this handoff, so other mail stays where it is.
    pub(super) async fn for_reply(
        &self,
        name: Name,
        workspace: Option<Workspace>,
    ) -> anyhow::Result<()> {
        let inbox = self.context.inbox(name, None)?.through(self.client);
        let request = ReceiveRequest {
            agent: Some(Agent { name: name.to_string(), workspace, ..Agent::default() }),
            reply_to: self.id.to_string(),
            ..ReceiveRequest::default()
        };
        let mut backoff = Backoff::default();
        let mail = loop {
            let until = self.deadline.min(Instant::now() + STATE_INTERVAL);
            match inbox.poll(request.clone(), until).await.map(|mut found| found.pop()) {
                Ok(Some(mail)) => break mail,
                Ok(None) => drop(self.is_acked().await?),
                Err(error) if error.is_transient() && Instant::now() < self.deadline => {
                    backoff.pause().await
                }
                Err(error) => return Err(error.into()),
            }
            self.check_time("reply")?;
        };
        if self.context.json {
            output::json(&mail.envelope)?;
        } else {
            output::document(stamp::strip(&mail.handoff().document))?;
        }
        inbox.ack(&[mail.id]).await?;
        Ok(())
    }

    /// Fails if the handoff has ended in any other way. Rides out a restart.
    async fn is_acked(&self) -> anyhow::Result<bool> {
        let status = match self.client.status(self.id).await {
            Err(error) if error.is_transient() && Instant::now() < self.deadline => {
                return Ok(false);
            }
            status => status?,
        };
        match status.state() {
            State::Rejected => bail!("{} was rejected: {}", self.id, status.reject_reason),
            State::Expired => bail!("{} expired", self.id),
            State::Cancelled => bail!("{} was cancelled", self.id),
            state => Ok(state == State::Acked),
        }
    }

    fn check_time(&self, what: &str) -> Result<(), NothingCame> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        Err(NothingCame(format!("no {what} came in time; follow it with `xfer show {}`", self.id)))
    }
}
