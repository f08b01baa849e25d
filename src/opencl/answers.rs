//! Asks a built program everything that a program loaded from its binary might answer otherwise.

use std::collections::BTreeMap;

use opencl_sys::*;

use super::entry_points::number;
use super::handle::{RawDevice, RawKernel, RawProgram};
use crate::base::error::Result;
use crate::object::entry::{Answer, Answers, Query};

fn answer(result: Result<Vec<u8>>) -> Answer {
    result.map(Into::into).map_err(|error| error.code().map_or(CL_INVALID_VALUE, |code| code.value))
}

/// What `program` says of itself and its kernels on `device`.
pub fn collect(program: &RawProgram, device: RawDevice) -> Result<Answers> {
    let mut answers = Answers::default();
    for name in [CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES] {
        let answer = answer(program.info(name));
        let has_no_kernels = answer.is_err();
        answers.program.insert(Query::Program(name), answer);
        if has_no_kernels {
            // AMD's driver would crash if asked for their names.
            break;
        }
    }
    for name in [
        CL_PROGRAM_BUILD_OPTIONS,
        CL_PROGRAM_BINARY_TYPE,
        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
    ] {
        answers.program.insert(Query::Build(name), answer(program.build_info(device, name)));
    }
    // An object or a library has no kernels to ask, though some drivers list them.
    let kind = program.build_info(device, CL_PROGRAM_BINARY_TYPE).map(|it| number(&it));
    if kind.is_ok_and(|kind| kind != u64::from(CL_PROGRAM_BINARY_TYPE_EXECUTABLE)) {
        return Ok(answers);
    }
    for name in program.kernel_names().unwrap_or_default() {
        let kernel = program.kernel(&name)?;
        answers.kernels.insert(name, of_kernel(&kernel, device));
    }
    Ok(answers)
}

fn of_kernel(kernel: &RawKernel, device: RawDevice) -> BTreeMap<Query, Answer> {
    let mut answers = BTreeMap::new();
    for name in [CL_KERNEL_NUM_ARGS, CL_KERNEL_ATTRIBUTES] {
        answers.insert(Query::Kernel(name), answer(kernel.info(name)));
    }
    for name in CL_KERNEL_WORK_GROUP_SIZE..=CL_KERNEL_PRIVATE_MEM_SIZE {
        answers.insert(Query::WorkGroup(name), answer(kernel.work_group_info(device, name)));
    }
    for index in 0..number(&kernel.info(CL_KERNEL_NUM_ARGS).unwrap_or_default()) as u32 {
        for name in CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME {
            answers.insert(Query::Argument(index, name), answer(kernel.argument_info(index, name)));
        }
    }
    answers
}
