//! Bounds the bytes of work in flight across all the callers of a service.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Enough to fill a commit many times over, and small beside a pod's memory.
const BYTES: u32 = 32 << 20;
/// What a handoff takes in memory besides its encoded size.
const OVERHEAD: usize = 1024;

#[derive(Debug, Clone)]
pub struct Budget(Arc<Semaphore>);

/// Part of a [`Budget`], given back when dropped.
pub type Reservation = OwnedSemaphorePermit;

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BYTES as usize)))
    }
}

impl Budget {
    /// Waits for room for handoffs of these sizes. Callers are served in turn.
    pub async fn take(&self, sizes: impl IntoIterator<Item = usize>) -> Reservation {
        let bytes: usize = sizes.into_iter().map(|size| size + OVERHEAD).sum();
        let bytes = u32::try_from(bytes).map_or(BYTES, |bytes| bytes.min(BYTES));
        Arc::clone(&self.0).acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }
}
