//! How Khronos's loader, `OpenCL.dll`, finds layers.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::win32::{read_path, wide};
use super::{bytes_of, code_page, dirs, registry, token};

/// Whether layers can be registered, so that every process on the machine loads them.
pub const HAS_REGISTRY: bool = true;

const LAYERS: &str = r"SOFTWARE\Khronos\OpenCL\Layers";

/// The lowest is next to the driver, so that other layers see the application's own calls.
const PRIORITY: u32 = 0;

/// Whether loaders ignore `OPENCL_LAYERS` in this process and those that it starts.
pub fn ignore_variables() -> bool {
    token::has_high_integrity()
}

/// Where a user's own layer is installed, unless they choose.
pub fn users_layer_dir() -> Option<PathBuf> {
    Some(dirs::named_by("LOCALAPPDATA")?.join(r"Programs\clstash"))
}

/// Where a layer for all users is installed, unless they choose. Only administrators can write there.
pub fn machines_layer_dir() -> Option<PathBuf> {
    Some(dirs::named_by("ProgramFiles")?.join("clstash"))
}

/// The path by which a loader can open the directory or file at `path`, or why there is none.
pub fn spelling(path: &Path) -> Result<PathBuf, &'static str> {
    let fits = |path: &Path| {
        code_page::can_spell(path.as_ref()) && !bytes_of(path.as_ref()).contains(&b';')
    };
    if fits(path) {
        return Ok(path.to_owned());
    }
    let long = wide(path);
    // SAFETY: the path has a terminator, and the buffer has that size.
    let short = read_path(|buffer, size| unsafe { GetShortPathNameW(long.as_ptr(), buffer, size) });
    short.map(PathBuf::from).ok().filter(|short| fits(short)).ok_or(
        "loaders can't take a path with a semicolon, or a letter outside the system's code page",
    )
}

/// The layers that every process loads.
pub fn registered_layers() -> Vec<PathBuf> {
    registry::paths(LAYERS)
}

/// Has every process load `layer`. Only an administrator may.
pub fn register(layer: &Path) -> io::Result<()> {
    registry::set(LAYERS, layer, PRIORITY)
}

/// Undoes [`register`].
pub fn unregister(layer: &Path) -> io::Result<()> {
    registry::remove(LAYERS, layer)
}

/// A loader that a command can be given in place of its own. Windows has no way to do that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Substitute {}

impl Deref for Substitute {
    type Target = Path;

    fn deref(&self) -> &Path {
        match *self {}
    }
}

impl Substitute {
    /// None.
    pub fn for_loader(_first: &Path) -> Vec<Self> {
        Vec::new()
    }

    /// Is never called.
    pub fn give_to(&self, _command: &mut Command) {
        match *self {}
    }

    /// Is never called.
    pub fn listed_drivers(&self) -> Vec<PathBuf> {
        match *self {}
    }

    /// Is never called.
    pub fn advice(&self) -> String {
        match *self {}
    }
}
