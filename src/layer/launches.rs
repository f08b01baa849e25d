//! Notices how kernels are launched, for drivers that generate code for each size.
//!
//! An enqueue only remembers a launch that is new. It is written down when the application next waits
//! for its device, or releases the kernel, or exits.

use super::built::Built;
use super::call::Call;
use crate::sys::background;
use crate::sys::signals::QuietWrites;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once};

use opencl_sys::*;

use super::table::{self, Kernel};
use super::{array, session};
use crate::base::sync::locked;
use crate::recipe::Launch;

/// Changes whenever a kernel's handle may come to mean another kernel.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

const SETS: usize = 64;

thread_local! {
    /// Hashes of this thread's recent launches, in sets of four, so that a repeated launch takes no
    /// lock. A collision leaves a launch unrecorded, which costs a compile and changes no result.
    static RECENT: [Cell<[u64; 4]>; SETS] = const { [const { Cell::new([0; 4]) }; SETS] };
}

/// The launches that are yet to be written down. Locked only under the table's lock, so that it
/// can't be held across a fork.
static UNSAVED: Mutex<Vec<(Arc<Built>, Vec<Launch>)>> = Mutex::new(Vec::new());
static HAS_UNSAVED: AtomicBool = AtomicBool::new(false);

/// Writes down the new launches, if there are any.
fn save() {
    if !HAS_UNSAVED.load(Ordering::Relaxed) {
        return;
    }
    let _quiet = QuietWrites::start();
    let unsaved = table::with(|_| {
        HAS_UNSAVED.store(false, Ordering::Relaxed);
        std::mem::take(&mut *locked(&UNSAVED))
    });
    for (built, launches) in unsaved {
        session::launched(&built, &launches);
    }
}

extern "C" fn save_at_exit() {
    let _ = std::panic::catch_unwind(save);
}

/// To be called before the driver frees a kernel.
pub fn forget_handles() {
    save();
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// For the calls in which an application waits for its device, or reads what that has made.
pub fn before_waiting<R: Copy>(call: &Call<(), R>) -> R {
    save();
    call.make()
}

/// `sizes` are the offset, the global size and the local size.
pub unsafe fn enqueue(
    call: &Call<(), cl_int>,
    kernel: cl_kernel,
    dimensions: cl_uint,
    sizes: [*const usize; 3],
) -> cl_int {
    let status = call.make();
    if status == CL_SUCCESS {
        // SAFETY: the driver has accepted each as null, or as a size for every dimension.
        let [offset, global, local] = sizes.map(|it| unsafe { array(it, dimensions) });
        if let Some(global) = global {
            notice(kernel, offset.unwrap_or_default(), global, local);
        }
    }
    status
}

pub fn enqueue_task(call: &Call<(), cl_int>, kernel: cl_kernel) -> cl_int {
    let status = call.make();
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
        record(kernel, offset, global, local);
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
    let built = built?;
    let launch = Launch::new(&*name, global, local).with_offset(offset);
    if global.contains(&0) || !built.served.iter().any(|served| session::lacks(served, &launch)) {
        return None;
    }
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| background::at_exit(save_at_exit));
    table::with(|_| {
        let mut seen = locked(&built.launches);
        if !launch.is_new_to(&seen) {
            return;
        }
        seen.insert(launch.clone());
        let mut unsaved = locked(&UNSAVED);
        match unsaved.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &built)) {
            Some((_, launches)) => launches.push(launch),
            None => unsaved.push((built.clone(), vec![launch])),
        }
        HAS_UNSAVED.store(true, Ordering::Relaxed);
    });
    Some(())
}
