//! What tells one driver from another.

mod compilers;
mod each;
mod search;
mod variables;

use std::fs;
use std::path::PathBuf;

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox};

#[test]
fn the_drivers_extra_flags_are_keyed_and_their_headers_followed() {
    for sandbox in Sandbox::each_store() {
        let program = source("#include <v.h>", "V + N");
        let build =
            |flags| sandbox.app(&program, "").env("POCL_EXTRA_BUILD_FLAGS", flags).ok().reply();
        sandbox.write("inc/v.h", "#define V 10\n");
        build("-Iinc -DN=1").missed(11, "");
        build("-Iinc -DN=2").missed(12, "POCL_EXTRA_BUILD_FLAGS -Iinc -DN=1 is now -Iinc -DN=2");
        build("-Iinc -DN=1").hit(11);
        sandbox.write("inc/v.h", "#define V 20\n");
        build("-Iinc -DN=1").missed(21, "inc/v.h changed");
    }
}

#[test]
fn an_upgrade_misses_by_name_and_both_versions_entries_stay_until_pruned() {
    for sandbox in Sandbox::each_store() {
        let (program, driver) = (source("", "3"), |it: &Sandbox| {
            it.json("devices")["devices"][0]["driver"].as_str().unwrap().to_owned()
        });
        let old = driver(&sandbox);
        sandbox.build(&program, "").missed(3, "");
        let sandbox = sandbox.driver(Driver::Pocl7);
        sandbox.build(&program, "").missed(3, &format!("driver {old} is now 7.1"));
        sandbox.build(&program, "").hit(3);
        let sandbox = sandbox.driver(Driver::Pocl);
        sandbox.build(&program, "").hit(3);

        let pruned = sandbox.json("cache prune --absent-devices");
        assert_eq!((&pruned["entries"], &pruned["recipes"]), (&1.into(), &0.into()));
        sandbox.build(&program, "").hit(3);
    }
}

#[test]
fn a_relocated_driver_matches_and_another_build_of_its_version_does_not() {
    let (sandbox, program) = (Sandbox::new(), source("", "4"));
    sandbox.build(&program, "").missed(4, "");
    let devices = sandbox.json("devices");
    let build_id = devices["devices"][0]["facts"]["driver build"].as_str().unwrap();

    let name = fs::read_to_string("/etc/OpenCL/vendors/pocl.icd").unwrap();
    let found = sandbox.command("cc").arg(format!("-print-file-name={}", name.trim())).ok().stdout;
    let library = PathBuf::from(found.trim()).canonicalize().unwrap();
    let mut bytes = fs::read(&library).unwrap();
    // PoCL finds the rest of itself from where it lies.
    let copy = sandbox.write("opt/lib/arch/libpocl.so", &bytes);
    std::os::unix::fs::symlink(library.with_file_name("pocl"), copy.with_file_name("pocl"))
        .unwrap();
    std::os::unix::fs::symlink("/usr/share", sandbox.path("opt/share")).unwrap();
    let vendors = sandbox.write("vendors/copy.icd", copy.to_str().unwrap());
    let sandbox = sandbox.env("OCL_ICD_VENDORS", vendors);
    sandbox.build(&program, "").hit(4);

    let is_id = |window: &[u8]| hex::encode(window) == build_id;
    let at = bytes.windows(build_id.len() / 2).position(is_id).unwrap();
    bytes[at] ^= 1;
    fs::write(copy, bytes).unwrap();
    sandbox.build(&program, "").missed(4, &format!("driver build {build_id} is now"));
}
