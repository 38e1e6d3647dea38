//! Finds every agent and every open task that the caller may see.

use anyhow::bail;
use xfer_client::{Client, Code};
use xfer_proto::{
    limits,
    v1::{HandoffStatus, ListHandoffsRequest, State},
};

use crate::views::overview::Overview;

#[derive(Debug, thiserror::Error)]
#[error("the hub is too old to list everyone's tasks; upgrade it, or use `xfer tasks`")]
struct OldHub;

pub(crate) async fn overview(client: &Client) -> anyhow::Result<Overview> {
    let (agents, tasks) = tokio::join!(client.agents(None), open_tasks(client, State::Unspecified));
    let tasks = match tasks {
        Err(error) if error.code() == Some(Code::InvalidArgument) => bail!(OldHub),
        tasks => tasks?,
    };
    let mut overview = Overview { agents: agents?, tasks, ..Overview::default() };
    overview.has_more = overview.tasks.len() == limits::PAGE_SIZE as usize;
    if overview.has_more {
        // A long queue must not hide the older tasks that someone has taken.
        overview.tasks.retain(|task| task.state() == State::Queued);
        let taken = [State::Delivered, State::Acked].map(|state| open_tasks(client, state));
        overview.tasks.extend(futures_util::future::try_join_all(taken).await?.concat());
    }
    Ok(overview)
}

/// As [`overview`], but without tasks where the hub is too old.
pub(crate) async fn directory(client: &Client) -> anyhow::Result<Overview> {
    match overview(client).await {
        Err(error) if error.is::<OldHub>() => {
            Ok(Overview { agents: client.agents(None).await?, ..Overview::default() })
        }
        overview => overview,
    }
}

/// The newest page of them.
async fn open_tasks(client: &Client, state: State) -> xfer_client::Result<Vec<HandoffStatus>> {
    let filter = ListHandoffsRequest { only_open: true, state: state.into(), ..Default::default() };
    client.history(filter, limits::PAGE_SIZE).await
}
