//! Compilers' libraries, and devices that share a name or only differ in it.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::common::app::source;
use crate::common::fake::unshare_flags;
use crate::common::{Driver, Run, Sandbox, assert_has, dependency, executable};

fn fact(sandbox: &Sandbox, name: &str) -> String {
    let devices = sandbox.json("devices");
    let fact = devices["devices"][0]["facts"][name].as_str();
    fact.unwrap_or_else(|| panic!("no {name} in {devices:#}")).to_owned()
}

fn system_library(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.command("cc").arg(format!("-print-file-name={name}")).ok().stdout.trim().into()
}

/// Puts a copy of `library` first in the search path, with a build id other than `id`.
fn with_another_build(sandbox: Sandbox, library: &Path, id: &str) -> Sandbox {
    let mut bytes = fs::read(library).unwrap();
    let at = memmem::find(&bytes, &hex::decode(id).unwrap()).unwrap();
    bytes[at] ^= 1;
    let first = sandbox.path("first");
    sandbox.write(first.join(library.file_name().unwrap()), bytes);
    sandbox.libraries_from(&first)
}

#[test]
fn another_build_of_clang_misses_and_a_compiler_that_the_driver_does_not_use_hits() {
    let sandbox = Sandbox::new();
    let program = source("", "4");
    sandbox.build(&program, "").missed(4, "no entry");
    let unused = sandbox.library("user_layer", "libLLVM-99.so", &[]);
    sandbox.app(&program, "").env("LD_PRELOAD", unused).ok().reply().hit(4);

    let id = fact(&sandbox, "libclang build");
    let version = fact(&sandbox, "platform version");
    let major = version.split_once("LLVM ").unwrap().1.split('.').next().unwrap();
    let clang = system_library(&sandbox, &format!("libclang-cpp.so.{major}"));
    let sandbox = with_another_build(sandbox, &clang, &id);
    sandbox.build(&program, "").missed(4, &format!("libclang build {id} is now"));
}

#[test]
fn another_build_of_intels_gpu_compiler_misses() {
    let sandbox = Sandbox::new().driver(Driver::IntelGpu);
    sandbox.write("k.cl", source("", "4"));
    sandbox.clstash(["cache", "warm", "k.cl"]).ok();
    let id = fact(&sandbox, "libigc build");
    let igc = dependency("intel-gpu/usr/lib/x86_64-linux-gnu/libigc.so.1");
    let explained = with_another_build(sandbox, &igc, &id).clstash(["explain", "k.cl"]).ok();
    assert_has(&explained.stdout, &format!("libigc build {id} is now"));
}

#[test]
fn two_of_intels_chips_under_one_name_are_different_devices() {
    let sandbox = Sandbox::new().driver(Driver::IntelGpu).env("OverrideDeviceName", "Iris Xe");
    let chip = |sandbox: &Sandbox| [fact(sandbox, "device"), fact(sandbox, "device id")];
    let [name, id] = chip(&sandbox);
    let [other_name, other_id] = chip(&sandbox.env("ProductFamilyOverride", "adlp"));
    assert_eq!(name, other_name);
    assert_ne!(id, other_id);
}

#[test]
fn a_cpu_is_known_by_the_instructions_that_it_has() {
    let kernels_view = fs::read_to_string("/proc/cpuinfo").unwrap();
    for driver in [Driver::Pocl, Driver::IntelCpu] {
        let keyed = fact(&Sandbox::new().driver(driver), "the instruction set");
        for name in ["sse2", "sse4a", "avx2", "fma", "avx512f", "avx512ifma", "vaes"] {
            let has = |list: &str| list.split_whitespace().any(|word| word == name);
            assert_eq!(has(&keyed), has(&kernels_view), "{name}");
        }
    }
}

#[test]
fn pocl_shares_entries_between_processors_that_differ_only_in_their_brand() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "4"));
    let rebranded = |line: &str| {
        if line.starts_with("model name") {
            "model name\t: Acme 9000\n".into()
        } else {
            format!("{line}\n")
        }
    };
    let real = fs::read_to_string("/proc/cpuinfo").unwrap();
    sandbox.write("cpuinfo", real.lines().map(rebranded).collect::<String>());
    let script = "mount --bind cpuinfo /proc/cpuinfo && exec \"$0\" cache warm k.cl --json";
    let mut elsewhere = sandbox.command("unshare");
    let warmed =
        elsewhere.args([unshare_flags(), "sh", "-c", script]).arg(executable()).ok().json();
    assert_has(warmed["programs"][0]["device"].as_str().unwrap(), "Acme 9000");

    sandbox.build(&source("", "4"), "").hit(4);
    // An entry is still known by the name of the device that it was made on.
    assert_eq!(sandbox.json("cache export out.tar --device acme")["entries"], 1);
}
