//! Room for the bodies in memory. A call that finds none waits, with its bytes still in the socket.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Budget(Arc<Semaphore>);

/// It is given back when dropped.
pub(crate) type Room = OwnedSemaphorePermit;

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }

    /// `bytes` must be within the whole budget.
    pub async fn take(&self, bytes: usize) -> Room {
        let bytes = bytes.try_into().expect("a budget is far under 4 GiB");
        Arc::clone(&self.0).acquire_many_owned(bytes).await.expect("a budget is never closed")
    }
}
