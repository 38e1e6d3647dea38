//! `Upload` and `ReadAttachment`. Neither has more than a chunk or two in memory.

use std::{collections::VecDeque, mem, time::Duration};

use futures_util::stream::BoxStream;
use sha2::{Digest, Sha256};
use svc_base::{Person, retry};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Status, Streaming};
use xfer_proto::{
    Invalid, limits,
    v1::{
        Attachment, ReadAttachmentRequest, ReadAttachmentResponse, Ready, Receipt, UploadRequest,
        UploadResponse, upload_request::Part, upload_response::Event,
    },
};

use super::{Handlers, access::Caller, history, requests};
use crate::{
    engine::{PendingUpload, UploadStart},
    mailbox::{CHUNK_BYTES, CHUNK_TIMEOUT, Denial, Error},
};

/// How long an upload waits for its turn.
const TURN_WAIT: Duration = Duration::from_secs(10);

pub(super) type UploadEvents = BoxStream<'static, Result<UploadResponse, Status>>;
pub(super) type Chunks = BoxStream<'static, Result<ReadAttachmentResponse, Status>>;

pub(super) fn upload(
    handlers: Handlers,
    caller: Caller,
    requests: Streaming<UploadRequest>,
) -> UploadEvents {
    let respond = |event| UploadResponse { event: Some(event) };
    Box::pin(async_stream::try_stream! {
        let _turn = timeout(TURN_WAIT, handlers.uploads.reserve(Person::current(), 1))
            .await
            .map_err(|_| retry::busy("too many of your uploads are running"))?;
        let due = Instant::now() + CHUNK_TIMEOUT;
        let mut parts = Parts { handlers: &handlers, caller: &caller, requests, due };
        let handoff = match parts.next().await? {
            Part::Handoff(handoff) => Ok(handoff),
            Part::Chunk(_) => Err(Invalid::new("handoff", "must come first")),
        }?;
        let files = Verifier::new(handoff.attachments.clone());
        let (id, incoming) = requests::incoming(&caller, handoff);
        let recipient = incoming.as_ref().ok().map(|incoming| incoming.route.recipient);
        let started = match incoming {
            Ok(incoming) => Error::split_refusal(handlers.engine.begin_upload(incoming).await)?,
            Err(refusal) => Err(refusal),
        };
        let outcome = match started {
            Ok(UploadStart::Begun(upload)) => {
                yield respond(Event::Ready(Ready {}));
                Error::split_refusal(parts.store(upload, files).await?)?
            }
            Ok(UploadStart::Duplicate(receipt)) => Ok(receipt),
            Err(refusal) => Err(refusal),
        };
        yield respond(Event::Result(handlers.response(id, recipient, outcome).await));
    })
}

/// The requests of one upload.
struct Parts<'a> {
    handlers: &'a Handlers,
    caller: &'a Caller,
    requests: Streaming<UploadRequest>,
    /// Only a saved chunk moves this on, so that a trickle of bytes cannot keep its turn.
    due: Instant,
}

impl Parts<'_> {
    async fn next(&mut self) -> Result<Part, Status> {
        let request = tokio::select! {
            status = self.caller.interruption(&self.handlers.drain) => return Err(status),
            request = timeout_at(self.due, self.requests.message()) => request,
        };
        let request = request.map_err(|_| Denial::UploadStalled)??;
        let early =
            || Invalid::new("chunk", "is missing: the stream ended early, and nothing was stored");
        Ok(request.and_then(|request| request.part).ok_or_else(early)?)
    }

    /// The outer error is the stream's, and the inner one the engine's or a refusal.
    async fn store(
        &mut self,
        mut upload: PendingUpload,
        mut files: Verifier,
    ) -> Result<Result<Receipt, Error>, Status> {
        let (mut unsaved, mut bytes) = (Vec::new(), bytes::Bytes::new());
        loop {
            if let Err(invalid) = files.update(&bytes) {
                return Ok(Err(Denial::Refused(invalid.into()).into()));
            }
            unsaved.extend_from_slice(&bytes);
            while unsaved.len() >= CHUNK_BYTES || (files.is_complete() && !unsaved.is_empty()) {
                let rest = unsaved.split_off(unsaved.len().min(CHUNK_BYTES));
                if let Err(error) = upload.save(mem::replace(&mut unsaved, rest)).await {
                    return Ok(Err(error));
                }
                self.due = Instant::now() + CHUNK_TIMEOUT;
            }
            if files.is_complete() {
                return Ok(upload.finish().await);
            }
            let Part::Chunk(chunk) = self.next().await? else {
                return Err(Invalid::new("handoff", "must come only once").into());
            };
            Invalid::check_size("chunk", chunk.len(), limits::CHUNK_BYTES, "bytes")?;
            bytes = chunk;
        }
    }
}

/// Checks the bytes of an upload against the sizes and hashes that its handoff declared.
struct Verifier {
    /// The first one's `size` is what is left of it.
    expected: VecDeque<Attachment>,
    hash: Sha256,
}

impl Verifier {
    fn new(attachments: Vec<Attachment>) -> Self {
        Self { expected: attachments.into(), hash: Sha256::new() }
    }

    fn is_complete(&self) -> bool {
        self.expected.is_empty()
    }

    fn update(&mut self, mut bytes: &[u8]) -> Result<(), Invalid> {
        while let Some(file) = self.expected.front_mut() {
            let (own, rest) = bytes.split_at(file.size.min(bytes.len() as u64) as usize);
            self.hash.update(own);
            (file.size, bytes) = (file.size - own.len() as u64, rest);
            if file.size > 0 {
                break;
            }
            if hex::encode(self.hash.finalize_reset()) != file.sha256 {
                let rule = format!(
                    "is not that of the bytes sent for {}; did the file change?",
                    file.name
                );
                return Err(Invalid::new("attachments.sha256", rule));
            }
            self.expected.pop_front();
        }
        if bytes.is_empty() {
            Ok(())
        } else {
            Err(Invalid::new("chunk", "goes past the attachments' sizes"))
        }
    }
}

pub(super) async fn read(
    handlers: Handlers,
    caller: Caller,
    request: ReadAttachmentRequest,
) -> Result<Chunks, Status> {
    let (record, status) = history::find(&handlers, &caller, &request.id).await?;
    let (id, files) = (record.id, status.handoff.unwrap_or_default().attachments);
    let index = files.iter().position(|file| file.name == request.name);
    let (Some(index), Some(upload)) = (index, record.upload) else {
        return Err(Status::not_found(format!("`{id}` has no attachment of that name")));
    };
    let mut at = Attachment::total_size(&files[..index]);
    let (end, size) = (at + files[index].size, CHUNK_BYTES as u64);
    Ok(Box::pin(async_stream::try_stream! {
        while at < end {
            let reading = async { Ok(handlers.engine.reader().chunk(upload, at / size).await?) };
            let stored = caller.unless_interrupted(&handlers.drain, reading).await?;
            let wanted = (at % size) as usize..(end - at / size * size).min(size) as usize;
            let stored = stored.filter(|stored| stored.len() >= wanted.end).ok_or_else(|| {
                Status::not_found(format!("the attachments of `{id}` have passed their retention"))
            })?;
            at += wanted.len() as u64;
            yield ReadAttachmentResponse { chunk: stored.slice(wanted) };
        }
    }))
}
