//! `Subscribe`: envelopes as they come, and heartbeats between them.

use std::pin::pin;

use futures_util::stream::BoxStream;
use tokio::time::{Instant, sleep};
use tonic::Status;
use xfer_proto::{
    Invalid, limits,
    v1::{SubscribeRequest, SubscribeResponse, subscribe_response},
};

use super::{Handlers, access::Caller, render::Renderer, requests};
use crate::{
    engine::{Event, Subscription},
    mailbox::{Claim, Role},
    moment::Moment,
};

const BURST: usize = 64;

pub(super) type Events = BoxStream<'static, Result<SubscribeResponse, Status>>;

pub(super) async fn subscribe(
    handlers: Handlers,
    caller: Caller,
    request: SubscribeRequest,
) -> Result<Events, Status> {
    let role = role(&request)?;
    let SubscribeRequest { agent, instance_id, take_over, activity, doc_dir, .. } = request;
    let mut registration =
        requests::registration(&caller, agent, &instance_id, activity, take_over)?;
    registration.session = requests::session(request.session)?;
    registration.process_id = request.process_id;
    // Sessions share no pool with other consumers, which one person alone has no reason to meet.
    if request.shared && handlers.authority.scopes_of_others(caller.person()).is_empty() {
        registration.actor.is_session = false;
    }
    let held_ids = requests::ids("held_ids", &request.held_ids, limits::UNACKED as usize)?;
    let mut options = request.options.unwrap_or_default();
    options.own_checkout |= request.shared;
    let renderer = Renderer::new(caller.actor(), doc_dir, options, &handlers.envelope_note)?;
    let max_unacked = match request.max_unacked {
        0 => limits::DEFAULT_UNACKED,
        given => given.min(limits::UNACKED),
    };
    let claim = Claim { registration, role, held_ids };
    let subscription = handlers.engine.subscribe(claim, max_unacked, options.notices).await?;
    Ok(events(handlers, caller, subscription, renderer))
}

fn role(request: &SubscribeRequest) -> Result<Role, Invalid> {
    if request.keep_leases || request.watch_only {
        requests::required_instance(&request.instance_id)?;
    }
    match (request.watch_only, request.shared, request.keep_leases) {
        (true, true, _) => Err(Invalid::new("watch_only", "must not be set with `shared`")),
        (true, false, _) => Ok(Role::Watcher),
        (false, true, _) => Ok(Role::PoolMember),
        (false, false, true) => Ok(Role::LoneKeepingLeases),
        (false, false, false) => Ok(Role::Lone),
    }
}

fn events(
    handlers: Handlers,
    caller: Caller,
    mut subscription: Subscription,
    renderer: Renderer,
) -> Events {
    Box::pin(async_stream::try_stream! {
        let mut interruption = pin!(caller.interruption(&handlers.drain));
        let mut silence = pin!(sleep(limits::HEARTBEAT));
        loop {
            let next = tokio::select! {
                biased;
                status = &mut interruption => Err(status),
                event = subscription.next() => event.map(Some).map_err(Status::from),
                () = &mut silence => Ok(None),
            }?;
            match next {
                Some(event) => yield respond(&handlers, &renderer, event),
                None => subscription.request_heartbeat(),
            }
            // What is queued behind it goes out without another look at the signals and the timer.
            for _ in 0..BURST {
                let Some(event) = subscription.try_next() else { break };
                yield respond(&handlers, &renderer, event?);
            }
            silence.as_mut().reset(Instant::now() + limits::HEARTBEAT);
        }
    })
}

fn respond(handlers: &Handlers, renderer: &Renderer, event: Event) -> SubscribeResponse {
    let event = match event {
        Event::Heartbeat(heartbeat) => subscribe_response::Event::Heartbeat(heartbeat),
        Event::Mail(mail, agent) => {
            let now = Moment::now();
            if mail.attempt == 1 {
                let waited = now.since(mail.accepted_at).as_secs_f64();
                handlers.engine.counters().delivery_seconds.observe(waited);
            }
            subscribe_response::Event::Envelope(renderer.render(mail, &agent, now))
        }
    };
    SubscribeResponse { event: Some(event) }
}
