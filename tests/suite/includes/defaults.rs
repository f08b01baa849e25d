//! The directories that a compiler searches unasked.

use clstash::testing::recipe::includes::Search;
use tempfile::TempDir;

use super::support::{Program, decode, encode};

const SEARCH: Search = Search { directories: &["site"], ..Search::CLANG };

fn program(source: &str, options: &str, files: &[(&str, &str)]) -> Program {
    let mut program = Program::new(source, options, files);
    program.compiler.search = SEARCH;
    program
}

#[test]
fn a_header_there_is_followed_if_the_search_may_come_to_it() {
    let files = [("work/site/a.h", "#include \"b.h\""), ("work/site/b.h", "")];
    for source in ["#include <a.h>", "#ifdef cl_khr_fp64\n#include \"a.h\"\n#endif"] {
        assert_eq!(program(source, "", &files).found(), ["work/site/a.h", "work/site/b.h"]);
    }
    let resuming = [("i/a.h", "#include_next <a.h>"), ("work/site/a.h", "")];
    assert_eq!(program("#include <a.h>", "-I../i", &resuming).found(), ["i/a.h", "work/site/a.h"]);
}

#[test]
fn a_header_there_that_is_shadowed_or_only_for_the_host_leaves_the_key_as_it_is() {
    for (opening, options) in [
        ("#if 1", "-I../i"),
        ("#ifndef __OPENCL_VERSION__", ""),
        ("#ifndef __OPENCL_C_VERSION__", ""),
        ("#ifdef __cplusplus", ""),
        ("#if defined(__CUDACC__) || defined(__HIPCC__)", ""),
        ("#ifndef _OPENCL_COMPILER", "-D_OPENCL_COMPILER"),
    ] {
        let source = format!("{opening}\n#include <a.h>\n#endif");
        let files = [("i/a.h", "own"), ("work/site/a.h", "the system's")];
        let expected = Program::new(&source, options, &files).fingerprint();
        assert_eq!(program(&source, options, &files).fingerprint(), expected, "{opening}");
    }
}

#[test]
fn a_branch_for_cpp_counts_where_an_option_asks_for_that() {
    let source = "#ifdef __cplusplus\n#include <a.h>\n#endif";
    assert_eq!(
        program(source, "-cl-std=CLC++", &[("work/site/a.h", "")]).found(),
        ["work/site/a.h"]
    );
}

#[test]
fn a_header_that_appears_there_during_the_compile_is_noticed() {
    let program = program("#if __has_include(<a.h>)\n#endif", "", &[]);
    let headers = program.scan().unwrap();
    program.write("work/site/a.h", "");
    assert!(headers.changed().unwrap().ends_with("site/a.h"));
}

#[test]
fn a_record_is_rebuilt_only_for_a_compiler_that_finds_the_same_there() {
    let mut program = program("#if __has_include(<a.h>)\n#endif", "", &[("work/site/a.h", "")]);
    let headers = decode(&encode(&program.scan().unwrap())).unwrap();
    program.delete();
    let stages =
        |program: &Program| headers.stage(program.unit(), TempDir::new().unwrap().path()).is_ok();
    assert!(stages(&program));
    program.compiler.search = Search::default();
    assert!(!stages(&program));
}

#[test]
fn a_file_that_would_replace_one_of_the_drivers_own_bypasses() {
    for file in ["work/base.h", "i/base.h"] {
        let mut program = Program::new("", "-I../i", &[(file, "")]);
        assert_eq!(program.bypass(), None);
        program.compiler.search.preincluded = &["base.h"];
        assert_eq!(program.bypass(), Some("uncertain-include"));
    }
}
