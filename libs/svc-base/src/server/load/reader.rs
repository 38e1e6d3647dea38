//! The task that reads one call's requests.
//!
//! HTTP/2 buffers what a caller sends whether or not the handler wants it. So this task watches the
//! call even while its handler is busy, and counts it as held back once data piles up.

use std::{future::pending, pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tonic::Status;

use super::{
    frames::Frames,
    limits::{BURST_BYTES, BURST_MESSAGES, MIN_PROGRESS, READ_AHEAD, SMALL_MESSAGE, STALL_TIME},
    outbound::PREFIX_BYTES,
    request_memory::CallMemory,
};
use crate::{Reservation, retry};

/// Requests that arrived together: one large one, or up to [`Self::MESSAGES`] small ones.
pub struct Burst {
    /// Each with its gRPC prefix.
    pub messages: Vec<Bytes>,
    /// Keep it for as long as the requests, or anything as large that is made from them.
    pub reservation: Reservation,
}

impl Burst {
    pub const MESSAGES: usize = BURST_MESSAGES;

    pub fn decode<T: prost::Name + Default>(message: Bytes) -> Result<T, Status> {
        xfer_proto::decode(message.slice(PREFIX_BYTES..))
    }
}

/// A handler's request for the next burst.
pub(super) type Ask = oneshot::Sender<Result<Burst, Status>>;

pub(super) struct RequestReader {
    pub(super) frames: Frames,
    pub(super) memory: Arc<CallMemory>,
}

impl RequestReader {
    pub(super) async fn run(mut self, mut asks: mpsc::UnboundedReceiver<Ask>) {
        let mut unanswered = None;
        let Err(status) = self.answer(&mut asks, &mut unanswered).await else { return };
        // Frees what is buffered, even if the handler never asks again.
        drop(self);
        if let Some(ask) = if unanswered.is_some() { unanswered } else { asks.recv().await } {
            drop(ask.send(Err(status)));
        }
    }

    async fn answer(
        &mut self,
        asks: &mut mpsc::UnboundedReceiver<Ask>,
        unanswered: &mut Option<Ask>,
    ) -> Result<(), Status> {
        let memory = Arc::clone(&self.memory);
        // A caller that reads no answers stops its handler, and would be held back for ever.
        let in_the_way = async || {
            sleep(STALL_TIME).await;
            while memory.can_hold_back_more() {
                sleep(STALL_TIME).await;
            }
        };
        while let Some(ask) = self.hold_back(asks.recv(), in_the_way()).await? {
            let ask = unanswered.insert(ask);
            let burst = tokio::select! {
                biased;
                burst = self.burst() => burst?,
                () = ask.closed() => None,
            };
            let Some((ask, burst)) = unanswered.take().zip(burst) else { break };
            drop(ask.send(Ok(burst)));
        }
        Ok(())
    }

    async fn burst(&mut self) -> Result<Option<Burst>, Status> {
        let Some(size) = self.frames.next_size().await? else { return Ok(None) };
        let memory = Arc::clone(&self.memory);
        let reservation = self.hold_back(memory.reserve(size), pending()).await?;
        let mut burst = Burst { messages: vec![self.read_reserved(size).await?], reservation };

        let mut bytes = size;
        while size <= SMALL_MESSAGE && bytes < BURST_BYTES && burst.messages.len() < BURST_MESSAGES
        {
            // An error here comes again with the next burst.
            let next = self.small_message(&burst.reservation).now_or_never();
            let Some(Some((message, reservation))) = next else { break };
            bytes += message.len();
            burst.messages.push(message);
            burst.reservation.merge(reservation);
        }
        Ok(Some(burst))
    }

    async fn small_message(&mut self, first: &Reservation) -> Option<(Bytes, Reservation)> {
        let size = self.frames.next_size().await.ok()?.filter(|&size| size <= SMALL_MESSAGE)?;
        let reservation = self.memory.try_reserve_after(first, size)?;
        Some((self.frames.message(size).await.ok()?, reservation))
    }

    /// Reads a message that has its memory. A slow caller keeps that only while nobody needs it.
    async fn read_reserved(&mut self, size: usize) -> Result<Bytes, Status> {
        loop {
            let expected = self.frames.buffered() + MIN_PROGRESS;
            if let Ok(message) = timeout(STALL_TIME, self.frames.message(size)).await {
                return message;
            }
            if self.frames.buffered() < expected && self.memory.is_wanted(size) {
                return Err(retry::busy("this request stalled while others waited"));
            }
        }
    }

    /// Leaves the caller's data unread until `event`, unless `give_up` comes first.
    async fn hold_back<T>(
        &mut self,
        event: impl Future<Output = T>,
        give_up: impl Future<Output = ()>,
    ) -> Result<T, Status> {
        let mut event = pin!(event);
        let has_more = tokio::select! {
            biased;
            value = &mut event => return Ok(value),
            has_more = self.frames.fill(READ_AHEAD) => has_more?,
        };
        if !has_more {
            return Ok(event.await);
        }
        let busy = || retry::busy("too many of your large requests are waiting");
        let _place = self.memory.try_hold_back().ok_or_else(busy)?;
        tokio::select! {
            biased;
            value = event => Ok(value),
            () = give_up => Err(busy()),
        }
    }
}
