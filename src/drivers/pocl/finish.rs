//! Has PoCL generate code for launches that nobody has made.
//!
//! Asked for a program's binary, PoCL first generates the variants that a variable names. So the
//! entry is loaded, its binary is asked for, and the new files are added to the entry's. Nothing
//! is compiled from source, and no variant twice.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use opencl_sys::{
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE, CL_KERNEL_WORK_GROUP_SIZE, CL_PROGRAM_BINARY_SIZES,
};

use super::probe::Probe;
use super::variant::{self, Naming};
use super::{LaunchWatch, stand_in, unpack, with_launch_code};
use crate::base::error::{Error, IoContext, Result};
use crate::drivers::vendor::{Finishing, Unfinished};
use crate::object::entry::{Artifact, Query, State};
use crate::object::pocl::Binary;
use crate::opencl::entry_points::sizes;
use crate::recipe::Shape;
use crate::sys;

/// The names of variants, by kernel.
type Variants<'a> = BTreeMap<&'a str, BTreeSet<String>>;

/// Has PoCL generate these variants, of every kernel, when a binary is asked for.
const SPECIALISE: &str = "POCL_BINARY_SPECIALIZE_WG";

static SPECIALISED: AtomicBool = AtomicBool::new(false);

/// Whether this process is unfit for another program: PoCL 3.1 keeps the first variants it is told.
pub fn has_specialised() -> bool {
    SPECIALISED.load(Ordering::Relaxed)
}

/// The entry with code for each of its recipe's launches.
pub fn add_launch_code(job: &Unfinished) -> Result<Finishing> {
    let cache = LaunchWatch::driver_cache().unwrap_or_default();
    let (Some(binary), Some(mut watch)) =
        (Binary::parse(job.entry.binary()), LaunchWatch::new(job.entry, &cache))
    else {
        return Ok(Finishing::Kept("the binary's format is not known".to_owned()));
    };
    let missing = missing_variants(job, &binary)?;
    if missing.is_empty() {
        return Ok(Finishing::Done(job.artifact.clone()));
    }

    let program = job.target.load(job.entry.binaries(job.target.config).remove(0))?;
    let dir = cache.join(&*unpack::shared_directory(&binary));
    let names: BTreeSet<_> = missing.values().flatten().map(String::as_str).collect();
    let stand_ins = place_stand_ins(job, &binary, &dir, &missing, &names)?;
    SPECIALISED.store(true, Ordering::Relaxed);
    // SAFETY: this process's only other threads are PoCL's, which are idle.
    unsafe { std::env::set_var(SPECIALISE, Vec::from_iter(names).join(",")) };
    program.info(CL_PROGRAM_BINARY_SIZES)?;
    stand_ins.iter().try_for_each(|path| fs::remove_file(path).at("remove", path))?;

    let code = watch.new_code();
    let expected: usize = missing.values().map(BTreeSet::len).sum();
    let binary = with_launch_code(job.entry.binary(), &code).filter(|_| code.len() >= expected);
    Ok(match binary {
        Some(binary) => Finishing::Done(Artifact { binary, ..job.artifact.clone() }),
        None => Finishing::Kept("PoCL made no code for some of its launches".to_owned()),
    })
}

/// PoCL would generate each of `names`, and generic code, for every kernel. This puts a stand-in
/// wherever that is neither `wanted` nor there already, and gives their paths.
fn place_stand_ins(
    job: &Unfinished,
    binary: &Binary,
    dir: &Path,
    wanted: &Variants,
    names: &BTreeSet<&str>,
) -> Result<Vec<PathBuf>> {
    let naming = Naming::of(job.target.identity);
    let mut paths = Vec::new();
    for kernel in &binary.kernels {
        let Some(library) = stand_in::library(&[kernel.name]) else { break };
        for name in names.iter().copied().chain([variant::GENERIC]) {
            let path = dir.join(naming.path(kernel.name, name));
            let is_wanted = wanted.get(kernel.name).is_some_and(|it| it.contains(name));
            if !is_wanted && !path.exists() {
                sys::replace_private_file(&path, &library).at("write", &path)?;
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

/// The variants that the recipe's launches need, and `binary` lacks.
fn missing_variants<'a>(job: &Unfinished<'a>, binary: &Binary) -> Result<Variants<'a>> {
    let meta = job.entry.meta();
    let mut missing = Variants::new();
    let mut probe = None;
    for launch in &job.target.recipe.launches {
        let is_covered = meta.state == State::Finished && meta.launches.contains(launch);
        let kernel = binary.kernels.iter().find(|kernel| kernel.name == launch.kernel);
        let Some(kernel) = kernel else { continue };
        if is_covered && launch.local().is_none() {
            continue;
        }
        let limits = Limits::of(job.artifact, kernel.name);
        let size = match (launch.shape, limits.required) {
            (Shape::Local { size, .. }, _) | (_, Some(size)) => size,
            (Shape::Global(global), None) => {
                let probe = match &mut probe {
                    Some(probe) => probe,
                    None => probe.insert(Probe::new(job).map_err(probe_failed)?),
                };
                probe.local_size(global).map_err(probe_failed)?
            }
        };
        let name = variant::name(launch, size);
        // A launch recorded for another device may be one that this device would refuse.
        if limits.allow(size) && !variant::all_of(kernel).any(|present| present == name) {
            missing.entry(&launch.kernel).or_default().insert(name);
        }
    }
    Ok(missing)
}

fn probe_failed(error: Box<dyn std::error::Error>) -> Error {
    Error::invalid("asking PoCL for a work-group size", error)
}

/// The work-group sizes that a kernel can have.
struct Limits {
    required: Option<[u64; 3]>,
    most_items: u64,
}

impl Limits {
    fn of(artifact: &Artifact, kernel: &str) -> Self {
        let answer = |name| -> Option<Vec<u64>> {
            let answer = artifact.answers.kernels.get(kernel)?.get(&Query::WorkGroup(name))?;
            Some(sizes(answer.as_ref().ok()?).into_iter().map(|size| size as u64).collect())
        };
        let required = answer(CL_KERNEL_COMPILE_WORK_GROUP_SIZE).and_then(|it| it.try_into().ok());
        Self {
            required: required.filter(|size| *size != [0; 3]),
            most_items: answer(CL_KERNEL_WORK_GROUP_SIZE).and_then(|mut it| it.pop()).unwrap_or(0),
        }
    }

    fn allow(&self, size: [u64; 3]) -> bool {
        let items = size.iter().fold(1_u64, |items, side| items.saturating_mul(*side));
        self.required.is_none_or(|it| it == size) && (1..=self.most_items).contains(&items)
    }
}
