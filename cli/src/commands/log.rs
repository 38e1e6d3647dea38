//! `xfer log` and `xfer tasks`: the commands that list handoffs.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use xfer_client::Client;
use xfer_proto::{
    HandoffId, Name,
    v1::{HandoffStatus, ListHandoffsRequest, State},
};

use super::{Context, doctor};
use crate::{
    ops::lookup,
    views::{self, output, table::Table},
};

/// Those of a delivery, and then those of a task.
const STATES: [&str; 13] = [
    "queued",
    "delivered",
    "acked",
    "rejected",
    "expired",
    "cancelled",
    "held",
    "waiting",
    "running",
    "working",
    "stalled",
    "done",
    "failed",
];
const DEFAULT_COUNT: usize = 20;
const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);
/// How many of the newest handoffs `--follow` watches for changes.
const WATCHED: usize = 200;

#[derive(clap::Args)]
pub(super) struct TasksArgs {
    /// Also those that have ended
    #[arg(long)]
    all: bool,
    /// How many to list, at most
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 1000)]
    limit: u32,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only those sent by NAME
    #[arg(long, value_name = "NAME")]
    from: Option<Name>,
    /// Only those sent to NAME
    #[arg(long, value_name = "NAME")]
    to: Option<Name>,
    /// Only the replies to ID
    #[arg(long, value_name = "ID")]
    reply_to: Option<HandoffId>,
    /// Only the tasks in this state, or all whose delivery is in it
    #[arg(long, value_parser = STATES)]
    state: Option<String>,
    /// Only those sent since then: an age such as 2h, or a UTC date or time such as 2027-01-31T09:00:00
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<SystemTime>,
    /// How many to list [default: 20, or all of --since]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// List oldest first, and go on with each new handoff and each change
    #[arg(short, long)]
    follow: bool,
}

fn parse_since(text: &str) -> Result<SystemTime, &'static str> {
    if let Ok(age) = humantime::parse_duration(text) {
        return Ok(SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH));
    }
    humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")))
        .map_err(|_| "give an age such as 2h, or a UTC date or time such as 2027-01-31T09:00:00")
}

pub(super) async fn tasks(context: &Context, args: TasksArgs) -> anyhow::Result<()> {
    let actor = context.actor().await?;
    let (statuses, has_more) = lookup::tasks(&actor, args.all, args.limit).await?;
    if has_more {
        output::remark(&format!("these are the newest {}; -n lists more", args.limit));
    }
    if context.json {
        statuses.iter().try_for_each(output::json)
    } else if statuses.is_empty() {
        Ok(output::line(&views::no_tasks(actor.name, args.all))?)
    } else {
        Ok(views::tasks(&statuses, actor.name).print()?)
    }
}

pub(super) async fn log(context: &Context, mut args: Args) -> anyhow::Result<()> {
    args.reply_to = context.optional_id(args.reply_to).await?;
    let client = context.client()?;
    let mut seen = Seen::new();
    if args.follow {
        // Before the list, so that nothing falls between the two.
        seen = snapshot(&args.watched(&client, None).await?);
    }
    let limit = args.limit.unwrap_or(if args.since.is_some() { usize::MAX } else { DEFAULT_COUNT });
    let mut statuses = args.list(&client, args.state.as_deref(), |count, _| count < limit).await?;
    if !args.follow {
        return print(context, &statuses, views::history(&statuses));
    }
    statuses.reverse();
    print(context, &statuses, views::history(&statuses))?;
    seen.extend(snapshot(&statuses));

    let client = client.with_timeout(Duration::MAX);
    loop {
        tokio::select! {
            () = tokio::time::sleep(FOLLOW_INTERVAL) => {}
            () = output::reader_gone() => return Ok(()),
        }
        let mut changed = args.watched(&client, Some(&seen)).await?;
        let before = std::mem::replace(&mut seen, snapshot(&changed));
        changed.retain(|status| {
            let id = &status.handoff().id;
            before.get(id) != seen.get(id) && is_in(args.state.as_deref(), status)
        });
        changed.reverse();
        print(context, &changed, views::more_history(Table::default(), &changed))?;
    }
}

fn is_in(state: Option<&str>, status: &HandoffStatus) -> bool {
    state.is_none_or(|it| status.state().word() == it || views::state::word(status).starts_with(it))
}

/// The state of each handoff's delivery and the word that is shown for it, by its id.
type Seen = HashMap<String, (i32, String)>;

fn snapshot(statuses: &[HandoffStatus]) -> Seen {
    let entry = |s: &HandoffStatus| (s.handoff().id.clone(), (s.state, views::state::word(s)));
    statuses.iter().map(entry).collect()
}

fn print(context: &Context, statuses: &[HandoffStatus], table: Table) -> anyhow::Result<()> {
    if context.json { statuses.iter().try_for_each(output::json) } else { Ok(table.print()?) }
}

impl Args {
    /// The newest few in any state, and all that have come since those that were `seen`.
    async fn watched(
        &self,
        client: &Client,
        seen: Option<&Seen>,
    ) -> anyhow::Result<Vec<HandoffStatus>> {
        let mut is_new = true;
        self.list(client, None, |count, status| {
            is_new &= seen.is_some_and(|seen| !seen.contains_key(&status.handoff().id));
            is_new || count < WATCHED
        })
        .await
    }

    /// Newest first, for as long as `wants` takes the next one, given how many there are so far.
    async fn list(
        &self,
        client: &Client,
        state: Option<&str>,
        mut wants: impl FnMut(usize, &HandoffStatus) -> bool,
    ) -> anyhow::Result<Vec<HandoffStatus>> {
        let delivery =
            state.and_then(|it| State::from_str_name(&format!("STATE_{}", it.to_uppercase())));
        let mut history = client.list(ListHandoffsRequest {
            sender: self.from.as_deref().unwrap_or_default().to_owned(),
            recipient: self.to.as_deref().unwrap_or_default().to_owned(),
            reply_to: self.reply_to.as_deref().unwrap_or_default().to_owned(),
            state: delivery.unwrap_or_default().into(),
            only_open: matches!(state, Some("waiting" | "running" | "working" | "stalled")),
            only_held: state == Some("held"),
            page_size: if self.follow { 2 * WATCHED as u32 } else { 0 },
            ..ListHandoffsRequest::default()
        });
        let mut statuses = Vec::new();
        while let Some(status) = history.next().await? {
            let (handoff, sent) = (status.handoff(), status.accepted_at);
            if doctor::is_probe(handoff) {
                continue;
            }
            let sent = sent.and_then(|sent| SystemTime::try_from(sent).ok());
            if sent < self.since || !wants(statuses.len(), &status) {
                break;
            }
            statuses.extend(is_in(state, &status).then_some(status));
        }
        Ok(statuses)
    }
}
