//! `xfer status`: the person's one view of their agents and those agents' tasks.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use xfer_client::Client;

use super::Context;
use crate::{
    hub::Caller,
    ops, runtimes,
    views::{output, overview::Overview},
};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A terminal's codes for going to its top left, and for clearing the rest of a line or of its screen.
const TOP: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep it up to date. Into a file or a pipe, print it again whenever it changes
    #[arg(short, long)]
    watch: bool,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let client = context.client()?;
    let mut overview = look(context, &client).await?;
    if !args.watch {
        return print(context, &overview);
    }
    let is_redrawn = io::stdout().is_terminal() && !context.json;
    let (client, mut has_changed) = (client.with_timeout(Duration::MAX), true);
    loop {
        if is_redrawn {
            redraw(&overview)?;
        } else if has_changed {
            print(context, &overview)?;
            (!context.json).then(|| output::line("")).transpose()?;
        }
        tokio::select! {
            () = tokio::time::sleep(WATCH_INTERVAL) => {}
            () = output::reader_gone() => return Ok(()),
        }
        let next = look(context, &client).await?;
        has_changed = next != overview;
        overview = next;
    }
}

async fn look(context: &Context, client: &Client) -> anyhow::Result<Overview> {
    let mut overview = ops::overview::overview(client).await?;
    overview.keep_own();
    for agent in &mut overview.agents {
        // For an agent that is online it is the present time, and so would always be a change.
        agent.last_seen_at.take_if(|_| agent.online);
        agent.held.retain(|_| Caller::current().is_person());
    }
    let ids = overview.tasks.iter().map(|task| &task.handoff().id);
    overview.logs =
        ids.filter_map(|id| Some((id.clone(), ops::run_log::find(&context.home, id)?))).collect();
    Ok(overview)
}

fn text(overview: &Overview) -> io::Result<String> {
    overview.text(runtimes::user_home().ok().as_deref())
}

fn print(context: &Context, overview: &Overview) -> anyhow::Result<()> {
    if !context.json {
        return Ok(anstream::stdout().write_all(text(overview)?.as_bytes())?);
    }
    let (agents, tasks) = (json_list(&overview.agents)?, json_list(&overview.tasks)?);
    let more = overview.has_more;
    Ok(output::line(&format!(r#"{{"agents":[{agents}],"tasks":[{tasks}],"hasMore":{more}}}"#))?)
}

fn json_list(messages: &[impl prost::Name]) -> anyhow::Result<String> {
    Ok(messages.iter().map(output::to_json).collect::<Result<Vec<_>, _>>()?.join(","))
}

/// What needs the person is at the top, so the end is cut where the screen is too short.
fn redraw(overview: &Overview) -> io::Result<()> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 1);
    let rows = size.map_or(usize::MAX, |size| usize::from(size.ws_row) - 1);
    let mut text = text(overview)?;
    if anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never {
        text = anstream::adapter::strip_str(&text).to_string();
    }
    let lines: String = text.lines().take(rows).flat_map(|line| [CLEAR_LINE, line, "\n"]).collect();
    let mut stdout = io::stdout().lock();
    write!(stdout, "{TOP}{lines}{CLEAR_BELOW}")?;
    stdout.flush()
}
