//! How OpenCL loaders find layers, and how a command is given another loader.

#[cfg(feature = "cli")]
mod inspect;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

#[cfg(feature = "cli")]
pub use inspect::*;

use super::library::LOADER;
use crate::sys::bytes_of;

/// Whether a command can be given another loader than its own.
pub const CAN_REPLACE: bool = true;

/// The names that applications open a loader by.
pub const NAMES: [&str; 2] = [LOADER, "libOpenCL.so"];

/// Whether layers can be registered, so that every process on the machine loads them.
pub const HAS_REGISTRY: bool = false;

const VENDORS: &str = "/etc/OpenCL/vendors";

/// Whether loaders ignore `OPENCL_LAYERS` in this process and those that it starts.
pub fn ignore_variables() -> bool {
    false
}

/// Where a user's own layer is installed, unless they choose.
pub fn users_layer_dir() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".local/lib"))
}

/// Where a layer for all users is installed, unless they choose.
pub fn machines_layer_dir() -> Option<PathBuf> {
    Some("/usr/local/lib".into())
}

/// The path by which a loader can open the directory or file at `path`, or why there is none.
pub fn spelling(path: &Path) -> Result<PathBuf, &'static str> {
    if bytes_of(path.as_ref()).contains(&b':') {
        return Err("OPENCL_LAYERS can't hold a path with a colon");
    }
    Ok(path.to_owned())
}

/// The layers that every process loads. There is no registry, so none.
pub fn registered_layers() -> Vec<PathBuf> {
    Vec::new()
}

/// Always fails.
pub fn register(_layer: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Always fails.
pub fn unregister(_layer: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The loaders that could stand in for another: the one that clstash's packages carry, and then the
/// system's.
pub fn substitutes() -> impl Iterator<Item = PathBuf> {
    let executable = env::current_exe().ok();
    let prefix = executable.as_deref().and_then(Path::parent).and_then(Path::parent);
    let carried = prefix.map(|prefix| prefix.join("lib/clstash").join(LOADER));
    carried.into_iter().chain(installed())
}

/// Whether the dynamic linker's variables can hold `path`. They have no way to quote.
pub fn fits_variables(path: &Path) -> bool {
    !bytes_of(path.as_ref()).iter().any(|byte| b": ;$".contains(byte))
}

/// Has `command`, and all that it starts, look for libraries in `dir` before the system's.
pub fn search_first(command: &mut Command, dir: &Path) {
    let mut path = dir.as_os_str().to_owned();
    if let Some(others) = env::var_os("LD_LIBRARY_PATH").filter(|it| !it.is_empty()) {
        path.extend([":".as_ref(), others.as_os_str()]);
    }
    command.env("LD_LIBRARY_PATH", path);
}

/// Has `command`, and all that it starts, call `loader` in place of any other.
pub fn preload(command: &mut Command, loader: &Path) {
    let mut preloads = env::var_os("LD_PRELOAD").unwrap_or_default();
    preloads.extend([if preloads.is_empty() { "" } else { ":" }.as_ref(), loader.as_os_str()]);
    command.env("LD_PRELOAD", preloads);
}

/// The directory of drivers that `loader` was built with. Conda's have one in their own prefix.
pub fn vendors_dir(loader: &Path) -> PathBuf {
    let bytes = fs::read(loader).unwrap_or_default();
    let texts = bytes.split(|byte| *byte == 0).filter_map(|text| str::from_utf8(text).ok());
    let dirs = texts.filter(|text| text.starts_with('/') && text.ends_with(VENDORS));
    dirs.min_by_key(|dir| dir.len()).unwrap_or(VENDORS).into()
}

/// Every loader that the dynamic linker knows, in its order.
fn installed() -> impl Iterator<Item = PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::split_paths(&search_path).filter(|dir| dir.is_absolute());
    let searched: Vec<_> = searched.map(|dir| dir.join(LOADER)).collect();
    let listing = Command::new("/sbin/ldconfig").arg("-p").stderr(Stdio::null()).output();
    let listing =
        String::from_utf8_lossy(&listing.map(|it| it.stdout).unwrap_or_default()).into_owned();
    let listed = listing.lines().filter(|line| line.trim_start().starts_with(LOADER));
    let listed: Vec<_> =
        listed.filter_map(|line| Some(line.split_once(" => ")?.1.into())).collect();
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib"].map(|dir| Path::new(dir).join(LOADER));
    searched.into_iter().chain(listed).chain(usual)
}
