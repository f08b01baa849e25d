//! Which text counts as an include, and where it is sought.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::support::{Program, bypass, sought};

#[test]
fn every_spelling_of_a_directive_is_followed() {
    for source in [
        "#include \"a.h\"",
        "#include<a.h>",
        " \t# \x0c include \"a.h\" // why",
        "/* x */ # /* y\n */ include /* z */ <a.h>",
        "\u{feff}#include \"a.h\"",
        "int x;\r\n#include \"a.h\"\r\n",
        "// x\r#include \"a.h\"\r",
        "#inc\\\nlude \"a\\ \r\n.h\"",
        "%:include \"a.h\"",
        "??=include \"a.h\"",
        "#inc??/\nlude \"a.h\"",
        "// really??/\n#include \"a.h\"",
        "#import \"a.h\"",
        "#include_next <a.h>",
        "#embed \"a.h\" limit(4)",
        "#if 0\nit's dead\n#include \"a.h\"\n#endif",
        "char *s = \"/*\", c = '\"';\n#include \"a.h\"\n// */",
        "char *s = \"\\\\\"; /* \" */\n#include \"a.h\"",
        "/*/ */\n/* *\\\n/\n#include \"a.h\"",
        "#if __has_include(\"a.h\")",
        "#if defined(__has_include) && __has_include_next ( <a.h> )",
        "#ifndef __has_include\n#define __has_include(x) 0\n#elif __has_include(<a.h>)",
    ] {
        assert_eq!(sought(source, ""), ["a.h"], "{source:?}");
    }
}

#[test]
fn what_only_looks_like_a_directive_is_not_followed() {
    for source in [
        "// #include \"a.h\"",
        "// x \\\n#include \"a.h\"",
        "/*\n#include WHAT\n*/",
        "char *s = \"#include <a.h>\";",
        "#define QUOTE(include) #include",
        "int x = f(\"y\") / 2; /* was\n#include <a.h>\n*/",
        "#endif /* was\n#include <a.h>\n*/",
        "#pragma unroll /* as\nin #include <a.h> */",
        "#includes <a.h>",
    ] {
        assert_eq!(sought(source, ""), [""; 0], "{source:?}");
    }
}

#[test]
fn what_only_some_compilers_take_for_a_directive_is_followed() {
    for source in [
        "#pragma mark kernels/*.cl\n#include \"a.h\"",
        "#pragma mark a/*\n#pragma mark b/*\n#include \"a.h\" /* c\n*/",
        "#warning /*\n#include \"a.h\"\n// */",
        "#\u{a0}include \"a.h\"",
        "\u{2003}%:\\u00a0 include\u{3000}<a.h>",
        "\\u00a0#\\u00a0import <a.h>",
        "#\u{a0}define H <a.h>\n#include H",
        "#define X /*\n*/ #include <a.h>",
    ] {
        assert_eq!(sought(source, ""), ["a.h"], "{source:?}");
    }
    assert_eq!(bypass("#pragma mark a/*\nchar *s = __TIME__;", ""), Some("time-macro"));
}

#[test]
fn a_file_that_the_assembler_or_a_pragma_reads_bypasses() {
    for source in [
        r#"__asm__(".incbin \"blob\"");"#,
        r#"asm("x:\n\t.INCBIN " FILE);"#,
        r#"__asm(".inc" "bin \"blob\"");"#,
        r#"__asm__(".include \"more.s\"");"#,
        r#"ASM(.include "more.s")"#,
        "ASM(.incbin BLOB)",
        "#pragma GCC dependency \"blob\"",
    ] {
        assert_eq!(bypass(source, ""), Some("uncertain-include"), "{source:?}");
    }
    for source in [
        r#"asm("mov.u32 %0, %1;"); x.include = y.index; // .incbin"#,
        "#ifndef __OPENCL_VERSION__\nasm(\".incbin \\\"k.cl\\\"\");\n#endif",
    ] {
        assert_eq!(bypass(source, ""), None, "{source:?}");
    }
}

#[test]
fn text_that_compilers_lex_differently_bypasses() {
    for source in [
        "auto s = R\"(\" /* )\";",
        "int n = 1'000; /*\n*/",
        "#define HAS(name) __has_include(name)",
        "#if APPLY(__has_include, <a.h>)",
    ] {
        assert_eq!(bypass(source, ""), Some("uncertain-include"), "{source:?}");
    }
}

#[test]
fn every_place_that_a_driver_might_look_is_read() {
    let files = [
        ("one/sub/a.h", "#include \"b.h\"\n#include <c.h>"),
        ("one/sub/b.h", ""),
        ("one/sub/c.h", ""),
        ("two/b.h", ""),
        ("work/b.h", ""),
        ("other/b.h", ""),
    ];
    let program = Program::new("#include <sub/a.h>", "-I $ROOT/one -I../two", &files);
    assert_eq!(program.found(), ["one/sub/a.h", "one/sub/b.h", "two/b.h", "work/b.h"]);
}

#[test]
fn cycles_end() {
    let files = [("work/a.h", "#include \"../work/b.h\""), ("work/b.h", "#include \"./a.h\"")];
    assert_eq!(Program::new("#include <a.h>", "", &files).found(), ["work/a.h", "work/b.h"]);
}

#[test]
fn a_directory_with_the_headers_name_is_passed_over() {
    let program = Program::new("#include <a.h>", "-I../i", &[("work/a.h/x", ""), ("i/a.h", "")]);
    assert_eq!(program.found(), ["i/a.h"]);
}

#[test]
fn embedded_headers_are_followed_to_the_disk() {
    let mut program = Program::new("#include \"e.h\"", "", &[("work/a.h", "")]);
    program.embed("e.h", "#include \"a.h\"");
    assert_eq!(program.found(), ["work/a.h"]);
    assert!(program.scan().unwrap().sought().iter().all(|sought| sought.found.len() == 1));
}

#[test]
fn a_file_that_is_only_data_is_not_lexed() {
    let program = Program::new("#embed \"a.txt\"", "", &[("work/a.txt", "__DATE__")]);
    assert_eq!(program.found(), ["work/a.txt"]);
}

#[test]
fn names_and_text_need_not_be_utf8() {
    let mut program = Program::new("", "", &[("work/b.h", "")]);
    program.source = b"// \xff\n#include \"\xe9.h\"".into();
    let path = program.working.join(OsStr::from_bytes(b"\xe9.h"));
    std::fs::write(path, b"\xfe\0\n#include <b.h>").unwrap();
    assert_eq!(program.found(), ["work/b.h"]);
}

#[test]
fn the_clock_bypasses_wherever_it_comes_from() {
    for (source, options) in [
        ("char *s = __DATE__;", ""),
        ("#define NOW __TI\\\nME__", ""),
        ("", "-DNOW=__TIMESTAMP__"),
        ("", "-DNOW=\"__DATE__\""),
        ("#define CAT(a, b) a ## b\nCAT(__DA, TE__)", ""),
        ("CAT(_, _TIME_, _)", "-DCAT(a,b,c)=a##b##c"),
    ] {
        assert_eq!(bypass(source, options), Some("time-macro"), "{source:?} {options}");
    }
    let program = Program::new("#include <a.h>", "", &[("work/a.h", "__TIME__")]);
    assert_eq!(program.bypass(), Some("time-macro"));
}

#[test]
fn a_mere_mention_of_the_clock_does_not_bypass() {
    for source in [
        "// __DATE__\n/* __TIME__ */ char *s = \"__DATE__\";",
        "int MY__DATE__, __DATE__2;",
        "#define SPACE(name) __ ## name\nSPACE(global) int DATES;",
    ] {
        assert_eq!(bypass(source, ""), None, "{source:?}");
    }
}
