//! One caller's stream to receiver-svc, opened again when it breaks.

use std::{path::Path, sync::Arc, time::Duration};

use http_body::Frame;
use http_body_util::StreamBody;
use prost::bytes::Bytes;
use svc_base::{
    Address, Drain, PERSON_METADATA,
    dial::{self, Bearer},
    retry::{self, Backoff},
};
use tokio::{sync::mpsc, time::Instant};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{
    Code, Status, Streaming, body::Body, codegen::http, metadata::GRPC_CONTENT_TYPE,
    service::interceptor::InterceptedService, transport::Channel,
};
use tower::ServiceExt;
use xfer_proto::{
    Codec,
    v1::{TransferResponse, UploadResponse},
};

use crate::people::SeenTokens;

/// Long enough for a pod to restart.
const PATIENCE: Duration = Duration::from_secs(30);

/// The response type of an RPC that is passed on.
pub(crate) trait Answer: prost::Name + Default + 'static {
    const PATH: &str;
}

impl Answer for TransferResponse {
    const PATH: &str = "/xfer.v1.TransferService/Transfer";
}

impl Answer for UploadResponse {
    const PATH: &str = "/xfer.v1.TransferService/Upload";
}

#[derive(Clone)]
pub(crate) struct Upstream {
    address: Address,
    channel: Channel,
    pub(crate) seen_tokens: Arc<SeenTokens>,
}

pub(crate) struct Link<T> {
    opener: Opener,
    stream: Stream<T>,
}

struct Stream<T> {
    /// Bounded by the memory that is reserved for each request in it.
    requests: mpsc::UnboundedSender<Bytes>,
    answers: Streaming<T>,
}

struct Opener {
    upstream: Upstream,
    bearer: Bearer,
    drain: Drain,
    outage: Option<Outage>,
}

struct Outage {
    deadline: Instant,
    backoff: Backoff,
}

impl Upstream {
    pub(crate) fn new(address: Address, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            channel: dial::channel(&address, ca_file)?,
            address,
            seen_tokens: Arc::default(),
        })
    }

    /// Returns once receiver-svc has accepted `bearer`.
    pub(crate) async fn link<T: Answer>(
        &self,
        bearer: Bearer,
        drain: Drain,
    ) -> Result<Link<T>, Status> {
        let mut opener = Opener { upstream: self.clone(), bearer, drain, outage: None };
        let stream = match opener.open_by(Instant::now() + PATIENCE).await {
            Ok(stream) => stream,
            // Waiting here would keep a place for each call of a person who has too many.
            Err(busy) if busy.code() == Code::ResourceExhausted => return Err(busy),
            Err(cause) => opener.persist(cause).await?,
        };
        opener.outage = None;
        Ok(Link { opener, stream })
    }
}

impl<T: Answer> Link<T> {
    /// Sends whole gRPC messages. A stream that has broken shows in [`Self::answer`].
    pub(crate) fn send(&self, requests: Bytes) {
        drop(self.stream.requests.send(requests));
    }

    pub(crate) async fn answer(&mut self) -> Result<T, Status> {
        let answer = self.stream.answers.message().await?;
        let answer = answer.ok_or_else(|| Status::unavailable("it ended the stream"))?;
        self.opener.outage = None;
        Ok(answer)
    }

    /// The two directions of the stream, for a call that does not outlive it.
    pub(crate) fn split(self) -> (mpsc::UnboundedSender<Bytes>, Streaming<T>) {
        (self.stream.requests, self.stream.answers)
    }

    /// While handoffs wait, only an answer ends an outage: a receiver whose store is down still
    /// opens streams.
    pub(crate) async fn reopen(
        &mut self,
        cause: Status,
        handoffs_wait: bool,
    ) -> Result<(), Status> {
        self.stream = self.opener.persist(cause).await?;
        if !handoffs_wait {
            self.opener.outage = None;
        }
        Ok(())
    }
}

impl Opener {
    async fn persist<T: Answer>(&mut self, mut cause: Status) -> Result<Stream<T>, Status> {
        while retry::is_transient(&cause) {
            let why = dial::explain(&self.upstream.address, &cause);
            let outage = self.outage.get_or_insert_with(|| {
                tracing::warn!("waiting for receiver-svc: {why}");
                Outage { deadline: Instant::now() + PATIENCE, backoff: Backoff::default() }
            });
            let deadline = outage.deadline;
            tokio::select! {
                biased;
                () = self.drain.started() => return Err(Drain::status()),
                () = tokio::time::sleep_until(deadline) => {
                    let waited = PATIENCE.as_secs();
                    return Err(Status::unavailable(format!(
                        "sender-svc waited {waited} s for receiver-svc: {why}"
                    )));
                }
                () = outage.backoff.pause() => {}
            }
            match self.open_by(deadline).await {
                Ok(stream) => return Ok(stream),
                Err(status) => cause = status,
            }
        }
        Err(cause)
    }

    async fn open_by<T: Answer>(&mut self, deadline: Instant) -> Result<Stream<T>, Status> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        // tonic's client would copy requests that are already encoded into a buffer that it keeps.
        let frames =
            UnboundedReceiverStream::new(outgoing).map(|r| Ok::<_, Status>(Frame::data(r)));
        let request = http::Request::post(T::PATH)
            .header(http::header::CONTENT_TYPE, GRPC_CONTENT_TYPE)
            .header(http::header::TE, "trailers")
            .body(Body::new(StreamBody::new(frames)))
            .expect("the path and headers are valid");
        let client = InterceptedService::new(self.upstream.channel.clone(), self.bearer.clone());
        let response = tokio::time::timeout_at(deadline, client.oneshot(request))
            .await
            .map_err(|_| Status::unavailable("it does not answer"))?
            .map_err(|error| Status::from_error(error.into()))?;
        let refusal = Status::from_header_map(response.headers());
        if refusal.as_ref().is_none_or(|refusal| refusal.code() == Code::Unauthenticated) {
            let person = response.headers().get(PERSON_METADATA);
            let person = person.and_then(|name| name.to_str().ok()?.parse().ok());
            self.upstream.seen_tokens.record(&self.bearer, person);
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let (head, body) = response.into_parts();
        let decoder = Codec::<(), T>::default();
        Ok(Stream {
            requests,
            answers: Streaming::new_response(decoder, body, head.status, None, None),
        })
    }
}
