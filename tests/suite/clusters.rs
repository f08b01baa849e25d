//! Variables that differ from pod to pod, colleagues' caches, and programs with variants.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::common::app::source;
use crate::common::fake::is_root;
use crate::common::{Driver, Run, Sandbox, assert_has};

#[test]
fn explain_offers_to_ignore_a_variable_that_differs_on_every_run_and_that_ends_the_misses() {
    let sandbox = Sandbox::new().env("POCL_CACHE_DIR", "driver");
    let line = sandbox.program("app", &["source", &source("", "1"), "build", ""]);
    let in_pod = |pod: &str, ignored: &str| {
        let mut command = sandbox.layered(&line);
        command.env("POCL_POD", pod).env("CLSTASH_IGNORE_VARIABLES", ignored);
        command
    };
    for pod in ["a", "b", "c"] {
        assert_has(&in_pod(pod, "").ok().stderr, "k: miss");
    }
    assert_has(&sandbox.clstash(["explain"]).ok().stdout, "set CLSTASH_IGNORE_VARIABLES=POCL_POD");

    assert_has(&in_pod("d", "POCL_POD").ok().stderr, "k: miss");
    assert_has(&in_pod("e", "OTHER,POCL_*").ok().stderr, "k: hit");
    // No pattern hides a variable that gives the compiler options.
    assert_has(&in_pod("f", "POCL_*").env("POCL_EXTRA_BUILD_FLAGS", "-DN").ok().stderr, "k: miss");
}

#[test]
fn one_owner_can_be_trusted_unless_others_can_write_there_too() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let (program, theirs) = (source("", "2"), sandbox.path("theirs"));
    sandbox.app(&program, "").env("CLSTASH_DIR", &theirs).ok();
    let reader = |owners: &str| {
        let mut app = sandbox.app(&program, "");
        app.env("CLSTASH_READ_DIRS", &theirs).env("CLSTASH_MODE", "read-only");
        app.env("CLSTASH_TRUSTED_OWNERS", owners);
        app
    };
    let hits = |owners| reader(owners).ok().reply().outcome.is_hit();
    assert_has(&reader("nobody-at-all").exits(1).stderr, "no such user");

    // Without privilege, no file can be given to another user.
    if is_root() {
        let nobody = 65534;
        for file in walkdir::WalkDir::new(&theirs) {
            chown(file.unwrap().path(), Some(nobody), None).unwrap();
        }
        assert_eq!(["", "4321", "4321 65534", "nobody"].map(hits), [false, false, true, true]);

        // fakeroot shows every file as root's, though only to a user who is not root.
        sandbox.command("chmod").args(["-R", "a+rX", "theirs"]).ok();
        let faked = ["unshare", "--map-user=1", "--map-group=1", "fakeroot"];
        let hits = |owners| sandbox.through(&faked, &reader(owners)).ok().reply().outcome.is_hit();
        assert_eq!(["", "65534"].map(hits), [false, true]);
    }
    let owner = theirs.metadata().unwrap().uid().to_string();
    std::fs::set_permissions(&theirs, std::fs::Permissions::from_mode(0o777)).unwrap();
    assert!(!hits(&owner));
}

#[test]
fn an_edit_to_a_program_with_variants_is_the_reason_for_each_of_their_misses() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let run = |expression| {
        let text = source("", expression);
        let builds = ["-DV=1", "-DV=2", "-DV=3"].map(|options| ["source", &text, "build", options]);
        sandbox.cached(&sandbox.program("app", &builds.concat()))
    };
    run("V");
    assert_eq!(run("V + 1").reasons(), "the source changed\n".repeat(3));

    let explained = sandbox.clstash(["explain", "--json"]).ok().json();
    let rows = explained["programs"].as_array().unwrap();
    assert!(rows[..3].iter().all(|row| row["reasons"][0] == "the source changed"), "{rows:?}");
    assert!(rows.iter().all(|row| row["varies"].is_null()), "{rows:?}");
}
