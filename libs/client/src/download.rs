//! Streams an attachment to disk, and checks it.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use svc_base::home;
use tempfile::NamedTempFile;
use tonic::Status;
use xfer_proto::{
    HandoffId,
    v1::{Attachment, ReadAttachmentRequest, mailbox_service_client::MailboxServiceClient},
};

use crate::{
    Client, Error, Result,
    client::{Authorized, Service},
    retry::Timer,
    upload::{blocking, checksum},
};

impl Client {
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
        let persisted = blocking(move || {
            staged.as_file().sync_all()?;
            Ok(staged.persist(target).map(drop)?)
        });
        persisted.await.map_err(Error::saving(path))
    }
}

async fn is_saved(path: PathBuf, Attachment { size, sha256, .. }: Attachment) -> bool {
    let found = blocking(move || checksum(File::open(path)?.take(size.saturating_add(1)))).await;
    found.is_ok_and(|found| found == (size, sha256))
}

/// One attempt, into a temporary file beside `path`. Also returns the SHA-256 of what came.
async fn fetch(
    channel: Authorized,
    id: HandoffId,
    attachment: &Attachment,
    path: &Path,
    timer: &Timer,
) -> Result<io::Result<(NamedTempFile, String)>, Status> {
    let request = ReadAttachmentRequest { id: id.to_string(), name: attachment.name.clone() };
    let mut chunks =
        MailboxServiceClient::new(channel).read_attachment(request).await?.into_inner();
    let mut staged = home::create_parent(path).and_then(NamedTempFile::new_in);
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
