//! Which tokens can reach a `##`.

use super::support::{Program, bypass};

const MACROS: &str = "#define JOIN(a, b) a ## _ ## b\n#define CAT(a, b) a ## b\n";

#[test]
fn letters_that_reach_no_paste_do_not_bypass() {
    for text in [
        "/* matrices A, D, E and T */ JOIN(x, y)",
        "// this has to include padding\nJOIN(x, y)",
        "#include \"a.h\"\nint h, a, s; JOIN(x, y) = h * (a + s);",
        "float A, D, E, T; JOIN(x, y)(1); f(A, D, E, T);",
        "#define GEMM(A, D, E, T) JOIN(A, D) JOIN(E, T)\nGEMM(w, x, y, z)",
        "#define SUM (D + A + T + E)\nJOIN(x, y) = SUM;",
        "char *s = \"D A T E\"; JOIN(x, y)",
        "#define AT(i) JOIN(x, y)[i]\nAT(h + a + s + i + n + c + l + u + d + e)",
    ] {
        assert_eq!(bypass(&format!("{MACROS}{text}"), ""), None, "{text:?}");
    }
}

#[test]
fn pieces_that_reach_a_paste_by_any_way_bypass() {
    for text in [
        "JOIN(_, DATE__)",
        "#define NOW CAT(__DA, TE__)\nNOW",
        "#define OTHER CAT\nOTHER\n(__DA, TE__)",
        "#define APPLY(f) f(__DA, TE__)\nAPPLY(CAT)",
        "#define ARGS (__DA, TE__)\n#define CALL(f, x) f x\nCALL(CAT, ARGS)",
        "CAT(C, AT)(__DA, TE__)",
        "#define V1 __DA, TE__\n#define X(a) CAT(a)\nX(CAT(V, 1))",
        "#define OPEN CAT(__DA,\nOPEN TE__)",
        "CAT(__DA\n#if __X\n, x)\n#else\n, TE__)\n#endif",
        "CAT(__DA,\u{a0}TE__)",
        "#define CALL(a, f, x) f x\nx; CALL(;, CAT, (__DA, TE__));",
        "#define BACK(x, a, f) f x\n#if 0\n1) a note\n#endif\nBACK((__DA, TE__), ;, CAT);",
        "#define BACK(x, a, f) f x\nBACK((__DA, TE__), \")\" /* ) */ ;, CAT);",
        "#define BACK(x, a, f) f x\nBACK((__DA, TE__),\n#if __X\n, y)\n#else\n;, CAT)\n#endif",
        "#define ALL(...) __ %:%: __VA_ARGS__\nALL(TIME__)",
    ] {
        assert_eq!(bypass(&format!("{MACROS}{text}"), ""), Some("time-macro"), "{text:?}");
    }
    let test = format!("{MACROS}#if JOIN(__has, include)(<a.h>)\n#endif");
    assert_eq!(bypass(&test, ""), Some("uncertain-include"));
}

#[test]
fn letters_in_a_comment_do_not_tie_a_program_to_its_paths() {
    let source = format!("{MACROS}#include <a.h>\n// F, I, L and E");
    let fingerprint = || Program::new(&source, "-I../i", &[("i/a.h", "")]).fingerprint();
    assert_eq!(fingerprint(), fingerprint());
}
