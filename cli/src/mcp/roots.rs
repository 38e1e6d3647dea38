//! Asks a client for its roots, in the way that its revision of MCP allows.
#![expect(deprecated, reason = "for an editor, only roots tell where its project is")]

use std::{path::PathBuf, time::Duration};

use rmcp::{
    Peer, RoleServer,
    model::{
        ClientCapabilities, InputRequest, InputRequiredResult, InputResponses, ListRootsRequest,
        ListRootsResult,
    },
};

const TIMEOUT: Duration = Duration::from_secs(2);
const KEY: &str = "roots";

pub(super) fn are_offered(capabilities: Option<&ClientCapabilities>) -> bool {
    capabilities.is_some_and(|capabilities| capabilities.roots.is_some())
}

/// Before revision 2026-07-28, a server sends a request of its own.
pub(super) async fn ask(peer: &Peer<RoleServer>) -> Vec<PathBuf> {
    match tokio::time::timeout(TIMEOUT, peer.list_roots()).await {
        Ok(Ok(listed)) => directories(&listed),
        _ => Vec::new(),
    }
}

/// Since then, it answers a call with this, and the client repeats the call with its roots.
pub(super) fn question() -> InputRequiredResult {
    let request = InputRequest::ListRoots(ListRootsRequest::default());
    InputRequiredResult::from_input_requests([(KEY.to_owned(), request)].into())
}

pub(super) fn from_answer(responses: &InputResponses) -> Vec<PathBuf> {
    let listed = responses.get(KEY).and_then(|answer| serde_json::from_value(answer.clone()).ok());
    listed.as_ref().map(directories).unwrap_or_default()
}

fn directories(listed: &ListRootsResult) -> Vec<PathBuf> {
    let dir = |uri: &str| url::Url::parse(uri).ok()?.to_file_path().ok()?.canonicalize().ok();
    listed.roots.iter().filter_map(|root| dir(&root.uri)).collect()
}
