//! What release 40cf6c8 stored opens whole. `stored/README.md` says how it was made.

use std::fs;

use clstash::testing::object::entry::{Entry, State};
use clstash::testing::object::profile::Profile;
use clstash::testing::object::startup::Startup;
use clstash::testing::object::{Kind, ObjectId};
use clstash::testing::recipe::Recipe;
use clstash::testing::store::LocalStore;
use clstash::testing::store::bundle::BundleStore;
use clstash::{Config, Key};

use super::lay_cache;
use crate::common::{Run, Sandbox, assert_has, fixture};

const BUNDLE: &str = "stored/v1-40cf6c8/bundle.tar.zst";

/// The [`contents`] of the sled store, and of the bundle that was exported from it.
const EXPORTED: [&str; 10] = [
    r#"entry of edges.cl: ["sobel"], launches 1, log false"#,
    r#"entry of k = 1: ["k"], launches 1, log false"#,
    r#"entry of k = 2: ["k"], launches 0, log false"#,
    r#"entry of warns.cl: ["halve"], launches 0, log true"#,
    r#"profile of app: ["k = 1", "k = 2"]"#,
    "recipe of edges.cl: texts 2, launches 1",
    "recipe of k = 1: texts 1, launches 1",
    "recipe of k = 2: texts 1, launches 0",
    "recipe of warns.cl: texts 1, launches 0",
    r#"start-up files of Made-up GPU: ["a/7/0f3e: the code", "index: the index"]"#,
];

/// The [`contents`] of the cache whose job for `k = 3` is pending.
const WITH_JOBS: [&str; 4] = [
    r#"entry of k = 1: ["k"], launches 1, log false"#,
    r#"profile of app: ["k = 1", "k = 3"]"#,
    "recipe of k = 1: texts 1, launches 1",
    "recipe of k = 3: texts 1, launches 0",
];

/// A program that the stored application built.
fn source(value: u32) -> String {
    format!("kernel void k(global int *out) {{ *out = {value}; }}")
}

fn recipe(store: &dyn LocalStore, key: Key) -> Recipe {
    let bytes = store.get(ObjectId::recipe(key)).unwrap().unwrap();
    Recipe::open(key, &bytes).unwrap()
}

/// A program's name or, since the application's are all called `k`, its value.
fn name(recipe: &Recipe) -> String {
    let text = recipe.texts()[0].1;
    match (1..=3).find(|value| text == source(*value).as_bytes()) {
        Some(value) => format!("k = {value}"),
        None => recipe.name.clone(),
    }
}

fn describe(store: &dyn LocalStore, id: ObjectId) -> String {
    let bytes = store.get(id).unwrap().unwrap();
    match id.kind {
        Kind::Entry => {
            let entry = Entry::open(id.key, bytes).unwrap();
            assert_eq!(entry.meta().state, State::Finished);
            assert!(entry.binary().starts_with(b"poclbin"));
            let name = name(&recipe(store, entry.meta().description.recipe));
            let kernels = Vec::from_iter(entry.answers().unwrap().kernels.into_keys());
            let launches = entry.meta().launches.len();
            let has_log = !entry.log().is_empty();
            format!("entry of {name}: {kernels:?}, launches {launches}, log {has_log}")
        }
        Kind::Recipe => {
            let recipe = recipe(store, id.key);
            let texts = recipe.texts().len();
            let launches = recipe.launches.len();
            format!("recipe of {}: texts {texts}, launches {launches}", name(&recipe))
        }
        Kind::Profile => {
            let profile = Profile::open(id, &bytes).unwrap();
            let names = Vec::from_iter(profile.recipes().map(|key| name(&recipe(store, key))));
            format!("profile of {}: {names:?}", profile.app)
        }
        Kind::Startup => {
            let startup = Startup::open(id, &bytes).unwrap();
            let files = startup.files.iter();
            let files = files.map(|(path, text)| format!("{path}: {}", text.escape_ascii()));
            format!("start-up files of {}: {:?}", startup.identity.device(), Vec::from_iter(files))
        }
    }
}

/// Reads every object back, and describes each in a line.
fn contents(store: &dyn LocalStore) -> Vec<String> {
    let objects = store.list_all().unwrap();
    let mut lines = Vec::from_iter(objects.iter().map(|object| describe(store, object.id)));
    lines.sort();
    lines
}

/// Checks that the sandbox's cache lists, verifies and reads back as `expected`.
#[track_caller]
fn assert_holds(sandbox: &Sandbox, expected: &[&str]) {
    let entries = expected.iter().filter(|line| line.starts_with("entry")).count();
    let listed = sandbox.clstash(["cache", "list", "--json"]).ok().json();
    assert_eq!(listed["entries"].as_array().unwrap().len(), entries, "{listed}");
    let apps = sandbox.clstash(["cache", "list", "--apps", "--json"]).ok().json();
    assert_eq!(apps["apps"][0]["name"], "app", "{apps}");
    let verified = sandbox.clstash(["cache", "verify", "--json"]).ok().json();
    assert_eq!(verified["sound"], expected.len(), "{verified}");
    assert_eq!(contents(sandbox.cache().tiers().local().unwrap()), expected);
}

/// Checks that an export of the sandbox's cache brings `expected` to another.
#[track_caller]
fn assert_exports(sandbox: &Sandbox, expected: &[&str]) {
    let bundle = sandbox.path("exported.tar.zst");
    // Nothing is to be made for this machine's device first.
    sandbox.clstash(["cache", "export"]).arg(&bundle).env("CLSTASH_FINISH", "off").ok();
    let other = Sandbox::new();
    other.clstash(["cache", "import"]).arg(&bundle).ok();
    assert_holds(&other, expected);
}

#[test]
fn a_sled_store_of_several_generations_opens_whole() {
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    lay_cache(&sandbox, "stored/v1-40cf6c8/sled");
    assert_eq!(fs::read_dir(sandbox.path("cache/v1/sled.data")).unwrap().count(), 4);

    let stats = sandbox.clstash(["cache", "stats", "--json"]).ok().json();
    assert_eq!(stats["misses"], 4, "{stats}");
    assert_holds(&sandbox, &EXPORTED);
    assert_exports(&sandbox, &EXPORTED);
}

#[test]
fn an_indexed_bundle_imports_whole_and_its_signatures_hold() {
    for sandbox in Sandbox::each_store() {
        let mut import = sandbox.clstash(["cache", "import"]);
        import.env("CLSTASH_TRUSTED_KEYS", fixture("stored/v1-40cf6c8/signer.pub"));
        assert_has(&import.arg(fixture(BUNDLE)).ok().stdout, "4 entries");
        assert_holds(&sandbox, &EXPORTED);
    }
}

#[test]
fn an_indexed_bundle_reads_whole_in_place() {
    let bundle = BundleStore::file(&fixture(BUNDLE), &Config::default()).unwrap();
    bundle.verify().unwrap();
    assert_eq!(contents(&bundle), EXPORTED);
}

#[test]
fn a_cache_with_a_pending_job_opens_whole_and_warming_makes_its_entry() {
    let sandbox = Sandbox::new();
    lay_cache(&sandbox, "stored/v1-40cf6c8/jobs");
    assert_eq!(fs::read_dir(sandbox.path("cache/v1/jobs")).unwrap().count(), 1);

    let stats = sandbox.clstash(["cache", "stats", "--json"]).ok().json();
    assert_eq!(stats["misses"], 2, "{stats}");
    // One recipe has no entry.
    assert_eq!(stats["jobs"]["pending"], 1, "{stats}");
    assert_holds(&sandbox, &WITH_JOBS);
    assert_exports(&sandbox, &WITH_JOBS);

    sandbox.clstash(["cache", "warm", "--recorded"]).ok();
    let pending = sandbox.program("app", &["source", &source(3), "build", "", "launch", "4"]);
    let run = sandbox.cached(&pending);
    assert_eq!((run.counts(), &*run.ran.stdout), ([1, 0, 0, 0], "value 3\n"), "{run:#?}");
}
