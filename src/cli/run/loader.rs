//! Finds an OpenCL loader that takes layers. The one in the CUDA toolkit doesn't.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::place;
use crate::finish::spool;
use crate::opencl::entry_points::loader_variable;
use crate::sys;
use crate::sys::library::LOADER;

/// The loader that a command gets, unless it brings its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loader {
    /// There is none in the search path.
    Absent,
    /// It takes layers.
    Capable(PathBuf),
    /// It takes none, so another is preloaded.
    Replaced {
        /// The one in the search path.
        first: PathBuf,
        /// The one that takes layers.
        by: PathBuf,
    },
    /// It takes none, and the system holds no other that does.
    Incapable(PathBuf),
}

impl Loader {
    /// Looks without starting a driver: loaders do that at their first call.
    pub fn find() -> Self {
        // SAFETY: opening an OpenCL loader runs only its own initialisers.
        let library = unsafe { libloading::Library::new(LOADER) };
        let Some(first) =
            library.as_ref().ok().and_then(|_| sys::library::loaded_library("libOpenCL.so"))
        else {
            return Self::Absent;
        };
        if takes_layers(&first) {
            return Self::Capable(first);
        }
        // LD_PRELOAD has no way to quote its separators.
        let fits = |path: &PathBuf| {
            !sys::bytes_of(path.as_ref()).iter().any(|byte| b": ".contains(byte))
                && architecture(path) == architecture(&first)
                && takes_layers(path)
        };
        match installed().find(fits) {
            Some(by) => Self::Replaced { first, by },
            None => Self::Incapable(first),
        }
    }

    /// Why no layer can be loaded, and what to do about it.
    pub fn problem(&self) -> Option<String> {
        let Self::Incapable(path) = self else { return None };
        Some(format!(
            "the OpenCL loader {} has no support for layers, and no other was found, so nothing is \
             cached. Install ocl-icd 2.3 or later: on Debian and Ubuntu, \
             `apt install ocl-icd-libopencl1`",
            path.display()
        ))
    }
}

/// The variables under which ocl-icd, at `replacement`, lists the platforms that a loader of
/// Khronos's would, in its order: those in `OCL_ICD_FILENAMES`, which ocl-icd may not read, and then
/// those in the vendors directory.
pub fn same_platforms(replacement: &Path) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    if std::env::var_os("OCL_ICD_PLATFORM_SORT").is_none() {
        variables.push(("OCL_ICD_PLATFORM_SORT", "none".into()));
    }
    let named = loader_variable("OCL_ICD_FILENAMES").cloned().unwrap_or_default();
    if named.is_empty() || super::holds(replacement, "OCL_ICD_FILENAMES") {
        return variables;
    }
    let vendors = std::env::var_os("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
    let files = fs::read_dir(vendors).into_iter().flatten().flatten().map(|file| file.path());
    let registered = files.filter(|file| file.extension().is_some_and(|it| it == "icd"));
    let registered =
        registered.filter_map(|file| Some(fs::read_to_string(file).ok()?.trim().into()));
    let mut drivers = Vec::<PathBuf>::new();
    for driver in std::env::split_paths(&named).chain(registered) {
        if driver.file_name().is_some() && !drivers.iter().any(|it| same_library(it, &driver)) {
            drivers.push(driver);
        }
    }
    variables.extend(place::vendors(&drivers).map(|dir| ("OCL_ICD_VENDORS", dir.into())));
    variables
}

/// Whether both lead to one library, going by their names: `libpocl.so.2` and `libpocl.so.2.10` do.
fn same_library(a: &Path, b: &Path) -> bool {
    if a.is_absolute() && b.is_absolute() {
        return a.canonicalize().ok() == b.canonicalize().ok();
    }
    let [a, b] = [a, b].map(|it| format!("{}.", it.file_name().unwrap_or_default().display()));
    a.starts_with(&b) || b.starts_with(&a)
}

fn takes_layers(loader: &Path) -> bool {
    super::holds(loader, spool::LAYERS)
}

/// An ELF file's word size and machine.
fn architecture(path: &Path) -> Option<[u8; 3]> {
    let mut header = [0; 20];
    sys::read_at(&File::open(path).ok()?, &mut header, 0).ok()?;
    Some([header[4], header[18], header[19]])
}

/// Every loader that the dynamic linker knows, in its order.
fn installed() -> impl Iterator<Item = PathBuf> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = std::env::split_paths(&search_path).filter(|dir| dir.is_absolute());
    let searched: Vec<_> = searched.map(|dir| dir.join(LOADER)).collect();
    let listing = Command::new("/sbin/ldconfig").arg("-p").stderr(Stdio::null()).output();
    let listing =
        String::from_utf8_lossy(&listing.map(|it| it.stdout).unwrap_or_default()).into_owned();
    let listed = listing.lines().filter(|line| line.trim_start().starts_with(LOADER));
    let listed: Vec<_> =
        listed.filter_map(|line| Some(line.split_once(" => ")?.1.into())).collect();
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib"].map(|dir| Path::new(dir).join(LOADER));
    searched.into_iter().chain(listed).chain(usual)
}
