//! The memory for bodies in transit. A body that doesn't fit waits its turn.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::reply::HttpError;
use crate::object::MAX_OBJECT_SIZE;

const TOTAL: u64 = 48 << 20;

/// A body counts as no more than this, so that one slow transfer can't hold up all the others...
const LARGEST_SHARE: u64 = TOTAL / 4;

/// ...unless it is so large that a few such would exhaust the machine.
const HUGE_BYTES_PER_BYTE: u64 = MAX_OBJECT_SIZE.div_ceil(TOTAL);

pub(super) struct MemoryBudget(Arc<Semaphore>);

impl MemoryBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(TOTAL as usize)))
    }

    /// Waits for room for `size` bytes, for as long as `timeout`.
    pub async fn reserve(
        &self,
        size: u64,
        timeout: Duration,
    ) -> Result<OwnedSemaphorePermit, HttpError> {
        let share = size.min(LARGEST_SHARE).max(size / HUGE_BYTES_PER_BYTE).min(TOTAL);
        let room = tokio::time::timeout(timeout, self.0.clone().acquire_many_owned(share as u32));
        let Ok(Ok(room)) = room.await else {
            let why = "too many large transfers are under way";
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why));
        };
        Ok(room)
    }
}

/// A body that keeps its room, if it needed any, until it has been sent.
pub(super) struct Reserved {
    pub bytes: Bytes,
    pub _room: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
