//! `clstash doctor`.

use serde_json::Value;

use crate::common::{Driver, Run, Sandbox, assert_has};

/// The status, detail and remedy of the check with this name.
#[track_caller]
fn check(report: &Value, name: &str) -> String {
    let checks = report["checks"].as_array().unwrap();
    let found = checks.iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("{report}"));
    ["status", "detail", "remedy"].map(|field| found[field].as_str().unwrap_or("")).join(" | ")
}

/// A sandbox without devices, where the doctor has no round trip to make.
fn driverless() -> Sandbox {
    let sandbox = Sandbox::new();
    let vendors = sandbox.write("vendors/none", "").with_file_name("");
    sandbox.env("OCL_ICD_VENDORS", vendors)
}

#[test]
fn a_sound_machine_passes_on_every_device_and_its_cache_is_left_alone() {
    let two = Sandbox::new().env("POCL_DEVICES", "basic pthread");
    let rusticl = Sandbox::new().driver(Driver::Rusticl).env("CLSTASH_STORE", "sled");
    for (sandbox, devices) in [(two, 2), (rusticl, 1)] {
        let report = sandbox.json("doctor");
        for device in 0..devices {
            assert_has(&check(&report, &format!("round trip on device {device}")), "ok | ");
        }
        assert_has(&check(&report, "layer"), "ok | it saw a build");
        assert!(report["passed"] == true && !sandbox.path("cache/v1").exists());
    }
}

#[test]
fn a_driver_cache_that_cannot_be_made_fails_with_its_variable() {
    let sandbox = Sandbox::new();
    let blocked = sandbox.write("file", "").join("pocl");
    let report =
        sandbox.clstash(["doctor", "--json"]).env("POCL_CACHE_DIR", blocked).exits(1).json();
    assert_has(&report.to_string(), "file is not a directory");
    assert_has(&report.to_string(), "set POCL_CACHE_DIR");
}

#[test]
fn a_driver_that_cannot_build_fails_the_round_trip() {
    let sandbox = Sandbox::new().env("POCL_EXTRA_BUILD_FLAGS", "-Dout=0");
    let found =
        check(&sandbox.clstash(["doctor", "--json"]).exits(1).json(), "round trip on device 0");
    assert!(
        found.starts_with("failed | ") && found.contains("CL_BUILD_PROGRAM_FAILURE"),
        "{found}"
    );
}

#[test]
fn a_missing_driver_and_a_wrong_setting_are_both_told() {
    let printed = driverless().clstash(["doctor"]).env("CLSTASH_MODE", "fast").exits(1).stdout;
    assert_has(&printed, "FAILED   configuration: CLSTASH_MODE");
    assert_has(&printed, "FAILED   devices: no OpenCL device");
    assert_has(&printed, "apt install pocl-opencl-icd");
}

#[test]
fn each_fault_of_the_cache_directory_comes_with_its_remedy() {
    let sandbox = driverless();
    let doctor = || sandbox.clstash(["doctor", "--json"]);
    let directory =
        |command: &mut std::process::Command| check(&command.exits(1).json(), "cache directory");
    assert_has(
        &directory(doctor().env_remove("CLSTASH_DIR").env_remove("HOME")),
        "failed | there is no home",
    );
    sandbox.fake_entry("a", 0);
    assert_has(&directory(&mut doctor()), "ok | ");
    assert_has(&directory(doctor().args(["--store", "sled"])), "set CLSTASH_STORE=dir");
    assert_has(&directory(&mut sandbox.read_only(&doctor())), "nothing new is stored");
    assert_has(&directory(&mut sandbox.on_own_disk("1m", &doctor())), "has only 1 MiB free");
    let report = doctor().env("CLSTASH_READ_DIRS", "absent").exits(1).json();
    assert_has(&check(&report, "read-only cache"), "absent has no entries");
    sandbox.command("chmod").args(["777", "cache"]).ok();
    assert_has(&directory(&mut doctor()), "chmod -R go-w");
}

#[test]
fn an_installed_layer_that_is_missing_or_from_another_release_is_told() {
    let sandbox = driverless();
    let path = sandbox.path("layer.so");
    let found = || {
        let mut doctor = sandbox.clstash(["doctor", "--json"]);
        check(&doctor.env("OPENCL_LAYERS", &path).exits(1).json(), "OPENCL_LAYERS")
    };
    assert!(found().starts_with("failed | ") && found().contains("does not exist"));
    sandbox.clstash(["layer", "install", "layer.so"]).ok();
    assert_has(&found(), "ok | ");
    std::fs::write(&path, [std::fs::read(&path).unwrap(), vec![0]].concat()).unwrap();
    assert_has(&found(), "is from another clstash | run `clstash layer install");
}
