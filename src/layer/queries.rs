//! What a program that was loaded says of itself: what its source build said.

use std::ffi::c_void;

use opencl_sys::*;

use super::built::{Built, Hidden, device_of};
use super::{Reply, api, below, guarded, table};
use crate::object::entry::Query;
use crate::opencl::entry_points::{number, until_nul};
use crate::opencl::handle::RawProgram;

pub unsafe extern "C" fn program_info(
    program: cl_program,
    name: cl_program_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application's own call, or the same for the hidden program.
    let ask = |program| unsafe { below!(clGetProgramInfo)(program, name, size, value, size_ret) };
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    let answered = guarded(|| {
        let built = table::built(program).filter(|built| built.loaded)?;
        match name {
            CL_PROGRAM_REFERENCE_COUNT => {
                Some(reply.give(&references(built.hidden.as_ref()?)?.to_ne_bytes()))
            }
            CL_PROGRAM_CONTEXT | CL_PROGRAM_NUM_DEVICES | CL_PROGRAM_DEVICES => None,
            CL_PROGRAM_SOURCE | CL_PROGRAM_IL => None,
            CL_PROGRAM_BINARY_SIZES => {
                let sizes = binaries(program, &built)?.into_iter().map(<[u8]>::len);
                Some(reply.give(&sizes.flat_map(usize::to_ne_bytes).collect::<Vec<_>>()))
            }
            CL_PROGRAM_BINARIES => Some(give_binaries(reply, &binaries(program, &built)?)),
            _ => match built.answer(0, Query::Program(name)) {
                Some(answer) => Some(reply.repeat(answer)),
                None => Some(ask(built.hidden.as_ref()?.program.id())),
            },
        }
    });
    answered.unwrap_or_else(|| ask(program))
}

/// The layer has one reference to each program. Some drivers count kernels, and some don't.
fn references(hidden: &Hidden) -> Option<cl_uint> {
    let count = |it: &RawProgram| it.info(CL_PROGRAM_REFERENCE_COUNT).ok().map(|it| number(&it));
    Some((count(&hidden.original)? + count(&hidden.program)?).saturating_sub(2) as cl_uint)
}

/// The driver's own binary for each of the program's devices: on NVIDIA, PTX and not machine code.
fn binaries(program: cl_program, built: &Built) -> Option<Vec<&[u8]>> {
    // SAFETY: a program in the table is live.
    let devices = unsafe { RawProgram::retain(api(), program) }.ok()?.devices().ok()?;
    let devices =
        if built.quirks().lists_only_built_binaries { built.devices.clone() } else { devices };
    let binary = |device| match built.place(device) {
        Some(place) => built.entry(place).map(|it| it.fallback().unwrap_or(it.binary())),
        None => Some(&[][..]),
    };
    devices.into_iter().map(binary).collect()
}

fn give_binaries(reply: Reply, binaries: &[&[u8]]) -> cl_int {
    let size = binaries.len() * size_of::<*mut u8>();
    if !reply.value.is_null() {
        if reply.size < size {
            return CL_INVALID_VALUE;
        }
        for (index, binary) in binaries.iter().enumerate() {
            // SAFETY: the buffer holds a pointer for each device: null, or to room for its binary.
            unsafe {
                let room = reply.value.cast::<*mut u8>().add(index).read_unaligned();
                if !room.is_null() {
                    room.copy_from(binary.as_ptr(), binary.len());
                }
            }
        }
    }
    reply.give_size(size)
}

pub unsafe extern "C" fn build_info(
    program: cl_program,
    device: cl_device_id,
    name: cl_program_build_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application's own call, or the same for the hidden program.
    let ask = |program| unsafe {
        below!(clGetProgramBuildInfo)(program, device, name, size, value, size_ret)
    };
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    let answered = guarded(|| {
        let built = table::built(program).filter(|built| built.loaded)?;
        let device = device_of(program, device)?;
        let loaded = built.hidden.as_ref().map_or(program, |hidden| hidden.program.id());
        let own = built.place(device);
        let place = own.or(built.quirks().has_one_status.then_some(0))?;
        Some(match name {
            CL_PROGRAM_BUILD_STATUS => reply.give(&CL_BUILD_SUCCESS.to_ne_bytes()),
            CL_PROGRAM_BUILD_LOG if own.is_none() => reply.give_text(b""),
            CL_PROGRAM_BUILD_LOG => reply.give_text(built.entry(place)?.log()),
            CL_PROGRAM_BUILD_OPTIONS => reply.give_text(&options(&built, place)),
            _ => match built.answer(place, Query::Build(name)) {
                Some(answer) => reply.repeat(answer),
                None => ask(own.map(|_| loaded)?),
            },
        })
    });
    answered.unwrap_or_else(|| ask(program))
}

/// The options as the driver would give them back. The entry's may be spelled otherwise than this
/// build's, since keys leave out spacing and include paths.
fn options(built: &Built, place: usize) -> Vec<u8> {
    let given = built.recipe.options.as_bytes();
    let loaded = built.hidden.as_ref().and_then(|hidden| {
        hidden.program.build_info(built.devices[place], CL_PROGRAM_BUILD_OPTIONS).ok()
    });
    let loaded = loaded.as_deref().map(until_nul).filter(|text| !text.is_empty());
    let stored = built.answer(place, Query::Build(CL_PROGRAM_BUILD_OPTIONS));
    let stored = stored.and_then(|answer| answer.as_ref().ok()).map(|it| until_nul(it));
    let stored = stored.filter(|text| text.trim_ascii() == given.trim_ascii() || text.is_empty());
    loaded.or(stored).unwrap_or(given).to_vec()
}
