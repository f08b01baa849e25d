//! A caller can't tell a hit from a source build, on any arrangement of devices.

use clstash::opencl3::context::Context;
use clstash::opencl3::kernel::Kernel;
use clstash::{Cache, Outcome, Tier};

use crate::common::app::{context, launch, source};
use crate::common::fake::Fake;
use crate::common::{Driver, Run, Sandbox, assert_has};

#[test]
fn a_hit_has_the_warnings_of_its_build() {
    for sandbox in Sandbox::each_store() {
        let program = source("#warning mind the gap", "1");
        let cold = sandbox.build(&program, "").missed(1, "");
        assert_has(&cold.log, "mind the gap");
        assert_eq!(sandbox.build(&program, "").hit(1).log, cold.log);
    }
}

#[test]
fn a_program_that_fails_gives_each_devices_log_and_stores_nothing() {
    for sandbox in Sandbox::each_store().map(|it| it.env("POCL_DEVICES", "basic pthread")) {
        let failure = sandbox.app(&source("", "nonsense"), "").exits(1).stderr;
        for device in sandbox.json("devices")["devices"].as_array().unwrap() {
            let heading = format!("--- {} ---", device["name"].as_str().unwrap());
            assert_has(failure.split_once(&heading).expect(&failure).1, "nonsense");
        }
        assert_eq!(super::local(&sandbox.cache()).list_all().unwrap(), []);
    }
}

#[test]
fn kernels_and_their_arguments_are_the_same_cold_and_warm() {
    let describe = |hit: bool| {
        let program = source("kernel void two(constant float4 *restrict table, uint n) {}", "1");
        let (cache, context) = (Cache::from_env().unwrap(), context());
        let built = cache.program(&context).source(program).options("-cl-kernel-arg-info");
        let built = built.build().unwrap();
        assert_eq!(built.outcome().is_hit(), hit);
        let argument = |kernel: &Kernel, at| {
            let qualifiers =
                (kernel.get_arg_address_qualifier(at), kernel.get_arg_type_qualifier(at));
            format!("{:?}", (kernel.get_arg_name(at), kernel.get_arg_type_name(at), qualifiers))
        };
        let mut names = built.kernel_names().unwrap();
        names.sort();
        for name in names {
            let kernel = built.kernel(&name).unwrap();
            let arguments = (0..kernel.num_args().unwrap()).map(|at| argument(&kernel, at));
            println!("\nkernel {name}: {:?}", arguments.collect::<Vec<_>>());
        }
    };
    for driver in [Driver::Pocl, Driver::Rusticl] {
        for sandbox in Sandbox::each_store().map(|sandbox| sandbox.driver(driver)) {
            let printed = [false, true].map(|hit| sandbox.process(|| describe(hit)));
            let [cold, warm] = printed.each_ref().map(|text| {
                text.lines().filter(|line| line.starts_with("kernel ")).collect::<String>()
            });
            assert_eq!(cold, warm);
            assert!(crate::common::is_child() || cold.contains("table"), "{cold}");
        }
    }
}

/// Builds for these of the context's devices, runs on each, and says which were hits.
fn run_on(context: &Context, indices: &[usize]) -> Vec<bool> {
    let devices: Vec<_> = indices.iter().map(|at| context.devices()[*at]).collect();
    let cache = Cache::from_env().unwrap();
    let built = cache.program(context).source(source("", "6")).devices(&devices).build().unwrap();
    let kernel = built.kernel("k").unwrap();
    devices.iter().for_each(|device| assert_eq!(launch(context, *device, &kernel), 6));
    built.outcomes().into_iter().map(Outcome::is_hit).collect()
}

#[test]
fn identical_devices_share_one_entry_in_either_order() {
    for sandbox in Sandbox::each_store().map(|it| it.env("POCL_DEVICES", "pthread pthread")) {
        sandbox.process(|| assert_eq!(run_on(&context(), &[0, 1]), [false, false]));
        sandbox.process(|| {
            assert_eq!(run_on(&context(), &[1, 0]), [true, true]);
            assert_eq!(sandbox.entries().len(), 1);
        });
    }
}

#[test]
fn a_build_for_the_second_of_two_devices_serves_that_device_alone() {
    for sandbox in Sandbox::each_store().map(|it| it.env("POCL_DEVICES", "basic pthread")) {
        sandbox.process(|| assert_eq!(run_on(&context(), &[1]), [false]));
        sandbox.process(|| assert_eq!(run_on(&context(), &[0, 1]), [false, true]));
        sandbox.process(|| assert_eq!(run_on(&context(), &[1, 0]), [true, true]));
    }
}

#[test]
fn each_binary_goes_to_its_own_device_and_is_compiled_once() {
    for sandbox in Sandbox::each_store() {
        let driver = Fake::default();
        for devices in [&["b"][..], &["a", "b", "a"], &["c", "b", "a"], &["a", "c"]] {
            driver.build_for(&sandbox.cache(), "program", "", devices);
        }
        assert_eq!((driver.compiles(), sandbox.entries().len()), (3, 3));
    }
}

#[test]
fn a_new_context_hits_and_the_old_one_is_not_kept_alive() {
    for sandbox in Sandbox::each_store() {
        sandbox.process(|| {
            let cache = Cache::from_env().unwrap();
            for round in 0..3 {
                let context = context();
                let references = context.reference_count().unwrap();
                let built = cache.program(&context).source(source("", "7")).build().unwrap();
                assert_eq!(*built.outcome() == Outcome::Hit(Tier::Memory), round > 0);
                assert!(context.reference_count().unwrap() > references);
                assert_eq!(
                    launch(&context, context.default_device(), &built.kernel("k").unwrap()),
                    7
                );
                drop(built);
                // The driver's own threads let go of a launch a moment after it ends.
                crate::common::wait_until("the context is free", || {
                    context.reference_count().unwrap() == references
                });
            }
        });
    }
}
