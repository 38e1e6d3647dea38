//! Bounds the memory that callers can make a service use, and shares it out by person.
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
    http::HeaderValue,
    middleware::{self, Next},
    response::Response,
};
use tonic::{Status, service::Routes};

pub(super) use self::limits::{STREAM_WINDOW, memory_bound, streams_per_connection};
pub use self::{
    inbound::Inbound,
    limits::{CALL_BYTES, CONNECTION_BYTES},
    outbound::{PREFIX_BYTES, put_prefix, streaming_response},
    reader::Burst,
    response_memory::OnRefused,
};
use self::{
    request_memory::{CallMemory, RequestMemory},
    response_memory::ResponseMemory,
};
use super::{
    budget::{Budget, Reservation},
    person::{PERSON_METADATA, People, Person, Services},
    places::Place,
};
use crate::{dial, retry};

const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

struct Load {
    people: Arc<dyn People>,
    calls: Budget,
    health_checks: Budget,
    requests: Arc<RequestMemory>,
    responses: Arc<ResponseMemory>,
}

pub(super) fn guard(services: Services, max_connections: usize) -> Routes {
    let load = Arc::new(Load {
        people: services.people,
        calls: Budget::new(max_connections * limits::CALLS_PER_CONNECTION),
        health_checks: Budget::new(limits::HEALTH_CHECKS),
        requests: Arc::default(),
        responses: Arc::default(),
    });
    let serve = async |State(load): State<Arc<Load>>, request: Request, next: Next| {
        load.serve(request, next).await.unwrap_or_else(Status::into_http)
    };
    services.routes.into_axum_router().layer(middleware::from_fn_with_state(load, serve)).into()
}

impl Load {
    async fn serve(&self, mut request: Request, next: Next) -> Result<Response, Status> {
        let connection: Arc<Place> =
            request.extensions_mut().remove().expect("tonic adds it to every request");
        let authorization = request.headers().get(dial::AUTHORIZATION).cloned();
        let mut person = self.identify(authorization.as_ref());
        // A busy service is still a healthy one, so these short calls have a limit of their own.
        if request.uri().path() == HEALTH_CHECK {
            let place = self.health_checks.try_reserve(person, 1);
            let _place = place.ok_or_else(|| retry::busy("too many health checks are open"))?;
            return Ok(next.run(request).await);
        }
        let mut place = self.admit(person, &connection)?;

        let memory = CallMemory::new(&self.requests, person);
        let inbound = Inbound::start(std::mem::take(request.body_mut()), Arc::clone(&memory));
        *request.body_mut() = inbound.clone().into_body();
        request.extensions_mut().insert(inbound);
        let mut response = person.scope(next.run(request)).await;

        // sender-svc learns whose a token is during that token's first call.
        if person == Person::Unknown
            && let known @ Person::Known(_) = self.identify(authorization.as_ref())
        {
            drop(place);
            (person, place) = (known, self.admit(known, &connection)?);
            memory.count_for(known);
        }
        if let Person::Known(name) = person {
            let name = HeaderValue::from_str(&name).expect("a name is plain ASCII");
            response.headers_mut().insert(PERSON_METADATA, name);
        }
        outbound::install_body(&mut response);
        let (on_refused, handle) = (response.extensions_mut().remove(), connection.handle.clone());
        Ok(response.map(|body| {
            let body = outbound::polled_for(person, body);
            self.responses.track(body, person, handle, on_refused, (place, memory))
        }))
    }

    fn identify(&self, authorization: Option<&HeaderValue>) -> Person {
        let token = authorization.and_then(|value| dial::bearer_token(value.to_str().ok()?));
        token.and_then(|token| self.people.person(token)).map_or(Person::Unknown, Person::Known)
    }

    fn admit(&self, person: Person, connection: &Place) -> Result<Reservation, Status> {
        if person != Person::Unknown && !connection.claim(person) {
            return Err(retry::busy("you have as many connections as --max-connections allows"));
        }
        let place = self.calls.try_reserve(person, 1);
        place.ok_or_else(|| retry::busy("you have as many open calls as it allows"))
    }
}
