//! Includes that lead to no file, though a compiler comes to them.

use clstash::testing::recipe::includes::Search;

use super::support::Program;

fn missing(program: &Program) -> Option<String> {
    program.scan().unwrap().missing().map(str::to_owned)
}

fn program(source: &str, options: &str) -> Program {
    let files = [
        ("work/plain.h", "#include <absent.h>"),
        ("work/guarded.h", "#ifndef __G_H__\n#define __G_H__\n#include <absent.h>\n#endif"),
        ("work/here.h", ""),
    ];
    Program::new(source, options, &files)
}

#[test]
fn a_header_that_every_compiler_needs_is_missing() {
    for (source, options) in [
        ("#include <absent.h>", ""),
        ("#embed \"absent.h\"", ""),
        ("#include H", "-DH=<absent.h>"),
        ("", "-include absent.h"),
        ("", "-include plain.h"),
        ("#include \"guarded.h\"", ""),
        ("#ifdef SITE\n#include <absent.h>\n#endif", "-DSITE"),
        ("#ifdef __CUDACC__\n#elif 1\n#include <plain.h>\n#endif", ""),
    ] {
        assert_eq!(
            missing(&program(source, options)).as_deref(),
            Some("absent.h"),
            "{source:?} {options}"
        );
    }
    let mut embedding = program("#include \"e.h\"", "");
    embedding.embed("e.h", "#include <absent.h>");
    assert_eq!(missing(&embedding).as_deref(), Some("absent.h"));
}

const NOT_SURELY_NEEDED: [&str; 3] = [
    "#if __has_include(<absent.h>)\n#include <absent.h>\n#endif",
    "#ifdef cl_khr_fp64\n#include <plain.h>\n#endif",
    "#define __G_H__\n#include <guarded.h>",
];

const NEVER_NEEDED: [&str; 4] = [
    "#ifdef NOBODYS\n#include <absent.h>\n#endif",
    "#ifndef __OPENCL_VERSION__\n#include <absent.h>\n#endif",
    "#ifdef __cplusplus\n#include <plain.h>\n#endif",
    "#ifdef cl_khr_fp64\n#define H <absent.h>\n#else\n#define H <here.h>\n#endif\n#if 0\n#include H\n#endif",
];

#[test]
fn a_header_that_a_build_may_do_without_is_not_missing() {
    for source in NOT_SURELY_NEEDED.into_iter().chain(NEVER_NEEDED) {
        assert_eq!(missing(&program(source, "")), None, "{source:?}");
    }
}

#[test]
fn an_unknown_driver_may_have_any_header_that_it_could_seek() {
    let on_unknown = |source| {
        let mut program = program(source, "");
        program.compiler.search = Search::UNKNOWN;
        missing(&program)
    };
    for source in NOT_SURELY_NEEDED {
        assert_eq!(on_unknown(source).as_deref(), Some("absent.h"), "{source:?}");
    }
    for source in NEVER_NEEDED {
        assert_eq!(on_unknown(source), None, "{source:?}");
    }
}

#[test]
fn a_header_that_comes_with_the_driver_is_not_missing() {
    let mut program = program("#include <opencl-c.h>", "");
    assert!(missing(&program).is_some());
    program.compiler.search = Search::CLANG;
    assert_eq!(missing(&program), None);
}
