//! Checks the fields that several requests have.

use std::time::Duration;

use tonic::Status;
use xfer_proto::{
    HandoffId, Invalid, limits, text,
    v1::{Activity, Agent, Handoff, Refusal, RefusalReason, SessionStatus},
};

use super::access::Caller;
use crate::mailbox::{Incoming, InstanceId, Registration};

/// Returns the handoff's id as well, which a refusal has to echo.
pub(super) fn incoming(
    caller: &Caller,
    mut handoff: Handoff,
) -> (String, Result<Incoming, Refusal>) {
    let route = handoff.check();
    let id = handoff.id.clone();
    let incoming = route.map_err(Refusal::from).and_then(|route| {
        let forbidden = |denied: Status| Refusal::new(RefusalReason::Forbidden, denied.message());
        caller.act_as(route.sender).map_err(forbidden)?;
        Ok(Incoming::new(route, handoff, caller.account(), caller.person())?)
    });
    (id, incoming)
}

pub(super) fn registration(
    caller: &Caller,
    agent: Option<Agent>,
    instance_id: &str,
    activity: i32,
    take_over: bool,
) -> Result<Registration, Status> {
    let mut agent = agent.unwrap_or_default();
    Ok(Registration {
        name: caller.act_as(agent.check()?)?,
        agent: agent.into(),
        account: caller.account(),
        actor: caller.actor(),
        instance: instance(instance_id)?,
        activity: Activity::try_from(activity)
            .map_err(|_| Invalid::new("activity", "is not a known activity"))?,
        session: None,
        process_id: 0,
        take_over,
    })
}

pub(super) fn session(mut given: Option<SessionStatus>) -> Result<Option<SessionStatus>, Invalid> {
    given.iter_mut().try_for_each(SessionStatus::check)?;
    Ok(given)
}

pub(super) fn instance(instance_id: &str) -> Result<Option<InstanceId>, Invalid> {
    text::check_exact("instance_id", instance_id, limits::TEXT_BYTES)?;
    Ok(InstanceId::of(instance_id))
}

pub(super) fn required_instance(instance_id: &str) -> Result<InstanceId, Invalid> {
    instance(instance_id)?
        .ok_or_else(|| Invalid::new("instance_id", "must be set, to say whose leases these are"))
}

pub(super) fn ids(field: &str, ids: &[String], limit: usize) -> Result<Vec<HandoffId>, Invalid> {
    Invalid::check_size(field, ids.len(), limit, "entries")?;
    ids.iter().map(|id| HandoffId::parse(field, id)).collect()
}

pub(super) fn wait(wait: Option<prost_types::Duration>) -> Result<Duration, Invalid> {
    let wait = Duration::try_from(wait.unwrap_or_default());
    Ok(wait.map_err(|_| Invalid::new("wait", "must not be negative"))?.min(limits::RECEIVE_WAIT))
}

pub(super) fn lease(lease: Option<prost_types::Duration>) -> Result<Duration, Invalid> {
    let length = lease.map_or(Ok(limits::DEFAULT_LEASE), Duration::try_from).ok();
    length
        .filter(|length| !length.is_zero() && *length <= limits::LONGEST_LEASE)
        .ok_or_else(|| Invalid::new("lease", "must be above zero, and at most 24 hours"))
}
