//! Bounds the memory that callers can make a service use.
//!
//! Every call passes through [`guard`]. Its requests are read only as its handler asks for them
//! and as memory allows. Its responses count against the service until they have been written.

mod frames;
mod inbound;
mod limits;
mod outbound;
mod reader;
mod request_memory;
mod response_memory;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use tokio::sync::Semaphore;
use tonic::service::Routes;

pub use self::{
    inbound::Inbound,
    outbound::{PREFIX_BYTES, put_prefix, streaming_response},
    reader::Burst,
    request_memory::Reservation,
    response_memory::OnRefused,
};
use self::{
    request_memory::{Kept, RequestMemory},
    response_memory::ResponseMemory,
};
use super::connection::Peer;
use crate::retry;

const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

struct Load {
    calls: Arc<Semaphore>,
    health_checks: Semaphore,
    requests: Arc<RequestMemory>,
    responses: Arc<ResponseMemory>,
}

pub(super) fn guard(routes: Routes, max_connections: u32) -> Routes {
    let load = Arc::new(Load {
        calls: Arc::new(Semaphore::new(max_connections as usize * limits::CALLS_PER_CONNECTION)),
        health_checks: Semaphore::new(limits::HEALTH_CHECKS),
        requests: Arc::default(),
        responses: Arc::default(),
    });
    routes.into_axum_router().layer(middleware::from_fn_with_state(load, admit)).into()
}

async fn admit(State(load): State<Arc<Load>>, mut request: Request, next: Next) -> Response {
    let peer: Peer = request.extensions_mut().remove().expect("tonic adds it to every request");
    // A busy service is still a healthy one, so these short calls have a limit of their own.
    if request.uri().path() == HEALTH_CHECK {
        let Ok(_place) = load.health_checks.try_acquire() else {
            return retry::busy("too many health checks are open").into_http();
        };
        return next.run(request).await;
    }
    if peer.is_over_limit {
        return retry::busy("it has as many connections as --max-connections allows").into_http();
    }
    let Ok(place) = Arc::clone(&load.calls).try_acquire_owned() else {
        return retry::busy("it has as many open calls as it allows").into_http();
    };

    let kept = Arc::new(Kept::new(&load.requests));
    let inbound = Inbound::start(std::mem::take(request.body_mut()), Arc::clone(&load.requests));
    *request.body_mut() = inbound.clone().into_body(Arc::clone(&kept));
    request.extensions_mut().insert(inbound);

    let mut response = next.run(request).await;
    outbound::install_body(&mut response);
    let on_refused = response.extensions_mut().remove();
    response.map(|body| load.responses.track(body, peer.handle, on_refused, (place, kept)))
}
