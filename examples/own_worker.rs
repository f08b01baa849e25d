//! A program that is its own worker, so no `clstash` need be installed.
//!
//! `own_worker [SELECTOR]`. One run leaves a cache with which a new machine compiles nothing, even
//! for the work-group sizes that this run had no use for.
#![allow(unsafe_code)]

use std::error::Error;
use std::ptr::null_mut;

use clstash::{Cache, Launch, Selector};
use opencl3::command_queue::CommandQueue;
use opencl3::kernel::ExecuteKernel;
use opencl3::memory::{Buffer, CL_MEM_WRITE_ONLY};
use opencl3::types::CL_BLOCKING;

const COUNT: usize = 256;
const SOURCE: &str = "kernel void square(global uint *out) {
    uint i = get_global_id(0);
    out[i] = i * i;
}";

fn main() -> Result<(), Box<dyn Error>> {
    clstash::worker_hook();

    let selector = match std::env::args().nth(1) {
        Some(text) => text.parse()?,
        None => Selector::default(),
    };
    let context = selector.devices()?[0].context()?;
    let cache = Cache::from_env()?;
    let in_groups_of = |size| Launch::new("square", &[COUNT], Some(&[size]));
    let program = cache.program(&context).source(SOURCE);
    let kernel = program.launch(in_groups_of(32)).launch(in_groups_of(64)).kernel("square")?;

    let queue = CommandQueue::create_default(&context, 0)?;
    let mut squares = [0_u32; COUNT];
    // SAFETY: the argument matches the kernel's, the buffer holds COUNT numbers, and the read blocks.
    unsafe {
        let out = Buffer::<u32>::create(&context, CL_MEM_WRITE_ONLY, COUNT, null_mut())?;
        ExecuteKernel::new(&kernel)
            .set_arg(&out)
            .set_global_work_size(COUNT)
            .set_local_work_size(16)
            .enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut squares, &[])?;
    }
    println!("the sum is {}", squares.iter().sum::<u32>());
    // This starts this executable again, to generate code for the launches that were only stated.
    cache.wait();
    Ok(())
}
