//! What options add to the search, and which of them bypass.

use clstash::testing::recipe::Options;
use clstash::testing::recipe::includes::Headers;

use super::support::{Program, bypass};

#[test]
fn a_path_with_a_space_is_followed_however_it_is_quoted() {
    for options in [r#"-I "$ROOT/é b""#, r#"-I"../é b""#, "-I '../é b'", r"-I../é\ b"] {
        let program = Program::new("#include <a.h>", options, &[("é b/a.h", "")]);
        assert_eq!(program.found(), ["é b/a.h"], "{options}");
    }
}

#[test]
fn a_forced_header_is_followed() {
    let files = [("i/a.h", "#include \"b.h\""), ("i/b.h", "")];
    for options in ["-include $ROOT/i/a.h", "-include ../i/a.h", "-I../i -include a.h"] {
        assert_eq!(Program::new("", options, &files).found(), ["i/a.h", "i/b.h"], "{options}");
    }
}

#[test]
fn the_drivers_options_are_followed() {
    let mut program = Program::new("#include H", "", &[("i/a.h", "")]);
    program.compiler.options = Options::new("-I ../i -DH=<a.h>");
    assert_eq!(program.found(), ["i/a.h"]);
    program.compiler.options = Options::new("@more");
    assert_eq!(program.bypass(), Some("uncertain-option"));
}

#[test]
fn options_that_cannot_be_followed_bypass() {
    let all = "@file -Xclang -include-pch -fplugin=p.so -save-temps --sysroot=/ -isysroot \
               -isystem -iquote -idirafter -imacros --include-path=x -includex.h -Wp,-Ix -I- -I=x \
               -MD -fmodules \"-Xclang\"";
    for option in all.split_whitespace() {
        assert_eq!(bypass("", &format!("-w {option} x")), Some("uncertain-option"), "{option}");
    }
}

#[test]
fn definitions_that_run_into_each_other_bypass() {
    for options in ["-DA=/* -DB=1 -DC=*/", "-DA=??/ -DB=1"] {
        assert_eq!(bypass("", options), Some("uncertain-option"), "{options}");
    }
    assert_eq!(bypass("", "-DA=/**/ -DB=1/*c*/"), None);
}

#[test]
fn an_unknown_option_that_is_given_a_path_bypasses() {
    for options in [
        "-s $ROOT/sub/k.cl",
        "-s \"$ROOT/a b/k\"",
        "-s k.cl",
        "-s/abs/k",
        "\"-s /abs/k\"",
        "-vendor-profile=../p",
        "-vendor-profile=C:\\p",
        "-vendor-profile tuning",
        "-w other/input",
    ] {
        let program = Program::new("", options, &[("work/tuning", "")]);
        assert_eq!(program.bypass(), Some("uncertain-option"), "{options}");
    }
    let reason = Program::new("", "-w -s /a/k.cl -O2", &[]).scan().unwrap_err();
    assert!(reason.to_string().starts_with("the option -s /a/k.cl has"), "{reason}");
}

#[test]
fn a_slash_in_a_definition_or_a_value_that_is_no_file_does_not_bypass() {
    let options = "-DHALF=1/2 -D F=a.b -DS=\"a -b /c\" \"-DT=1/3\" -cl-nv-arch sm_70 -spir-std=1.2 \
                   -cl-nv-maxrregcount 32 -x clc++ -I '/a b'";
    assert_eq!(Program::new("", options, &[("work/32", "")]).bypass(), None);
}

#[test]
fn ordinary_options_do_not_bypass() {
    let options = "-w -Werror -O3 -g -cl-std=CL2.0 -cl-mad-enable -cl-nv-maxrregcount=32 -x spir \
                   -create-library -enable-link-options -fno-bin-source -D N=-i -I \"/a - b\"";
    assert_eq!(bypass("", options), None);
}

#[test]
fn without_a_working_directory_only_a_program_with_no_include_is_certain() {
    let scan = |source, options| {
        let program = Program::new(source, options, &[("i/a.h", "")]);
        Headers::scan(program.unit(), None).map(drop).map_err(|reason| reason.code())
    };
    assert_eq!(scan("int x;", "-I ../i"), Ok(()));
    assert_eq!(scan("#include <a.h>", "-I ../i"), Err("uncertain-include"));
    assert_eq!(scan("", "-include a.h"), Err("uncertain-include"));
}
