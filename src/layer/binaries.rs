//! Binaries that the application asks for, and later makes programs from.

use std::time::Instant;

use opencl_sys::*;

use super::arguments::BuildArguments;
use super::built::Built;
use super::call::Call;
use super::table::{self, FollowedProgram, MadeFrom};
use super::{api, array, aside, session};
use crate::cache::Provenance;
use crate::drivers::real::ClDriver;
use crate::finish::{self, Launches, outcomes};
use crate::opencl::handle::{RawContext, RawDevice, RawProgram};
use crate::recipe::Step;
use crate::sys::signals::QuietWrites;

/// To be called once the application has been given the binaries of `program`.
pub fn note_handed_out(program: cl_program, built: &Built) -> Option<()> {
    let ([served], Step::Build) = (&built.served[..], &built.recipe.step) else { return None };
    let entry = served.entry.as_ref()?;
    // A library's binary comes back to be linked, which needs the program itself.
    if entry.answers().ok()?.kernels.is_empty() {
        return None;
    }
    let _quiet = QuietWrites::start();
    let cache = session::cache().ok()?;
    if built.loaded {
        let binary = entry.fallback().unwrap_or(entry.binary());
        return cache.note_handed_out(binary, served.recipe?, entry.key());
    }
    // SAFETY: a program in the table is live.
    let binary = unsafe { RawProgram::retain(api(), program) }.ok()?.binary().ok()?;
    cache.note_handed_out(&binary, served.recipe?, entry.key())
}

/// `clCreateProgramWithBinary`. The program is followed only if its binary was handed out.
pub unsafe fn create(
    call: &Call<(), cl_program>,
    count: cl_uint,
    lengths: *const usize,
    binaries: *const *const u8,
) -> cl_program {
    let program = call.make();
    if program.is_null() || aside::is_on() {
        return program;
    }
    let _quiet = QuietWrites::start();
    let provenance = || {
        // SAFETY: the driver has accepted both arrays, and each binary with its length.
        let binary = unsafe {
            let (&[length], &[start]) = (array(lengths, count)?, array(binaries, count)?) else {
                return None;
            };
            std::slice::from_raw_parts(start, length)
        };
        session::cache().ok()?.provenance(binary)
    };
    match provenance() {
        Some(provenance) => {
            let known = FollowedProgram {
                origin: MadeFrom::HandedOut(provenance),
                ..FollowedProgram::default()
            };
            table::with(|table| table.add_program(program, known));
        }
        None => session::own_binary(),
    }
    program
}

/// Loads the entry in place of a build of `program`, and says whether it could.
pub fn load_entry(
    provenance: Provenance,
    program: RawProgram,
    context: RawContext,
    device: RawDevice,
    request: &BuildArguments,
) -> bool {
    let _quiet = QuietWrites::start();
    let start = Instant::now();
    let Ok(cache) = session::cache() else { return false };
    let no_options = request.no_options();
    let driver = ClDriver { no_options, ..ClDriver::new(context) };
    let Some(build) = cache.load_in_place_of(provenance, request.options(), &driver, device) else {
        session::own_binary();
        return false;
    };

    if !provenance.is_from_this_process {
        outcomes::served(&build.recipe, &build.devices, start.elapsed());
        finish::follow_up(cache, &build.recipe, &build.devices[0], Launches::Reported);
    }
    let handle = program.id();
    Built::new(build, vec![device], context, program, no_options).attach_to(handle);
    true
}
