//! The stream of one subscription: envelopes as they come, and heartbeats between them.

use std::pin::pin;

use futures_util::stream::BoxStream;
use tokio::time::{Instant, sleep};
use tonic::Status;
use xfer_proto::{
    limits,
    v1::{Heartbeat, SubscribeResponse, subscribe_response::Event},
};

use super::{Handlers, access::Caller};
use crate::{
    engine::{Batch, Subscription},
    envelope::Audience,
    moment::Moment,
};

pub(super) type Events = BoxStream<'static, Result<SubscribeResponse, Status>>;

pub(super) fn events(
    handlers: Handlers,
    caller: Caller,
    mut subscription: Subscription,
    doc_dir: String,
) -> Events {
    let respond = |event| SubscribeResponse { event: Some(event) };
    Box::pin(async_stream::try_stream! {
        let mut interruption = pin!(caller.interruption(&handlers.drain));
        let mut silence = pin!(sleep(limits::HEARTBEAT));
        let mut next = None;
        loop {
            match next {
                None => yield respond(Event::Heartbeat(Heartbeat { waiting: subscription.waiting(), ..Default::default() })),
                Some(Batch { agent, mail }) => {
                    let operator_note = &handlers.envelope_note;
                    let reader = Audience { agent: &agent, doc_dir: &doc_dir, operator_note, options: Default::default() };
                    for mail in mail {
                        let now = Moment::now();
                        if mail.attempt == 1 {
                            let waited = now.since(mail.accepted_at).as_secs_f64();
                            handlers.desk.counters().delivery_seconds.observe(waited);
                        }
                        yield respond(Event::Envelope(mail.render(reader, now)));
                    }
                }
            }
            silence.as_mut().reset(Instant::now() + limits::HEARTBEAT);
            next = tokio::select! {
                biased;
                status = &mut interruption => Err(status),
                batch = subscription.next() => batch.map(Some).map_err(Status::from),
                () = &mut silence => Ok(None),
            }?;
        }
    })
}
