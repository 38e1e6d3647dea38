//! Acks, one to a call or many on a stream, and the jobs that are given back instead.

use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Status, Streaming};
use xfer_proto::{
    HandoffId, Invalid, Name, limits, text,
    v1::{
        AckRequest, AckResponse, AckStreamRequest, AckStreamResponse, PutOffRequest, PutOffResponse,
    },
};

use super::{Handlers, access::Caller, requests};
use crate::mailbox::{Ending, Setback};

/// Requests that one stream may have unanswered or unread before it stops being read.
const UNANSWERED: usize = 16;

pub(super) type Answers = BoxStream<'static, Result<AckStreamResponse, Status>>;

pub(super) async fn one(
    handlers: &Handlers,
    caller: &Caller,
    request: AckRequest,
) -> Result<AckResponse, Status> {
    let name = caller.act_as(Name::parse("agent", &request.agent)?)?;
    Invalid::check_size("ids", request.ids.len(), limits::ACK_IDS, "entries")?;
    let reason = text::fold(&request.reject_reason);
    Invalid::check_size("reject_reason", reason.len(), limits::REASON_BYTES, "bytes")?;
    let ending = match (request.reject_reason.is_empty(), request.done) {
        (true, false) => Ending::Ack,
        (true, true) => Ending::Done,
        (false, false) => Ending::Reject { reason, by: requests::instance(&request.instance_id)? },
        (false, true) => {
            return Err(Invalid::new("done", "must not be set with `reject_reason`").into());
        }
    };
    let ids = request.ids.into_iter().map(|id| id.parse().ok()).collect();
    let states = handlers.engine.ack(name, ids, ending, caller.actor()).await?;
    Ok(AckResponse { states: states.into_iter().map(i32::from).collect() })
}

pub(super) fn stream(
    handlers: Handlers,
    caller: Caller,
    requests: Streaming<AckStreamRequest>,
) -> Answers {
    Box::pin(async_stream::try_stream! {
        let interruption = pin!(caller.interruption(&handlers.drain));
        let mut requests = requests.take_until(interruption);
        let mut answers = (&mut requests)
            .map_ok(|request| one(&handlers, &caller, request.ack.unwrap_or_default()))
            .try_buffered(UNANSWERED);
        while let Some(ack) = answers.try_next().await? {
            yield AckStreamResponse { ack: Some(ack) };
        }
        drop(answers);
        requests.take_result().map_or(Ok(()), Err)?;
    })
}

pub(super) async fn put_off(
    handlers: &Handlers,
    caller: &Caller,
    request: PutOffRequest,
) -> Result<PutOffResponse, Status> {
    let name = caller.act_as(Name::parse("agent", &request.agent)?)?;
    let (reason, member) = (text::fold(&request.reason), text::fold(&request.member));
    Invalid::check_size("reason", reason.len(), limits::REASON_BYTES, "bytes")?;
    Invalid::check_size("member", member.len(), limits::PATH_BYTES, "bytes")?;
    if reason.is_empty() {
        return Err(Invalid::new("reason", "must not be empty").into());
    }
    let setback = Setback {
        id: HandoffId::parse("id", &request.id)?,
        instance: requests::required_instance(&request.instance_id)?,
        attempt: request.attempt,
        failed: request.failed,
        person: caller.person(),
        reason,
        member,
    };
    Ok(handlers.engine.put_off(name, setback).await?)
}
