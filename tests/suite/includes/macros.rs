//! Includes that macros name.

use super::support::{Order, Program, bypass, sought};

const HELPERS: &str = "-DQUOTE(x)=#x -DSTR(x)=QUOTE(x) -DCAT(a,b)=a##b";

#[test]
fn names_expand_as_in_a_real_preprocessor() {
    for (source, name) in [
        ("#define H \"a.h\"\n#include H", "a.h"),
        ("#define H <D/a.h>\n#define D d\n#include H", "d/a.h"),
        ("#define D d/e\n#include STR(D/a-1.h)", "d/e/a-1.h"),
        ("#define D d\n#include QUOTE(D.h)", "D.h"),
        ("#include STR( CAT(in, c_).h )", "inc_.h"),
        ("#include STR(CAT(,a)CAT(b,)CAT(,).h)", "ab.h"),
        ("#define N 2\n#define X(a, b) CAT(a, b)\n#include STR(X(v, N).h)", "v2.h"),
        ("#define a a/b\n#include STR(a.h)", "a/b.h"),
        ("#define e 7\n#include STR(1.e/e.h)", "1.e/7.h"),
        ("#define F(x) y\n#include STR(F/F(1).h)", "F/y.h"),
        ("#define G STR\n#include G(a.h)", "a.h"),
        ("#define E\n#include STR(E a/E.h E)", "a/.h"),
        ("#define V(x, ...) #__VA_ARGS__\n#include V(0, a,b.h)", "a,b.h"),
        ("#define V(rest...) STR(rest)\n#include V(a.h)", "a.h"),
        ("#define P(d, f) STR(d/f.h)\n#include P( a , b ) /* c */", "a/b.h"),
        ("#define H STR(a.h)\n#if __has_include(H) && (1)\n#include \"a.h\"\n#endif", "a.h"),
    ] {
        let program = Program::new(source, HELPERS, &[(&format!("work/{name}"), "reached")]);
        assert_eq!(program.preprocess(Order::First).unwrap().text, "reached", "{source:?}");
        assert_eq!(program.found(), [format!("work/{name}")], "{source:?}");
    }
}

#[test]
fn every_definition_of_a_macro_counts() {
    let source = "#if X\n#define D a\n#else\n#define D b\n#endif\n#include STR(D/D.h)";
    assert_eq!(sought(source, HELPERS), ["D/D.h", "a/a.h", "b/b.h"]);
}

#[test]
fn a_macro_from_the_options_is_defined_unless_something_undefines_it() {
    let options = format!("{HELPERS} -D D=a");
    assert_eq!(sought("#include STR(D.h)", &options), ["a.h"]);
    assert_eq!(sought("#undef D\n#include STR(D.h)", &options), ["D.h", "a.h"]);
    assert_eq!(sought("#include STR(D.h)", &(options + " -U D")), ["D.h", "a.h"]);
}

#[test]
fn a_header_can_define_the_name_of_the_next() {
    let files = [("work/a.h", "#define B <b.h>"), ("work/b.h", "#define C <c.h>")];
    let program = Program::new("#include <a.h>\n#include B\n#include C", "", &files);
    assert_eq!(program.sought(), ["a.h", "b.h", "c.h"]);
}

#[test]
fn a_quoted_definition_is_followed_however_it_is_escaped() {
    for options in [r#"-DH="a.h""#, r#"-DH=\"a.h\""#, r#"-D 'H="a.h"'"#, r#"-D "H=<a.h>""#] {
        assert_eq!(sought("#include H", options), ["a.h"], "{options}");
    }
}

#[test]
fn a_name_that_the_driver_may_shape_bypasses() {
    for source in [
        "#include UNKNOWN",
        "#include STR(v/__OPENCL_VERSION__.h)",
        "#include STR(CAT(cl_khr, _fp64).h)",
        "#ifndef CL_VERSION_2_0\n#define CL_VERSION_2_0 0\n#endif\n#include STR(CL_VERSION_2_0)",
        "#if __has_include(STR(__FILE__))",
    ] {
        assert_eq!(bypass(source, HELPERS), Some("uncertain-include"), "{source:?}");
    }
    assert_eq!(sought("#define __STR(x) #x\n#include __STR(__a.h)", ""), ["__a.h"]);
}
