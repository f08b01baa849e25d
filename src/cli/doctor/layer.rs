//! Checks that the layer loads, since loaders say nothing when it doesn't.

use std::path::Path;

use super::Check;
use super::round_trip::Trip;
use crate::cli::run;
use crate::cli::run::Session;
use crate::cli::run::loader::{self, Loader};
use crate::config::Mode;
use crate::finish::spool;
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::loader_variable;
use crate::sys::{self, advice};

/// Builds on `device` as `clstash run` would have it built, with the layer `library`.
pub(super) fn under_run(device: &DeviceInfo, library: &[u8]) -> Check {
    const NAME: &str = "layer";
    let (session, mut trip) = match Session::new(library).and_then(|it| Ok((it, Trip::new(None)?)))
    {
        Ok(both) => both,
        Err(error) => return Check::failed(NAME, error, format!("set {}", advice::TEMP_VARIABLE)),
    };
    let loader = match &session.loader {
        Loader::Replaced { first, by } => {
            format!("{}, in place of {}, which takes no layers", by.display(), first.display())
        }
        Loader::Capable(path) | Loader::Incapable(path) => path.display().to_string(),
        Loader::Absent => "the loader".to_owned(),
    };
    // The library then leaves its build to the driver, and so to the layer.
    trip.config.mode = Mode::Off;
    let built = trip.leg(device, "driver", |command| {
        session.attach(command);
        command.env_remove(spool::SWITCH);
    });
    let problem = session.loader.problem();
    let remedy = format!(
        "{}; and unset OPENCL_DYLIB_PATH if it names another loader",
        advice::INSTALL_CAPABLE_LOADER
    );
    match (built.and(session.end()), problem) {
        (Ok(told), _) if !told.rows.is_empty() => {
            Check::ok(NAME, format!("it saw a build through {loader}"))
        }
        (_, Some(problem)) => Check::warning(NAME, problem, "the library and `warm` need no layer"),
        (Ok(_), None) => Check::failed(NAME, format!("{loader} did not load it"), remedy),
        (Err(error), None) => Check::failed(NAME, error, "mend any failure above"),
    }
}

/// Checks each path in `OPENCL_LAYERS` that is absent, or is a layer of clstash's, and each
/// layer of clstash's that is registered.
pub(super) fn installed(library: &[u8]) -> Vec<Check> {
    let paths = loader_variable(spool::LAYERS).into_iter().flat_map(std::env::split_paths);
    // The dynamic linker searches for a bare name.
    let named = paths.filter(|it| it.is_absolute()).filter_map(|it| one_installed(&it, library));
    named.chain(loader::registered().iter().map(|it| one_registered(it, library))).collect()
}

fn one_registered(path: &Path, library: &[u8]) -> Check {
    const NAME: &str = "registered layer";
    const REMEDY: &str =
        "as administrator, run `clstash layer install --register` or `clstash layer uninstall`";
    let shown = path.display();
    if sys::has_contents(path, library) {
        Check::ok(NAME, shown)
    } else if path.exists() {
        Check::warning(NAME, format!("{shown} is from another clstash"), REMEDY)
    } else {
        Check::failed(NAME, format!("{shown} does not exist"), REMEDY)
    }
}

fn one_installed(path: &Path, library: &[u8]) -> Option<Check> {
    let (name, shown) = (spool::LAYERS, path.display());
    let remedy = format!("run `clstash layer install {shown}`");
    if !path.exists() {
        let remedy = format!("take it out of {name} or, if it is meant to be clstash's, {remedy}");
        return Some(Check::failed(name, format!("{shown} does not exist"), remedy));
    }
    match sys::has_contents(path, library) {
        true => Some(Check::ok(name, shown)),
        false => run::is_clstash(path)
            .then(|| Check::warning(name, format!("{shown} is from another clstash"), remedy)),
    }
}
