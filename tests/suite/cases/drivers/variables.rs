//! Variables and configuration files that change a driver's output.
#![allow(unsafe_code)]

use std::fs;
use std::os::unix::fs::symlink;
use std::ptr::null_mut;

use clstash::{BypassReason, Cache, Outcome};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, get_all_devices};
use opencl3::kernel::Kernel;
use opencl3::program::Program;

use crate::common::app::{context, launch, source};
use crate::common::{Driver, Run, Sandbox, assert_has, dependency};

const POCL_FLAGS: &str = "POCL_EXTRA_BUILD_FLAGS";
const INTEL_FLAGS: &str = "OPENCL_PROGRAM_COMPILE_OPTIONS";

/// Writes `V` if that is defined, else 7 under relaxed maths, else 1.
fn program() -> String {
    source(
        "#ifdef V\n#elif defined __FAST_RELAXED_MATH__\n#define V 7\n#else\n#define V 1\n#endif",
        "V",
    )
}

fn set(name: &str, value: &str) {
    // SAFETY: no other thread of these processes reads the environment meanwhile.
    unsafe { std::env::set_var(name, value) };
}

fn build_here(context: &Context) -> (Outcome, i32) {
    let built = Cache::from_env().unwrap().program(context).source(program()).build().unwrap();
    let value = launch(context, context.default_device(), &built.kernel("k").unwrap());
    (built.outcome().clone(), value)
}

/// A context that clstash has no part in.
fn own_context() -> Context {
    let devices = get_all_devices(CL_DEVICE_TYPE_ALL).unwrap();
    Context::from_devices(&devices, &[], None, null_mut()).unwrap()
}

fn changed(name: &str) -> Outcome {
    Outcome::Bypass(BypassReason::ChangedVariable(name.to_owned()))
}

#[test]
fn a_variable_that_changes_within_a_process_is_a_bypass_from_then_on() {
    let sandbox = Sandbox::new().env(POCL_FLAGS, "-DV=1");
    sandbox.process(|| {
        let context = context();
        assert!(build_here(&context).0.is_miss());
        // PoCL keeps the first value.
        set(POCL_FLAGS, "-DV=2");
        assert_eq!(build_here(&context), (changed(POCL_FLAGS), 1));
        set(POCL_FLAGS, "-DV=1");
        assert_eq!(build_here(&context), (changed(POCL_FLAGS), 1));
    });
    let sandbox = sandbox.env(POCL_FLAGS, "-DV=2");
    sandbox.build(&program(), "").missed(2, "POCL_EXTRA_BUILD_FLAGS -DV=1 is now -DV=2");
}

#[test]
fn a_variable_that_an_application_sets_is_keyed_only_if_it_is_known_to_precede_the_driver() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.process(|| {
        let context = own_context();
        set(INTEL_FLAGS, "-DV=3");
        assert_eq!(build_here(&context), (changed(INTEL_FLAGS), 3));
    });
    sandbox.process(|| {
        set(INTEL_FLAGS, "-DV=3");
        assert!(build_here(&context()).0.is_miss());
    });
    sandbox.app(&program(), "").env(INTEL_FLAGS, "-DV=3").ok().reply().hit(3);
}

#[test]
fn the_layer_keys_a_variable_that_is_set_before_the_first_call_and_no_later_one() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let layer = sandbox.path("layer.so");
    if !layer.exists() {
        sandbox.clstash(["layer", "install", "layer.so"]).ok();
    }
    let sandbox = sandbox.env("OPENCL_LAYERS", layer);
    sandbox.process(|| {
        set(INTEL_FLAGS, "-DV=4");
        let context = own_context();
        for value in [4, 5] {
            set(INTEL_FLAGS, &format!("-DV={value}"));
            let built = Program::create_and_build_from_source(&context, &program(), "").unwrap();
            let kernel = Kernel::create(&built, "k").unwrap();
            assert_eq!(launch(&context, context.default_device(), &kernel), value);
        }
    });
    assert_eq!(sandbox.entries().len(), 1);
    sandbox.app(&program(), "").env(INTEL_FLAGS, "-DV=4").ok().reply().hit(4);
}

#[test]
fn each_of_the_variables_of_intels_runtime_gives_a_miss_that_names_it() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let program = program();
    let with = |name, value| sandbox.app(&program, "").env(name, value).ok().reply();
    sandbox.build(&program, "").missed(1, "no entry");
    with(INTEL_FLAGS, "-DV=5").missed(5, "OPENCL_PROGRAM_COMPILE_OPTIONS is now set to -DV=5");
    with("CL_CONFIG_USE_FAST_RELAXED_MATH", "1")
        .missed(7, "CL_CONFIG_USE_FAST_RELAXED_MATH is now");
    with("CL_CONFIG_CPU_TARGET_ARCH", "corei7").missed(1, "CL_CONFIG_CPU_TARGET_ARCH is now");
    with("CL_CONFIG_CPU_TBB_NUM_WORKERS", "1").hit(1);
    assert_eq!(sandbox.entries().len(), 4);

    let dumping = with("CL_CONFIG_DUMP_BIN", "True");
    assert!(dumping.outcome.is_bypass());
    assert_has(&dumping.explanation, "CL_CONFIG_DUMP_BIN");
}

#[test]
fn a_variable_that_only_the_command_under_run_has_gives_one_answer() {
    for (driver, name) in [(Driver::Pocl, POCL_FLAGS), (Driver::IntelCpu, INTEL_FLAGS)] {
        let sandbox = Sandbox::new().driver(driver);
        let app = sandbox.program("app", &["source", &program(), "build", "", "launch", "1"]);
        let line = [&["env".into(), format!("{name}=-DV=5").into()], &app[..]].concat();
        for counts in [[0, 1, 0, 0], [1, 0, 0, 0]] {
            let run = sandbox.cached(&line);
            assert_eq!((run.counts(), &run.ran.stdout[..]), (counts, "value 5\n"), "{driver:?}");
        }
    }
}

#[test]
fn an_edit_to_the_configuration_file_of_intels_runtime_misses() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let original = dependency("intel/lib/intel-ocl-cpu");
    let settings = fs::read_to_string(original.join("cl.cfg")).unwrap();
    let file = sandbox.write("copy/cl.cfg", &settings);
    for name in original.read_dir().unwrap().map(|it| it.unwrap().file_name()) {
        if name != "cl.cfg" && name != "libintelocl.so" {
            symlink(original.join(&name), file.with_file_name(name)).unwrap();
        }
    }
    // The file that counts lies beside the library itself, not beside a link to it.
    fs::copy(original.join("libintelocl.so"), file.with_file_name("libintelocl.so")).unwrap();
    symlink("copy/libintelocl.so", sandbox.path("link.so")).unwrap();
    let vendors = sandbox.write("copy.icd", sandbox.path("link.so").to_str().unwrap());
    let sandbox = sandbox.env("OCL_ICD_VENDORS", vendors).libraries_from(&dependency("intel/lib"));
    let sandbox = sandbox.libraries_from(&original);

    let program = program();
    sandbox.build(&program, "").missed(1, "no entry");
    fs::write(&file, format!("# A comment\n{settings}")).unwrap();
    sandbox.build(&program, "").hit(1);
    fs::write(&file, settings.replace("RELAXED_MATH = False", "RELAXED_MATH = True")).unwrap();
    sandbox.build(&program, "").missed(7, "RELAXED_MATH in cl.cfg False is now True");
}

#[test]
fn intels_runtime_also_takes_its_configuration_from_the_working_directory() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.build(&program(), "").missed(1, "no entry");
    sandbox.write("cl.cfg", "CL_CONFIG_USE_FAST_RELAXED_MATH = True\n");
    sandbox.build(&program(), "").missed(7, "RELAXED_MATH in cl.cfg False is now True");
}

#[test]
fn a_configuration_file_that_changes_within_a_process_is_a_bypass() {
    Sandbox::new().driver(Driver::IntelCpu).process(|| {
        let context = context();
        assert!(build_here(&context).0.is_miss());
        fs::write("cl.cfg", "CL_CONFIG_USE_FAST_RELAXED_MATH = True\n").unwrap();
        let (outcome, _) = build_here(&context);
        assert!(matches!(outcome, Outcome::Bypass(BypassReason::ChangedVariable(_))), "{outcome}");
    });
}

#[test]
fn the_layer_notices_a_variable_that_is_set_only_while_a_context_is_made() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let layer = sandbox.path("layer.so");
    if !layer.exists() {
        sandbox.clstash(["layer", "install", "layer.so"]).ok();
    }
    let sandbox = sandbox.env("OPENCL_LAYERS", layer);
    sandbox.process(|| {
        get_all_devices(CL_DEVICE_TYPE_ALL).unwrap();
        set(INTEL_FLAGS, "-DV=4");
        let context = own_context();
        // SAFETY: as in `set`.
        unsafe { std::env::remove_var(INTEL_FLAGS) };
        Program::create_and_build_from_source(&context, &program(), "").unwrap();
    });
    assert_eq!(sandbox.entries(), []);
}

#[test]
fn amds_linker_version_counts_and_its_include_path_is_followed() {
    Driver::Amd.provide(|amd| {
        let sandbox = Sandbox::new().driver(amd).env("C_INCLUDE_PATH", "site");
        let program = source("#include <v.h>", "V");
        sandbox.write("site/v.h", "#define V 1\n");
        sandbox.build(&program, "").missed(0, "no entry");
        sandbox.write("site/v.h", "#define V 2\n");
        sandbox.build(&program, "").missed(0, "site/v.h changed");
        let relinked = sandbox.app(&program, "").env("LLD_VERSION", "9").ok().reply();
        relinked.missed(0, "LLD_VERSION is now set to 9");
    });
}

#[test]
fn the_settings_of_intels_gpu_driver_count_in_every_spelling_and_in_its_file() {
    let sandbox = Sandbox::new().driver(Driver::IntelGpu);
    sandbox.write("k.cl", program());
    sandbox.clstash(["cache", "warm", "k.cl"]).ok();
    let explain = || sandbox.clstash(["explain", "k.cl"]);
    for name in ["DisableForceToStateless", "NEO_OCL_ForceL1Caching", "IGC_DisableLoopUnroll"] {
        assert_has(&explain().env(name, "1").ok().stdout, &format!("{name} is now set to 1"));
    }
    let harmless = explain().arg("--json").env("ZE_AFFINITY_MASK", "0").ok();
    assert_eq!(harmless.json()["programs"][0]["outcome"], "hit");
    // Once there is a file, the driver takes all of its settings from there.
    let simulation = "SetCommandStreamReceiver = 1\nProductFamilyOverride = tgllp";
    sandbox.write("igdrcl.config", format!("{simulation}\nInjectApiBuildOptions = -DV=2\n"));
    assert_has(
        &explain().ok().stdout,
        "InjectApiBuildOptions in igdrcl.config is now set to -DV=2",
    );
}

#[test]
fn the_user_can_key_further_variables() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let sandbox = sandbox.env("CLSTASH_KEY_VARIABLES", "TUNING,ACME_*");
    let with = |name, value| sandbox.app(&program(), "").env(name, value).ok().reply();
    with("ACME_MODE", "a").missed(1, "no entry");
    with("ACME_MODE", "a").hit(1);
    with("ACME_MODE", "b").missed(1, "ACME_MODE a is now b");
    with("TUNING", "1").missed(1, "TUNING is now set to 1");
}
