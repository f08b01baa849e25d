//! Puts launch-time code into a PoCL binary.
//!
//! A binary holds whatever is in the program's cache directory when it is first asked for. So the
//! code is put into that directory, and the program is built again, which by then costs little.
//! This process must have a PoCL cache directory of its own.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};

use opencl3::command_queue::CommandQueue;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};

use super::unpack::{give_own_dir, program_dir};
use super::variant::Variant;
use crate::drivers::driver::Driver;
use crate::drivers::finish::Unfinished;
use crate::object::entry::{Artifact, Query};
use crate::opencl::entry_points;
use crate::recipe::{Code, Launch, Options, Recipe, Shape, Step};

type Fallible<T> = Result<T, Box<dyn Error>>;

/// Has PoCL generate these variants, of every kernel, when a binary is asked for.
const SPECIALISE: &str = "POCL_BINARY_SPECIALIZE_WG";

static SPECIALISED: AtomicBool = AtomicBool::new(false);

/// Whether this process is unfit for another program: PoCL 3.1 keeps the first variants it is told.
pub fn has_specialised() -> bool {
    SPECIALISED.load(Ordering::Relaxed)
}

/// The launches that applications have made of this program, going by PoCL's own cache.
pub fn launches_seen(job: &Unfinished, artifact: &Artifact) -> Vec<Launch> {
    let Some((cache, program)) = job.pocl_cache.zip(program_dir(&artifact.binary)) else {
        return Vec::new();
    };
    let mut launches = Vec::new();
    for kernel in artifact.answers.kernels.keys() {
        let dirs = fs::read_dir(cache.join(program).join(kernel)).into_iter().flatten().flatten();
        launches.extend(
            dirs.filter_map(|dir| Variant::new(kernel, dir.file_name().to_str()?).launch()),
        );
    }
    launches
}

/// `plain` with code for each of `recipe`'s launches.
pub fn add_launch_code(
    job: &Unfinished,
    recipe: &Recipe,
    plain: &Artifact,
) -> Result<Artifact, String> {
    let finish = || -> Fallible<_> {
        let wanted = variants(job, recipe, plain)?;
        let mut binary = plain.binary.clone();
        if !wanted.iter().all(|variant| variant.is_in(&binary)) {
            binary = regenerate(job, recipe, plain, &wanted)?;
        }
        if let Some(Variant { kernel, name }) = wanted.iter().find(|it| !it.is_in(&binary)) {
            return Err(format!("PoCL made no code for {kernel} as {name}").into());
        }
        give_own_dir(&mut binary, job.entry.key());
        job.driver.load(recipe, &[(job.device, &binary)])?;
        Ok(Artifact { binary, ..plain.clone() })
    };
    finish().map_err(|error| error.to_string())
}

fn variants(job: &Unfinished, recipe: &Recipe, plain: &Artifact) -> Fallible<BTreeSet<Variant>> {
    let (mut found, mut probe) = (BTreeSet::new(), None);
    for launch in
        recipe.launches.iter().filter(|it| Variant::generic(&it.kernel).is_in(&plain.binary))
    {
        let Some(answers) = plain.answers.kernels.get(&launch.kernel) else { continue };
        let sizes = |name| {
            answers.get(&Query::WorkGroup(name))?.as_ref().ok().map(|it| entry_points::sizes(it))
        };
        let required = sizes(opencl_sys::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)
            .and_then(|it| <[usize; 3]>::try_from(it).ok())
            .filter(|it| it[0] > 0)
            .map(|it| it.map(|size| size as u64));
        let size = match (launch.shape, required) {
            (Shape::Local { size, .. }, _) | (_, Some(size)) => size,
            (Shape::Global(global), None) => {
                let probe = match &mut probe {
                    Some(probe) => probe,
                    None => probe.insert(Probe::new(job)?),
                };
                probe.local_size(global)?
            }
        };
        // A launch recorded for another device may be one that this device would refuse.
        let most = sizes(opencl_sys::CL_KERNEL_WORK_GROUP_SIZE).and_then(|it| it.first().copied());
        let items = size.iter().fold(1_u64, |items, side| items.saturating_mul(*side));
        if required.is_none_or(|it| it == size) && (1..=most.unwrap_or(0) as u64).contains(&items) {
            found.insert(Variant::of(launch, size));
        }
    }
    Ok(found)
}

fn regenerate(
    job: &Unfinished,
    recipe: &Recipe,
    plain: &Artifact,
    wanted: &BTreeSet<Variant>,
) -> Fallible<Vec<u8>> {
    let take_binary = || {
        let program = job.driver.compile(recipe, &[job.device])?;
        job.driver.extract(&program, job.device).map(|artifact| artifact.binary)
    };
    let unknown = "the binary is not in a known format of PoCL's";
    let own_cache = super::VENDOR.cache.and_then(|cache| cache.dir()).ok_or(unknown)?;
    let current = take_binary()?;
    // They differ if the entry has been finished before, or its headers were somewhere else.
    let (now, then) = program_dir(&current).zip(program_dir(&plain.binary)).ok_or(unknown)?;
    let dir = own_cache.join(now);

    let caches = [Some(own_cache.as_path()), job.pocl_cache].into_iter().flatten();
    let donors: Vec<_> = caches.flat_map(|cache| [cache.join(then), cache.join(now)]).collect();
    let mut names = BTreeSet::new();
    for variant in wanted.iter().filter(|it| !dir.join(it.file()).exists()) {
        match donors.iter().map(|donor| donor.join(variant.file())).find(|file| file.exists()) {
            Some(file) => copy(&file, &dir.join(variant.file()))?,
            None => drop(names.insert(variant.name.as_str())),
        }
    }
    if !names.is_empty() {
        let stand_ins = place_stand_ins(&dir, plain, &names, wanted)?;
        SPECIALISED.store(true, Ordering::Relaxed);
        // SAFETY: this process's only other threads are PoCL's, which are idle.
        unsafe { std::env::set_var(SPECIALISE, Vec::from_iter(names).join(",")) };
        let generated = take_binary();
        // SAFETY: as above.
        unsafe { std::env::remove_var(SPECIALISE) };
        stand_ins.iter().try_for_each(fs::remove_file)?;
        generated?;
    }
    Ok(take_binary()?)
}

/// PoCL would generate each variant for every kernel. It skips those that it finds a file for.
fn place_stand_ins(
    dir: &Path,
    plain: &Artifact,
    names: &BTreeSet<&str>,
    wanted: &BTreeSet<Variant>,
) -> Fallible<Vec<PathBuf>> {
    let mut placed = Vec::new();
    for kernel in plain.answers.kernels.keys() {
        let generic = dir.join(Variant::generic(kernel).file());
        for variant in names.iter().map(|name| Variant::new(kernel, name)) {
            let file = dir.join(variant.file());
            if !wanted.contains(&variant) && !file.exists() && generic.exists() {
                copy(&generic, &file)?;
                placed.push(file);
            }
        }
    }
    Ok(placed)
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).map(drop)
}

/// Learns which work-group size PoCL chooses for a global size, by launching a kernel that says.
struct Probe {
    queue: CommandQueue,
    kernel: Kernel,
    sizes: Buffer<u64>,
}

impl Probe {
    const SOURCE: &str = "kernel void probe(global ulong *sizes) {
        if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
            for (uint i = 0; i < 3; i++) sizes[i] = get_local_size(i);
    }";

    fn new(job: &Unfinished) -> Fallible<Self> {
        let recipe =
            Recipe::new(Code::Source(Self::SOURCE.into()), Step::Build, Options::default());
        let kernel =
            Kernel::new(job.driver.compile(&recipe, &[job.device])?.kernel("probe")?.into_id());
        // SAFETY: there is no host pointer.
        let sizes = unsafe { Buffer::create(job.context, CL_MEM_READ_WRITE, 3, null_mut()) }?;
        // SAFETY: the kernel's one argument is a buffer.
        unsafe { kernel.set_arg(0, &opencl3::memory::ClMem::get(&sizes)) }?;
        Ok(Self { queue: CommandQueue::create_default(job.context, 0)?, kernel, sizes })
    }

    fn local_size(&self, global: [u64; 3]) -> Fallible<[u64; 3]> {
        let (global, mut sizes) = (global.map(|size| size as usize), [0; 3]);
        // SAFETY: the kernel writes three items, and the read blocks until it has.
        unsafe {
            self.queue.enqueue_nd_range_kernel(
                self.kernel.get(),
                3,
                null(),
                global.as_ptr(),
                null(),
                &[],
            )?;
            self.queue.enqueue_read_buffer(
                &self.sizes,
                opencl_sys::CL_BLOCKING,
                0,
                &mut sizes,
                &[],
            )?;
        }
        Ok(sizes)
    }
}
