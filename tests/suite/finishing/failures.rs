//! Programs whose binary PoCL can't give as it is asked, and entries that lack a part of theirs.

use std::fs;

use clstash::testing::object::entry::{Artifact, Entry};
use clstash::testing::object::{ObjectId, envelope};

use super::{HIT, MISS};
use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has};

/// PoCL 3.1 crashes when it generates code for the kernel `never`.
const RECURSIVE: &str = "int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }
    kernel void never(global int *x) { x[0] = f(x[1]); }";

#[test]
fn an_unlaunched_kernel_that_would_crash_pocl_is_cached_all_the_same() {
    let sandbox = Sandbox::new();
    let line = sandbox.program("server", &["k", "1", &source(RECURSIVE, "7")]);
    assert_has(&sandbox.layered(&line).ok().stdout, "value 7");
    sandbox.assert_compiles_nothing(&line, 7);
}

#[test]
fn an_unlaunched_kernel_with_a_name_too_long_for_a_file_is_a_bypass() {
    let sandbox = Sandbox::new().with_one_driver_cache();
    let long = format!("kernel void {}(global int *x) {{ x[0] = 0; }}", "n".repeat(260));
    let line = sandbox.program("server", &["k", "1", &source(&long, "7")]);
    for setting in [("CLSTASH_RECORD", "on"), ("CLSTASH_RECORD", "off"), ("CLSTASH_FINISH", "off")]
    {
        let ran = sandbox.layered(&line).envs([setting]).ok();
        assert_has(&ran.stdout, "value 7");
        assert_has(&ran.stderr, "too long for PoCL's files");
    }
    assert_eq!(sandbox.stats()["bypassed"], 3);
}

#[test]
fn a_launch_that_aborts_its_worker_stays_pending_and_the_entry_still_hits() {
    let sandbox = Sandbox::new();
    let line = sandbox.program("server", &["k", "1", &source(RECURSIVE, "7")]);
    sandbox.layered(&line).ok();
    sandbox.record_launch(clstash::Launch::new("never", &[1], Some(&[1])));

    let export = sandbox.clstash(["cache", "export", "b.tar"]).ok();
    assert_has(&export.stderr, "was not finished: the compiler crashed");
    // PoCL also aborts when it can't start its linker, which may pass.
    assert_eq!(sandbox.stats()["jobs"]["pending"], 1);
    sandbox.assert_compiles_nothing(&line, 7);
}

/// PoCL packs a binary without a word when its directory has gone, and aborts when it loads that.
#[test]
fn an_entry_with_no_bitcode_is_never_made_and_one_that_is_there_is_damaged() {
    let sandbox = Sandbox::new();
    let line = sandbox.server(3, 1);
    sandbox.layered(&line).ok();
    let entry = sandbox.entry();
    let whole = entry.artifact().unwrap();
    const ROOT_AT: usize = 77;
    let size = u64::from_le_bytes(*whole.binary[ROOT_AT..].first_chunk().unwrap()) as usize;
    let binary = [&whole.binary[..ROOT_AT], &[0; 8], &whole.binary[ROOT_AT + 8 + size..]].concat();
    let refused = Entry::new(entry.meta(), &Artifact { binary: binary.clone(), ..whole.clone() });
    assert_has(&refused.err().unwrap().to_string(), "no program.bc");

    let (meta, answers) = (envelope::encode(entry.meta()), envelope::encode(&whole.answers));
    let sections: [&[u8]; 5] = [&meta, &answers, b"", &binary, b""];
    fs::write(sandbox.entry_file(), envelope::seal(ObjectId::entry(entry.key()), &sections))
        .unwrap();
    assert_has(&sandbox.clstash(["cache", "verify"]).exits(1).stdout, "no program.bc");
    let mut export = sandbox.clstash(["cache", "export", "b.tar", "--json"]);
    assert_eq!(export.env("CLSTASH_FINISH", "off").exits(1).json()["entries"], 0);

    let run = sandbox.cached(&line);
    assert_eq!(run.counts(), MISS);
    assert_has(&run.reasons(), "no program.bc");
    assert_eq!(sandbox.cached(&line).counts(), HIT);
}
