//! One upload in progress: it saves chunks as they come, then accepts their handoff.

use std::sync::Arc;

use xfer_proto::v1::Receipt;

use super::handle::EngineHandle;
use crate::mailbox::{Error, Incoming, Needs, UploadId};

pub(crate) enum UploadStart {
    Begun(PendingUpload),
    Duplicate(Receipt),
}

/// Dropping it discards whatever has not become a handoff's attachments.
pub(crate) struct PendingUpload {
    engine: EngineHandle,
    id: UploadId,
    incoming: Arc<Incoming>,
    chunks: i64,
}

impl EngineHandle {
    pub(crate) async fn begin_upload(&self, incoming: Incoming) -> Result<UploadStart, Error> {
        let (id, incoming) = (UploadId(fastrand::i64(1..)), Arc::new(incoming));
        let upload =
            PendingUpload { engine: self.clone(), id, incoming: Arc::clone(&incoming), chunks: 0 };
        let duplicate =
            self.call(upload.needs(), move |set| set.begin_upload(id, &incoming)).await?;
        Ok(duplicate.map_or(UploadStart::Begun(upload), UploadStart::Duplicate))
    }
}

impl PendingUpload {
    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        self.incoming.declare(&mut needs);
        needs
    }

    /// Every chunk but the last has [`crate::mailbox::CHUNK_BYTES`].
    pub(crate) async fn save(&mut self, chunk: Vec<u8>) -> Result<(), Error> {
        let (id, account, number) = (self.id, self.incoming.account, self.chunks);
        self.chunks += 1;
        self.engine
            .call(Needs::default(), move |set| set.save_chunk(id, account, number, &chunk))
            .await
    }

    pub(crate) async fn finish(self) -> Result<Receipt, Error> {
        let (id, incoming) = (self.id, Arc::clone(&self.incoming));
        self.engine.call(self.needs(), move |set| set.finish_upload(id, &incoming)).await
    }
}

impl Drop for PendingUpload {
    fn drop(&mut self) {
        let id = self.id;
        drop(self.engine.call(Needs::default(), move |set| Ok(set.discard_upload(id)?)));
    }
}
