//! What the Python module looks up in the layer's library.

use std::ffi::{CString, c_char};

use super::{guarded, history, session};

/// Calls `receive` with this process's builds: a JSON list of the rows of `run --report`.
#[unsafe(no_mangle)]
unsafe extern "C" fn clstashOutcomes(receive: unsafe extern "C" fn(*const c_char)) {
    if let Some(json) = guarded(outcomes) {
        // SAFETY: the caller gives a function that takes a string, and doesn't keep it.
        unsafe { receive(json.as_ptr()) };
    }
}

fn outcomes() -> Option<CString> {
    let records = history::own();
    let cache = session::cache().ok();
    let cached = std::cell::LazyCell::new(|| cache.map(|it| it.descriptions()).unwrap_or_default());
    let mut rows = Vec::new();
    for (mut row, absent) in records {
        if let Some(absent) = absent {
            row.explain(&absent, &cached);
        }
        rows.push(row);
    }
    CString::new(serde_json::to_vec(&rows).ok()?).ok()
}

/// [`Cache::wait`](crate::Cache::wait), for the layer's cache.
#[unsafe(no_mangle)]
extern "C" fn clstashWait() {
    guarded(|| session::cache().ok().map(crate::finish::wait_for_own_jobs));
}
