//! Checks that the layer loads, since loaders say nothing when it doesn't.

use std::path::{Path, PathBuf};

use super::round_trip::Trip;
use super::{Check, Status};
use crate::cli::enable::{self, Record};
use crate::cli::run;
use crate::cli::run::Session;
use crate::cli::run::loader::{self, Loader};
use crate::config::Mode;
use crate::finish::spool;
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::loader_variable;
use crate::sys::{self, Users, advice, loaders};

/// Builds on `device` as `clstash run` would have it built, with the layer `library`.
pub(super) fn under_run(device: &DeviceInfo, library: &[u8]) -> Check {
    const NAME: &str = "layer";
    let session = Session::new(library, Loader::find());
    let (session, mut trip) = match session.and_then(|it| Ok((it, Trip::new(None)?))) {
        Ok(both) => both,
        Err(error) => return Check::failed(NAME, error, format!("set {}", advice::TEMP_VARIABLE)),
    };
    let loader = match &session.loader {
        Loader::Replaced { first, by, .. } => {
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
    let named = paths.filter(|it| it.is_absolute()).filter_map(|it| one_named(&it, library));
    let remedy =
        "as administrator, run `clstash layer install --register` or `clstash layer uninstall`";
    let registered = |path: PathBuf| one_copy("registered layer", &path, library, remedy);
    named.chain(loader::registered().into_iter().map(registered)).collect()
}

/// Checks what `clstash enable` has done, for this user and for the machine.
pub(super) fn enabled(library: &[u8]) -> Vec<Check> {
    let scopes = [(Users::ThisOne, "clstash enable"), (Users::All, "clstash enable --system")];
    let checks = scopes.map(|(users, command)| one_enabled(users, command, library));
    let mut checks: Vec<_> = checks.into_iter().flatten().collect();
    if checks.is_empty() && !loaders::HAS_REGISTRY {
        checks.push(Check::ok("enabled", "no; `clstash enable` would cache every application"));
    }
    checks
}

fn one_enabled(users: Users, command: &str, library: &[u8]) -> Option<Check> {
    let name = match users {
        Users::ThisOne => "enabled for this user",
        Users::All => "enabled for every user",
    };
    let layer = enable::layer_path(users).ok()?;
    let hooks = Record::read(&layer)?.hooks;
    let again = format!("run `{command}` again");
    let copy = one_copy(name, &layer, library, &again);
    if copy.status == Status::Failed {
        return Some(copy);
    }
    if let Some(hook) = hooks.iter().find(|hook| !enable::is_in_place(hook)) {
        let problem = format!("{} has lost its line", hook.file.display());
        return Some(Check::warning(name, problem, again));
    }
    if let Some(problem) = Loader::find().problem_without_run() {
        return Some(Check::warning(name, problem, "use `clstash run`"));
    }
    if copy.status == Status::Warning {
        return Some(copy);
    }
    let files: Vec<_> = hooks.iter().map(|hook| hook.file.to_string_lossy()).collect();
    let mut listed = loader_variable(spool::LAYERS).into_iter().flat_map(std::env::split_paths);
    let is_by_loader = hooks == enable::hooks(&layer, Users::All, true).ok()?;
    let is_on = is_by_loader || listed.any(|it| it == layer);
    let when = if is_on { "in effect" } else { "from the next login" };
    Some(Check::ok(name, format!("{when}, by {}", files.join(", "))))
}

fn one_named(path: &Path, library: &[u8]) -> Option<Check> {
    let name = spool::LAYERS;
    let mut remedy = format!("run `clstash layer install {}`", path.display());
    if !path.exists() {
        remedy = format!("take it out of {name} or, if it is meant to be clstash's, {remedy}");
    } else if !run::is_clstash(path) {
        return None;
    }
    Some(one_copy(name, path, library, &remedy))
}

/// Checks that `path` is a copy of the layer `library`.
fn one_copy(name: &str, path: &Path, library: &[u8], remedy: &str) -> Check {
    let shown = path.display();
    if sys::has_contents(path, library) {
        Check::ok(name, shown)
    } else if path.exists() {
        Check::warning(name, format!("{shown} is from another clstash"), remedy)
    } else {
        Check::failed(name, format!("{shown} does not exist"), remedy)
    }
}
