//! The library's interface, on real drivers.
#![allow(unsafe_code)]

use std::cell::RefCell;

use clstash::opencl3::kernel::Kernel;
use clstash::{BuiltProgram, BypassReason, Cache, Error, Launch, Mode, Outcome, Selector, Tier};
use opencl3::context::Context;

use crate::common::app::{context, generated_code, launch, source};
use crate::common::{Driver, Run, Sandbox, assert_has, dependency, fixture};

fn cache() -> Cache {
    Cache::from_env().unwrap()
}

/// What kernel `k` writes on each of the program's devices.
fn values(context: &Context, built: &BuiltProgram) -> Vec<i32> {
    let kernel = built.kernel("k").unwrap();
    built.devices().into_iter().map(|device| launch(context, device, &kernel)).collect()
}

fn hits(built: &BuiltProgram) -> Vec<bool> {
    built.outcomes().into_iter().map(Outcome::is_hit).collect()
}

#[test]
fn strings_bytes_and_files_that_join_to_the_same_text_share_an_entry() {
    for sandbox in Sandbox::each_store() {
        let (header, body) = ("#define V 3\r\n", source("", "V"));
        let files = [("é h.h", header), ("b.cl", &body)]
            .map(|(name, text)| sandbox.write(name, format!("\u{feff}{text}")));
        sandbox.process(|| {
            let (cache, context) = (cache(), context());
            let cold = cache.program(&context).file(&files[0]).file(&files[1]).build().unwrap();
            assert!(cold.outcome().is_miss());
            let again = cache.program(&context).source(format!("{header}{body}")).build().unwrap();
            assert_eq!(*again.outcome(), Outcome::Hit(Tier::Memory));
        });
        sandbox.process(|| {
            let context = context();
            let built = cache()
                .program(&context)
                .sources([header.as_bytes(), b"", body.as_bytes()])
                .build()
                .unwrap();
            assert_eq!(*built.outcome(), Outcome::Hit(Tier::Local));
            assert_eq!(values(&context, &built), [3]);
        });
    }
}

#[test]
fn a_context_with_several_devices_compiles_only_what_is_absent() {
    let sandbox = Sandbox::new().env("POCL_DEVICES", "basic pthread pthread");
    let build = |pick: fn(&[opencl3::types::cl_device_id]) -> Vec<opencl3::types::cl_device_id>| {
        let context = context();
        let devices = pick(context.devices());
        let built =
            cache().program(&context).source(source("", "4")).devices(&devices).build().unwrap();
        assert_eq!(values(&context, &built), vec![4; devices.len()]);
        hits(&built)
    };
    sandbox.process(|| assert_eq!(build(|all| vec![all[2]]), [false]));
    sandbox.process(|| assert_eq!(build(|all| all.to_vec()), [false, true, true]));
    sandbox.process(|| assert_eq!(build(|all| vec![all[1], all[0]]), [true, true]));
}

#[test]
fn binaries_read_from_a_program_build_another() {
    Sandbox::new().env("POCL_DEVICES", "basic pthread").process(|| {
        let context = context();
        let &[first, second] = context.devices() else { panic!("expected two devices") };
        for devices in [&[first, second][..], &[second, first], &[second]] {
            let program = cache()
                .program(&context)
                .source(source("", "5"))
                .devices(devices)
                .caching(false)
                .build();
            let program = program.unwrap();
            let binaries = program.binaries().unwrap();
            let pairs: Vec<_> = program
                .devices()
                .into_iter()
                .zip(binaries.iter().map(Vec::as_slice))
                .rev()
                .collect();
            // SAFETY: the binaries are as the driver gave them.
            let built = unsafe { BuiltProgram::from_binaries(&context, &pairs, "") }.unwrap();
            assert_eq!(*built.outcome(), Outcome::Bypass(BypassReason::CallerBinaries));
            assert_eq!(values(&context, &built), vec![5; devices.len()]);
        }
    });
}

#[test]
fn the_drop_in_function_gives_opencl3s_program_and_hits() {
    let sandbox = Sandbox::new();
    let run = |devices: usize| {
        let context = context();
        let program =
            clstash::create_and_build_from_source(&context, &source("", "N"), "-DN=6").unwrap();
        assert_eq!((program.kernel_names(), context.devices().len()), ("k", devices));
        let kernel = Kernel::create(&program, "k").unwrap();
        context
            .devices()
            .iter()
            .for_each(|device| assert_eq!(launch(&context, *device, &kernel), 6));
        // Only a program that was compiled here has its source.
        program.get_source().unwrap_or_default().is_empty()
    };
    sandbox.process(|| assert!(!run(1)));
    sandbox.process(|| assert!(run(1)));
    sandbox.process(|| {
        let error = |source, options| {
            clstash::create_and_build_from_source(&context(), source, options).unwrap_err()
        };
        assert_has(&error("kernel void k() { oops; }", ""), "oops");
        assert_has(&error("", "-D\0"), "NUL");
    });
    sandbox.env("POCL_DEVICES", "basic pthread").process(|| assert!(!run(2)));
}

#[test]
fn the_callback_runs_once_on_a_miss_a_hit_and_a_failure() {
    Sandbox::new().process(|| {
        let (cache, context, seen) = (cache(), context(), RefCell::new(Vec::new()));
        for text in [source("", "1"), source("", "1"), source("", "oops")] {
            let note = |result: Result<&BuiltProgram, &Error>| {
                seen.borrow_mut().push(result.ok().map(|it| it.outcome().is_hit()))
            };
            let _ = cache.program(&context).source(text).on_complete(note).build();
        }
        assert_eq!(seen.into_inner(), [Some(false), Some(true), None]);
    });
}

#[test]
fn kernels_come_by_name_and_outlive_their_program() {
    Sandbox::new().process(|| {
        let (cache, context) = (cache(), context());
        let program = || {
            cache.program(&context).source(source("kernel void j(global int *o) { *o = 1; }", "2"))
        };
        let all = program().kernels().unwrap();
        let run = |kernel| launch(&context, context.default_device(), kernel);
        let one = program().kernel("k").unwrap();
        assert_eq!((all.len(), run(&all["j"]), run(&all["k"]), run(&one)), (2, 1, 2, 2));
        let absent = program().kernel("x").unwrap_err();
        assert!(
            matches!(&absent, Error::NoKernel { available, .. } if available.len() == 2),
            "{absent}"
        );
    });
}

#[test]
fn caching_turns_off_for_a_build_or_a_cache() {
    let sandbox = Sandbox::new();
    sandbox.process(|| {
        let (context, mut config) = (context(), clstash::Config::from_env().unwrap());
        config.mode = Mode::Off;
        for (cache, caching) in [(cache(), false), (Cache::new(config).unwrap(), true)] {
            let built =
                cache.program(&context).source(source("", "9")).caching(caching).build().unwrap();
            assert_eq!(*built.outcome(), Outcome::Bypass(BypassReason::Off));
            assert_eq!(values(&context, &built), [9]);
        }
    });
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn a_failed_build_names_the_code_and_each_devices_log() {
    Sandbox::new().env("POCL_DEVICES", "basic pthread").process(|| {
        let error =
            cache().program(&context()).file(fixture("kernels/fails.cl")).build().unwrap_err();
        assert_eq!(
            error.code().map(|it| (it.value, it.name)),
            Some((-11, "CL_BUILD_PROGRAM_FAILURE"))
        );
        let devices = clstash::devices().unwrap();
        assert_eq!(error.logs().len(), 2);
        for (log, device) in error.logs().iter().zip(devices) {
            assert_eq!(log.device, device.name);
            assert_has(&log.log, "undeclared_name");
            assert_has(&error.to_string(), &device.name);
        }
    });
}

#[test]
fn mistakes_are_errors_that_name_their_cause() {
    let sandbox = Sandbox::new();
    let utf16 = sandbox.write("wide.cl", b"\xFF\xFEk\0");
    sandbox.process(|| {
        let (cache, context) = (cache(), context());
        let program = || cache.program(&context);
        for (builder, cause) in [
            (program(), "exactly one of"),
            (program().source("").il([0; 4]), "exactly one of"),
            (program().file("absent.cl"), "absent.cl"),
            (program().file(&utf16), "UTF-16"),
            (program().source("").options("-D\0"), "NUL"),
            (program().source("").devices(&[]), "context's devices"),
            (program().source("").devices(&[std::ptr::null_mut()]), "context's devices"),
            (program().source("").header("h.h", ""), "only in `compile`"),
            (program().source("").options("-no-such-option"), "CL_INVALID_BUILD_OPTIONS"),
        ] {
            assert_has(&builder.build().unwrap_err().to_string(), cause);
        }
        assert_has(
            &"gpu".parse::<Selector>().unwrap().context().unwrap_err().to_string(),
            "this machine has",
        );
    });
}

#[test]
fn a_program_without_kernels_builds_twice() {
    for driver in [Driver::Pocl, Driver::Pocl7] {
        let sandbox = Sandbox::new().driver(driver);
        for _ in 0..2 {
            sandbox.process(|| {
                let kernels = cache().program(&context()).source("").kernels().unwrap();
                assert!(kernels.is_empty());
            });
        }
    }
}

#[test]
fn objects_with_embedded_headers_and_their_link_are_cached() {
    for driver in [Driver::Pocl, Driver::Pocl7] {
        let sandbox = Sandbox::new().driver(driver);
        let link = |header: &str| {
            let (cache, context) = (cache(), context());
            let helper =
                cache.program(&context).source("#include \"v.h\"\nint f(void) { return V; }");
            let helper = helper.header("v.h", header).compile().unwrap();
            let main =
                cache.program(&context).source(source("int f(void);", "f()")).compile().unwrap();
            let linked = cache.program(&context).link(&helper).link(&main).build().unwrap();
            (
                [&helper, &main, &linked].map(|it| it.outcome().is_hit()),
                values(&context, &linked)[0],
            )
        };
        sandbox.process(|| assert_eq!(link("#define V 1"), ([false; 3], 1)));
        sandbox.process(|| assert_eq!(link("#define V 1"), ([true; 3], 1)));
        sandbox.process(|| assert_eq!(link("#define V 2"), ([false, true, false], 2)));
    }
}

#[test]
fn spirv_is_cached_with_its_specialisation_constants() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    let assembly = crate::common::repository().join("tests/kernels/constant.spvasm");
    sandbox
        .command(dependency("conda/bin/spirv-as"))
        .arg(assembly)
        .args(["--target-env", "spv1.0", "-o", "k.spv"])
        .ok();
    let build = |constant: Option<i32>| {
        let (cache, context) = (cache(), context());
        let mut program = cache.program(&context).il(std::fs::read("k.spv").unwrap());
        if let Some(value) = constant {
            program = program.specialization_constant(3, value.to_ne_bytes());
        }
        let built = program.build().unwrap();
        (built.outcome().is_hit(), values(&context, &built)[0])
    };
    sandbox.process(|| assert_eq!([build(None), build(Some(20))], [(false, 10), (false, 20)]));
    sandbox.process(|| {
        assert_eq!(
            [build(Some(20)), build(None), build(Some(30))],
            [(true, 20), (true, 10), (false, 30)]
        )
    });
    sandbox.process(|| {
        let warm = std::process::Command::new(crate::common::executable())
            .args(["cache", "warm", "k.spv", "--json"])
            .ok();
        assert_eq!(warm.counts(), [1, 0, 0, 0]);
    });
}

#[test]
fn a_stated_launch_is_finished_from_the_record_with_the_headers_gone() {
    let sandbox = Sandbox::new();
    sandbox.write("include/v.h", "#define V 11");
    let build = |include: &str| {
        let (cache, context) = (cache(), context());
        let program =
            cache.program(&context).source(source("#include <v.h>", "V")).options(include);
        (program.launch(Launch::new("k", &[1], Some(&[1]))).build().unwrap(), context)
    };
    sandbox.process(|| {
        assert!(build("-I include").0.outcome().is_miss());
        std::fs::rename("include", "moved").unwrap();
        let warm = std::process::Command::new(crate::common::executable())
            .args(["cache", "warm", "--recorded"])
            .ok();
        assert_has(&warm.stdout, "finished k");
    });
    sandbox.process(|| {
        let (built, context) = build("-I moved");
        let before = generated_code();
        assert_eq!(
            (hits(&built), values(&context, &built), generated_code()),
            (vec![true], vec![11], before)
        );
    });
}
