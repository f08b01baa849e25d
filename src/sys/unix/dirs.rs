//! Where things are kept.

use std::path::PathBuf;

use super::is_elevated;

/// The user's cache directory, by the XDG convention.
pub fn user_cache_dir() -> Option<PathBuf> {
    xdg_dir("XDG_CACHE_HOME", ".cache")
}

/// Where the cache is, unless a setting says otherwise.
pub fn default_cache() -> Option<PathBuf> {
    Some(user_cache_dir()?.join("clstash"))
}

/// Where NVIDIA's driver keeps its own cache, unless it is told otherwise.
pub fn nvidia_cache_dir() -> Option<PathBuf> {
    if is_elevated() { None } else { Some(std::env::home_dir()?.join(".nv/ComputeCache")) }
}

/// The user's directory of configuration files, by the XDG convention.
pub fn user_config_dir() -> Option<PathBuf> {
    xdg_dir("XDG_CONFIG_HOME", ".config")
}

/// Where a configuration file may be, the user's own first.
pub fn config_files() -> impl Iterator<Item = PathBuf> {
    let dirs = user_config_dir().into_iter().chain([PathBuf::from("/etc")]);
    dirs.map(|dir| dir.join("clstash/config.toml"))
}

fn xdg_dir(variable: &str, below_home: &str) -> Option<PathBuf> {
    if is_elevated() {
        return None;
    }
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(below_home)))
}

/// Where temporary files may go, the usual place first.
pub fn temp_dirs() -> [PathBuf; 3] {
    [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()]
}
