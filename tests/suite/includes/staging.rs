//! Building from recorded headers.

use clstash::testing::recipe::Options;
use clstash::testing::recipe::includes::Staged;
use tempfile::TempDir;

use super::support::{Order, Program, decode, encode, preprocess_staged};

/// Stages `program` after `change`, and checks that it preprocesses as it did before.
#[track_caller]
fn assert_replays(program: &Program, change: impl FnOnce(&Program)) {
    let expected = program.preprocess(Order::First).unwrap().text;
    let headers = decode(&encode(&program.scan().unwrap().for_record(program.unit()))).unwrap();
    change(program);
    let scratch = TempDir::new().unwrap();
    let staged = headers.stage(program.unit(), scratch.path()).unwrap();
    assert_eq!(preprocess_staged(&staged, Order::First), Some(expected));
}

fn refusal(program: &mut Program, change: impl FnOnce(&mut Program)) -> String {
    let headers = program.scan().unwrap();
    change(program);
    headers.stage(program.unit(), TempDir::new().unwrap().path()).unwrap_err().to_string()
}

#[test]
fn an_intact_tree_is_built_in_place() {
    let program = Program::new("#include <a.h>", "-I../i -g", &[("i/a.h", "a")]);
    let scratch = TempDir::new().unwrap();
    let staged = program.scan().unwrap().stage(program.unit(), scratch.path()).unwrap();
    assert_eq!((&staged.source, &staged.options), (&program.source, &program.options));
    assert_eq!(staged.directory, program.working);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_edited_or_deleted_tree_replays() {
    let files =
        [("i/a.h", "a\n#include \"x/../../b.h\""), ("i/x/y", ""), ("b.h", "b"), ("f.h", "f")];
    let program = || Program::new("#include <a.h>", "-I $ROOT/i -include $ROOT/f.h", &files);
    assert_replays(&program(), |program| program.write("b.h", "edited"));
    assert_replays(&program(), |program| program.write("work/a.h", "shadow"));
    assert_replays(&program(), Program::delete);
}

#[test]
fn absolute_includes_replay_on_the_same_lines() {
    let source =
        "#define A STR(DIR/a.h)\n#include \\\n A\n#include STR(/*\r\n*/DIR/\\\nb.h)\n__LINE__";
    let files = [("i/a.h", "#include <$ROOT/i/b.h>\n__LINE__"), ("i/b.h", "b")];
    let options = "-DDIR=$ROOT/i -DQUOTE(x)=#x -DSTR(x)=QUOTE(x)";
    assert_replays(&Program::new(source, options, &files), Program::delete);
}

#[test]
fn a_test_for_an_absolute_header_keeps_its_answer() {
    let source = "#if __has_include(\"$ROOT/a.h\") && !__has_include(<$ROOT/b.h>)\nyes\n#endif";
    assert_replays(&Program::new(source, "", &[("a.h", "")]), |program| {
        program.delete();
        program.write("b.h", "");
    });
}

#[test]
fn one_header_under_two_names_stays_one() {
    let source = "#include <a.h>\n#include <b.h>";
    let program = Program::new(source, "-I../i -I../j", &[("i/a.h", "#pragma once\na")]);
    program.link("i/b.h", "i/a.h");
    program.link("j", "i");
    assert_replays(&program, Program::delete);
}

#[test]
fn a_scratch_directory_with_a_space_needs_no_quotes() {
    let program = Program::new("#include <a.h>", "-I $ROOT/i", &[("i/a.h", "a")]);
    let (headers, scratch) = (program.scan().unwrap(), TempDir::new().unwrap());
    program.delete();
    let staged = headers.stage(program.unit(), &scratch.path().join("a b")).unwrap();
    assert_eq!(preprocess_staged(&staged, Order::Never).unwrap(), "a");
}

#[test]
fn embedded_headers_are_pointed_at_the_recorded_files() {
    let mut program = Program::new("#include \"e.h\"", "", &[("a.h", "a")]);
    program.embed("e.h", "#include \"$ROOT/a.h\"");
    let (headers, scratch) = (program.scan().unwrap(), TempDir::new().unwrap());
    program.delete();
    let mut staged = headers.stage(program.unit(), scratch.path()).unwrap();
    staged.source = staged.embedded.remove(0).text;
    assert_eq!(preprocess_staged(&staged, Order::Never).unwrap(), "a");
}

#[test]
fn a_program_with_branches_ruled_out_replays() {
    let source = "#ifdef HOST\n#include <host.h>\n#endif\n#include \"$ROOT/i/a.h\"";
    let files = [("i/a.h", "a"), ("i/host.h", "__DATE__")];
    assert_replays(&Program::new(source, "-I../i", &files), Program::delete);
}

#[test]
fn a_record_has_only_the_digest_of_a_header_for_the_host_and_still_replays() {
    let source = "#ifndef __OPENCL_VERSION__\n#include <host.h>\n#endif\n#include <a.h>";
    let host = "#pragma once\n#include \"$ROOT/i/deep.h\"\n#include <a.h>\nsecret";
    let files = [("i/a.h", "a"), ("i/host.h", host), ("i/deep.h", "secret")];
    let mut program = Program::new(source, "-I../i", &files);
    let scanned = program.scan().unwrap();
    // The record is made from the files as they were scanned.
    program.delete();
    let record = encode(&scanned.for_record(program.unit()));
    assert!(memchr::memmem::find(&record, b"secret").is_none());
    let headers = decode(&record).unwrap();
    assert_eq!(headers.fingerprint(), scanned.fingerprint());

    let scratch = TempDir::new().unwrap();
    let staged = headers.stage(program.unit(), scratch.path()).unwrap();
    assert_eq!(preprocess_staged_as_opencl(&staged), "a");
    program.compiler.options = Options::new("-U__OPENCL_VERSION__");
    assert!(headers.stage(program.unit(), scratch.path()).is_err());
}

fn preprocess_staged_as_opencl(staged: &Staged) -> String {
    let options = Options::new([b"-D__OPENCL_VERSION__=120 ", staged.options.as_bytes()].concat());
    preprocess_staged(&Staged { options, ..staged.clone() }, Order::First).unwrap()
}

#[test]
fn a_program_that_holds_its_paths_is_built_in_place_under_either_key() {
    let program = Program::new("#include <a.h>", "-I $ROOT/i", &[("i/a.h", "__FILE__")]);
    let headers = program.scan().unwrap();
    // Release 0.1.0 recorded the same, but with no first path to free it of the working directory.
    let (bytes, freed) = (encode(&headers), b"\x02\x15any working directory");
    let at = memchr::memmem::find(&bytes, freed).unwrap();
    let tied = decode(&[&bytes[..at], &[1], &bytes[at + freed.len()..]].concat()).unwrap();
    assert_ne!(tied.fingerprint(), headers.fingerprint());
    for recorded in [tied, headers] {
        let staged = recorded.stage(program.unit(), TempDir::new().unwrap().path()).unwrap();
        assert_eq!(staged.options, program.options);
    }
}

#[test]
fn a_program_that_holds_its_paths_is_refused_elsewhere() {
    let mut program = Program::new("#include <a.h>", "-I../i", &[("i/a.h", "__FILE__")]);
    assert!(refusal(&mut program, |program| program.delete()).contains("paths reach the binary"));
}

#[test]
fn an_include_with_two_absolute_meanings_is_refused() {
    let source =
        "#if X\n#define H \"$ROOT/a.h\"\n#else\n#define H \"$ROOT/b.h\"\n#endif\n#include H";
    let mut program = Program::new(source, "", &[("a.h", "a"), ("b.h", "b")]);
    assert!(refusal(&mut program, |program| program.delete()).contains("other files"));
}

#[test]
fn driver_options_that_lead_to_other_headers_are_refused() {
    let files = [("i/a.h", "a"), ("j/a.h", "other")];
    let set = |text| move |p: &mut Program| p.compiler.options = Options::new(p.rooted(text));
    let mut program = Program::new("#include <a.h>", "-I../i", &files);
    assert!(refusal(&mut program, set("-I $ROOT/j")).contains("driver's options"));
    let mut program = Program::new("#include H", "-DH=<$ROOT/i/a.h>", &files);
    assert!(refusal(&mut program, set("-DH=<$ROOT/j/a.h>")).contains("driver's options"));
}
