//! What must, and must not, change the fingerprint.

use clstash::testing::base::key::Digest;
use clstash::testing::recipe::includes::Headers;

use super::support::Program;

const SOURCE: &str = "#include \"a.h\"";
const TREE: &[(&str, &str)] = &[("i/a.h", "#pragma once\n#include \"b.h\""), ("i/b.h", "b")];

fn of(options: &str, files: &[(&str, &str)]) -> Digest {
    Program::new(SOURCE, options, files).fingerprint()
}

#[test]
fn the_format_is_frozen() {
    let empty = "321d780ff11cb15a3f2fe74a073a715c4867fa7d89aa75b953873df54152d614";
    assert_eq!(Headers::default().fingerprint().to_string(), empty);
    assert_eq!(Program::new("int x;", "-I a", &[]).fingerprint().to_string(), empty);
    assert_eq!(
        of("-I../i", &[TREE, &[("work/b.h", "w")]].concat()).to_string(),
        "6a190746242183991425b8c4d730e56d6255c3629bbaf1faf8d3ede7db85e757"
    );
    assert_eq!(
        of("-I../i -I../j", &[("i/a.h", "#include_next <a.h>"), ("j/a.h", "j")]).to_string(),
        "f7f2463a496d6a89f0a71ea9a66cc35155637e7738792cdc65214245d014877a"
    );
}

#[test]
fn locations_do_not_count() {
    let expected = of("-I $ROOT/i", TREE);
    for options in ["-I $ROOT/i", "-I../i", "-I../i -I $ROOT/i/. -I../i", "-I../none -I../i"] {
        assert_eq!(of(options, TREE), expected, "{options}");
    }
    let mut program = Program::new(SOURCE, "-I $ROOT/i", TREE);
    program.working = program.root.join("i");
    assert_eq!(program.fingerprint(), expected);
}

#[test]
fn the_location_of_a_forced_or_absolute_header_does_not_count() {
    let forced = |options| Program::new("", options, TREE).fingerprint();
    assert_eq!(forced("-include $ROOT/i/a.h"), forced("-include ../i/a.h"));
    let absolute = || Program::new("#include \"$ROOT/i/a.h\"", "", TREE).fingerprint();
    assert_eq!(absolute(), absolute());
}

#[test]
fn a_spare_copy_of_the_tree_does_not_count() {
    let tree = [("i/a.h", "#include \"b.h\""), ("i/b.h", "b")];
    let copy = [("work/a.h", "#include \"b.h\""), ("work/b.h", "b")];
    assert_eq!(of("-I../i", &[tree, copy].concat()), of("-I../i", &tree));
}

#[test]
fn a_header_that_appears_counts() {
    let program = Program::new("#if __has_include(<a.h>)\n#endif", "-I../i", &[]);
    let before = program.fingerprint();
    program.write("i/a.h", "");
    assert_ne!(program.fingerprint(), before);
}

#[test]
fn the_order_of_differing_candidates_counts() {
    let files = [("i/a.h", "1"), ("j/a.h", "2")];
    let all = [
        of("-I../i", &files),
        of("-I../i -I../j", &files),
        of("-I../j -I../i", &files),
        of("-I../j", &[("work/a.h", "1"), ("j/a.h", "2")]),
        of("-I../j", &[("work/a.h", "2"), ("j/a.h", "1")]),
        of("", &[("work/a.h", "1")]),
        of("-I\"../i\"", &files),
    ];
    assert_eq!(std::collections::BTreeSet::from(all).len(), all.len());
}

#[test]
fn the_neighbours_of_identical_headers_count() {
    let with = |first, second| {
        let same = "#include \"n.h\"";
        let files = [("i/a.h", same), ("i/n.h", first), ("j/a.h", same), ("j/n.h", second)];
        Program::new("#include <i/a.h>\n#include <j/a.h>", "-I..", &files).fingerprint()
    };
    assert_ne!(with("1", "2"), with("2", "1"));
    assert_ne!(with("1", "2"), with("1", "1"));
}

#[test]
fn under_pragma_once_a_link_differs_from_a_copy() {
    for text in ["#pragma once\nx", "_Pragma(\"once\") x"] {
        let source = "#include <a.h>\n#include <b.h>";
        let copied = Program::new(source, "-I../i", &[("i/a.h", text), ("i/b.h", text)]);
        let linked = Program::new(source, "-I../i", &[("i/a.h", text)]);
        linked.link("i/b.h", "i/a.h");
        assert_ne!(copied.fingerprint(), linked.fingerprint());
    }
}

#[test]
fn with_include_next_the_exact_directory_counts() {
    let with = |name| {
        let files = [("j/a.h", "#include_next <b.h>"), (name, "b")];
        of("-I../i -I../j -I../k", &files)
    };
    assert_ne!(with("i/b.h"), with("k/b.h"));
    assert_eq!(with("k/b.h"), with("k/b.h"));
}

#[test]
fn the_working_directory_counts_where_it_could_shadow_an_embedded_header() {
    let mut program = Program::new(SOURCE, "-I $ROOT/i", &[("i/a.h", "disk")]);
    program.embed("a.h", "embedded");
    let elsewhere = program.fingerprint();
    program.working = program.root.join("i");
    assert_ne!(program.fingerprint(), elsewhere);
}

#[test]
fn paths_count_when_they_can_reach_the_binary() {
    let pasted = "#define CAT(a, b) a##b\nCAT(__FI, LE__)";
    let words = ["__FILE__", "__BASE_FILE__", "__builtin_FILE()", pasted].map(|text| (text, ""));
    let options = ["-g", "-gline-tables-only", "-nv-line-info", "-DF=__FILE__"].map(|o| ("", o));
    for (text, option) in words.into_iter().chain(options) {
        let mut program = Program::new(SOURCE, &format!("-I../i {option}"), &[("i/a.h", text)]);
        let first = program.fingerprint();
        assert_eq!(program.fingerprint(), first);
        program.options = program.options.relative_to(&program.working);
        let second = program.fingerprint();
        assert_ne!(first, second, "{text} {option}");
    }
    let unaffected = || of("-I $ROOT/i -g0", &[("i/a.h", "// __FILE__")]);
    assert_eq!(unaffected(), unaffected());
}

#[test]
fn the_working_directory_counts_only_where_a_path_leads_through_it() {
    let counts = |options: &str, second: &str| {
        let files = [("i/a.h", "#define CHECK() __FILE__"), ("other/keep", "")];
        let mut program = Program::new(SOURCE, options, &files);
        let first = program.fingerprint();
        program.working = program.root.join(second);
        first != program.fingerprint()
    };
    assert!(!counts("-I $ROOT/i", "other"));
    assert!(counts("-I $ROOT/i", "i"));
    assert!(counts("-I ../i", "other"));
    assert!(counts("-I $ROOT/i -g", "other"));
}

#[test]
fn a_path_that_some_driver_would_read_as_options_counts() {
    let plain = Program::new("", "-I a -DN=1", &[]);
    for options in ["-I \"a -DM=2\" -DN=1", "-I a'b -DN=1"] {
        let spilling = Program::new("", options, &[]);
        assert_eq!(spilling.options.keyed(), plain.options.keyed());
        assert_ne!(spilling.fingerprint(), plain.fingerprint(), "{options}");
    }
}
