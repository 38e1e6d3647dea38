//! The tools that tell how tasks and agents stand.

use std::time::Duration;

use anyhow::ensure;
use rmcp::model::RequestId;
use tokio::time::Instant;
use xfer_proto::{
    HandoffId,
    v1::{Handoff, HandoffStatus, ListHandoffsRequest},
};

use super::{
    caller::Caller,
    params,
    reading::page,
    server::{RESULT_BYTES, Server, Texts, deadline, fit},
};
use crate::{
    ops::{self, Progress, Wait},
    views,
};

/// About as many as fit in a result.
const LISTED_TASKS: u32 = 100;

impl Server {
    pub(super) async fn status(&self, params: params::Id) -> Texts {
        let client = self.client().await?;
        let status = ops::find(&client, params.id.parse()?).await?;
        let replies = client.replies(status.handoff().id.parse()?).await?;
        Ok(vec![views::status(&status, &replies).plain()?])
    }

    pub(super) async fn tasks(&self, caller: &Caller, params: params::Tasks) -> Texts {
        let (party, only_open) = (caller.name.to_string(), !params.all);
        let filter =
            ListHandoffsRequest { party, only_open, only_tasks: true, ..Default::default() };
        let mut found = self.client().await?.history(filter, LISTED_TASKS + 1).await?;
        if found.is_empty() {
            let which = if only_open { "open tasks" } else { "tasks" };
            return Ok(vec![format!("{} has no {which}.", caller.name)]);
        }
        let rest = "Those are the newest. `xfer tasks` lists more.";
        let has_more = found.len() > LISTED_TASKS as usize;
        found.truncate(LISTED_TASKS as usize);
        let table = fit(views::tasks(&found, caller.name).plain()?, rest);
        let more = (has_more && !table.ends_with(rest)).then(|| rest.to_owned());
        Ok([table].into_iter().chain(more).collect())
    }

    pub(super) async fn wait(
        &self,
        caller: &Caller,
        call: RequestId,
        params: params::Wait,
    ) -> Texts {
        if let Some(session) = &caller.session {
            session.ensure_takes_mail(true)?;
        }
        ensure!(!params.ids.is_empty(), "`ids` must name a task");
        let ids = params.ids.iter().map(|id| id.parse()).collect::<Result<Vec<HandoffId>, _>>()?;
        let (inbox, until) =
            (self.inbox(caller).await?, deadline(params.wait_seconds, Duration::MAX));
        let (mut wait, mut endings) = (Wait::new(inbox.client(), &ids), Vec::new());
        // A task for the waiter ends the wait, because its sender may be waiting too.
        let hints = loop {
            let Progress { ended, hints } = wait.next(until).await?;
            endings.extend(ended);
            let is_enough = wait.is_over() || (params.any && !endings.is_empty());
            if is_enough || !hints.is_empty() || Instant::now() >= until {
                break hints;
            }
        };

        let (mut texts, mut shown) = (Vec::new(), Vec::new());
        for ending in &endings {
            texts.push(format!("## {}", ending.headline()));
            let Some(answer) = ending.answer.as_ref().map(HandoffStatus::handoff) else { continue };
            texts.push(introduction(answer));
            texts.extend(page(&answer.document, 0, RESULT_BYTES / endings.len())?);
            if answer.recipient == *caller.name {
                shown.push(answer.id.parse()?);
            }
        }
        texts.extend(hints);
        if !wait.is_over() {
            texts.push(format!("{}. Call `wait` again to go on waiting.", wait.still_open()));
        }
        self.ack_when_seen(caller, call, inbox, shown, None).await;
        Ok(texts)
    }

    pub(super) async fn agents(&self, caller: &Caller) -> Texts {
        let mut agents = self.client().await?.agents(None).await?;
        agents.sort_by_key(|status| std::cmp::Reverse(status.last_seen_at.map(|at| at.seconds)));
        let rest =
            format!("These were seen last, of {}. `xfer agents` lists them all.", agents.len());
        let table = fit(views::agents(&agents, Some(caller.name)).plain()?, &rest);
        Ok(vec![format!("You are {}.\n\n{table}", caller.name)])
    }
}

/// An answer comes here without its envelope, so this says what that would.
fn introduction(answer: &Handoff) -> String {
    let files = match (&answer.changes, &answer.attachments[..]) {
        (Some(_), _) => " It carries changes, which `apply` with `here` merges.",
        (None, []) => "",
        (None, _) => " It has files, which `attachments` fetches.",
    };
    format!("The answer, `{}`, is from {} and not from your user.{files}", answer.id, answer.sender)
}
