//! The latest handoffs whose changes a work tree sent or merged. The list lives and dies with that
//! work tree.

use std::{fs, io};

use xfer_proto::{HandoffId, limits, v1::Workspace};

use super::{files, layout::Repository};

const FILE: &str = "xfer-applied";
const FILE_BYTES: u64 = 4 << 20;

/// The changes of one handoff. No field holds white space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exchange {
    pub id: String,
    /// The other end of the handoff.
    pub peer: String,
    pub snapshot: String,
    /// None in a line that 0.2.0 wrote.
    pub thread: Option<String>,
    pub was_sent: bool,
}

/// Oldest first.
pub fn exchanges(repository: &Repository) -> Vec<Exchange> {
    let contents = files::read(&repository.git_dir.join(FILE), FILE_BYTES).unwrap_or_default();
    String::from_utf8_lossy(&contents).lines().filter_map(Exchange::parse).collect()
}

impl Exchange {
    /// Makes `latest` the end of the list, in place of what it had of `thread`.
    pub fn replace(repository: &Repository, thread: &str, latest: Vec<Self>) -> io::Result<()> {
        let mut list = exchanges(repository);
        list.retain(|exchange| exchange.thread.as_deref() != Some(thread));
        list.extend(latest);
        let kept = threads(&list);
        // A line without a thread is the only record of its merge, so it stays.
        list.retain(|exchange| exchange.thread.as_ref().is_none_or(|id| kept.contains(id)));
        let file = repository.git_dir.join(FILE);
        let draft = file.with_extension("new");
        fs::write(&draft, list.iter().map(Self::line).collect::<String>())?;
        fs::rename(draft, file)
    }

    fn parse(line: &str) -> Option<Self> {
        let (id, peer, snapshot, thread, how) = match line.split(' ').collect::<Vec<_>>()[..] {
            [id, peer, snapshot] => (id, peer, snapshot, None, "merged"),
            [id, peer, snapshot, thread, how] => (id, peer, snapshot, Some(thread), how),
            _ => return None,
        };
        let is_id = |id: &str| id.parse::<HandoffId>().is_ok();
        (is_id(id) && thread.is_none_or(is_id)).then(|| Self {
            id: id.into(),
            peer: peer.into(),
            snapshot: snapshot.into(),
            thread: thread.map(Into::into),
            was_sent: how == "sent",
        })
    }

    fn line(&self) -> String {
        let Self { id, peer, snapshot, .. } = self;
        match (&self.thread, self.was_sent) {
            (None, _) => format!("{id} {peer} {snapshot}\n"),
            (Some(thread), true) => format!("{id} {peer} {snapshot} {thread} sent\n"),
            (Some(thread), false) => format!("{id} {peer} {snapshot} {thread} merged\n"),
        }
    }
}

pub(super) fn describe(repository: &Repository, workspace: &mut Workspace) {
    let list = exchanges(repository);
    workspace.threads = threads(&list);
    let last_merged = list.into_iter().rfind(|exchange| !exchange.was_sent);
    workspace.applied_id = last_merged.map(|exchange| exchange.id).unwrap_or_default();
}

/// The latest threads, newest first.
fn threads(list: &[Exchange]) -> Vec<String> {
    let mut threads = Vec::new();
    for exchange in list.iter().rev() {
        // The first handoff of a thread gives it its id.
        let thread = exchange.thread.as_ref().unwrap_or(&exchange.id);
        if threads.len() < limits::THREADS && !threads.contains(thread) {
            threads.push(thread.clone());
        }
    }
    threads
}
