//! The calls that make, remove and list mailboxes.

use tonic::Status;
use xfer_proto::{
    Name,
    v1::{
        ListAgentsRequest, ListAgentsResponse, RegisterAgentRequest, RegisterAgentResponse,
        RemoveAgentRequest, RemoveAgentResponse,
    },
};

use super::{Handlers, access::Caller, pages, requests};

pub(super) async fn register(
    handlers: &Handlers,
    caller: Caller,
    request: RegisterAgentRequest,
) -> Result<RegisterAgentResponse, Status> {
    let RegisterAgentRequest { agent, take_over, instance_id, activity, session } = request;
    let mut registration =
        requests::registration(&caller, agent, &instance_id, activity, take_over)?;
    registration.session = requests::session(session)?;
    handlers.engine.register(registration).await?;
    Ok(RegisterAgentResponse {})
}

pub(super) async fn remove(
    handlers: &Handlers,
    caller: Caller,
    request: RemoveAgentRequest,
) -> Result<RemoveAgentResponse, Status> {
    let name = caller.act_as(Name::parse("name", &request.name)?)?;
    handlers.engine.remove(name, request.force).await?;
    Ok(RemoveAgentResponse {})
}

pub(super) async fn list(
    handlers: &Handlers,
    caller: Caller,
    request: ListAgentsRequest,
) -> Result<ListAgentsResponse, Status> {
    let size = pages::size(request.page_size);
    let (after, only) =
        (pages::position(&request.page_token)?, Name::parse_optional("name", &request.name)?);
    let mut found = handlers.engine.reader().agents(after, only, size + 1, caller.person()).await?;
    // A token that covers every name does not say which of them are its person's.
    let mut others = handlers.authority.scopes_of_others(caller.person());
    others.retain(|scope| caller.scope().is_everyone() && !scope.is_everyone());
    for (name, status) in &mut found {
        let is_covered = caller.scope().covers(name);
        let is_own = is_covered && !others.iter().any(|scope| scope.covers(name));
        if !is_own {
            status.held.clear();
            for pause in &mut status.paused {
                (pause.member, pause.cause) = Default::default();
            }
            status.other_person = true;
            status.session.iter_mut().for_each(|session| session.detail.clear());
        }
        // A sender's entry is made from its first task, which may be held.
        if !is_covered || (!is_own && caller.actor().is_session) {
            status.agent.iter_mut().for_each(|agent| agent.workspace = None);
        }
    }
    let (agents, next_page_token) = pages::cut(found, size);
    Ok(ListAgentsResponse { agents, next_page_token })
}
