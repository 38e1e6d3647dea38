//! The calls that follow handoffs: look up, list, wait and cancel.

use tonic::Status;
use xfer_proto::{
    HandoffId, Invalid, Name, limits,
    v1::{
        CancelHandoffRequest, CancelHandoffResponse, GetHandoffRequest, GetHandoffResponse,
        HandoffStatus, Kind, ListHandoffsRequest, ListHandoffsResponse, State, WaitForTasksRequest,
        WaitForTasksResponse,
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
    Ok(found.filter(|(record, _)| caller.may_see(record)).ok_or(Denial::NoSuchHandoff(id))?)
}

pub(super) async fn get(
    handlers: &Handlers,
    caller: Caller,
    request: GetHandoffRequest,
) -> Result<GetHandoffResponse, Status> {
    let (record, mut status) = find(handlers, &caller, &request.id).await?;
    if !request.omit_document {
        status = handlers.engine.reader().with_document(record).await?;
    }
    Ok(GetHandoffResponse { status: Some(status) })
}

pub(super) async fn list(
    handlers: &Handlers,
    caller: Caller,
    request: ListHandoffsRequest,
) -> Result<ListHandoffsResponse, Status> {
    let state = State::try_from(request.state)
        .map_err(|_| Invalid::new("state", "is not a known state"))?;
    if request.only_open && request.party.is_empty() {
        return Err(Invalid::new("only_open", "needs `party`").into());
    }
    let filter = Filter {
        sender: Name::parse_optional("sender", &request.sender)?,
        recipient: Name::parse_optional("recipient", &request.recipient)?,
        party: Name::parse_optional("party", &request.party)?,
        reply_to: HandoffId::parse_optional("reply_to", &request.reply_to)?,
        id_part: HandoffId::parse_optional("id_part", &request.id_part)?,
        only_tasks: request.only_tasks,
        only_open: request.only_open,
        state: (state != State::Unspecified).then_some(state),
        scope: caller.scope().clone(),
        before: pages::position(&request.page_token)?,
    };
    let size = pages::size(request.page_size);
    let found = handlers.engine.reader().history(filter, size as usize + 1).await?;
    let (mut statuses, next_page_token) = pages::cut(found, size);
    // One that expired a moment ago is still stored under its old state.
    statuses.retain(|status| state == State::Unspecified || status.state() == state);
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
        let record = records.iter().find(|record| record.id == id && caller.may_see(record));
        let record = record.ok_or(Denial::NoSuchHandoff(id))?;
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
        status.cloned().ok_or(Denial::NoSuchHandoff(id))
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
