//! Notices how kernels are launched, for drivers that generate code for each size.
//!
//! An enqueue only remembers a launch that is new, with its event. The driver has generated the code
//! by the time that completes. So the code is stored when the application next waits for its device,
//! or releases a kernel, and the layer needs no thread.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use opencl_sys::*;

use super::built::Built;
use super::call::Call;
use super::table::{self, FollowedKernel};
use super::{api, array, session};
use crate::base::sync::locked;
use crate::opencl::handle::RawEvent;
use crate::recipe::Launch;
use crate::sys::signals::QuietWrites;

/// Changes whenever a kernel's handle may come to mean another kernel.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

const SETS: usize = 64;

thread_local! {
    /// Hashes of this thread's recent launches, in sets of four, so that a repeated launch takes no
    /// lock. A collision leaves a launch unrecorded, which costs a compile and changes no result.
    static RECENT: [Cell<[u64; 4]>; SETS] = const { [const { Cell::new([0; 4]) }; SETS] };
}

/// A new launch that has not been seen to end.
struct RunningLaunch {
    built: Arc<Built>,
    launch: Launch,
    event: RawEvent,
}

/// Locked only under the table's lock, so that it can't be held across a fork.
static PENDING: Mutex<Vec<RunningLaunch>> = Mutex::new(Vec::new());
static HAS_PENDING: AtomicBool = AtomicBool::new(false);

/// Stores the code of the new launches that have ended, if there are any.
pub fn save() {
    if !HAS_PENDING.load(Ordering::Relaxed) {
        return;
    }
    let _quiet = QuietWrites::start();
    let pending = table::with(|_| std::mem::take(&mut *locked(&PENDING)));
    let (mut ended, running): (Vec<_>, _) =
        pending.into_iter().partition(|it| it.event.has_ended());
    table::with(|_| {
        let mut pending = locked(&PENDING);
        pending.extend::<Vec<_>>(running);
        HAS_PENDING.store(!pending.is_empty(), Ordering::Relaxed);
    });

    ended.sort_by_key(|it| Arc::as_ptr(&it.built));
    for of_one in ended.chunk_by(|a, b| Arc::ptr_eq(&a.built, &b.built)) {
        let launches = Vec::from_iter(of_one.iter().map(|it| it.launch.clone()));
        session::launched(&of_one[0].built, &launches);
    }
}

/// To be called before the driver frees a kernel.
pub fn forget_handles() {
    save();
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// For the calls in which an application waits for its device, or reads what that has made.
pub fn wait<R: Copy>(call: &Call<(), R>) -> R {
    let result = call.make();
    save();
    result
}

/// A launch, whose event can go to another place.
type Enqueuing<'a> = Call<'a, *mut cl_event, cl_int>;

/// `sizes` are the offset, the global size and the local size.
pub unsafe fn enqueue(
    call: &Enqueuing,
    kernel: cl_kernel,
    dimensions: cl_uint,
    sizes: [*const usize; 3],
) -> cl_int {
    if !(1..=3).contains(&dimensions) {
        return call.make();
    }
    // SAFETY: the application gives each as null, or as a size for every dimension.
    let [offset, global, local] = sizes.map(|it| unsafe { array(it, dimensions) });
    let Some(global) = global else { return call.make() };
    // SAFETY: the call is the application's.
    unsafe { launch(call, kernel, offset.unwrap_or_default(), global, local) }
}

pub unsafe fn enqueue_task(call: &Enqueuing, kernel: cl_kernel) -> cl_int {
    // SAFETY: the call is the application's.
    unsafe { launch(call, kernel, &[], &[1], Some(&[1])) }
}

unsafe fn launch(
    call: &Enqueuing,
    kernel: cl_kernel,
    offset: &[usize],
    global: &[usize],
    local: Option<&[usize]>,
) -> cl_int {
    if is_repeat(kernel, offset, global, local) {
        return call.make();
    }
    let Some((built, launch)) = new_launch(kernel, offset, global, local) else {
        return call.make();
    };

    let mut own_event = null_mut();
    let place = if call.own.is_null() { &raw mut own_event } else { call.own };
    // SAFETY: the event can be written.
    let status = unsafe { call.make_with(place) };
    if status != CL_SUCCESS {
        // The application may mend its mistake, and launch the same again.
        GENERATION.fetch_add(1, Ordering::Relaxed);
        return status;
    }
    // SAFETY: the driver has just made the event, and the application has yet to see it.
    let event = unsafe {
        if call.own.is_null() {
            Some(RawEvent::own(api(), *place))
        } else {
            RawEvent::retain(api(), *place)
        }
    };
    if let Some(event) = event {
        table::with(|_| {
            locked(&built.launches).insert(launch.clone());
            locked(&PENDING).push(RunningLaunch { built, launch, event });
            HAS_PENDING.store(true, Ordering::Relaxed);
        });
    }
    status
}

/// Whether this thread has lately made the same launch.
fn is_repeat(
    kernel: cl_kernel,
    offset: &[usize],
    global: &[usize],
    local: Option<&[usize]>,
) -> bool {
    let mix = |hash: u64, word: usize| {
        (hash.rotate_left(26) ^ word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    };
    let has_offset = offset.iter().any(|it| *it != 0);
    let head = [kernel as usize, GENERATION.load(Ordering::Relaxed), has_offset.into()];
    let hash = head.iter().chain(global).chain(local.unwrap_or(&[0])).copied().fold(1, mix);
    RECENT.with(|recent| {
        let set = &recent[(hash >> 58) as usize % SETS];
        let [a, b, c, d] = set.get();
        let is_repeat = [a, b, c, d].contains(&hash);
        if !is_repeat {
            set.set([hash, a, b, c]);
        }
        is_repeat
    })
}

/// The launch and its build, if that has not seen it yet, and the driver may generate code for it.
#[cold]
fn new_launch(
    kernel: cl_kernel,
    offset: &[usize],
    global: &[usize],
    local: Option<&[usize]>,
) -> Option<(Arc<Built>, Launch)> {
    let FollowedKernel { name, built, .. } = table::kernel(kernel)?;
    let built = built?;
    let launch = Launch::new(&*name, global, local).with_offset(offset);
    let may_compile = built.served.iter().any(|served| session::may_compile(served, &launch));
    if global.contains(&0) || !may_compile {
        return None;
    }
    let is_new = table::with(|_| launch.is_new_to(&locked(&built.launches)));
    is_new.then_some((built, launch))
}
