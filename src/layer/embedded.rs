//! What the Python module looks up in the layer's library.

use std::ffi::{CString, c_char, c_int};

use super::{copies, guarded, launches, session};
use crate::api::Explainer;
use crate::cache::Cache;
use crate::finish::outcomes;

/// Calls `receive` with this process's builds: a JSON list of the rows of `run --report`.
#[unsafe(no_mangle)]
unsafe extern "C" fn clstashOutcomes(receive: unsafe extern "C" fn(*const c_char)) {
    if let Some(json) = guarded(outcomes_as_json) {
        // SAFETY: the caller gives a function that takes a string, and doesn't keep it.
        unsafe { receive(json.as_ptr()) };
    }
}

fn outcomes_as_json() -> Option<CString> {
    let records = outcomes::latest();
    let explainer = session::cache().ok().map(Explainer::new);
    let mut rows = Vec::new();
    for (mut row, absent) in records {
        if let (Some(absent), Some(explainer)) = (absent, &explainer) {
            row.explain(&absent, &explainer.related(&absent, |_| true));
        }
        rows.push(row);
    }
    CString::new(serde_json::to_vec(&rows).ok()?).ok()
}

/// 1 if another copy of the layer acts in this process, and otherwise 0.
#[unsafe(no_mangle)]
extern "C" fn clstashIsSpare() -> c_int {
    c_int::from(!copies::is_this_one())
}

/// [`Cache::wait`], for the layer's cache.
#[unsafe(no_mangle)]
extern "C" fn clstashWait() {
    guarded(|| {
        launches::save();
        session::cache().ok().map(Cache::wait)
    });
}
