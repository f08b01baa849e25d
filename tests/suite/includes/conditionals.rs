//! Which branches are ruled out, and which must not be.

use std::path::Path;

use super::support::{Program, bypass, sought};

/// Whether the branch under `opening` is ruled out, shown by a clock in it that doesn't bypass.
fn is_ruled_out(opening: &str, options: &str) -> bool {
    bypass(&format!("{opening}\n__DATE__\n#endif"), options).is_none()
}

#[test]
fn a_branch_that_no_compiler_enters_does_not_bypass() {
    for (opening, options) in [
        ("#if 0", ""),
        ("\u{feff}#if 0 // off\r", ""),
        ("#ifdef STAMP", ""),
        ("#ifdef STAMP", "-USTAMP"),
        ("#if STAMP", "-DSTAMP=0"),
        ("#define STAMP 0\n#if STAMP", ""),
        ("#ifndef QUIET", "-DQUIET"),
        ("#if LEVEL >= 3", "-D LEVEL=2"),
        ("#ifndef __OPENCL_VERSION__", ""),
        ("#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)", ""),
        ("#if defined(STAMP) && __OPENCL_C_VERSION__ > 120", ""),
        ("#if __OPENCL_VERSION__\n#else", ""),
        ("#if 1\n#elif defined(cl_khr_fp64)", ""),
        ("#if 0\n#define STAMP\n#endif\n#ifdef STAMP", ""),
        ("#if 0\n#if 1\n#endif", ""),
    ] {
        assert!(is_ruled_out(opening, options), "{opening:?} {options}");
    }
}

#[test]
fn a_branch_that_some_compiler_may_enter_bypasses() {
    for (opening, options) in [
        ("#if 1", ""),
        ("#if 0\n#else", ""),
        ("#if 0\n#elifdef STAMP", ""),
        ("#ifdef STAMP", "-DSTAMP"),
        ("#ifndef QUIET", "-DQUIET -UQUIET"),
        ("#undef QUIET\n#ifndef QUIET", "-DQUIET"),
        ("#ifndef QUIET", "-DX='a -DQUIET '"),
        ("#ifdef cl_khr_fp64", ""),
        ("#ifdef __NV_CL_C_VERSION", ""),
        ("#ifdef printf", ""),
        ("#if __OPENCL_VERSION__ < 200", ""),
        ("#ifndef __OPENCL_VERSION__", "-U__OPENCL_VERSION__"),
        ("#ifdef __AMD__\n#define STAMP\n#endif\n#ifdef STAMP", ""),
        ("#define X 1 || 1\n#if 0 && X", ""),
        ("#if 010 == 8", ""),
        ("#if 0 ? 0 : 1", ""),
        ("#ifndef STAMP && 0", ""),
        ("#if 0\nsee #if\n#else\n#if 1\n#endif\nand #endif", ""),
        ("#if 1\n#if 0\n??=else\n#if 1\n#endif", ""),
        ("#define STAMP\u{a0}1\n#ifdef STAMP", ""),
        ("#include <stdint.h>\n#ifdef INT8_MAX", ""),
    ] {
        assert!(!is_ruled_out(opening, options), "{opening:?} {options}");
    }
}

#[test]
fn the_drivers_options_may_define_a_macro_or_replace_the_callers() {
    for (opening, drivers) in [("#ifdef STAMP", "-DSTAMP"), ("#ifndef QUIET", "-w")] {
        let mut program = Program::new(&format!("{opening}\n__TIME__\n#endif"), "-DQUIET", &[]);
        assert_eq!(program.bypass(), None);
        program.compiler.options = clstash::testing::recipe::Options::new(drivers);
        assert_eq!(program.bypass(), Some("time-macro"), "{opening}");
    }
}

#[test]
fn an_unknown_driver_may_define_any_macro() {
    let mut program = Program::new("#ifdef STAMP\n__TIME__\n#endif", "", &[]);
    program.compiler.search = clstash::testing::recipe::includes::Search::UNKNOWN;
    assert_eq!(program.bypass(), Some("time-macro"));
}

#[test]
fn an_include_of_a_macro_that_nothing_defines_is_left_out() {
    let source = "#ifdef CONFIG\n#include CONFIG\n#endif\n#include <a.h>";
    let program = Program::new(source, "", &[("work/a.h", ""), ("work/b.h", "")]);
    assert_eq!(program.sought(), ["a.h"]);
    let before = program.fingerprint();
    program.write("work/a.h", "#define CONFIG <b.h>");
    assert_eq!(program.sought(), ["a.h", "b.h"]);
    assert_ne!(program.fingerprint(), before);
}

#[test]
fn the_hosts_headers_are_left_out_of_a_kernel() {
    let source = "#ifndef __OPENCL_VERSION__\n#include <stdio.h>\n#endif";
    let files = [("usr/stdio.h", "#define HAS(x) __has_include(x)")];
    assert_eq!(Program::new(source, "-I $ROOT/usr", &files).sought(), [""; 0]);
    assert_eq!(bypass(source, "-I /usr/include"), None);
}

#[test]
fn a_program_that_needs_no_branch_ruled_out_keeps_them_all_in_its_key() {
    assert_eq!(sought("#if 0\n#include <a.h>\n#endif", ""), ["a.h"]);
}

#[test]
fn no_macro_of_pocls_own_headers_is_taken_for_undefined() {
    let conda = crate::common::dependency("conda");
    let mut names = std::collections::BTreeSet::new();
    for prefix in [Path::new("/usr"), &conda] {
        for header in prefix.join("share/pocl/include").read_dir().unwrap() {
            let text = std::fs::read_to_string(header.unwrap().path()).unwrap();
            let definitions = text.lines().filter_map(|line| {
                line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("define ")
            });
            let name = |text: &str| text.trim().split([' ', '\t', '(']).next().map(str::to_owned);
            names.extend(definitions.filter_map(name));
        }
    }
    assert!(names.len() > 500);
    names.retain(|name| is_ruled_out(&format!("#ifdef {name}"), ""));
    assert!(names.is_empty(), "{names:?}");
}
