//! `Receive`, and the calls that lengthen and end its leases.

use std::sync::Arc;

use svc_base::OnRefused;
use tonic::{Response, Status};
use xfer_proto::{
    HandoffId, Name, limits,
    v1::{
        ExtendLeasesRequest, ExtendLeasesResponse, ReceiveRequest, ReceiveResponse,
        ReleaseLeasesRequest, ReleaseLeasesResponse,
    },
};

use super::{Handlers, access::Caller, render::Renderer, requests};
use crate::{
    mailbox::{InstanceId, Poll, TextBytes},
    moment::Moment,
};

pub(super) async fn receive(
    handlers: &Handlers,
    caller: Caller,
    request: ReceiveRequest,
) -> Result<Response<ReceiveResponse>, Status> {
    let ReceiveRequest { agent, instance_id, activity, take_over, doc_dir, .. } = request;
    let options = request.options.unwrap_or_default();
    let renderer = Renderer::new(caller.actor(), doc_dir, options, &handlers.envelope_note)?;
    let registration = requests::registration(&caller, agent, &instance_id, activity, take_over)?;
    let (name, instance) =
        (registration.name, registration.instance.unwrap_or_else(InstanceId::anonymous));
    let poll = Poll {
        registration,
        lessee: instance,
        keeps_entry: request.keep_entry,
        must_exist: request.must_exist,
        reply_to: HandoffId::parse_optional("reply_to", &request.reply_to)?,
        takes_notices: options.notices,
        lease: requests::lease(request.lease)?,
        max_envelopes: request.max_envelopes.clamp(1, limits::UNACKED) as usize,
        max_text: (request.max_text_bytes > 0)
            .then(|| (request.max_text_bytes as usize, text_bytes(renderer.clone()))),
    };
    let receiving = handlers.engine.receive(poll, requests::wait(request.wait)?);
    let (mail, agent) = caller.unless_interrupted(&handlers.drain, receiving).await?;
    let (engine, ids): (_, Vec<_>) =
        (handlers.engine.clone(), mail.iter().map(|mail| mail.id).collect());
    let envelopes = mail.into_iter().map(|mail| renderer.render(mail, &agent, Moment::now()));
    let mut response = Response::new(ReceiveResponse { envelopes: envelopes.collect() });
    if !ids.is_empty() {
        // A caller that is told to call again must then find this mail.
        let release = move || drop(engine.release_leases(name, instance, ids.clone()));
        response.extensions_mut().insert(OnRefused(Arc::new(release)));
    }
    Ok(response)
}

fn text_bytes(renderer: Renderer) -> TextBytes {
    Box::new(move |mail, agent| renderer.render(mail.clone(), agent, Moment::now()).text.len())
}

pub(super) async fn extend(
    handlers: &Handlers,
    caller: Caller,
    request: ExtendLeasesRequest,
) -> Result<ExtendLeasesResponse, Status> {
    let name = caller.act_as(Name::parse("agent", &request.agent)?)?;
    let instance = requests::required_instance(&request.instance_id)?;
    let ids = requests::ids("ids", &request.ids, limits::UNACKED as usize)?;
    let extending =
        handlers.engine.extend_leases(name, instance, ids, requests::lease(request.lease)?);
    Ok(ExtendLeasesResponse { lost_leases: extending.await? })
}

pub(super) async fn release(
    handlers: &Handlers,
    caller: Caller,
    request: ReleaseLeasesRequest,
) -> Result<ReleaseLeasesResponse, Status> {
    let name = caller.act_as(Name::parse("agent", &request.agent)?)?;
    let instance = requests::required_instance(&request.instance_id)?;
    let ids = requests::ids("ids", &request.ids, limits::UNACKED as usize)?;
    if request.leave {
        handlers.engine.leave(name, instance).await?;
    } else {
        handlers.engine.release_leases(name, instance, ids).await?;
    }
    Ok(ReleaseLeasesResponse {})
}
