//! Notices how kernels are launched, for drivers that generate code for each size.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use opencl_sys::*;

use super::table::{self, Kernel};
use super::{array, below, guarded, session};
use crate::base::sync::locked;
use crate::recipe::{Launch, MAX_LAUNCHES};

/// Changes whenever a kernel's handle may come to mean another kernel.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

const SETS: usize = 64;

thread_local! {
    /// Hashes of this thread's recent launches, in sets of four, so that a repeated launch takes no
    /// lock. A collision leaves a launch unrecorded, which costs a compile and changes no result.
    static RECENT: [Cell<[u64; 4]>; SETS] = const { [const { Cell::new([0; 4]) }; SETS] };
}

/// To be called before the driver frees a kernel.
pub fn forget_handles() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

pub unsafe extern "C" fn enqueue(
    queue: cl_command_queue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    waits: cl_uint,
    wait_list: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let enqueue = below!(clEnqueueNDRangeKernel);
    // SAFETY: the application's own call.
    let status = unsafe {
        enqueue(queue, kernel, dimensions, offset, global, local, waits, wait_list, event)
    };
    if status == CL_SUCCESS {
        // SAFETY: the driver has accepted each as null, or as a size for every dimension.
        let [offset, global, local] =
            [offset, global, local].map(|it| unsafe { array(it, dimensions) });
        if let Some(global) = global {
            notice(kernel, offset.unwrap_or_default(), global, local);
        }
    }
    status
}

pub unsafe extern "C" fn enqueue_task(
    queue: cl_command_queue,
    kernel: cl_kernel,
    waits: cl_uint,
    wait_list: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the application's own call.
    let status = unsafe { below!(clEnqueueTask)(queue, kernel, waits, wait_list, event) };
    if status == CL_SUCCESS {
        notice(kernel, &[], &[1], Some(&[1]));
    }
    status
}

fn notice(kernel: cl_kernel, offset: &[usize], global: &[usize], local: Option<&[usize]>) {
    let mix = |hash: u64, word: usize| {
        (hash.rotate_left(26) ^ word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    };
    let has_offset = offset.iter().any(|it| *it != 0);
    let head = [kernel as usize, GENERATION.load(Ordering::Relaxed), has_offset.into()];
    let hash = head.iter().chain(global).chain(local.unwrap_or(&[0])).copied().fold(1, mix);
    let is_new = RECENT.with(|recent| {
        let set = &recent[(hash >> 58) as usize % SETS];
        let [a, b, c, d] = set.get();
        let is_new = ![a, b, c, d].contains(&hash);
        if is_new {
            set.set([hash, a, b, c]);
        }
        is_new
    });
    if is_new {
        guarded(|| record(kernel, offset, global, local));
    }
}

#[cold]
fn record(
    kernel: cl_kernel,
    offset: &[usize],
    global: &[usize],
    local: Option<&[usize]>,
) -> Option<()> {
    let Kernel { name, built, .. } = table::kernel(kernel)?;
    let built = built.filter(|_| !global.contains(&0))?;
    let launch = Launch::new(&*name, global, local).with_offset(offset);
    // Under the table's lock, this one can't be held across a fork.
    let is_new = table::with(|_| {
        let mut seen = locked(&built.launches);
        seen.len() < MAX_LAUNCHES && seen.insert(launch.clone())
    });
    is_new.then(|| session::launched(&built, launch))
}
