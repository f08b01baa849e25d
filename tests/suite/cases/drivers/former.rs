//! What release 0.1.0 stored for PoCL and NVIDIA still hits, though their identities have changed.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use clstash::testing::drivers::identify;
use clstash::testing::object::entry::Entry;
use clstash::{Cache, Outcome, Tier};

use crate::common::app::{context, source};
use crate::common::{Driver, Run, Sandbox, repository};

/// Every fact that the release had for a driver with no variables set.
const FORMER_FACTS: &str = "device, device address width, device profile, device vendor, \
    device version, driver, driver build, image support, little-endian, platform, \
    platform version, pointer width, the list of extensions";

#[test]
fn an_entry_under_the_former_identity_hits_and_is_finished_until_a_new_variable_is_set() {
    let sandbox = Sandbox::new();
    let program = source("", "3");
    sandbox.process(|| {
        let (cache, context) = (Cache::from_env().unwrap(), context());
        cache.program(&context).source(&program).build().unwrap();
        cache.wait();
        let device = clstash::devices().unwrap().remove(0);
        let former = *identify(&device).unwrap().former.unwrap();
        assert_eq!(Vec::from_iter(former.facts.keys().cloned()).join(", "), FORMER_FACTS);
        assert_eq!(former.facts["device"], device.name);

        let id = sandbox.entries()[0];
        let entry = Entry::open(id.key, sandbox.get(id).unwrap()).unwrap();
        let mut meta = entry.meta().clone();
        meta.description.identity = former;
        cache.store(&Arc::new(Entry::new(&meta, &entry.artifact().unwrap()).unwrap())).unwrap();
        cache.local().unwrap().remove(&[id]).unwrap();
    });
    let [id] = sandbox.entries()[..] else { panic!("expected one entry") };
    assert_eq!(sandbox.build(&program, "").hit(3).key, Some(id.key.to_string()));
    assert_eq!(sandbox.json("cache prune --absent-devices")["entries"], 0);

    let app = sandbox.program("app", &["source", &program, "build", "", "launch", "2"]);
    assert_eq!(sandbox.cached(&app).counts(), [1, 0, 0, 0]);
    assert_eq!(sandbox.entries(), [id]);
    assert_eq!(Entry::open(id.key, sandbox.get(id).unwrap()).unwrap().meta().launches.len(), 1);

    let mut app = sandbox.app(&program, "");
    let missed = app.env("POCL_MAX_WORK_GROUP_SIZE", "64").ok().reply().missed(3, "POCL_MAX");
    assert_eq!(missed.explanation, "POCL_MAX_WORK_GROUP_SIZE is now set to 64");
}

/// The release's own executable, which is built from the history unless a variable names it.
fn former_release() -> PathBuf {
    std::env::var_os("CLSTASH_TEST_FORMER").map(PathBuf::from).unwrap_or_else(|| {
        Command::new(repository().join("scripts/former-release")).ok().stdout.trim().into()
    })
}

fn what_the_release_stored_hits(driver: Driver, device: &str) {
    let sandbox = Sandbox::new().driver(driver);
    let executable = former_release();
    let former = |words: &str| sandbox.command(&executable).args(words.split(' ')).ok();
    let program = source("#include <v.h>", "V + N");
    sandbox.write("k.cl", &program);
    sandbox.write("inc/v.h", "#define V 10\n");
    let warm = |options| ["cache", "warm", "k.cl", "--device", device, "--options", options];
    sandbox.command(&executable).args(warm("-Iinc -DN=1")).ok();
    former("cache export old.tar.zst");

    let tier = |name: &str, value: &str| {
        let mut app = sandbox.app(&program, "-Iinc -DN=1");
        app.env("CLSTASH_DIR", sandbox.path("empty")).env(name, sandbox.path(value));
        app.ok().reply().hit(11).outcome
    };
    assert_eq!(tier("CLSTASH_DIR", "cache"), Outcome::Hit(Tier::Local));
    assert_eq!(tier("CLSTASH_READ_DIRS", "cache"), Outcome::Hit(Tier::ReadOnly));
    let mut import = sandbox.clstash(["cache", "import", "old.tar.zst", "--json"]);
    assert_eq!(import.env("CLSTASH_DIR", sandbox.path("imported")).ok().json()["fit"], 1);
    assert_eq!(tier("CLSTASH_DIR", "imported"), Outcome::Hit(Tier::Local));

    // And the release finds nothing wrong with what is stored today.
    sandbox.clstash(warm("-Iinc -DN=2")).ok();
    sandbox.clstash(["cache", "export", "new.tar.zst"]).ok();
    former("cache verify");
    former("cache import new.tar.zst");
}

#[test]
#[ignore = "builds release 0.1.0 from the history"]
fn what_the_first_release_stored_for_pocl_hits() {
    what_the_release_stored_hits(Driver::Pocl, "cpu");
}

#[test]
#[ignore = "needs an NVIDIA GPU, and builds release 0.1.0 from the history"]
fn what_the_first_release_stored_for_nvidia_hits() {
    what_the_release_stored_hits(Driver::Nvidia, "gpu");
}
