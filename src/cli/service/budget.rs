//! The memory for bodies in transit. A body that doesn't fit waits its turn.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::reply::{Refusal, busy};
use crate::object::MAX_OBJECT_SIZE;

const TOTAL: u64 = 48 << 20;

/// A body counts as no more than this, so that one slow transfer can't hold up all the others...
const LARGEST_SHARE: u64 = TOTAL / 4;

/// ...unless it is so large that a few such would exhaust the machine.
const HUGE_BYTES_PER_BYTE: u64 = MAX_OBJECT_SIZE.div_ceil(TOTAL);

pub(super) struct Budget(Arc<Semaphore>);

/// Room for one body, until dropped.
pub(super) struct Room(#[expect(dead_code, reason = "kept for its drop")] OwnedSemaphorePermit);

struct Counted(Bytes, #[expect(dead_code, reason = "kept for its drop")] Room);

impl Budget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(TOTAL as usize)))
    }

    /// Waits for room for `size` bytes, for as long as `timeout`.
    pub async fn room(&self, size: u64, timeout: Duration) -> Result<Room, Refusal> {
        let share = size.min(LARGEST_SHARE).max(size / HUGE_BYTES_PER_BYTE).min(TOTAL);
        match tokio::time::timeout(timeout, self.0.clone().acquire_many_owned(share as u32)).await {
            Ok(Ok(permit)) => Ok(Room(permit)),
            _ => Err(busy()),
        }
    }
}

impl Room {
    /// `bytes`, which keep this room until they have been sent.
    pub fn holding(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Counted(bytes, self))
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
