//! How OpenCL loaders find layers, and how a command is given another loader.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use super::library::LOADER;
use super::{bytes_of, read_at};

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

/// A loader that a command can be given in place of its own, by preloading it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Substitute(PathBuf);

impl Deref for Substitute {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Substitute {
    /// Those that could stand in for the loader at `first`, in the dynamic linker's order.
    pub fn for_loader(first: &Path) -> Vec<Self> {
        // LD_PRELOAD has no way to quote its separators.
        let fits = |path: &PathBuf| {
            !bytes_of(path.as_ref()).iter().any(|byte| b": ".contains(byte))
                && architecture(path) == architecture(first)
        };
        installed().filter(fits).map(Self).collect()
    }

    /// Has `command`, and all that it starts, use it.
    pub fn give_to(&self, command: &mut Command) {
        let mut preloads = env::var_os("LD_PRELOAD").unwrap_or_default();
        preloads.extend([if preloads.is_empty() { "" } else { ":" }.as_ref(), self.0.as_os_str()]);
        command.env("LD_PRELOAD", preloads);
    }

    /// The drivers that it finds in the vendors directory.
    pub fn listed_drivers(&self) -> Vec<PathBuf> {
        let vendors = env::var_os("OCL_ICD_VENDORS").unwrap_or(VENDORS.into());
        let files = fs::read_dir(vendors).into_iter().flatten().flatten().map(|file| file.path());
        let listed = files.filter(|file| file.extension().is_some_and(|it| it == "icd"));
        listed.filter_map(|file| Some(fs::read_to_string(file).ok()?.trim().into())).collect()
    }

    /// How users can give it to their commands themselves.
    pub fn advice(&self) -> String {
        format!(
            "set LD_PRELOAD={}, and name any driver of OCL_ICD_FILENAMES in a file in {VENDORS}",
            self.0.display()
        )
    }
}

/// An ELF file's word size and machine.
fn architecture(path: &Path) -> Option<[u8; 3]> {
    let mut header = [0; 20];
    read_at(&File::open(path).ok()?, &mut header, 0).ok()?;
    Some([header[4], header[18], header[19]])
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
