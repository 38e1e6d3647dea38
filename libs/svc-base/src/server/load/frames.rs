//! Cuts a request body into gRPC messages.

use std::collections::VecDeque;

use axum::body::Body;
use bytes::{Buf, BufMut, Bytes};
use http_body_util::BodyExt;
use tonic::Status;
use xfer_proto::limits::REQUEST_BYTES;

use super::outbound::PREFIX_BYTES;

pub(super) struct Frames {
    body: Body,
    /// How the body ended, once it has.
    end: Option<Result<(), Status>>,
    chunks: VecDeque<Bytes>,
    buffered: usize,
}

impl Frames {
    pub(super) fn new(body: Body) -> Self {
        Self { body, end: None, chunks: VecDeque::new(), buffered: 0 }
    }

    pub(super) fn buffered(&self) -> usize {
        self.buffered
    }

    /// Reads until `bytes` are buffered. False if the body ends first. Safe to cancel.
    pub(super) async fn fill(&mut self, bytes: usize) -> Result<bool, Status> {
        while self.buffered < bytes {
            if let Some(end) = &self.end {
                return end.clone().map(|()| false);
            }
            match self.body.frame().await.transpose() {
                Ok(Some(frame)) => self.push(frame.into_data().unwrap_or_default()),
                Ok(None) => self.end = Some(Ok(())),
                Err(error) => self.end = Some(Err(Status::from_error(error.into_inner()))),
            }
        }
        Ok(true)
    }

    fn push(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.buffered += chunk.len();
            self.chunks.push_back(chunk);
        }
    }

    /// The size of the next message with its prefix, or None at the end. Safe to cancel.
    pub(super) async fn next_size(&mut self) -> Result<Option<usize>, Status> {
        if !self.fill(PREFIX_BYTES).await? {
            return if self.buffered == 0 { Ok(None) } else { Err(cut_short()) };
        }
        let mut bytes = self.chunks.iter().flat_map(|chunk| chunk.iter().copied());
        let [is_compressed, length @ ..] = [0; PREFIX_BYTES].map(|_| bytes.next().unwrap_or(0));
        let length = u32::from_be_bytes(length) as usize;
        if is_compressed != 0 {
            return Err(Status::unimplemented("requests must not be compressed"));
        }
        if length > REQUEST_BYTES {
            let message = format!("a request has {length} bytes; the limit is {REQUEST_BYTES}");
            return Err(Status::out_of_range(message));
        }
        Ok(Some(PREFIX_BYTES + length))
    }

    /// The next message, of the `size` that [`Self::next_size`] gave. Safe to cancel.
    pub(super) async fn message(&mut self, size: usize) -> Result<Bytes, Status> {
        if !self.fill(size).await? {
            return Err(cut_short());
        }
        self.buffered -= size;
        if self.chunks[0].len() >= size {
            return Ok(self.split_front(size));
        }
        let mut message = Vec::with_capacity(size);
        while message.len() < size {
            message.put(self.split_front(size - message.len()));
        }
        Ok(message.into())
    }

    fn split_front(&mut self, at_most: usize) -> Bytes {
        let front = &mut self.chunks[0];
        let part = front.split_to(at_most.min(front.len()));
        if !front.has_remaining() {
            self.chunks.pop_front();
        }
        part
    }
}

fn cut_short() -> Status {
    Status::internal("the request ended in the middle of a message")
}
