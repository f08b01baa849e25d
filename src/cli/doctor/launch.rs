//! Runs a kernel.
#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::CL_BLOCKING;

use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::cache::Cache;
use crate::opencl::entry_points::failure;

/// Builds a kernel that writes `value` through `cache`, runs it, and gives what it wrote.
pub(super) fn echo(cache: &Cache, context: &Context, value: u32) -> Result<(Outcome, u32)> {
    let source = format!("kernel void doctor(global uint *out) {{ out[0] = {value}u; }}");
    let built = cache.program(context).source(source).build()?;
    let (kernel, mut written) = (built.kernel("doctor")?, [0]);
    // SAFETY: the device is the context's, the kernel writes one number, and the read blocks.
    let mut run = || unsafe {
        #[allow(deprecated, reason = "every driver has this call")]
        let queue = CommandQueue::create(context, context.default_device(), 0)?;
        let out = Buffer::<u32>::create(context, CL_MEM_READ_WRITE, 1, null_mut())?;
        kernel.set_arg(0, &out.get())?;
        queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &1, &1, &[])?;
        queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut written, &[]).map(drop)
    };
    run().map_err(|error| failure("the kernel's launch", error.0))?;
    cache.wait();
    Ok((built.outcome().clone(), written[0]))
}
