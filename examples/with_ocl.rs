//! Builds through the cache in a context of the `ocl` crate, which then uses the program as its own.
#![allow(unsafe_code)]

use ocl::{Buffer, Context, Kernel, Program, Queue};

const SOURCE: &str = "kernel void scale(global int *x) { x[get_global_id(0)] *= 3; }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    clstash::worker_hook();
    let context = Context::builder().build()?;
    let cache = clstash::Cache::from_env()?;

    // SAFETY: `context` outlives the builder.
    let built = unsafe { cache.program_raw(context.as_ptr()) }.source(SOURCE).build()?;
    // SAFETY: the handle is valid, and ocl takes a reference of its own.
    let program = Program::from(unsafe { ocl::core::Program::from_raw_copied_ptr(built.get()) });
    println!("scale: {}", built.outcome());
    drop(built);

    let queue = Queue::new(&context, context.devices()[0], None)?;
    let mut numbers = vec![0, 1, 2, 3];
    let buffer = Buffer::builder().queue(queue.clone()).len(4).copy_host_slice(&numbers).build()?;
    let kernel = Kernel::builder().program(&program).name("scale").arg(&buffer).build()?;
    // SAFETY: each work-item has an element of the buffer.
    unsafe { kernel.cmd().queue(&queue).global_work_size(4).enq()? };
    buffer.read(&mut numbers).enq()?;
    println!("{numbers:?}");
    cache.wait();
    Ok(())
}
