//! Where things are kept.

use std::path::PathBuf;

use super::{is_elevated, other_writer, other_writer_above};

/// The user's cache directory, which does not roam. An elevated process uses the machine's.
pub fn user_cache_dir() -> Option<PathBuf> {
    named_by(if is_elevated() { "ProgramData" } else { "LOCALAPPDATA" })
}

/// Where the cache is, unless a setting says otherwise.
pub fn default_cache() -> Option<PathBuf> {
    // Every user must be able to read `%ProgramData%\clstash`, for the configuration file.
    Some(user_cache_dir()?.join(if is_elevated() { "clstash-elevated" } else { "clstash" }))
}

/// Where NVIDIA's driver keeps its own cache, unless it is told otherwise.
pub fn nvidia_cache_dir() -> Option<PathBuf> {
    Some(users_data_dir()?.join(r"NVIDIA\ComputeCache"))
}

/// Where a configuration file may be, the user's own first.
pub fn config_files() -> impl Iterator<Item = PathBuf> {
    let file_in = |dir: PathBuf| dir.join(r"clstash\config.toml");
    // Any user may make a directory in `%ProgramData%`, and so could configure the others.
    let is_trusted = |file: &PathBuf| {
        file.metadata().is_ok_and(|found| other_writer(file, &found).is_none())
            && other_writer_above(file).is_none()
    };
    let machines = named_by("ProgramData").map(file_in).filter(is_trusted);
    users_data_dir().map(file_in).into_iter().chain(machines)
}

/// An elevated process has none, since the user can write there without elevation.
fn users_data_dir() -> Option<PathBuf> {
    if is_elevated() { None } else { named_by("APPDATA") }
}

/// The directory in a variable, if that is absolute.
pub(super) fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

/// Where temporary files may go. An elevated process's must be out of its user's reach.
pub fn temp_dirs() -> Vec<PathBuf> {
    if !is_elevated() {
        return vec![std::env::temp_dir()];
    }
    let is_safe = |dir: &PathBuf| other_writer_above(&dir.join("clstash")).is_none();
    user_cache_dir().into_iter().filter(is_safe).collect()
}
