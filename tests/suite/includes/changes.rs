//! Noticing what happens to headers while the compiler runs.

use std::fs;
use std::time::Duration;

use super::support::{Program, decode, encode};

fn program() -> Program {
    let files = [("i/a.h", "#include \"b.h\""), ("i/b.h", "1")];
    Program::new("#include <a.h>", "-I $ROOT/i", &files)
}

fn changed_by(change: impl FnOnce(&Program)) -> Option<String> {
    let program = program();
    let headers = program.scan().unwrap();
    change(&program);
    headers.changed().map(|path| path.replace(&program.rooted("$ROOT/"), ""))
}

#[test]
fn other_files_may_come_and_go() {
    assert_eq!(changed_by(|program| program.write("i/other.h", "")), None);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_noticed() {
    let changed = changed_by(|program| {
        let path = program.root.join("i/b.h");
        let time = path.metadata().unwrap().modified().unwrap();
        program.write("i/b.h", "2");
        fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    });
    assert_eq!(changed.unwrap(), "i/b.h");
}

#[test]
fn an_edit_that_was_undone_is_noticed() {
    let changed = changed_by(|program| {
        program.write("i/b.h", "2");
        // The kernel stamps files from a clock that ticks as slowly as 100 Hz.
        std::thread::sleep(Duration::from_millis(25));
        program.write("i/b.h", "1");
    });
    assert_eq!(changed.unwrap(), "i/b.h");
}

#[test]
fn a_header_that_comes_or_goes_is_noticed() {
    assert_eq!(changed_by(|program| program.write("work/a.h", "")).unwrap(), "work/a.h");
    assert_eq!(changed_by(Program::delete).unwrap(), "i/a.h");
}

#[test]
fn a_link_that_turns_to_another_directory_is_noticed() {
    let program = Program::new("#include <a.h>", "-I../link", &[("work/a.h", ""), ("j/a.h", "j")]);
    program.link("link", "work");
    let headers = program.scan().unwrap();
    fs::remove_file(program.root.join("link")).unwrap();
    program.link("link", "j");
    assert!(headers.changed().unwrap().ends_with("link"));
}

#[test]
fn decoded_headers_are_judged_by_their_contents() {
    let program = program();
    let headers = decode(&encode(&program.scan().unwrap())).unwrap();
    assert_eq!(headers.changed(), None);
    program.write("i/b.h", "2");
    assert!(headers.changed().unwrap().ends_with("b.h"));
}
