//! Headers as recipes hold them.

use tempfile::TempDir;

use super::support::{Program, decode, encode};

fn program() -> Program {
    let files = [("i/a.h", "#include \"$ROOT/b.h\""), ("b.h", "contents"), ("work/a.h", "")];
    Program::new("#include <a.h>\n#include <absent.h>", "-I../i", &files)
}

#[test]
fn a_round_trip_keeps_the_fingerprint_and_the_names() {
    let headers = program().scan().unwrap();
    let decoded = decode(&encode(&headers)).unwrap();
    assert_eq!(decoded.fingerprint(), headers.fingerprint());
    assert_eq!(decoded.sought(), headers.sought());
}

#[test]
fn the_record_holds_no_inodes_or_times() {
    let program = program();
    let before = encode(&program.scan().unwrap());
    program.write("new.h", "contents");
    std::fs::rename(program.root.join("new.h"), program.root.join("b.h")).unwrap();
    assert_eq!(encode(&program.scan().unwrap()), before);
}

#[test]
fn altered_contents_alter_the_fingerprint() {
    let headers = program().scan().unwrap();
    let mut bytes = encode(&headers);
    let at = memchr::memmem::find(&bytes, b"contents").unwrap();
    bytes[at] ^= 1;
    assert_ne!(decode(&bytes).unwrap().fingerprint(), headers.fingerprint());
}

#[test]
fn a_damaged_record_neither_panics_nor_writes_outside_the_scratch_directory() {
    let program = program();
    let sound = encode(&program.scan().unwrap());
    program.delete();
    let outer = TempDir::new().unwrap();
    let scratch = outer.path().join("1/2/3/scratch");
    let climbing =
        memchr::memmem::find_iter(&sound, b"/tree/work").map(|at| (at, &b"/../../../"[..]));
    let single = (0..sound.len()).flat_map(|at| [(at, &[0][..]), (at, &[2][..])]);
    let mut decoded = 0;
    for (at, damage) in climbing.chain(single) {
        let mut bytes = sound.clone();
        bytes[at..][..damage.len()].copy_from_slice(damage);
        let Some(headers) = decode(&bytes) else { continue };
        decoded += 1;
        let _ = (headers.fingerprint(), headers.sought(), headers.changed());
        if let Ok(staged) = headers.stage(program.unit(), &scratch) {
            assert!(staged.directory.starts_with(&scratch));
        }
    }
    assert!(decoded > 100 && !program.root.exists());
    for parent in scratch.ancestors().skip(1).take(4) {
        assert_eq!(parent.read_dir().unwrap().count(), 1);
    }
}
