//! Checks the cache's stores, and the drivers' own caches.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Check, Status};
use crate::base::error::{Error, Result};
use crate::base::units::Size;
use crate::cache::Cache;
use crate::cli::catalogue::fit::Misfits;
use crate::config::{Config, StoreKind};
use crate::drivers::vendor::Vendor;
use crate::object::Kind;
use crate::opencl::DeviceInfo;
use crate::store::bundle::BundleStore;
use crate::store::remote::Remote;
use crate::store::{Root, Store};
use crate::{drivers, store, sys};

/// Less free space than this may not hold one large program.
const LOW_SPACE: Size = Size(16 << 20);

const TAKE_OUT: &str = "take it out of CLSTASH_READ_DIRS";
const NO_DIRECTORY: &str = "move the file that stands in the directory's place";

pub(super) fn examine(cache: &Cache) -> Vec<Check> {
    let config = cache.config();
    let check = |path: &PathBuf| {
        if path.is_file() { bundle(path, config) } else { read_only(path, config) }
    };
    let read_dirs = config.read_dirs.iter().map(check);
    [own(config)].into_iter().chain(read_dirs).chain(remote(config)).collect()
}

fn remote(config: &Config) -> Option<Check> {
    const NAME: &str = "remote";
    // A wrong setting has kept the cache from opening.
    let remote = Remote::new(config).ok()??;
    Some(match remote.check(config.remote_timeout) {
        Ok(None) => Check::ok(NAME, remote),
        Ok(Some(doubt)) => Check::warning(
            NAME,
            doubt,
            "if it never hits, check the credentials; with s3:ListBucket, doctor can tell",
        ),
        Err(error) => {
            Check::failed(NAME, error, "check its URL and credentials; or unset CLSTASH_REMOTE")
        }
    })
}

/// Warns of programs that are cached only for other devices or drivers, as after an upgrade.
pub(super) fn fit(cache: &Cache, devices: &[DeviceInfo]) -> Option<Check> {
    const NAME: &str = "entries";
    let machine: Vec<_> = devices.iter().flat_map(drivers::identify).collect();
    let mut misfits = Misfits::default();
    cache.tiers().each_description(|entry| misfits.check(entry, &machine));
    let (problem, remedy) = misfits.problem_and_remedy()?;
    Some(if misfits.are_replaced() {
        Check::ok(NAME, format!("{problem}; {remedy}"))
    } else {
        Check::warning(NAME, problem, remedy)
    })
}

/// What is wrong with a directory, and what mends it where it is.
struct DirectoryFault {
    problem: String,
    remedy: &'static str,
}

impl DirectoryFault {
    fn of(error: &Error) -> Self {
        let remedy = match error {
            Error::StoreFault { path, fault } => {
                let problem = format!("{}: {fault}", path.display());
                return Self { problem, remedy: fault.remedy() };
            }
            Error::Io { source, .. } if source.kind() == ErrorKind::PermissionDenied => {
                sys::advice::MAKE_READABLE
            }
            Error::Io { source, .. } if source.kind() == ErrorKind::NotADirectory => NO_DIRECTORY,
            _ => "check its disk, and run `clstash cache verify --repair` on it",
        };
        Self { problem: error.to_string(), remedy }
    }

    fn failed(self, name: &str, alternative: &str) -> Check {
        Check::failed(name, self.problem, format!("{}; or {alternative}", self.remedy))
    }
}

fn own(config: &Config) -> Check {
    const NAME: &str = "cache directory";
    const ELSEWHERE: &str = "set CLSTASH_DIR to a directory that you own";
    let Some(dir) = &config.dir else {
        return Check::failed(NAME, "there is no home directory to keep it in", ELSEWHERE);
    };
    let other = if config.store == StoreKind::Dir { StoreKind::Sled } else { StoreKind::Dir };
    let count = match entries(dir, config.store, config) {
        Ok(count) => count,
        Err(error) => return DirectoryFault::of(&error).failed(NAME, ELSEWHERE),
    };
    if let (true, Err(why)) = (config.mode.writes(), sys::check_may_make(dir)) {
        return Check::failed(NAME, format!("{}: {why}", dir.display()), ELSEWHERE);
    }
    let detail = format!("{}, entries: {count}", dir.display());
    let obstacle = config.mode.writes().then(|| obstacle(&dir.join("v1"))).flatten();
    match (obstacle, entries(dir, other, config).unwrap_or(0)) {
        (Some(obstacle), _) if count == 0 => obstacle.failed(NAME, ELSEWHERE),
        (Some(DirectoryFault { problem, remedy }), _) => Check::warning(
            NAME,
            format!("{detail}; nothing new is stored, because {problem}"),
            format!("{remedy}; or name it in CLSTASH_READ_DIRS and {ELSEWHERE}"),
        ),
        (None, 0) => Check::ok(NAME, detail),
        (None, unused) => Check::warning(
            NAME,
            format!("{detail}; unused in its {other} store: {unused}"),
            format!("set CLSTASH_STORE={other} to use them, or run `clstash cache clear`"),
        ),
    }
}

fn read_only(dir: &Path, config: &Config) -> Check {
    const NAME: &str = "read-only cache";
    let counts = [StoreKind::Dir, StoreKind::Sled].map(|kind| entries(dir, kind, config));
    let shown = dir.display();
    match counts.into_iter().sum::<Result<usize>>() {
        Err(error) => DirectoryFault::of(&error).failed(NAME, TAKE_OUT),
        Ok(0) if !dir.exists() => Check::warning(
            NAME,
            format!("{shown} has no entries: it does not exist"),
            format!("mount it, or correct its path; or {TAKE_OUT}"),
        ),
        Ok(0) => Check::warning(
            NAME,
            format!("{shown} has no entries"),
            format!("fill it with `clstash cache warm --dir {shown} FILE`; or {TAKE_OUT}"),
        ),
        Ok(count) => Check::ok(NAME, format!("{}, entries: {count}", dir.display())),
    }
}

fn bundle(path: &Path, config: &Config) -> Check {
    const NAME: &str = "bundle";
    let count = || {
        let store = BundleStore::file(path, config)?;
        store.verify()?;
        count_entries(&store)
    };
    match count() {
        Ok(count) => Check::ok(NAME, format!("{}, entries: {count}", path.display())),
        Err(error @ (Error::Store { .. } | Error::Unfit { .. })) => {
            Check::failed(NAME, error.to_string(), format!("export it again; or {TAKE_OUT}"))
        }
        Err(error) => DirectoryFault::of(&error).failed(NAME, TAKE_OUT),
    }
}

fn entries(dir: &Path, kind: StoreKind, config: &Config) -> Result<usize> {
    let root = Arc::new(Root::read_only(dir, config));
    count_entries(&*store::open_local(kind, root, config.max_size))
}

/// Also reads one. Files can have other permissions than their directory, and a bundle's signer may
/// not be trusted.
fn count_entries(store: &dyn Store) -> Result<usize> {
    let objects = store.list(Kind::Entry)?;
    objects.first().map(|object| store.get(object.id)).transpose()?;
    Ok(objects.len())
}

/// `path`, or the directory that it would be made in.
fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."))
}

/// Why files can't be made in the directory `path`, which need not exist yet.
fn obstacle(path: &Path) -> Option<DirectoryFault> {
    let dir = nearest(path);
    let free = Size(sys::free_space(dir).unwrap_or(u64::MAX));
    let (problem, remedy) = if !dir.is_dir() {
        ("is not a directory".to_owned(), NO_DIRECTORY)
    } else if !sys::is_writable(dir) {
        ("can't be written".to_owned(), "make it writable for this user")
    } else if free < LOW_SPACE {
        (format!("has only {free} free"), "free some of its disk")
    } else {
        return None;
    };
    Some(DirectoryFault { problem: format!("{} {problem}", dir.display()), remedy })
}

/// Checks the cache directory of `device`'s driver, if it is known to have one.
pub(super) fn of_driver(device: &DeviceInfo) -> Option<Check> {
    let vendor = drivers::of(&crate::drivers::identify(device).ok()?);
    of_vendor(format!("driver cache of device {}", device.index), vendor)
}

/// A driver that runs code from its cache lists no device where it can't make that.
pub(super) fn of_absent_drivers() -> Vec<Check> {
    let needy = drivers::KNOWN.iter().filter(|it| it.facts().cache.is_some_and(|it| it.runs_code));
    let check = |vendor: &&dyn Vendor| {
        of_vendor(format!("{0}'s cache, if {0} is installed", vendor.facts().name), *vendor)
    };
    needy.filter_map(check).filter(|check| check.status != Status::Ok).collect()
}

fn of_vendor(name: String, vendor: &dyn Vendor) -> Option<Check> {
    let cache = vendor.facts().cache?;
    let dir = cache.dir()?;
    let no_execution = (cache.runs_code && !sys::allows_execution(nearest(&dir)))
        .then(|| format!("{} is on a noexec mount, and the driver runs code there", dir.display()));
    let remedy =
        format!("set {} to a directory that you can write, on a disk with room", cache.variable);
    Some(match obstacle(&dir).map(|found| found.problem).or(no_execution) {
        None => Check::ok(name, dir.display()),
        Some(why) if cache.runs_code => Check::failed(name, why, remedy),
        Some(why) => Check::warning(name, why, remedy),
    })
}
