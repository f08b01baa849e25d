//! Machine code on NVIDIA behaves as a source build does.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use clstash::testing::object::ObjectId;
use clstash::testing::object::entry::{Entry, State};
use clstash::{BuiltProgram, Cache};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::*;
use opencl3::types::CL_BLOCKING;

use crate::common::app::{context, source};
use crate::common::{Driver, Run, Sandbox, assert_has, files_below, fixture};

#[repr(C)]
struct Settings {
    tag: i8,
    scale: f32,
    padding: [i32; 2],
    steps: [i32; 4],
}

/// Each kernel's metadata and results, as text.
fn observe(context: &Context, built: &BuiltProgram) -> Vec<String> {
    let device = context.default_device();
    let queue = CommandQueue::create_default(context, 0).unwrap();
    let mut ramp: Vec<f32> = (0..64).map(|it| it as f32).collect();
    let mut seen = Vec::new();
    // SAFETY: the arguments are those of argument_kinds.cl, and every buffer holds 64 floats.
    unsafe {
        let (flags, data) = (CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, ramp.as_mut_ptr().cast());
        let values = Buffer::<f32>::create(context, flags, 64, data).unwrap();
        let format =
            cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_FLOAT };
        let shape = cl_image_desc {
            image_type: CL_MEM_OBJECT_IMAGE2D,
            image_width: 16,
            image_height: 1,
            ..std::mem::zeroed()
        };
        let image = Image::create(context, flags, &format, &shape, data).unwrap();
        #[allow(deprecated, reason = "every driver has this call")]
        let linear =
            Sampler::create(context, 0, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_LINEAR).unwrap();
        for (name, kernel) in built.kernels().unwrap() {
            let out = Buffer::<f32>::create(context, CL_MEM_READ_WRITE, 64, null_mut()).unwrap();
            kernel.set_arg(0, &out.get()).unwrap();
            match name.as_str() {
                "scalars" => kernel
                    .set_arg(1, &3_i8)
                    .and(kernel.set_arg(2, &5_i64))
                    .and(kernel.set_arg(3, &[1_f32, 2., 3., 4.])),
                "constants" | "hungry" => kernel.set_arg(1, &values.get()),
                "structure" => kernel.set_arg(
                    1,
                    &Settings { tag: 2, scale: 0.5, padding: [0; 2], steps: [1, 2, 3, 4] },
                ),
                "locals" => {
                    kernel.set_arg_local_buffer(1, 256).and(kernel.set_arg_local_buffer(2, 1024))
                }
                "images" => kernel.set_arg(1, &image.get()).and(kernel.set_arg(2, &linear.get())),
                _ => Ok(()),
            }
            .unwrap();
            let (offset, mut results) =
                (if name == "offsets" { &128 } else { null() }, [0_f32; 64]);
            queue.enqueue_nd_range_kernel(kernel.get(), 1, offset, &64, &64, &[]).unwrap();
            queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut results, &[]).unwrap();
            assert!(results[9] != 0.0 && results[9] != results[10], "{name}: {results:?}");
            let argument = |at| {
                (
                    kernel.get_arg_name(at).ok(),
                    kernel.get_arg_type_name(at).ok(),
                    kernel.get_arg_address_qualifier(at).ok(),
                )
            };
            let arguments: Vec<_> = (0..kernel.num_args().unwrap()).map(argument).collect();
            let sizes = (
                kernel.get_work_group_size(device),
                kernel.get_compile_work_group_size(device),
                kernel.get_private_mem_size(device),
            );
            seen.push(format!(
                "{name} {arguments:?} {sizes:?} {:?} {results:?}",
                kernel.attributes()
            ));
        }
    }
    seen.sort();
    seen
}

/// The entry for the one program in a report.
fn entry(sandbox: &Sandbox, report: &crate::common::Ran) -> Entry {
    let key = report.json()["programs"][0]["key"].as_str().unwrap().parse().unwrap();
    Entry::open(
        key,
        sandbox.cache().tiers().local().unwrap().get(ObjectId::entry(key)).unwrap().unwrap(),
    )
    .unwrap()
}

fn warm(sandbox: &Sandbox, arguments: &[&str]) -> crate::common::Ran {
    sandbox.clstash(["cache", "warm", "--device", "gpu", "--json"]).args(arguments).ok()
}

/// Warms argument_kinds.cl with `options`, and compares a hit in a new process with a source build.
fn check_parity(options: &str) {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let file = crate::common::repository().join("tests/kernels/argument_kinds.cl");
    if !crate::common::is_child() {
        let mut warm = sandbox.clstash(["cache", "warm", "--device", "gpu", "--json"]);
        warm.arg(&file).args(["--options", options]);
        // The user's limit on the driver's cache is not a worker's.
        let entry = entry(&sandbox, &warm.env("CUDA_CACHE_MAXSIZE", "1").ok());
        assert!(entry.binary().starts_with(b"\x7fELF"), "{:?}", entry.meta().state);
    }
    let printed = sandbox.process(|| {
        let (cache, context) = (Cache::from_env().unwrap(), context());
        let (program, before) =
            (|| cache.program(&context).file(&file).options(options), assembled());
        let hit = program().build().unwrap();
        let from_cache = observe(&context, &hit);
        assert!(hit.outcome().is_hit() && from_cache.len() == 8);
        assert_eq!(assembled(), before, "the driver caches only what it had to assemble");
        assert_eq!(from_cache, observe(&context, &program().caching(false).build().unwrap()));
    });
    assert_eq!(printed.matches("printed 3 0.31 text").count(), 2, "{printed}");
}

macro_rules! parity {
    ($($name:ident: $options:literal;)*) => {$(
        mod $name {
            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn matches_the_source_build() {
                super::check_parity($options);
            }
        }
    )*};
}

parity! {
    no_options: "";
    argument_info: "-cl-kernel-arg-info";
    relaxed_maths: "-cl-fast-relaxed-math -cl-denorms-are-zero";
    exact_maths: "-cl-fp32-correctly-rounded-divide-sqrt";
    language_version: "-cl-std=CL3.0";
    register_limit: "-cl-nv-maxrregcount=32 -cl-nv-verbose";
    optimisation_level: "-cl-nv-opt-level=1";
    unoptimised: "-cl-opt-disable";
    line_info: "-nv-line-info";
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn an_applications_entry_is_finished_unless_the_switch_is_off() {
    for sandbox in Sandbox::each_store() {
        let (sandbox, program) = (sandbox.driver(Driver::Nvidia), source("", "5"));
        let off = sandbox.app(&program, "").env("CLSTASH_MACHINE_CODE", "off").ok();
        assert!(off.reply().outcome.is_miss());
        let plain = entry(&sandbox, &warm(&sandbox, &["--recorded", "--no-machine-code"]));
        assert_eq!((&plain.meta().state, plain.fallback()), (&State::Plain, None));
        let finished = entry(&sandbox, &warm(&sandbox, &["--recorded"]));
        assert!(finished.binary().starts_with(b"\x7fELF"));
        assert_eq!(finished.fallback(), Some(plain.binary()));
        let hit = sandbox.build(&program, "");
        assert!(hit.outcome.is_hit() && hit.value == 5, "{hit:?}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_switch_loads_the_ptx_of_a_finished_entry() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    // Whole binaries of two programs show which of an entry's two was loaded.
    let [five, six] = ["5", "6"].map(|value| {
        sandbox.write("k.cl", source("", value));
        entry(&sandbox, &warm(&sandbox, &["k.cl"]))
    });
    let mut mixed = five.artifact().unwrap();
    mixed.fallback = six.fallback().unwrap().to_vec();
    sandbox.cache().tiers().store(&Arc::new(Entry::new(five.meta(), &mixed).unwrap())).unwrap();
    let value = |switch| {
        sandbox.app(&source("", "5"), "").env("CLSTASH_MACHINE_CODE", switch).ok().reply().value
    };
    assert_eq!([value("on"), value("off")], [5, 6]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_fixtures_finish_and_the_example_hits() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let cold = warm(&sandbox, &[fixture("").to_str().unwrap()]);
    assert!(
        cold.counts() == [0, 10, 0, 0] && !cold.stderr.contains("clstash: warning"),
        "{cold:#?}"
    );
    let example = crate::common::executable().with_file_name("examples/gemm");
    assert_has(&sandbox.command(example).args(["--require-hit", "gpu"]).ok().stdout, "NVIDIA");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_header_edit_misses_and_a_link_is_cached() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let link = |header: &str| {
        let (cache, context) = (Cache::from_env().unwrap(), context());
        std::fs::write("v.h", header).unwrap();
        let helper = cache.program(&context).source("#include <v.h>\nint f(void) { return V; }");
        let helper = helper.options("-I .").compile().unwrap();
        let main = cache.program(&context).source(source("int f(void);", "f()")).compile().unwrap();
        let linked = cache.program(&context).link(&helper).link(&main).build().unwrap();
        let value = crate::common::app::launch(
            &context,
            context.default_device(),
            &linked.kernel("k").unwrap(),
        );
        ([&helper, &main, &linked].map(|it| it.outcome().is_hit()), value)
    };
    sandbox.process(|| assert_eq!(link("#define V 1"), ([false; 3], 1)));
    sandbox.process(|| assert_eq!(link("#define V 1"), ([true; 3], 1)));
    sandbox.process(|| assert_eq!(link("#define V 2"), ([false, true, false], 2)));
}

/// How many things the driver has assembled, and so keeps in its cache.
fn assembled() -> usize {
    files_below(std::env::var("CUDA_CACHE_PATH").unwrap().as_ref()).len()
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_linked_program_is_finished_so_that_a_new_machine_assembles_nothing() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let program = source("float f(float x) { return sin(x) + sqrt(x); }", "10 * f(get_work_dim())");
    let link = |context: &Context| {
        let cache = Cache::from_env().unwrap();
        let object = cache.program(context).source(&program).compile().unwrap();
        let linked = cache.program(context).link(&object).build().unwrap();
        let kernel = linked.kernel("k").unwrap();
        assert_eq!(crate::common::app::launch(context, context.default_device(), &kernel), 18);
        linked
    };
    sandbox.process(|| assert!(link(&context()).outcome().is_miss()));
    sandbox.process(|| {
        let context = context();
        let before = assembled();
        assert!(link(&context).outcome().is_hit());
        assert_eq!(assembled(), before);
    });
}

/// Driver 580 links this file, but crashes when it is asked for the kernel that prints.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_link_whose_kernels_crash_the_driver_is_left_to_a_worker() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let text = include_str!("../kernels/argument_kinds.cl");
    let line = sandbox.program("app", &["source", text, "link", "#define UNUSED"]);
    sandbox.native(&line).ok();
    assert_eq!(sandbox.cached(&line).counts(), [0, 2, 0, 0]);
    assert_eq!(sandbox.cached(&line).counts(), [1, 0, 1, 0]);

    // Without its `printf`, it is finished in the application.
    let silent = format!("#define printf(...) 0\n{text}");
    let line = sandbox.program("app", &["source", &silent, "link", "#define UNUSED"]);
    sandbox.layered(&line).ok();
    sandbox.under_run(&["--strict"], &line).ok();
}

/// Warm the same programs on two models of one architecture, and name the two cache directories.
#[test]
#[ignore = "needs the caches of two NVIDIA GPUs, in CLSTASH_TEST_CACHES=DIR:DIR"]
fn two_models_make_the_same_binaries_and_answers() {
    let entries = |dir: PathBuf| -> BTreeMap<_, _> {
        let open = |path: PathBuf| {
            let key = path.file_name().unwrap().to_str().unwrap().parse().unwrap();
            let entry = Entry::open(key, std::fs::read(path).unwrap()).unwrap();
            (entry.meta().description.recipe, entry)
        };
        files_below(&dir.join("v1/entries")).into_iter().map(open).collect()
    };
    let Some(dirs) = std::env::var_os("CLSTASH_TEST_CACHES") else { panic!("no caches are named") };
    let caches: Vec<_> = std::env::split_paths(&dirs).map(entries).collect();
    assert!(!caches[0].is_empty() && caches[0].keys().eq(caches[1].keys()));

    let mut differing = Vec::new();
    for (one, other) in caches[0].values().zip(caches[1].values()) {
        let [about, others] = [one, other].map(|entry| &entry.meta().description);
        assert_ne!(about.identity.device(), others.identity.device());
        let parts = [
            ("key", one.key() == other.key()),
            ("binary", one.binary() == other.binary()),
            ("PTX", one.fallback() == other.fallback()),
            ("answers", one.answers() == other.answers()),
        ];
        let unlike = parts.into_iter().filter(|(_, is_same)| !is_same);
        differing.extend(unlike.map(|(part, _)| format!("{}: {part}", about.name)));
    }
    assert!(differing.is_empty(), "{differing:?}");
}

/// A driver that served the old header from its own cache would have that stored under the new key.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_drivers_own_cache_notices_a_header_edit() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let (driver_cache, program) = (sandbox.path("driver"), source("#include \"v.h\"", "V"));
    let sandbox = sandbox.env("CUDA_CACHE_PATH", driver_cache);
    for value in [1, 2] {
        sandbox.write("inc/v.h", format!("#define V {value}\n"));
        let reply = sandbox.build(&program, "-I inc");
        assert!(reply.outcome.is_miss() && reply.value == value, "{reply:?}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_doctor_finds_the_gpu_and_the_layer_sound() {
    let printed = Sandbox::new().driver(Driver::Nvidia).clstash(["doctor"]).ok().stdout;
    assert_has(&printed, "NVIDIA");
    assert_has(&printed, "ok       layer: it saw a build");
}
