//! Which copy of the layer acts, when a process is given several: by `enable`, `run` or the user.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::env::{split_paths, var_os};
use std::path::PathBuf;

use crate::finish::spool;
use crate::sys::{self, library};

/// Whether this copy is the one: that of `run`, or else the first that was loaded.
pub fn is_this_one() -> bool {
    if let (Some(chosen), Some(own)) = (chosen_by_run(), library::own_file()) {
        return own == chosen || own.canonicalize().ok() == chosen.canonicalize().ok();
    }
    // `build.rs` links every copy under this name, whatever its file is called.
    let name = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", spool::LAYER_FILE_STEM);
    !library::has_earlier_namesake(&name)
}

/// The copy that `run` has given this process, if loaders will load it. An installed one may be of
/// another release, which `run` would not hear.
fn chosen_by_run() -> Option<PathBuf> {
    let chosen = PathBuf::from(var_os(spool::CHOSEN_LAYER)?);
    let is_listed = split_paths(&var_os(spool::LAYERS)?).any(|layer| layer == chosen);
    (is_listed && !sys::is_elevated() && chosen.exists()).then_some(chosen)
}
