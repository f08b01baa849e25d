//! Finds an OpenCL loader that takes layers. The one in the CUDA toolkit doesn't.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::place;
use crate::finish::spool;
use crate::opencl::entry_points::loader_variable;
use crate::sys::advice;
use crate::sys::library::{self, LOADER};
use crate::sys::loaders::{self, Substitute};

/// An installed layer's usual file name, without the system's prefix and extension.
pub const INSTALLED_NAME: &str = "clstash_layer";

/// Why an elevated process loads no layer, and what to do about it.
const ELEVATED: &str = "this process is elevated, so OpenCL ignores OPENCL_LAYERS and nothing is \
    cached. Run `clstash layer install --register` once, or use a prompt that is not elevated";

/// The loader that a command gets, unless it brings its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loader {
    /// There is none in the search path.
    Absent,
    /// It takes layers.
    Capable(PathBuf),
    /// It takes none, so it is given another.
    Replaced {
        /// The one in the search path.
        first: PathBuf,
        /// The one that takes layers.
        by: Substitute,
    },
    /// It takes none, and the system holds no other that does.
    Incapable(PathBuf),
}

impl Loader {
    /// Looks without starting a driver: loaders do that at their first call.
    pub fn find() -> Self {
        // SAFETY: opening an OpenCL loader runs only its own initialisers.
        let opened = unsafe { libloading::Library::new(LOADER) };
        let Some(first) = opened.as_ref().ok().and_then(|_| library::loaded_loader()) else {
            return Self::Absent;
        };
        if takes_layers(&first) {
            return Self::Capable(first);
        }
        match Substitute::for_loader(&first).into_iter().find(|it| takes_layers(it)) {
            Some(by) => Self::Replaced { first, by },
            None => Self::Incapable(first),
        }
    }

    /// Why no layer can be loaded, and what to do about it.
    pub fn problem(&self) -> Option<String> {
        if let Self::Incapable(path) = self {
            return Some(format!(
                "the OpenCL loader {} has no support for layers, and no other was found, so \
                 nothing is cached. To mend that, {}",
                path.display(),
                advice::INSTALL_CAPABLE_LOADER
            ));
        }
        (loaders::ignore_variables() && !is_registered()).then(|| ELEVATED.to_owned())
    }
}

/// The layers of clstash's that are listed for every process, with any whose file has gone.
pub fn registered() -> Vec<PathBuf> {
    let has_usual_name = |path: &Path| path.file_stem().is_some_and(|it| it == INSTALLED_NAME);
    let mut layers = loaders::registered_layers();
    layers.retain(|it| if it.exists() { super::is_clstash(it) } else { has_usual_name(it) });
    layers
}

/// Whether every process loads a layer of clstash's, with no variable.
pub fn is_registered() -> bool {
    registered().iter().any(|path| path.exists())
}

/// The variables under which ocl-icd, as `substitute`, lists the platforms that a loader of
/// Khronos's would, in its order: those in `OCL_ICD_FILENAMES`, which ocl-icd may not read, and then
/// those in the vendors directory.
pub fn same_platforms(substitute: &Substitute) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    if std::env::var_os("OCL_ICD_PLATFORM_SORT").is_none() {
        variables.push(("OCL_ICD_PLATFORM_SORT", "none".into()));
    }
    let named = loader_variable("OCL_ICD_FILENAMES").cloned().unwrap_or_default();
    if named.is_empty() || super::holds(substitute, "OCL_ICD_FILENAMES") {
        return variables;
    }
    let mut drivers = Vec::<PathBuf>::new();
    for driver in std::env::split_paths(&named).chain(substitute.listed_drivers()) {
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
