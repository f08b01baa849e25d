//! `clstash layer install` and `clstash layer uninstall`.

use std::env::consts::DLL_EXTENSION;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::error::{Error, IoContext, Result};
use crate::cli::commands::output::{self, err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::run;
use crate::cli::run::loader::{self, Loader};
use crate::sys::{self, Users, loaders};

const NOT_OURS: &str = "it exists, and is not a clstash layer";

/// Write the layer to a stable path, for OPENCL_LAYERS, and print that path
#[derive(clap::Args)]
#[command(after_help = sys::advice::LAYER_EXAMPLES)]
pub struct Install {
    /// The library's file, or a directory for it
    path: Option<PathBuf>,
    /// List it in the registry, so that every application on the machine loads it
    #[arg(long, hide = !loaders::HAS_REGISTRY)]
    register: bool,
}

impl Install {
    pub fn run(self, settings: &Settings) -> Result<()> {
        if self.register && !loaders::HAS_REGISTRY {
            return Err(Error::invalid(
                "--register",
                "only Windows lists layers; set OPENCL_LAYERS",
            ));
        }
        let usual =
            if self.register { loaders::machines_layer_dir() } else { loaders::users_layer_dir() };
        let path = self.path.or(usual);
        let path =
            path.ok_or_else(|| Error::invalid("PATH", "there is no home directory; give one"))?;
        let path = write(&file_for(&path)?, settings.layer)?;
        if self.register {
            register(&path)?;
        }

        if let Some(problem) = Loader::find().problem_without_run() {
            err!("clstash: warning: {problem}");
        }
        if settings.json {
            output::json(&json!({ "path": path.to_string_lossy() }));
        } else {
            out!("{}", path.display());
        }
        Ok(())
    }
}

/// Remove an installed layer, and print its path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  clstash layer uninstall   Undo `clstash layer install`")]
pub struct Uninstall {
    /// As it was given to `install` [default: the usual place, and any layer that is registered]
    path: Option<PathBuf>,
}

impl Uninstall {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let registered = loader::registered();
        let paths = match &self.path {
            Some(path) => vec![file_for(path)?],
            None => {
                let usual = loaders::users_layer_dir().map(|dir| file_for(&dir)).transpose()?;
                registered.iter().cloned().chain(usual).collect()
            }
        };
        let mut removed = Vec::new();
        for path in paths {
            if uninstall(&path)? {
                removed.push(path.to_string_lossy().into_owned());
            }
        }
        if settings.json {
            output::json(&json!({ "removed": removed }));
        } else if removed.is_empty() {
            err!("clstash: no layer was installed there");
        } else {
            out!("{}", removed.join("\n"));
        }
        Ok(())
    }
}

/// The library's file, given that or its directory.
fn file_for(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path).at("find", path)?;
    let is_library = path.extension().is_some_and(|it| it.eq_ignore_ascii_case(DLL_EXTENSION));
    if path.is_dir() || !is_library {
        path.push(loader::installed_file_name());
    }
    Ok(path)
}

/// Gives the path by which loaders can open it.
pub fn write(path: &Path, library: &[u8]) -> Result<PathBuf> {
    if path.symlink_metadata().is_ok() && !run::is_clstash(path) {
        return Err(Error::invalid(path.display(), NOT_OURS));
    }
    let dir = path.parent().unwrap_or(path);
    sys::check_may_make(dir).and_then(|()| std::fs::create_dir_all(dir)).at("make", dir)?;
    if !sys::allows_execution(dir) {
        let problem = "it is mounted noexec, so no loader could load the layer";
        return Err(Error::invalid(dir.display(), problem));
    }
    sys::publish_library(path, library, Users::All).at("write", path)?;
    // Only a file that exists has a short name, which may be the one that loaders can take.
    loaders::spelling(path).map_err(|why| {
        let _ = sys::remove_library(path);
        Error::invalid(path.display(), why)
    })
}

/// Fails if a layer for every user could be changed by one of them.
pub fn refuse_other_writers(path: &Path) -> Result<()> {
    for place in [path, path.parent().unwrap_or(path)] {
        let writer = sys::other_writer(place, &place.metadata().at("open", place)?);
        if let Some(writer) = writer.or_else(|| sys::other_writer_above(place)) {
            let problem = format!("{writer} can change it, and so run code in every application");
            return Err(Error::invalid(place.display(), problem));
        }
    }
    Ok(())
}

/// Installs the layer for every user and registers it. Gives its path.
pub fn register_in_usual_place(library: &[u8]) -> Result<PathBuf> {
    let dir = loaders::machines_layer_dir();
    let dir = dir.ok_or_else(|| Error::invalid("ProgramFiles", "it is not set"))?;
    let path = write(&file_for(&dir)?, library)?;
    register(&path).map(|()| path)
}

/// Has every process load the layer at `path`, and no other of clstash's.
fn register(path: &Path) -> Result<()> {
    refuse_other_writers(path)?;
    for other in loader::registered() {
        loaders::unregister(&other).map_err(registry_error)?;
    }
    loaders::register(path).map_err(registry_error)
}

/// Says whether there was anything to remove.
pub fn uninstall(path: &Path) -> Result<bool> {
    let exists = path.symlink_metadata().is_ok();
    if exists && !run::is_clstash(path) {
        return Err(Error::invalid(path.display(), NOT_OURS));
    }
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut listed = loaders::registered_layers();
    listed.retain(|other| real(other) == real(path));
    for spelling in &listed {
        loaders::unregister(spelling).map_err(registry_error)?;
    }
    if exists {
        sys::remove_library(path).at("remove", path)?;
    }
    Ok(exists || !listed.is_empty())
}

fn registry_error(error: io::Error) -> Error {
    let remedy = if error.kind() == ErrorKind::PermissionDenied {
        "; run this as administrator"
    } else {
        ""
    };
    Error::store("the registry's list of layers", format!("{error}{remedy}"))
}
