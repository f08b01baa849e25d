//! Puts launch-time code into a PoCL binary.
//!
//! Asked for a program's binary, PoCL first generates the variants that a variable names. So the
//! entry is loaded, its binary is asked for, and the new files are added to the entry's. Nothing
//! is compiled from source, and no variant twice.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use opencl_sys::{
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE, CL_KERNEL_WORK_GROUP_SIZE, CL_PROGRAM_BINARY_SIZES,
};

use super::binary::{Binary, File, Kernel};
use super::probe::Probe;
use super::{unpack, variant};
use crate::drivers::driver::Driver;
use crate::drivers::vendor::{Finishing, Unfinished};
use crate::object::entry::{Artifact, Query, State, Verified};
use crate::opencl::entry_points::sizes;
use crate::opencl::handle::RawProgram;
use crate::recipe::Shape;

pub type Fallible<T> = Result<T, Box<dyn Error>>;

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
pub fn add_launch_code(job: &Unfinished) -> Fallible<Finishing> {
    let directory = unpack::own_directory(job.entry.key().0);
    let binary = Binary::parse(job.entry.binary()).ok_or("the binary's format is not known")?;
    let mut binary = binary.moved_to(&directory);
    let is_finished = job.entry.meta().state == State::Finished;
    if !is_finished {
        // An earlier release took whatever lay in the application's PoCL cache.
        binary.kernels.iter_mut().for_each(Kernel::drop_launch_code);
    }

    let missing = missing_variants(job, &binary)?;
    if missing.is_empty() && is_finished {
        return Ok(Finishing::NotNeeded);
    }
    let generated = generate(job, &binary, &missing)?;
    for kernel in &mut binary.kernels {
        let own = generated.iter().filter(|(name, ..)| *name == kernel.name);
        kernel.files.extend(own.map(|(_, path, contents)| File { path, contents }));
    }
    load(job, &binary)?;
    Ok(Finishing::Done(Artifact { binary: binary.to_bytes(), ..job.artifact.clone() }))
}

fn load(job: &Unfinished, binary: &Binary) -> Fallible<RawProgram> {
    // SAFETY: it is a verified binary, but for files that PoCL has just made or can do without.
    let verified = unsafe { Verified::new(binary.to_bytes()) };
    Ok(job.driver.load(job.recipe, &[(job.device, verified)], job.config)?)
}

/// The variants that the recipe's launches need, and `binary` lacks.
fn missing_variants<'a>(job: &Unfinished<'a>, binary: &Binary) -> Fallible<Variants<'a>> {
    let meta = job.entry.meta();
    let mut missing = Variants::new();
    let mut probe = None;
    for launch in &job.recipe.launches {
        let is_covered = meta.state == State::Finished && meta.launches.contains(launch);
        let kernel = binary.kernels.iter().find(|kernel| kernel.name == launch.kernel);
        let Some(kernel) = kernel else { continue };
        if is_covered && launch.local().is_none() {
            continue;
        }
        let limits = Limits::of(job.artifact, kernel.name);
        let size = match (launch.shape, limits.required) {
            (Shape::Local { size, .. }, _) | (_, Some(size)) => size,
            (Shape::Global(global), None) => match &probe {
                Some(probe) => Probe::local_size(probe, global)?,
                None => probe.insert(Probe::new(job)?).local_size(global)?,
            },
        };
        let name = variant::name(launch, size);
        // A launch recorded for another device may be one that this device would refuse.
        if limits.allow(size) && !kernel.has(&name) {
            missing.entry(&launch.kernel).or_default().insert(name);
        }
    }
    Ok(missing)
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

/// Has PoCL generate `wanted`. Gives each library with its kernel's name and its path.
fn generate<'a>(
    job: &Unfinished,
    binary: &Binary<'a>,
    wanted: &Variants,
) -> Fallible<Vec<(&'a str, String, Vec<u8>)>> {
    let names: BTreeSet<_> = wanted.values().flatten().map(String::as_str).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let program = load(job, binary)?;
    let dir = super::CACHE.dir().ok_or("PoCL has no cache")?.join(binary.directory);

    let mut expected = Vec::new();
    for kernel in &binary.kernels {
        let no_code = || format!("PoCL made no code for {}", kernel.name);
        let generic = dir.join(kernel.path_of(variant::GENERIC).ok_or_else(no_code)?);
        for name in names.iter().filter(|name| !kernel.has(name)) {
            let path = kernel.path_of(name).ok_or_else(no_code)?;
            if wanted.get(kernel.name).is_some_and(|it| it.contains(*name)) {
                expected.push((kernel.name, path));
            } else {
                // PoCL would generate it for this kernel too, but skips what it finds a file for.
                let stand_in = dir.join(path);
                fs::create_dir_all(stand_in.parent().unwrap_or(&dir))?;
                fs::copy(&generic, stand_in)?;
            }
        }
    }

    SPECIALISED.store(true, Ordering::Relaxed);
    // SAFETY: this process's only other threads are PoCL's, which are idle.
    unsafe { std::env::set_var(SPECIALISE, Vec::from_iter(names).join(",")) };
    let asked = program.info(CL_PROGRAM_BINARY_SIZES);
    // SAFETY: as above.
    unsafe { std::env::remove_var(SPECIALISE) };
    asked?;

    let read = |(kernel, path): (&'a str, String)| match fs::read(dir.join(&path)) {
        Ok(contents) => Ok((kernel, path, contents)),
        Err(error) => Err(format!("PoCL made no {path}: {error}").into()),
    };
    expected.into_iter().map(read).collect()
}
