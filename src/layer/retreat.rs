//! Leaves all programs to the driver, once the layer can't be sure of seeing what is done to them.

use std::sync::OnceLock;

use opencl_sys::cl_program;

use super::built::Built;
use super::table;

static REASON: OnceLock<String> = OnceLock::new();

/// Why the layer has retreated, if it has.
pub fn reason() -> Option<&'static str> {
    REASON.get().map(String::as_str)
}

/// Makes every build that was skipped, and has later ones bypass the cache.
pub fn begin(reason: String) {
    REASON.get_or_init(|| reason);
    for (program, built) in table::builds() {
        hand_back(program, &built);
    }
}

/// Builds the application's `program`, and where that is safe drops the one that stood in for it.
pub fn hand_back(program: cl_program, built: &Built) {
    let Some(hidden) = &built.hidden else { return };
    let is_the_same = built.replay() && built.recipe.changed_header().is_none();
    // Kernels share their program's variables, so new ones must come from where the old ones did.
    if is_the_same && !hidden.is_in_use() {
        table::set_built(program, None);
    }
}
