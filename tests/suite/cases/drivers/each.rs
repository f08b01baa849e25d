//! The core on every real driver and loader, and what each driver's binaries can't stand for.
#![allow(unsafe_code)]

use std::ptr::null;

use clstash::testing::drivers::unsupported;
use clstash::testing::recipe::identity::Identity;
use clstash::testing::recipe::{Code, Options, Recipe, Step};
use clstash::{BypassReason, Cache, Outcome};
use opencl3::command_queue::CommandQueue;

use crate::common::app::{Reply, context, source};
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, counts};

/// A miss, a hit, each kind of change, damage, the layer with a link, and `warm`. A driver that
/// runs no kernel leaves `runs_kernels` off.
fn serves_and_notices_changes(sandbox: &Sandbox, runs_kernels: bool) {
    let program = source("#include \"outer.h\"", "V + N");
    let build = |options: &str, value| {
        let reply = sandbox.build(&program, &format!("-I inc {options}"));
        if runs_kernels { reply } else { Reply { value, ..reply } }
    };
    sandbox.write("inc/outer.h", "#include <deep/inner.h>\n");
    sandbox.write("inc/deep/inner.h", "#define V 10\n");
    build("-DN=1", 11).missed(11, "no entry");
    build("-DN=1", 11).hit(11);

    let id = sandbox.entries()[0];
    let sound = sandbox.get(id).unwrap();
    sandbox.put(id, &sound[..sound.len() - 200]);
    build("-DN=1", 11).missed(11, "cut short");

    build("-DN=2", 12).missed(12, "option -DN=1 is now -DN=2");
    sandbox.write("inc/deep/inner.h", "#define V 20\n");
    build("-DN=2", 22).missed(22, "inc/deep/inner.h changed");

    sandbox.write("k.cl", &program);
    sandbox.clstash(["cache", "warm", "k.cl", "--options", "-I inc -DN=3"]).ok();
    build("-DN=3", 23).hit(23);

    // The header names a kernel too, which shows even where none runs.
    let text = source("#include \"h.h\"\nkernel void NAME() {}", "V");
    for (name, counts) in [("one", [0, 2, 0, 0]), ("one", [2, 0, 0, 0]), ("two", [0, 2, 0, 0])] {
        let header = format!("#define V 6\n#define NAME {name}");
        let run = sandbox.cached(
            &sandbox.program("app", &["source", &text, "link", &header, "names", "launch", "1"]),
        );
        assert_eq!(run.counts(), counts, "{run:?}");
        assert_has(&run.ran.stdout, name);
        assert!(run.ran.stdout.contains("value 6") || !runs_kernels, "{run:?}");
    }
}

#[test]
fn the_core_holds_on_amd() {
    Driver::Amd.provide(|amd| serves_and_notices_changes(&Sandbox::new().driver(amd), false));
}

#[test]
fn the_core_holds_on_radeonsi() {
    Driver::Radeonsi
        .provide(|mesa| serves_and_notices_changes(&Sandbox::new().driver(mesa), false));
}

#[test]
fn the_core_holds_on_intels_runtime() {
    serves_and_notices_changes(&Sandbox::new().driver(Driver::IntelCpu), true);
}

#[test]
fn the_core_holds_on_intels_gpu_driver() {
    serves_and_notices_changes(&Sandbox::new().driver(Driver::IntelGpu), false);
}

#[test]
fn the_core_holds_under_khronoss_loader() {
    serves_and_notices_changes(&Sandbox::new().driver(Driver::IntelCpu).khronos_loader(), true);
}

/// A driver that served the old header from its own cache would have that stored under the new key.
fn its_own_cache_leaves_nothing_stale_in_ours(driver: Driver) {
    let sandbox = Sandbox::new().driver(driver);
    let drivers_cache = sandbox.path("drivers");
    let sandbox =
        sandbox.env("MESA_SHADER_CACHE_DIR", &drivers_cache).env("CUDA_CACHE_PATH", &drivers_cache);
    // Intel's GPU driver keeps its cache here, if the directory exists.
    sandbox.write("cl_cache/keep", "");
    sandbox.write("inc/system.h", "#pragma GCC system_header\n#include \"v.h\"\n");
    let tested = "#if __has_include(\"two.h\")\n#define NAME two\n#else\n#define NAME one\n#endif";
    let mut cached = 0;
    for (index, (prelude, options, header)) in [
        ("#include <v.h>", "-I inc", "inc/v.h"),
        ("#include \"v.h\"", "", "v.h"),
        ("# include <v.h>", "-I inc", "inc/v.h"),
        ("#include <v.h>", "", "include/v.h"),
        ("#include <v.h>", "-I include", "include/v.h"),
        ("#include <system.h>", "-I inc", "inc/v.h"),
        ("#include <a b/v.h>", "-I inc", "inc/a b/v.h"),
        (tested, "-I inc", "inc/two.h"),
    ]
    .into_iter()
    .enumerate()
    {
        let text = format!("{prelude}\nkernel void NAME() {{}} // {index}");
        let line = sandbox.program("app", &["source", &text, "build", options, "names"]);
        let mut build = sandbox.under_run(&["--report", "report.json"], &line);
        if prelude != tested {
            sandbox.write(header, "#define NAME one\n");
        }
        build.output().unwrap();
        let header = sandbox.write(header, "#define NAME two\n");
        let edited = build.output().unwrap();
        let report = std::fs::read(sandbox.path("report.json")).unwrap();
        if counts(&serde_json::from_slice(&report).unwrap()) == [0, 1, 0, 0] {
            assert_eq!(Ran::expect(edited, 0).stdout, "names two\n", "{prelude} with {options}");
            cached += 1;
        }
        std::fs::remove_file(header).unwrap();
    }
    assert!(cached >= 3, "only {cached} were cached");
}

#[test]
fn the_cache_of_intels_gpu_driver_leaves_nothing_stale_in_ours() {
    its_own_cache_leaves_nothing_stale_in_ours(Driver::IntelGpu);
}

#[test]
fn mesas_cache_leaves_nothing_stale_in_ours() {
    Driver::Radeonsi.provide(its_own_cache_leaves_nothing_stale_in_ours);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvidias_cache_leaves_nothing_stale_in_ours() {
    its_own_cache_leaves_nothing_stale_in_ours(Driver::Nvidia);
}

/// The key takes any white space as parting two options, which not every driver does.
fn white_space_gives_what_a_source_build_gives(driver: Driver) {
    let sandbox = Sandbox::new().driver(driver);
    let program = source("#ifndef B\n#define B 7\n#endif", "B");
    assert_eq!(sandbox.build(&program, "-DA=1 -DB=2").value, 2);
    let value = |options: &str, mode| {
        let output = sandbox.app(&program, options).env("CLSTASH_MODE", mode).output().unwrap();
        output.status.success().then(|| Ran::expect(output, 0).reply().value)
    };
    let mut wrong = Vec::new();
    for space in ["\t", "\n", "\r", "\x0b", "\x0c", " \t", "\r\n "] {
        let options = format!("-DA=1{space}-DB=2");
        let [native, cached] = ["off", "read-only"].map(|mode| value(&options, mode));
        if native != cached {
            wrong.push(format!("{options:?} gives {cached:?}, not {native:?}"));
        }
    }
    assert!(wrong.is_empty(), "{driver:?}: {wrong:#?}");
}

#[test]
fn white_space_in_options_is_read_as_pocl_reads_it() {
    white_space_gives_what_a_source_build_gives(Driver::Pocl);
}

#[test]
fn white_space_in_options_is_read_as_pocl_7_reads_it() {
    white_space_gives_what_a_source_build_gives(Driver::Pocl7);
}

#[test]
fn white_space_in_options_is_read_as_rusticl_reads_it() {
    white_space_gives_what_a_source_build_gives(Driver::Rusticl);
}

#[test]
fn white_space_in_options_is_read_as_intel_reads_it() {
    white_space_gives_what_a_source_build_gives(Driver::IntelCpu);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn white_space_in_options_is_read_as_nvidia_reads_it() {
    white_space_gives_what_a_source_build_gives(Driver::Nvidia);
}

#[test]
fn options_that_a_driver_refuses_for_their_white_space_do_not_hit() {
    let (sandbox, program) = (Sandbox::new().driver(Driver::Rusticl), source("", "1"));
    sandbox.build(&program, "-w").missed(1, "no entry");
    sandbox.app(&program, "-w\n").exits(1);
}

#[test]
fn an_object_does_not_hit_with_white_space_that_pocl_refuses() {
    Sandbox::new().process(|| {
        let (cache, context) = (Cache::from_env().unwrap(), context());
        let compile =
            |options| cache.program(&context).source("int f();").options(options).compile();
        compile("-w -cl-mad-enable").unwrap();
        cache.wait();
        assert!(compile("-w\n-cl-mad-enable").is_err());
    });
}

#[test]
fn oclgrinds_reports_keep_their_source_lines() {
    let sandbox = Sandbox::new().driver(Driver::Oclgrind);
    let faulty = "kernel void k(global int *out) {\n    out[0] = 3;\n    out[5] = 4;\n}";
    for _ in 0..2 {
        let ran = sandbox.app(faulty, "").ok();
        assert_has(&ran.stderr, "out[5] = 4;");
        let reply = ran.reply();
        assert!(matches!(reply.outcome, Outcome::Bypass(BypassReason::NeedsSourceBuild(_))));
        assert_eq!(reply.value, 3);
    }
}

#[test]
fn a_link_on_intels_gpu_driver_still_takes_uneven_groups() {
    let sandbox = Sandbox::new().driver(Driver::IntelGpu);
    let link_and_launch = || {
        let (cache, context) = (Cache::from_env().unwrap(), context());
        let object = cache.program(&context).source("kernel void k() {}").options("-cl-std=CL2.0");
        let object = object.compile().unwrap();
        assert_has(&object.outcome().to_string(), "work-groups of uneven size");
        let kernel = cache.program(&context).link(&object).build().unwrap().kernel("k").unwrap();
        let queue = CommandQueue::create_default_with_properties(&context, 0, 0).unwrap();
        // SAFETY: the kernel has no arguments.
        unsafe { queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &10, &4, &[]) }.unwrap();
    };
    sandbox.process(link_and_launch);
    sandbox.process(link_and_launch);
}

/// Debian's rusticl is too old to take constants.
#[test]
fn a_module_with_constants_is_not_cached_on_rusticl() {
    let objects = |platform, constants: &[(u32, Vec<u8>)]| {
        let constants = constants.iter().map(|(id, value)| (*id, value.clone().into())).collect();
        let code = Code::Il { module: Vec::new(), constants };
        let mut identity = Identity::default();
        identity.set(Identity::PLATFORM, platform);
        unsupported(&Recipe::new(code, Step::Build, Options::default()), &identity).is_some()
    };
    assert!(objects("rusticl", &[(1, vec![7, 0, 0, 0])]));
    assert!(!objects("rusticl", &[]));
    assert!(!objects("Intel(R) OpenCL", &[(1, vec![7, 0, 0, 0])]));
}
