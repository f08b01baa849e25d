//! An application that builds a list of programs in turn, and launches those that have a launch.
//! `boost.cpp` and `pyopencl_peer.py` do the same through their own caches.
#![allow(unsafe_code)]

use std::path::Path;
use std::ptr::null;
use std::time::{Duration, Instant};

use clstash::Selector;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program as ClProgram;
use opencl3::types::CL_BLOCKING;
use serde::{Deserialize, Serialize};

use crate::Fallible;

/// The argument that has [`run`] called.
pub const ROLE: &str = "host";
/// How it builds: with opencl3, or with clstash's one-line replacement.
pub const NATIVE: &str = "native";
pub const LIBRARY: &str = "library";

/// Floats in a buffer: 64 KiB, the most that a `constant` argument may have.
const FLOATS: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub source: String,
    pub options: String,
    pub launch: Option<Launch>,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub kernel: String,
    /// One letter each: `b` a buffer of floats, `i` the int 64, `f` the float 1.
    pub arguments: String,
    pub local: Option<[usize; 3]>,
    /// The kernel is enqueued once for each.
    pub globals: Vec<[usize; 3]>,
}

/// Builds the first `limit` programs in `file`.
///
/// Prints the device, a checksum of the kernels and the buffers, and the `millis` from creating
/// each program until it was built or, if it is launched, had given its result.
pub fn run(file: &Path, how: &str, limit: usize) -> Fallible<()> {
    let mut programs: Vec<Program> = serde_json::from_slice(&std::fs::read(file)?)?;
    programs.truncate(limit);
    let context = Selector::default().context()?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let mut took = Duration::ZERO;
    let mut checksum = 0.0;
    for Program { source, options, launch } in &programs {
        let letters = launch.as_ref().map_or("", |launch| &launch.arguments);
        let buffers =
            letters.matches('b').map(|_| buffer(&context)).collect::<Fallible<Vec<_>>>()?;
        // Drivers move a buffer to the device at its first use, which is no cost of the build.
        sum(&queue, &buffers)?;

        let start = Instant::now();
        let program = match how {
            LIBRARY => clstash::create_and_build_from_source(&context, source, options)?,
            _ => ClProgram::create_and_build_from_source(&context, source, options)?,
        };
        if let Some(launch) = launch {
            enqueue(&queue, &Kernel::create(&program, &launch.kernel)?, launch, &buffers)?;
            queue.finish()?;
        }
        took += start.elapsed();
        checksum += program.get_num_kernels()? as f64 + sum(&queue, &buffers)?;
    }
    println!("device {}", Device::new(context.default_device()).name()?);
    println!("checksum {checksum:.2}\nmillis {}", took.as_secs_f64() * 1e3);
    Ok(())
}

fn buffer(context: &Context) -> Fallible<Buffer<f32>> {
    let mut values: Vec<f32> = (0..FLOATS).map(|index| (index % 13) as f32 / 8.0).collect();
    // SAFETY: the host array holds as many floats as the buffer.
    Ok(unsafe {
        Buffer::create(context, CL_MEM_COPY_HOST_PTR, FLOATS, values.as_mut_ptr().cast())
    }?)
}

fn sum(queue: &CommandQueue, buffers: &[Buffer<f32>]) -> Fallible<f64> {
    let mut sum = 0.0;
    for buffer in buffers {
        let mut values = vec![0.0; FLOATS];
        // SAFETY: the host array holds as many floats as the buffer, and the read blocks.
        unsafe { queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut values, &[]) }?;
        sum += values.into_iter().map(f64::from).sum::<f64>();
    }
    Ok(sum)
}

fn enqueue(
    queue: &CommandQueue,
    kernel: &Kernel,
    launch: &Launch,
    buffers: &[Buffer<f32>],
) -> Fallible<()> {
    let mut buffers = buffers.iter();
    let local = launch.local.as_ref().map_or(null(), |local| local.as_ptr());
    // SAFETY: the letters are the kernel's own argument types, and no launch reaches past a buffer.
    unsafe {
        for (index, letter) in (0..).zip(launch.arguments.chars()) {
            match letter {
                'b' => kernel.set_arg(index, &buffers.next().ok_or("too few buffers")?.get()),
                'i' => kernel.set_arg(index, &64_i32),
                _ => kernel.set_arg(index, &1_f32),
            }?;
        }
        for global in &launch.globals {
            queue.enqueue_nd_range_kernel(kernel.get(), 3, null(), global.as_ptr(), local, &[])?;
        }
    }
    Ok(())
}
