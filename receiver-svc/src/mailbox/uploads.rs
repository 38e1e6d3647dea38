//! The rules for attachments on their way in. Each chunk has a call of its own, so that a
//! large upload holds up no mail. The handoff exists only once the last step has committed.

use std::time::Duration;

use xfer_proto::v1::Receipt;

use super::{
    error::{Denial, Error, StoreError},
    incoming::Incoming,
    model::{Account, Usage},
    record::UploadId,
    storage::Upload,
    working_set::WorkingSet,
};
use crate::moment::Moment;

/// The size of every stored chunk but an upload's last. It is part of the store's format.
pub(crate) const CHUNK_BYTES: usize = 512 << 10;
/// How long an upload is kept without a new chunk.
pub(crate) const CHUNK_TIMEOUT: Duration = Duration::from_secs(60);

impl WorkingSet<'_> {
    /// Refuses now whatever accepting would. Gives a receipt, and begins nothing, for a duplicate.
    pub(crate) fn begin_upload(
        &mut self,
        id: UploadId,
        incoming: &Incoming,
    ) -> Result<Option<Receipt>, Error> {
        if let Some(receipt) = self.duplicate(incoming)? {
            return Ok(Some(receipt));
        }
        self.admit(incoming)?;
        self.make_room(incoming.bytes(), incoming.account)?;
        let upload = Upload { account: incoming.account, bytes: incoming.attached_bytes };
        self.store.create_upload(id, upload, self.next_chunk_due())?;
        self.charge(upload.account, Usage::bytes(upload.bytes));
        Ok(None)
    }

    pub(crate) fn save_chunk(
        &mut self,
        id: UploadId,
        account: Account,
        number: i64,
        body: &[u8],
    ) -> Result<(), Error> {
        // Other mail may have taken the room that there was at the start.
        self.make_room(body.len() as u64, account)?;
        if self.store.save_chunk(id, number, body, self.next_chunk_due())? {
            return Ok(());
        }
        Err(Denial::UploadStalled.into())
    }

    /// Accepts the handoff. Unless that stores it, the upload is discarded.
    pub(crate) fn finish_upload(
        &mut self,
        id: UploadId,
        incoming: &Incoming,
    ) -> Result<Receipt, Error> {
        if !self.end_upload(id)? {
            return Err(Denial::UploadStalled.into());
        }
        let outcome = self.accept_with(incoming, Some(id));
        if matches!(outcome, Ok(Receipt { duplicate: true, .. }) | Err(Error::Denied(_))) {
            self.store.drop_chunks(id)?;
        }
        outcome
    }

    /// Does nothing to an upload that has become a handoff's attachments.
    pub(crate) fn discard_upload(&mut self, id: UploadId) -> Result<(), StoreError> {
        if self.end_upload(id)? {
            self.store.drop_chunks(id)?;
        }
        Ok(())
    }

    /// Returns whether it was in progress.
    fn end_upload(&mut self, id: UploadId) -> Result<bool, StoreError> {
        let Some(upload) = self.store.end_upload(id)? else { return Ok(false) };
        self.charge(upload.account, Usage::bytes(upload.bytes).negated());
        Ok(true)
    }

    fn next_chunk_due(&self) -> Moment {
        self.context.now.steady.plus(CHUNK_TIMEOUT)
    }
}
