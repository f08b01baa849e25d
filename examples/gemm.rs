//! Multiplies two matrices with a cached kernel, and checks the result.
//!
//! `gemm [--require-hit] [SELECTOR]`. After `clstash cache warm cache-fixtures` it compiles nothing.
#![allow(unsafe_code)]

use std::error::Error;
use std::ptr::null_mut;
use std::time::Instant;

use clstash::{Cache, Selector};
use opencl3::command_queue::CommandQueue;
use opencl3::kernel::ExecuteKernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;

const N: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, selector): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it == "--require-hit");
    let device =
        selector.first().map_or(Ok(Selector::default()), |it| it.parse())?.devices()?.remove(0);
    let context = device.context()?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let a: Vec<f32> = (0..N * N).map(|i| (i % 7) as f32).collect();
    let b: Vec<f32> = (0..N * N).map(|i| (i % 5) as f32).collect();
    let mut c = vec![0.0; N * N];

    let start = Instant::now();
    let built = Cache::from_env()?
        .program(&context)
        .source(include_str!("../cache-fixtures/kernels/gemm.cl"))
        .options("-cl-mad-enable -D TILE=16 -D WORK=4")
        .build()?;
    let kernel = built.kernel("gemm")?;

    // SAFETY: the arguments match the kernel's, each buffer holds N x N, and the transfers block.
    unsafe {
        let upload = |values: &[f32]| {
            let mut buffer = Buffer::create(&context, CL_MEM_READ_WRITE, N * N, null_mut())?;
            queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, values, &[]).map(|_| buffer)
        };
        let buffers = [upload(&c)?, upload(&a)?, upload(&b)?];
        let mut launch = ExecuteKernel::new(&kernel);
        buffers.iter().for_each(|buffer| _ = launch.set_arg(buffer));
        launch.set_arg(&(N as i32)).set_arg(&(N as i32)).set_arg(&(N as i32)).set_arg(&1.0_f32);
        launch
            .set_global_work_sizes(&[N, N / 4])
            .set_local_work_sizes(&[16, 4])
            .enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&buffers[0], CL_BLOCKING, 0, &mut c, &[])?;
    }
    println!("{}: {}; first result after {:.1?}", device.name, built.outcome(), start.elapsed());

    let expected = |at: usize| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum::<f32>();
    if (0..N * N).any(|at| c[at] != expected(at)) {
        return Err("the product is wrong".into());
    }
    println!("the product is right");
    match built.explain() {
        Some(why) if !flags.is_empty() => Err(format!("not a hit: {why}").into()),
        _ => Ok(()),
    }
}
