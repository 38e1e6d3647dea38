//! Finds each call's grant from its token, before any of its body is read.

use std::sync::Arc;

use svc_base::{Drain, dial::AUTHORIZATION};
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
};
use xfer_proto::Name;

use crate::{
    auth::{Authority, Grant, Scope},
    mailbox::{Account, Error, Record},
};

pub(super) fn guard<S>(service: S, authority: Arc<Authority>) -> InterceptedService<S, Guard> {
    InterceptedService::new(service, Guard(authority))
}

#[derive(Clone)]
pub(super) struct Guard(Arc<Authority>);

impl Interceptor for Guard {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(no_token)?;
        let grant = self.0.grant(token.trim());
        let grant =
            grant.ok_or_else(|| Status::unauthenticated("the token is unknown or revoked"))?;
        request.extensions_mut().insert(Caller(grant));
        Ok(request)
    }
}

fn no_token() -> Status {
    Status::unauthenticated(
        "the call has no token; send the metadata `authorization: Bearer TOKEN`",
    )
}

#[derive(Clone)]
pub(super) struct Caller(Arc<Grant>);

impl Caller {
    /// The caller of `request`, and its message.
    pub(super) fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        Ok((extensions.remove().ok_or_else(no_token)?, message))
    }

    /// Whose token it called with.
    pub(super) fn person(&self) -> Name {
        self.0.person
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    /// A token that covers every name could remove anyone's mail, so no share binds it.
    pub(super) fn account(&self) -> Account {
        if self.scope().is_everyone() {
            Account::UNLIMITED
        } else {
            Account::of_token(self.0.label)
        }
    }

    pub(super) fn act_as(&self, name: Name) -> Result<Name, Status> {
        if self.scope().covers(&name) {
            return Ok(name);
        }
        Err(Status::permission_denied(format!(
            "the token does not cover the name `{name}`; it covers {}",
            self.scope()
        )))
    }

    pub(super) fn may_see(&self, record: &Record) -> bool {
        self.scope().covers(&record.sender) || self.scope().covers(&record.recipient)
    }

    /// Runs a call that waits, unless it has to end first.
    pub(super) async fn unless_interrupted<T>(
        &self,
        drain: &Drain,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Status> {
        tokio::select! {
            status = self.interruption(drain) => Err(status),
            outcome = call => Ok(outcome?),
        }
    }

    /// Waits until a long call has to end, and gives the status to end it with.
    pub(super) async fn interruption(&self, drain: &Drain) -> Status {
        tokio::select! {
            () = self.0.revoked.cancelled() => Status::unauthenticated("the token was revoked"),
            () = self.0.reassigned.cancelled() => {
                Status::unavailable(format!("the token is no longer {}'s; call again", self.person()))
            }
            () = drain.started() => Drain::status(),
        }
    }
}
