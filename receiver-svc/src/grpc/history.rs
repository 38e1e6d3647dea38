//! The calls that follow handoffs: look up, list, wait, cancel and report progress.

use tonic::Status;
use xfer_proto::{
    HandoffId, Invalid, Name, limits, text,
    v1::{
        CancelHandoffRequest, CancelHandoffResponse, GetHandoffRequest, GetHandoffResponse,
        HandoffStatus, Kind, ListHandoffsRequest, ListHandoffsResponse, SetProgressRequest,
        SetProgressResponse, State, WaitForTasksRequest, WaitForTasksResponse,
    },
};

use super::{Handlers, access::Caller, pages, requests};
use crate::{
    mailbox::{Denial, Record},
    store::Filter,
};

/// A handoff without its document, if the caller may see it.
pub(super) async fn find(
    handlers: &Handlers,
    caller: &Caller,
    id: &str,
) -> Result<(Record, HandoffStatus), Status> {
    let id = HandoffId::parse("id", id)?;
    let found = handlers.engine.reader().statuses(vec![id]).await?.pop();
    let (record, status) = found.ok_or(Denial::NoSuchHandoff(id))?;
    caller.check_readable(&record)?;
    Ok((record, status))
}

pub(super) async fn get(
    handlers: &Handlers,
    caller: Caller,
    request: GetHandoffRequest,
) -> Result<GetHandoffResponse, Status> {
    let (record, mut status) = find(handlers, &caller, &request.id).await?;
    if !request.omit_document {
        let whole = handlers.engine.reader().with_document(record).await?;
        status = HandoffStatus { running: status.running, ..whole };
    }
    Ok(GetHandoffResponse { status: Some(caller.marked(status)) })
}

pub(super) async fn list(
    handlers: &Handlers,
    caller: Caller,
    request: ListHandoffsRequest,
) -> Result<ListHandoffsResponse, Status> {
    let state = State::try_from(request.state)
        .map_err(|_| Invalid::new("state", "is not a known state"))?;
    let filter = Filter {
        sender: Name::parse_optional("sender", &request.sender)?,
        recipient: Name::parse_optional("recipient", &request.recipient)?,
        party: Name::parse_optional("party", &request.party)?,
        reply_to: HandoffId::parse_optional("reply_to", &request.reply_to)?,
        id_part: HandoffId::parse_optional("id_part", &request.id_part)?,
        only_tasks: request.only_tasks,
        only_open: request.only_open,
        only_held: request.only_held,
        state: (state != State::Unspecified).then_some(state),
        scope: caller.scope().clone(),
        before: pages::position(&request.page_token)?,
    };
    let size = pages::size(request.page_size);
    let found = handlers.engine.reader().history(filter, size as usize + 1).await?;
    // A client from before held mail may be a session, and does not say so.
    let with_held = request.with_held || request.only_held;
    let shown = found.into_iter().map(|(record, status)| {
        let is_held_for_caller = record.is_held && record.screened_for == Some(caller.person());
        let is_shown = record.is_readable_by(caller.actor()) && (with_held || !is_held_for_caller);
        // A hidden one keeps its place until the page is cut, so that the next page starts after it.
        (record.seq, if is_shown { caller.marked(status) } else { HandoffStatus::default() })
    });
    let (mut statuses, next_page_token) = pages::cut(shown.collect(), size);
    statuses.retain(|status| status.handoff.is_some());
    // One that expired a moment ago is still stored under its old state.
    statuses.retain(|status| {
        (state == State::Unspecified || status.state() == state)
            && (status.outcome().is_open() || !request.only_open)
            && (status.held || !request.only_held)
    });
    Ok(ListHandoffsResponse { statuses, next_page_token })
}

pub(super) async fn wait(
    handlers: &Handlers,
    caller: Caller,
    request: WaitForTasksRequest,
) -> Result<WaitForTasksResponse, Status> {
    let ids = requests::ids("ids", &request.ids, limits::WAIT_IDS)?;
    let (records, mut senders) = (handlers.engine.reader().records(ids.clone()).await?, Vec::new());
    for &id in &ids {
        let record = records.iter().find(|record| record.id == id);
        let record = record.ok_or(Denial::NoSuchHandoff(id))?;
        caller.check_readable(record)?;
        if record.kind != Kind::Task {
            return Err(Invalid::new(
                "ids",
                format!("must be tasks, and `{id}` is a notification"),
            )
            .into());
        }
        senders.push(record.sender);
    }
    senders.dedup();
    let [sender] = senders[..] else {
        return Err(Invalid::new("ids", "must be one or more tasks of one sender").into());
    };
    let waiting = handlers.engine.wait_for_tasks(
        sender,
        &ids,
        request.arrivals,
        requests::wait(request.wait)?,
    );
    let (found, arrivals) = caller.unless_interrupted(&handlers.drain, waiting).await?;
    let status = |&id: &HandoffId| {
        let status =
            found.iter().find(|status| status.handoff.as_ref().is_some_and(|h| h.id == *id));
        status.cloned().map(|status| caller.marked(status)).ok_or(Denial::NoSuchHandoff(id))
    };
    Ok(WaitForTasksResponse {
        statuses: ids.iter().map(status).collect::<Result<_, _>>()?,
        arrivals,
    })
}

pub(super) async fn cancel(
    handlers: &Handlers,
    caller: Caller,
    request: CancelHandoffRequest,
) -> Result<CancelHandoffResponse, Status> {
    let (record, _) = find(handlers, &caller, &request.id).await?;
    caller.act_as(record.sender)?;
    Ok(CancelHandoffResponse {
        was_delivered: handlers.engine.cancel(&record, request.working).await?,
    })
}

pub(super) async fn set_progress(
    handlers: &Handlers,
    caller: Caller,
    request: SetProgressRequest,
) -> Result<SetProgressResponse, Status> {
    let progress = text::fold(&request.progress);
    Invalid::check_size("progress", progress.len(), limits::PATH_BYTES, "bytes")?;
    let (task, _) = find(handlers, &caller, &request.id).await?;
    caller.act_as(task.recipient)?;
    handlers.engine.set_progress(&task, progress).await?;
    Ok(SetProgressResponse {})
}
