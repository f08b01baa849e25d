//! What safe code can do with the library ends in a value or an error, on every driver.

use clstash::opencl3::context::Context;
use clstash::opencl3::device::{CL_DEVICE_PARTITION_EQUALLY, Device};
use clstash::opencl3::kernel::Kernel;
use clstash::{Cache, Error, Selector};

use crate::common::app::{launch, source};
use crate::common::{Driver, Run, Sandbox};

/// The C library then overwrites what is freed, so that a use afterwards shows.
fn sandbox_on(driver: Driver) -> Sandbox {
    Sandbox::new().driver(driver).env("MALLOC_PERTURB_", "165")
}

#[test]
fn a_program_outlives_its_context_and_its_sub_device() {
    for driver in [Driver::Pocl, Driver::IntelCpu] {
        sandbox_on(driver).process(|| {
            let parent: Device = clstash::devices().unwrap()[0].device;
            let parts = parent.create_sub_devices(&[CL_DEVICE_PARTITION_EQUALLY, 1, 0]).unwrap();
            let context = Context::from_device(&Device::new(parts[0].id())).unwrap();
            let cache = Cache::from_env().unwrap();
            let built = cache.program(&context).source(source("", "1")).build().unwrap();
            drop((context, parts, cache));

            assert_eq!(built.logs()[0].device, parent.name().unwrap().trim());
            assert!(!built.binaries().unwrap()[0].is_empty());
            assert_eq!(built.kernel("k").unwrap().num_args().unwrap(), 1);
        });
    }
}

#[test]
fn objects_have_no_kernels_and_executables_do_not_link() {
    for driver in [Driver::Pocl7, Driver::Rusticl, Driver::IntelCpu] {
        sandbox_on(driver).process(|| {
            let context = Selector::default().context().unwrap();
            let cache = Cache::from_env().unwrap();
            let program = || cache.program(&context).source(source("", "1"));
            // First a miss, then a hit.
            for _ in 0..2 {
                let object = program().compile().unwrap();
                assert!(object.kernel("k").is_err() && object.kernels().is_err());
                let executable = program().build().unwrap();
                assert!(cache.program(&context).link(&executable).build().is_err());
            }
        });
    }
}

#[test]
fn an_object_links_only_in_its_own_context_and_for_its_own_devices() {
    sandbox_on(Driver::Pocl).env("POCL_DEVICES", "pthread pthread").process(|| {
        let [context, other] = [(); 2].map(|()| Selector::default().context().unwrap());
        let cache = Cache::from_env().unwrap();
        let first = &context.devices()[..1];
        let object = cache.program(&context).source(source("", "1")).devices(first);
        let object = object.compile().unwrap();

        let elsewhere = cache.program(&other).devices(first).link(&object).build();
        assert!(matches!(elsewhere, Err(Error::Invalid { .. })), "{elsewhere:?}");
        let for_both = cache.program(&context).link(&object).build();
        assert!(matches!(for_both, Err(Error::Invalid { .. })), "{for_both:?}");
        cache.program(&context).devices(first).link(&object).kernel("k").unwrap();
    });
}

#[test]
fn empty_inputs_and_foreign_devices_are_errors() {
    for driver in [Driver::Pocl7, Driver::IntelCpu] {
        sandbox_on(driver).process(|| {
            let context = Selector::default().context().unwrap();
            let cache = Cache::from_env().unwrap();
            let program = || cache.program(&context);
            assert!(program().il([]).build().is_err());
            assert!(program().il([3, 2, 35]).build().is_err());
            assert!(program().source("").devices(&[std::ptr::dangling_mut()]).build().is_err());
        });
    }
}

#[test]
#[allow(unsafe_code)]
fn a_null_context_is_an_error() {
    let cache = Sandbox::new().cache();
    // SAFETY: null is allowed.
    let built = unsafe { cache.program_raw(std::ptr::null_mut()) }.source("").build();
    assert!(matches!(built, Err(Error::Invalid { .. })), "{built:?}");
}

#[test]
fn with_a_wrong_setting_the_free_function_warns_once_and_builds_from_source() {
    if std::env::var_os("CLSTASH_MAX_SIZE").is_some_and(|size| size == "lots") {
        let context = Selector::default().context().unwrap();
        for value in [1, 2] {
            let source = source("", &value.to_string());
            let program = clstash::create_and_build_from_source(&context, &source, "").unwrap();
            let kernel = Kernel::create(&program, "k").unwrap();
            assert_eq!(launch(&context, context.default_device(), &kernel), value);
        }
        return;
    }
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).env("CLSTASH_MAX_SIZE", "lots");
    let said = sandbox.actor("application").ok().stderr;
    assert_eq!(said.matches("nothing is cached: CLSTASH_MAX_SIZE").count(), 1, "{said}");
    assert!(!sandbox.path("cache").exists());
}
