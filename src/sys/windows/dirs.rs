//! Where things are kept.

use std::path::PathBuf;

use super::other_writer;

/// The user's cache directory, which does not roam.
pub fn user_cache_dir() -> Option<PathBuf> {
    named_by("LOCALAPPDATA")
}

/// Where NVIDIA's driver keeps its own cache, unless it is told otherwise.
pub fn nvidia_cache_dir() -> Option<PathBuf> {
    Some(named_by("APPDATA")?.join(r"NVIDIA\ComputeCache"))
}

/// Where a configuration file may be, the user's own first.
pub fn config_files() -> impl Iterator<Item = PathBuf> {
    let file_in = |variable| Some(named_by(variable)?.join(r"clstash\config.toml"));
    // Any user may make a directory in `%ProgramData%`, and so could configure the others.
    let is_trusted =
        |file: &PathBuf| file.metadata().is_ok_and(|found| other_writer(file, &found).is_none());
    file_in("APPDATA").into_iter().chain(file_in("ProgramData").filter(is_trusted))
}

/// The directory in a variable, if that is absolute.
pub(super) fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute())
}

/// Where temporary files may go.
pub fn temp_dirs() -> [PathBuf; 1] {
    [std::env::temp_dir()]
}
