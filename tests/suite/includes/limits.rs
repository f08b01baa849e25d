//! Inputs that must not hang the scanner or exhaust it.

use clstash::testing::base::outcome::BypassReason;
use rustix::fs::{CWD, FileType, Mode};

use super::support::{Program, bypass};

#[track_caller]
fn assert_too_large(program: &Program, limit: &str) {
    match program.scan().err() {
        Some(BypassReason::TooLarge(which)) => assert!(which.ends_with(limit), "{which}"),
        other => panic!("{other:?}"),
    }
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn a_fifo_or_a_device_bypasses() {
    let program = Program::new("#include <pipe.h>", "", &[]);
    rustix::fs::mknodat(CWD, program.working.join("pipe.h"), FileType::Fifo, Mode::RWXU, 0)
        .unwrap();
    assert_eq!(program.bypass(), Some("uncertain-include"));
    assert_eq!(bypass("#include \"/dev/zero\"", ""), Some("uncertain-include"));
}

#[test]
fn huge_texts_bypass() {
    let mut program = Program::new(&lines(5, |n| format!("#embed <{n}>")), "", &[]);
    let resize = |n: usize, size| {
        std::fs::File::create(program.working.join(n.to_string())).unwrap().set_len(size).unwrap();
    };
    resize(0, 1 << 36);
    assert_too_large(&program, "bytes in one header");
    (0..5).for_each(|n| resize(n, 16 << 20));
    assert_too_large(&program, "bytes of headers");
    program.source = vec![0; (64 << 20) + 1];
    assert_too_large(&program, "bytes of source");
}

#[test]
fn includes_nest_as_deep_as_a_compiler_allows_but_not_without_end() {
    let program = Program::new("#include <0>", "", &[]);
    let link = |n: usize| program.write(&format!("work/{n}"), &format!("#include <{}>", n + 1));
    (0..200).for_each(link);
    assert_eq!(program.found().len(), 200);
    (200..300).for_each(link);
    assert_too_large(&program, "nested includes");
}

#[test]
fn too_many_headers_or_places_bypass() {
    let source = lines(4100, |n| format!("#include <{n}>"));
    let program = Program::new(&source, "", &[]);
    (0..4100).for_each(|n| program.write(&format!("work/{n}"), ""));
    assert_too_large(&program, "4096 headers");
    let program = Program::new(&"#include <a>\n".repeat(1 << 19), "", &[]);
    assert_too_large(&program, "places to look for headers");
}

#[test]
fn runaway_macros_bypass_on_a_small_stack() {
    let doubling = lines(30, |n| format!("#define A{n} A{0} A{0}", n + 1));
    let chain = lines(1000, |n| format!("#define A{n} A{}", n + 1));
    let nested = format!("#define A0 {}{}\n", "F(".repeat(1000), ")".repeat(1000));
    let choices = lines(20, |n| format!("#define B{n} 1")) + "#define A0 ";
    let choices = choices + &lines(20, |n| format!("B{n} \\")) + "\n";
    let check = || {
        for (definitions, limit) in [
            (doubling, "steps of macro expansion"),
            (chain, "nested macros in an include"),
            (nested, "nested macros in an include"),
            (choices, "ways to expand one include"),
        ] {
            let program = Program::new(&(definitions + "#include F(A0)"), "-DF(x)=x", &[]);
            assert_too_large(&program, limit);
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, check).unwrap();
    });
}

#[test]
fn any_soup_of_syntax_scans_the_same_twice() {
    let pieces = "#|%:|??=|??/|\\|\n|\n|\n#include |\n#define |\n#if |\r| |\"|'|<|>|/*|*/|//|(|)|,|##|\
                  ...|A|B|A(|1|_|__has_include|R|\0|é|-D|-I|-include |=";
    let pieces: Vec<_> = pieces.split('|').collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut soup = |most| (0..rng.usize(..most)).map(|_| *rng.choice(&pieces).unwrap()).collect();
    let mut program = Program::new("", "", &[]);
    for _ in 0..10_000 {
        let (source, options): (String, String) = (soup(24), soup(8));
        program.source = source.clone().into();
        program.options = clstash::testing::recipe::Options::new(options.clone());
        let scan = || program.scan().map(|headers| headers.fingerprint());
        assert_eq!(scan(), scan(), "{source:?} {options:?}");
    }
}
