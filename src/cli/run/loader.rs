//! Finds an OpenCL loader that takes layers, and gives it to a command whose own takes none.
#![allow(unsafe_code)]

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::{named, place};
use crate::finish::spool::{self, LAYER_FILE_STEM};
use crate::opencl::entry_points::loader_variable;
use crate::sys::library::{self, LOADER};
use crate::sys::{advice, holds, loaders};

/// Only ocl-icd reads this. Loaders of Khronos's, such as CUDA's, leave their platforms unsorted.
const SORT: &str = "OCL_ICD_PLATFORM_SORT";

/// Why an elevated process loads no layer, and what to do about it.
const ELEVATED: &str = "this process is elevated, so OpenCL ignores OPENCL_LAYERS and nothing is \
    cached. Run `clstash layer install --register` once, or use a prompt that is not elevated";

/// The loader that a command gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loader {
    /// There is none in the search path.
    Absent,
    /// It takes layers.
    Capable(PathBuf),
    /// It takes none, so it is given another.
    Replaced {
        /// The one that it would have used.
        first: PathBuf,
        /// The one that takes layers.
        by: PathBuf,
        /// Whether the first is the command's own, so that only preloading displaces it.
        is_own: bool,
    },
    /// It takes none, and there is no other that does.
    Incapable(PathBuf),
}

impl Loader {
    /// The one in the search path. Looks without starting a driver: loaders do that at their first call.
    pub fn find() -> Self {
        in_search_path().map_or(Self::Absent, |first| Self::replacing(first, false))
    }

    /// The one for the command `line`, which may bring its own. The user may have `stated` that one.
    pub fn for_command(line: &[OsString], stated: Option<&Path>) -> Self {
        if let Some(stated) = stated {
            return Self::replacing(stated.to_owned(), true);
        }
        let system = in_search_path();
        let mut own = named::loaders(line);
        own.retain(|loader| Some(loader) != system.as_ref());
        let (capable, incapable): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|it| takes_layers(it));

        // One of its own that takes layers may know other drivers, so nothing may displace it.
        if let ([first, ..], []) = (&incapable[..], &capable[..]) {
            return Self::replacing(first.clone(), true);
        }
        let has_usual_name = |loader: &PathBuf| {
            loader.file_name().is_some_and(|name| name.to_string_lossy().starts_with(LOADER))
        };
        match (capable.into_iter().find(has_usual_name), system) {
            (Some(own), _) => Self::Capable(own),
            (None, Some(system)) => Self::replacing(system, false),
            (None, None) => Self::Absent,
        }
    }

    fn replacing(first: PathBuf, is_own: bool) -> Self {
        if takes_layers(&first) {
            return Self::Capable(first);
        }
        let must_sort = holds(&first, SORT);
        let fits = |other: &PathBuf| {
            takes_layers(other) && (!must_sort || holds(other, SORT)) && open(other).is_some()
        };
        match loaders::substitutes().find(fits).and_then(|other| place::loader(&other)) {
            Some(by) => Self::Replaced { first, by, is_own },
            None => Self::Incapable(first),
        }
    }

    /// Has `command`, and all that it starts, get this loader.
    pub fn give_to(&self, command: &mut Command) {
        let Self::Replaced { first, by, is_own } = self else { return };
        loaders::search_first(command, by.parent().unwrap_or(by));
        if *is_own {
            loaders::preload(command, by);
        }
        command.envs(same_platforms(first, by));
    }

    /// Whether it also takes the layers that are listed in a directory.
    pub fn has_layer_dir(&self) -> bool {
        matches!(self, Self::Capable(path) if holds(path, "OPENCL_LAYER_PATH"))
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

    /// As [`Loader::problem`], for applications that clstash doesn't start.
    pub fn problem_without_run(&self) -> Option<String> {
        let Self::Replaced { first, .. } = self else { return self.problem() };
        Some(format!(
            "the OpenCL loader {} has no support for layers. Applications that use it are cached \
             only under `clstash run`, or after `eval \"$(clstash env)\"`, which give them another",
            first.display()
        ))
    }
}

fn open(loader: &Path) -> Option<libloading::Library> {
    // SAFETY: opening an OpenCL loader runs only its own initialisers.
    unsafe { libloading::Library::new(loader) }.ok()
}

fn in_search_path() -> Option<PathBuf> {
    let _opened = open(LOADER.as_ref())?;
    library::loaded_loader()
}

/// An installed layer's usual file name.
pub fn installed_file_name() -> String {
    format!("{DLL_PREFIX}{LAYER_FILE_STEM}{DLL_SUFFIX}")
}

/// The layers of clstash's that are listed for every process, with any whose file has gone.
pub fn registered() -> Vec<PathBuf> {
    let has_usual_name = |path: &Path| path.file_stem().is_some_and(|it| it == LAYER_FILE_STEM);
    let mut layers = loaders::registered_layers();
    layers.retain(|it| if it.exists() { super::is_clstash(it) } else { has_usual_name(it) });
    layers
}

/// Whether every process loads a layer of clstash's, with no variable.
pub fn is_registered() -> bool {
    registered().iter().any(|path| path.exists())
}

/// The variables under which `substitute` lists the platforms that `first` would, in its order.
fn same_platforms(first: &Path, substitute: &Path) -> Vec<(&'static str, OsString)> {
    let vendors_of = |loader| match env::var_os("OPENCL_VENDOR_PATH") {
        Some(dir) if !dir.is_empty() && holds(loader, SORT) => dir.into(),
        _ => loaders::vendors_dir(loader),
    };
    let vendors = vendors_of(first);
    let mut variables = Vec::new();
    if vendors != vendors_of(substitute) {
        variables.push(("OPENCL_VENDOR_PATH", vendors.clone().into()));
    }
    if holds(first, SORT) {
        return variables;
    }

    // A loader of Khronos's lists those in `OCL_ICD_FILENAMES`, which ocl-icd may not read, and then
    // those in the vendors directory.
    variables.push((SORT, "none".into()));
    let named = loader_variable("OCL_ICD_FILENAMES").cloned().unwrap_or_default();
    if named.is_empty() || holds(substitute, "OCL_ICD_FILENAMES") {
        return variables;
    }
    let vendors = env::var_os("OCL_ICD_VENDORS").map_or(vendors, PathBuf::from);
    let mut drivers = Vec::<PathBuf>::new();
    for driver in env::split_paths(&named).chain(listed_drivers(&vendors)) {
        if driver.file_name().is_some() && !drivers.iter().any(|it| same_library(it, &driver)) {
            drivers.push(driver);
        }
    }
    variables.extend(place::vendors(&drivers).map(|dir| ("OCL_ICD_VENDORS", dir.into())));
    variables
}

fn listed_drivers(vendors: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(vendors).into_iter().flatten().flatten().map(|file| file.path());
    let listed = files.filter(|file| file.extension().is_some_and(|it| it == "icd"));
    listed.filter_map(|file| Some(fs::read_to_string(file).ok()?.trim().into())).collect()
}

/// Whether both lead to one library, going by their names: `libpocl.so.2` and `libpocl.so.2.10` do.
fn same_library(a: &Path, b: &Path) -> bool {
    if a.is_absolute() && b.is_absolute() {
        return a.canonicalize().ok() == b.canonicalize().ok();
    }
    let [a, b] = [a, b].map(|it| format!("{}.", it.file_name().unwrap_or_default().display()));
    a.starts_with(&b) || b.starts_with(&a)
}

/// Whether `loader` reads the list of layers.
pub fn takes_layers(loader: &Path) -> bool {
    holds(loader, spool::LAYERS)
}
