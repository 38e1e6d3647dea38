//! Streams an attachment to disk, and checks it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};
use svc_base::home;
use tonic::Status;
use xfer_proto::{
    HandoffId, path,
    v1::{
        Attachment, Handoff, ReadAttachmentRequest, mailbox_service_client::MailboxServiceClient,
    },
};

use crate::{
    Client, Error, Result,
    client::{Authorized, Service},
    disk::{blocking, checksum, give_name},
    retry::Timer,
};

/// How long saved attachments are kept after they were last asked for.
const KEEP: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Client {
    /// Saves the attachments of `handoff` under `doc_dir`, and returns their paths. Deletes those
    /// of other handoffs that were saved there over 7 days ago.
    pub async fn save_attachments(&self, handoff: &Handoff, doc_dir: &str) -> Result<Vec<PathBuf>> {
        let (id, mut paths) = (handoff.id.parse::<HandoffId>()?, Vec::new());
        if !handoff.attachments.is_empty() {
            let doc_dir = doc_dir.to_owned();
            // What cannot be deleted now is tried again next time.
            drop(blocking(move || delete_old(&doc_dir, id)).await);
        }
        for attachment in &handoff.attachments {
            Attachment::check_name(&attachment.name)?;
            let path = PathBuf::from(path::attachment(doc_dir, &id, &attachment.name));
            self.save_attachment(id, attachment, &path).await?;
            paths.push(path);
        }
        Ok(paths)
    }

    /// Saves one attachment of the handoff `id` as `path`, whole or not at all, for this user
    /// alone. A right copy that is already there is kept.
    pub async fn save_attachment(
        &self,
        id: HandoffId,
        attachment: &Attachment,
        path: &Path,
    ) -> Result<()> {
        if is_saved(path.to_owned(), attachment.clone()).await {
            return Ok(());
        }
        let timer = self.timer();
        let attempt = |channel| fetch(channel, id, attachment, path, &timer);
        let fetched = self.call(Service::Receiver, &timer, attempt).await?;
        let (staged, sha256) = fetched.map_err(Error::saving(path))?;
        if sha256 != attachment.sha256 {
            return Err(Error::Damaged { id, name: attachment.name.clone() });
        }
        let target = path.to_owned();
        blocking(move || give_name(staged, &target)).await.map_err(Error::saving(path))
    }
}

/// Deletes the old folders of attachments, and renews that of `wanted`.
fn delete_old(doc_dir: &str, wanted: HandoffId) -> io::Result<()> {
    let wanted = File::open(path::attachments(doc_dir, &wanted));
    drop(wanted.and_then(|folder| folder.set_modified(SystemTime::now())));
    let pattern = path::attachments(doc_dir, "*");
    let Some((prefix, suffix)) = path::folder_name(&pattern).split_once('*') else { return Ok(()) };
    for entry in fs::read_dir(doc_dir)?.flatten() {
        let name = entry.file_name();
        let is_ours =
            name.to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(suffix));
        if is_ours && entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP) {
            drop(fs::remove_dir_all(entry.path()));
        }
    }
    Ok(())
}

async fn is_saved(path: PathBuf, Attachment { size, sha256, .. }: Attachment) -> bool {
    let found = blocking(move || checksum(File::open(path)?.take(size.saturating_add(1)))).await;
    found.is_ok_and(|found| found == (size, sha256))
}

/// One attempt, into a file beside `path` that has no name yet, so that a process which is killed
/// leaves nothing behind. Also returns the SHA-256 of what came.
async fn fetch(
    channel: Authorized,
    id: HandoffId,
    attachment: &Attachment,
    path: &Path,
    timer: &Timer,
) -> Result<io::Result<(File, String)>, Status> {
    let request = ReadAttachmentRequest { id: id.to_string(), name: attachment.name.clone() };
    let mut chunks =
        MailboxServiceClient::new(channel).read_attachment(request).await?.into_inner();
    let mut staged = home::create_parent(path).and_then(tempfile::tempfile_in);
    let (mut hash, mut size) = (Sha256::new(), 0);
    // A server that sends too much fails the checksum, and cannot fill the disk.
    while size <= attachment.size
        && let Some(response) = chunks.message().await?
    {
        let Ok(mut file) = staged else { break };
        hash.update(&response.chunk);
        size += response.chunk.len() as u64;
        staged = blocking(move || file.write_all(&response.chunk).map(|()| file)).await;
        timer.reset();
    }
    Ok(staged.map(|staged| (staged, hex::encode(hash.finalize()))))
}
