//! Standing aside while clstash's own library builds, since that looks in the cache for itself.
//!
//! Programs that are created meanwhile are not followed, and no build or link is reported.

use std::cell::Cell;

thread_local!(static IS_ON: Cell<bool> = const { Cell::new(false) });

/// Whether the layer stands aside on this thread.
pub fn is_on() -> bool {
    IS_ON.get()
}

/// What the library fetches by address. Gives the state before.
pub extern "C" fn switch(on: bool) -> bool {
    IS_ON.replace(on)
}
