//! Asks PoCL for the work-group sizes that it chooses.
#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use opencl3::command_queue::CommandQueue;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};

use crate::drivers::driver::Driver;
use crate::drivers::vendor::Unfinished;
use crate::recipe::{Code, Options, Recipe, Step};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Learns which work-group size PoCL chooses for a global size, by launching a kernel that says.
pub struct Probe {
    queue: CommandQueue,
    kernel: Kernel,
    sizes: Buffer<u64>,
}

impl Probe {
    const SOURCE: &str = "kernel void probe(global ulong *sizes) {
        if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
            for (uint i = 0; i < 3; i++) sizes[i] = get_local_size(i);
    }";

    pub fn new(job: &Unfinished) -> Fallible<Self> {
        let recipe =
            Recipe::new(Code::Source(Self::SOURCE.into()), Step::Build, Options::default());
        let program = job.target.driver.compile(&recipe, &[job.target.device])?;
        let kernel = Kernel::new(program.kernel("probe")?.into_id());
        // SAFETY: there is no host pointer.
        let sizes = unsafe { Buffer::create(job.context, CL_MEM_READ_WRITE, 3, null_mut()) }?;
        // SAFETY: the kernel's one argument is a buffer.
        unsafe { kernel.set_arg(0, &opencl3::memory::ClMem::get(&sizes)) }?;
        Ok(Self { queue: CommandQueue::create_default(job.context, 0)?, kernel, sizes })
    }

    pub fn local_size(&self, global: [u64; 3]) -> Fallible<[u64; 3]> {
        let (global, mut sizes) = (global.map(|size| size as usize), [0; 3]);
        // SAFETY: the kernel writes three items, and the read blocks until it has.
        unsafe {
            self.queue.enqueue_nd_range_kernel(
                self.kernel.get(),
                3,
                null(),
                global.as_ptr(),
                null(),
                &[],
            )?;
            self.queue.enqueue_read_buffer(
                &self.sizes,
                opencl_sys::CL_BLOCKING,
                0,
                &mut sizes,
                &[],
            )?;
        }
        Ok(sizes)
    }
}
