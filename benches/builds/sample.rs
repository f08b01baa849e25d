//! One timed build, in a process of its own. `boost.cpp` and `pyopencl_peer.py` do the same.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs;
use std::path::Path;
use std::ptr::null;
use std::time::Instant;

use clstash::{Cache, Selector};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use serde::{Deserialize, Serialize};

use crate::Fallible;
use crate::job::Job;

/// Floats in a buffer: 64 KiB, the most that a `constant` argument may have.
const FLOATS: usize = 1 << 14;

/// What a sampler prints, as one line of JSON.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// From creating the program until it is built or, if it is launched, has given its result.
    pub millis: f64,
    /// The sum of all its buffers, to compare between columns.
    pub checksum: f64,
    /// The process's peak resident memory.
    pub peak_kib: u64,
}

/// Is the sampler if the arguments are `sample JOB DEVICE HOW [FILE]`. `HOW` is `source`, `hit`,
/// `miss`, `load` from the file, or `save` to the file without a launch. `context DEVICE` only
/// makes a context.
pub fn run_if_asked() -> Option<Fallible<()>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["context", device] => Some(context(device).map(drop)),
        ["sample", job, device, how, file @ ..] => {
            Some(sample(job.as_ref(), device, how, file.first().map(Path::new)))
        }
        _ => None,
    }
}

fn context(device: &str) -> Fallible<(Context, CommandQueue)> {
    let context = device.parse::<Selector>()?.context()?;
    let queue = CommandQueue::create_default(&context, 0)?;
    Ok((context, queue))
}

fn sample(job: &Path, device: &str, how: &str, file: Option<&Path>) -> Fallible<()> {
    let job: Job = serde_json::from_slice(&fs::read(job)?)?;
    let (context, queue) = context(device)?;
    let letters = job.launch.as_ref().map_or("", |launch| &launch.arguments);
    let mut values: Vec<f32> = (0..FLOATS).map(|at| (at % 13) as f32 / 8.0).collect();
    // SAFETY: the host array holds as many floats as the buffer.
    let buffer = |_| unsafe {
        Buffer::<f32>::create(&context, CL_MEM_COPY_HOST_PTR, FLOATS, values.as_mut_ptr().cast())
    };
    let buffers = letters.matches('b').map(buffer).collect::<Result<Vec<_>, _>>()?;
    // SAFETY: as above, and the read blocks.
    let mut read = |buffer| unsafe {
        queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut values, &[])?;
        Fallible::Ok(values.iter().map(|it| f64::from(*it)).sum::<f64>())
    };
    // Drivers move a buffer to the device at its first use, which is no cost of the build.
    buffers.iter().try_for_each(|buffer| read(buffer).map(drop))?;
    let binary = file.filter(|_| how == "load").map(fs::read).transpose()?;

    let start = Instant::now();
    let (program, _keep) = build(&context, &job, how, binary.as_deref())?;
    if let (Some(file), "save") = (file, how) {
        let binaries: Vec<Vec<u8>> =
            opencl3::program::get_program_info(program, opencl3::program::CL_PROGRAM_BINARIES)
                .map_err(code)?
                .into();
        fs::write(file, &binaries[0])?;
    } else if let Some(launch) = &job.launch {
        let kernel = Kernel::new(
            opencl3::kernel::create_kernel(program, &CString::new(&*launch.kernel)?)
                .map_err(code)?,
        );
        let mut unused = buffers.iter();
        // SAFETY: the letters are the kernel's own argument types, and the grid is two groups wide.
        unsafe {
            for (at, letter) in (0..).zip(letters.chars()) {
                match letter {
                    'b' => kernel.set_arg(at, &unused.next().ok_or("too few buffers")?.get()),
                    'i' => kernel.set_arg(at, &64_i32),
                    _ => kernel.set_arg(at, &1_f32),
                }?;
            }
            queue.enqueue_nd_range_kernel(
                kernel.get(),
                3,
                null(),
                launch.global.as_ptr(),
                launch.local.as_ptr(),
                &[],
            )?;
            queue.enqueue_read_buffer(&buffers[0], CL_BLOCKING, 0, &mut [0.0], &[])?;
        }
    }
    let millis = start.elapsed().as_secs_f64() * 1e3;

    let checksum = buffers.iter().map(read).sum::<Fallible<f64>>()?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next());
    let peak_kib = peak.ok_or("no peak memory")?.parse()?;
    println!("{}", serde_json::to_string(&Sample { millis, checksum, peak_kib })?);
    Ok(())
}

fn code(status: i32) -> opencl3::error_codes::ClError {
    status.into()
}

/// The program's handle, and what keeps it alive.
fn build(
    context: &Context,
    job: &Job,
    how: &str,
    binary: Option<&[u8]>,
) -> Fallible<(opencl3::types::cl_program, Box<dyn std::any::Any>)> {
    if let "hit" | "miss" = how {
        let built = Cache::from_env()?
            .program(context)
            .source(&job.source)
            .options(&job.options)
            .build()?;
        if built.outcome().is_hit() != (how == "hit") {
            return Err(format!("expected a {how}, but it was a {}", built.outcome()).into());
        }
        return Ok((built.get(), Box::new(built)));
    }
    let program = match binary {
        Some(binary) => Program::create_and_build_from_binary(context, &[binary], &job.options)?,
        None => Program::create_and_build_from_source(context, &job.source, &job.options)?,
    };
    Ok((program.get(), Box::new(program)))
}
