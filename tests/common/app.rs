//! An application that builds one program through the library and runs it, in a process of its own.
#![allow(unsafe_code)]

use std::process::Command;
use std::ptr::{null, null_mut};

use clstash::opencl3::command_queue::CommandQueue;
use clstash::opencl3::context::Context;
use clstash::opencl3::kernel::Kernel;
use clstash::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use clstash::opencl3::types::{CL_BLOCKING, cl_device_id};
use clstash::{Cache, Launch, Outcome, Selector};
use serde::{Deserialize, Serialize};

use super::{Ran, Run, Sandbox, files_below};

const REQUEST: &str = "CLSTASH_TEST_APP";
/// A work-group size that the application states, and never launches.
pub const STATED: &str = "CLSTASH_TEST_STATED";
/// How it ends: by `_exit`, or as a `service` that waits for its input to end. By default it exits.
pub const ENDING: &str = "CLSTASH_TEST_ENDING";
const MARK: &str = "reply: ";

/// A program whose kernel `k` writes the value of `expression`.
pub fn source(prelude: &str, expression: &str) -> String {
    format!("{prelude}\nkernel void k(global int *out) {{ out[0] = {expression}; }}\n")
}

/// What the application saw.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub outcome: Outcome,
    /// What kernel `k` wrote.
    pub value: i32,
    pub key: Option<String>,
    pub log: String,
    /// Why it was not a hit, or "".
    pub explanation: String,
    /// The same, with the lines that differ.
    pub lines: String,
    /// Whether PoCL generated code for the launch.
    pub compiled_at_launch: bool,
}

impl Sandbox {
    /// The application, set to build `source` and launch its kernel `k` as one work-item.
    pub fn app(&self, source: &str, options: &str) -> Command {
        let mut command = self.this_test();
        command.env(REQUEST, serde_json::to_string(&(source, options)).unwrap());
        command
    }

    /// Runs [`Sandbox::app`].
    #[track_caller]
    pub fn build(&self, source: &str, options: &str) -> Reply {
        self.app(source, options).ok().reply()
    }
}

impl Ran {
    #[track_caller]
    pub fn reply(&self) -> Reply {
        let line = self.stdout.lines().find_map(|line| line.split_once(MARK));
        serde_json::from_str(line.unwrap_or_else(|| panic!("no reply: {self:#?}")).1).unwrap()
    }
}

/// A context for the sandbox's devices.
pub fn context() -> Context {
    let selector = std::env::var("CLSTASH_TEST_DEVICE").unwrap_or("all".into());
    selector.parse::<Selector>().unwrap().context().unwrap()
}

/// Launches a kernel like [`source`]'s as one work-item, and gives what it wrote.
pub fn launch(context: &Context, device: cl_device_id, kernel: &Kernel) -> i32 {
    let mut value = [0];
    // SAFETY: the device is the context's, the kernel writes one int, and the read blocks.
    unsafe {
        #[allow(deprecated, reason = "every driver has this call")]
        let queue = CommandQueue::create(context, device, 0).unwrap();
        let out = Buffer::<i32>::create(context, CL_MEM_READ_WRITE, 1, null_mut()).unwrap();
        kernel.set_arg(0, &out.get()).unwrap();
        queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &1, &1, &[]).unwrap();
        queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut value, &[]).unwrap();
    }
    value[0]
}

/// How many kernels' code is in PoCL's cache.
pub fn generated_code() -> usize {
    let files = files_below(std::env::var_os("POCL_CACHE_DIR").unwrap_or_default().as_ref());
    files.iter().filter(|file| file.extension().is_some_and(|it| it == "so")).count()
}

/// Becomes the application, if this process was started as one. Exits with 1 if the build fails.
pub(super) fn run_if_asked() {
    let Ok(request) = std::env::var(REQUEST) else { return };
    let (source, options): (String, String) = serde_json::from_str(&request).unwrap();
    let context = context();
    let built = Cache::from_env().and_then(|cache| {
        let mut program = cache.program(&context).source(source).options(options);
        if let Ok(size) = std::env::var(STATED) {
            let size = [size.parse().unwrap()];
            program = program.launch(Launch::new("k", &size, Some(&size)));
        }
        program.build()
    });
    let built = built.unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    });
    let before = generated_code();
    let reply = Reply {
        value: launch(&context, context.default_device(), &built.kernel("k").unwrap()),
        compiled_at_launch: generated_code() > before,
        outcome: built.outcome().clone(),
        key: built.keys()[0].map(|key| key.to_string()),
        lines: built.explain().map(|it| format!("{it:#}")).unwrap_or_default(),
        log: built.logs().remove(0).log,
        explanation: built.explain().map(|it| it.to_string()).unwrap_or_default(),
    };
    println!("{MARK}{}", serde_json::to_string(&reply).unwrap());
    match std::env::var(ENDING).as_deref() {
        // SAFETY: nothing is left to do in this process.
        Ok("_exit") => unsafe { libc::_exit(0) },
        Ok("service") => drop(std::io::read_to_string(std::io::stdin())),
        _ => {}
    }
    std::process::exit(0);
}
