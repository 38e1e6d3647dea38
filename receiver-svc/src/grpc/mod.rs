//! The gRPC handlers. Each checks access and its request, calls the engine, and maps the result.

mod access;
mod ack;
mod attachments;
mod consent;
mod directory;
mod history;
mod mailbox;
mod pages;
mod receive;
mod render;
mod requests;
mod response;
mod status;
mod subscribe;
mod suggest;
mod transfer;

use std::sync::Arc;

use svc_base::{Budget, Drain};
use tonic::service::Routes;
use xfer_proto::{
    limits,
    v1::{mailbox_service_server, transfer_service_server},
};

use self::suggest::Suggestions;
use crate::{auth::Authority, engine::EngineHandle};

pub(crate) const SERVICES: &[&str] =
    &[transfer_service_server::SERVICE_NAME, mailbox_service_server::SERVICE_NAME];

#[derive(Clone)]
struct Handlers {
    engine: EngineHandle,
    authority: Arc<Authority>,
    envelope_note: Arc<str>,
    suggestions: Arc<Suggestions>,
    uploads: Budget,
    drain: Drain,
}

pub(crate) fn routes(
    engine: EngineHandle,
    authority: Arc<Authority>,
    envelope_note: Arc<str>,
    uploads: Budget,
    drain: Drain,
) -> Routes {
    let handlers = Handlers {
        engine,
        authority: Arc::clone(&authority),
        envelope_note,
        suggestions: Arc::default(),
        uploads,
        drain,
    };
    let transfers = transfer_service_server::TransferServiceServer::new(handlers.clone())
        .max_decoding_message_size(limits::REQUEST_BYTES);
    let mailboxes = mailbox_service_server::MailboxServiceServer::new(handlers);
    Routes::new(access::guard(transfers, Arc::clone(&authority)))
        .add_service(access::guard(mailboxes, authority))
}
