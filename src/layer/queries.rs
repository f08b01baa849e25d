//! What a program that was loaded says of itself: what its source build said.

use opencl_sys::*;

use super::built::{Built, Hidden, device_of};
use super::call::Call;
use super::{Reply, api, table};
use crate::object::entry::Query;
use crate::opencl::entry_points::{number, until_nul};
use crate::opencl::handle::RawProgram;

/// A query, which can be put to another program.
type ProgramQuery<'a> = Call<'a, cl_program, cl_int>;

pub fn program_info(call: &ProgramQuery, name: cl_program_info, reply: Reply) -> cl_int {
    let Some(built) = table::built(call.own) else { return call.make() };
    let answered = if built.loaded { loaded_program_info(call, &built, name, reply) } else { None };
    let status = answered.unwrap_or_else(|| call.make());
    if name == CL_PROGRAM_BINARIES && status == CL_SUCCESS && !reply.value.is_null() {
        super::binaries::note_handed_out(call.own, &built);
    }
    status
}

/// Answers, unless the application's program can do that itself.
fn loaded_program_info(
    call: &ProgramQuery,
    built: &Built,
    name: cl_program_info,
    reply: Reply,
) -> Option<cl_int> {
    match name {
        CL_PROGRAM_REFERENCE_COUNT => {
            Some(reply.give(&references(built.hidden.as_ref()?)?.to_ne_bytes()))
        }
        CL_PROGRAM_CONTEXT | CL_PROGRAM_NUM_DEVICES | CL_PROGRAM_DEVICES => None,
        CL_PROGRAM_SOURCE | CL_PROGRAM_IL => None,
        CL_PROGRAM_BINARY_SIZES => {
            let sizes = binaries(call.own, built)?.into_iter().map(<[u8]>::len);
            Some(reply.give(&sizes.flat_map(usize::to_ne_bytes).collect::<Vec<_>>()))
        }
        CL_PROGRAM_BINARIES => Some(give_binaries(reply, &binaries(call.own, built)?)),
        _ => match built.answer(0, Query::Program(name)) {
            Some(answer) => Some(reply.repeat(answer)),
            // SAFETY: `built` keeps the hidden program alive.
            None => Some(unsafe { call.make_with(built.stand_in()?) }),
        },
    }
}

/// The layer has one reference to each program. Some drivers count kernels, and some don't.
fn references(hidden: &Hidden) -> Option<cl_uint> {
    let count = |it: &RawProgram| it.info(CL_PROGRAM_REFERENCE_COUNT).ok().map(|it| number(&it));
    Some((count(&hidden.original)? + count(&hidden.program)?).saturating_sub(2) as cl_uint)
}

/// The driver's own binary for each of the program's devices: on NVIDIA, PTX and not machine code.
fn binaries(program: cl_program, built: &Built) -> Option<Vec<&[u8]>> {
    let devices = if built.quirks().lists_only_built_binaries {
        built.devices.clone()
    } else {
        // SAFETY: a program in the table is live.
        unsafe { RawProgram::retain(api(), program) }.ok()?.devices().ok()?
    };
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

pub fn build_info(
    call: &ProgramQuery,
    device: cl_device_id,
    name: cl_program_build_info,
    reply: Reply,
) -> cl_int {
    let answered = match table::built(call.own) {
        Some(built) if built.loaded => loaded_build_info(call, &built, device, name, reply),
        _ => None,
    };
    answered.unwrap_or_else(|| call.make())
}

/// Answers, unless the application's program can do that itself.
fn loaded_build_info(
    call: &ProgramQuery,
    built: &Built,
    device: cl_device_id,
    name: cl_program_build_info,
    reply: Reply,
) -> Option<cl_int> {
    let own_place = built.place(device_of(call.own, device)?);
    let place = match own_place {
        Some(place) => place,
        None if built.quirks().has_one_status => 0,
        None => return None,
    };
    Some(match name {
        CL_PROGRAM_BUILD_STATUS => reply.give(&CL_BUILD_SUCCESS.to_ne_bytes()),
        CL_PROGRAM_BUILD_LOG if own_place.is_none() => reply.give_text(b""),
        CL_PROGRAM_BUILD_LOG => reply.give_text(built.entry(place)?.log()),
        CL_PROGRAM_BUILD_OPTIONS => reply.give_text(&options(built, place)),
        _ => match built.answer(place, Query::Build(name)) {
            Some(answer) => reply.repeat(answer),
            None if own_place.is_none() => return None,
            // SAFETY: `built` keeps the hidden program alive.
            None => unsafe { call.make_with(built.stand_in()?) },
        },
    })
}

/// The options as the driver would give them back. The entry's may be spelled otherwise than this
/// build's, since keys leave out spacing and include paths.
fn options(built: &Built, place: usize) -> Vec<u8> {
    let given = built.recipe.options.as_bytes();
    if let Some(hidden) = &built.hidden
        && let Ok(echo) = hidden.program.build_info(built.devices[place], CL_PROGRAM_BUILD_OPTIONS)
        && !until_nul(&echo).is_empty()
    {
        return until_nul(&echo).to_vec();
    }
    if let Some(Ok(stored)) = built.answer(place, Query::Build(CL_PROGRAM_BUILD_OPTIONS)) {
        let stored = until_nul(stored);
        if stored.is_empty() || stored.trim_ascii() == given.trim_ascii() {
            return stored.to_vec();
        }
    }
    given.to_vec()
}
