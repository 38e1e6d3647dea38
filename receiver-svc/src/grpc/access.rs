//! Finds each call's grant from its token, before any of its body is read.

use std::sync::Arc;

use svc_base::{Drain, dial::Bearer};
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
};
use xfer_proto::{Name, SESSION_METADATA, v1::HandoffStatus};

use crate::{
    auth::{Authority, Grant, Scope},
    mailbox::{Account, Actor, Denial, Error, Record, mark_for},
};

pub(super) fn guard<S>(service: S, authority: Arc<Authority>) -> InterceptedService<S, Guard> {
    InterceptedService::new(service, Guard(authority))
}

#[derive(Clone)]
pub(super) struct Guard(Arc<Authority>);

impl Interceptor for Guard {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let grant = self.0.grant(Bearer::of(&request).token().ok_or_else(no_token)?);
        let grant =
            grant.ok_or_else(|| Status::unauthenticated("the token is unknown or revoked"))?;
        let is_session = request.metadata().contains_key(SESSION_METADATA);
        request.extensions_mut().insert(Caller { grant, is_session });
        Ok(request)
    }
}

fn no_token() -> Status {
    Status::unauthenticated(
        "the call has no token; send the metadata `authorization: Bearer TOKEN`",
    )
}

#[derive(Clone)]
pub(super) struct Caller {
    grant: Arc<Grant>,
    is_session: bool,
}

impl Caller {
    /// The caller of `request`, and its message.
    pub(super) fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        Ok((extensions.remove().ok_or_else(no_token)?, message))
    }

    /// Whose token it called with.
    pub(super) fn person(&self) -> Name {
        self.grant.person
    }

    pub(super) fn actor(&self) -> Actor {
        Actor { person: self.person(), is_session: self.is_session }
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.grant.scope
    }

    /// A token that covers every name could remove anyone's mail, so no share binds it.
    pub(super) fn account(&self) -> Account {
        if self.scope().is_everyone() {
            Account::UNLIMITED
        } else {
            Account::of_token(self.grant.label)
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

    pub(super) fn check_readable(&self, record: &Record) -> Result<(), Denial> {
        if !self.scope().covers(&record.sender) && !self.scope().covers(&record.recipient) {
            Err(Denial::NoSuchHandoff(record.id))
        } else if !record.is_readable_by(self.actor()) {
            Err(Denial::NotAccepted(record.id))
        } else {
            Ok(())
        }
    }

    /// `status` as it is returned to this caller.
    pub(super) fn marked(&self, mut status: HandoffStatus) -> HandoffStatus {
        status.handoff.iter_mut().for_each(|handoff| mark_for(self.person(), handoff));
        let recipient =
            status.running.as_ref().and_then(|_| status.handoff().recipient.parse().ok());
        if recipient.is_some_and(|name: Name| !self.scope().covers(&name)) {
            status.running.iter_mut().for_each(|running| running.member.clear());
        }
        status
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
            () = self.grant.revoked.cancelled() => Status::unauthenticated("the token was revoked"),
            () = self.grant.reassigned.cancelled() => {
                Status::unavailable(format!("the token is no longer {}'s; call again", self.person()))
            }
            () = drain.started() => Drain::status(),
        }
    }
}
