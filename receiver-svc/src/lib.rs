//! Stores handoffs, and streams their envelopes to agent runtimes.
//!
//! A call passes from `grpc` to `engine`, which runs the rules of `mailbox` inside a transaction
//! of `store`. `envelope` turns what is delivered into text.

mod args;
pub mod auth;
mod clock;
mod engine;
mod envelope;
mod grpc;
mod mailbox;
mod metrics;
mod moment;
mod store;

use std::sync::Arc;

use svc_base::{Bound, Budget, Drain, Home, RECEIVER_PORT, Services};

pub use crate::args::{Args, MailArgs};
use crate::{
    auth::Authority,
    clock::{Clock, SystemClock},
    engine::Engine,
};

/// How many uploads one person may run at once.
const UPLOADS: usize = 32;
/// The store's caches, one transaction, and the look-ups that run beside it.
const STORE_BYTES: usize = 128 << 20;
/// An upload holds a request's chunk, and the bytes that it has yet to save.
const HANDLER_BYTES: usize = STORE_BYTES
    + Budget::total(UPLOADS) * 2 * xfer_proto::limits::CHUNK_BYTES
    + Budget::total(engine::QUEUED_BYTES);

/// A receiver-svc that has its store and is listening, but is not yet serving.
pub struct Receiver {
    bound: Bound,
    engine: Engine,
    authority: Arc<Authority>,
    envelope_note: Arc<str>,
    /// The turns of uploads, on whichever listener.
    uploads: Budget,
}

impl Receiver {
    pub async fn bind(args: Args, home: &Home) -> anyhow::Result<Self> {
        let Args { listen, mail } = args;
        listen.check()?;
        let location = mail.location(home)?;
        // The store's lock comes first, so that a second receiver changes nothing.
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::start());
        let (options, store_clock) = (mail.store_options(home)?, Arc::clone(&clock));
        let store =
            tokio::task::spawn_blocking(move || store::open(location, &options, store_clock))
                .await??;
        let authority = Authority::open(mail.tokens.clone(), home)?;
        let bound = listen.bind(home.receiver_socket(), RECEIVER_PORT).await?;
        let engine = Engine::start(store, mail.limits(), clock)?;
        Ok(Self {
            bound,
            engine,
            authority,
            envelope_note: mail.envelope_note.unwrap_or_default().into(),
            uploads: Budget::new(UPLOADS),
        })
    }

    pub fn bound(&self) -> &Bound {
        &self.bound
    }

    /// Its gRPC services, which another listener in this process may serve too.
    pub fn routes(&self, drain: Drain) -> Services {
        let (authority, note) = (Arc::clone(&self.authority), Arc::clone(&self.envelope_note));
        Services {
            routes: grpc::routes(
                self.engine.handle(),
                authority,
                note,
                self.uploads.clone(),
                drain,
            ),
            people: self.authority.clone(),
            handler_bytes: HANDLER_BYTES,
        }
    }

    pub async fn serve(self, drain: Drain) -> anyhow::Result<()> {
        let engine = self.engine.handle();
        tokio::spawn(Arc::clone(&self.authority).follow_file(drain.clone()));
        let routes = self.routes(drain.clone());
        let served = self.bound.serve(routes, grpc::SERVICES, Arc::new(engine), drain).await;
        self.engine.stop().await;
        served
    }
}
