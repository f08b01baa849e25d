//! Bundles that serve hits where they lie: in `CLSTASH_READ_DIRS`, or in the executable.

use std::fs;

use clstash::testing::object::profile::Profile;
use clstash::testing::object::signing;
use clstash::testing::store::bundle::BundleStore;
use clstash::testing::store::{LocalStore, Store};
use clstash::{Cache, Config, MissReason, Outcome, Size, Tier};

use super::without_index;
use crate::common::app::source;
use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has, files_below, fixture};
use crate::deploy::objects::{Object, entry, recipe};

const READ_DIRS: &str = "CLSTASH_READ_DIRS";
const HIT: Outcome = Outcome::Hit(Tier::ReadOnly);
const NAMES: [&str; 2] = ["b.tar", "b.tar.zst"];

/// Exports the fake driver's builds of `sources`, and gives the bundle.
fn export(sandbox: &Sandbox, sources: &[&str], name: &str) -> Vec<u8> {
    let cache = Cache::open(sandbox.path("ci")).unwrap();
    sources.iter().for_each(|source| drop(Fake::default().build(&cache, source)));
    sandbox.node("ci").clstash(&format!("cache export {name}")).ok();
    fs::read(sandbox.path(name)).unwrap()
}

/// Settings with no cache directory.
fn config() -> Config {
    let mut config = Config::default();
    config.dir = None;
    config
}

fn embedding(config: &Config, bundle: Vec<u8>) -> Cache {
    Cache::new(config.clone()).unwrap().with_bundle(bundle.leak()).unwrap()
}

fn build(cache: &Cache, source: &str) -> Outcome {
    Fake::default().build(cache, source)
}

#[test]
fn a_bundle_among_the_read_dirs_serves_the_library_the_layer_and_the_commands() {
    let sandbox = Sandbox::new();
    let text = source("", "7");
    sandbox.write("k.cl", &text);
    sandbox.node("ci").clstash("cache warm k.cl").ok();
    sandbox.node("ci").clstash("cache export").arg("nœud 1.tar.zst").ok();
    let node = sandbox.node("node").env(READ_DIRS, "absent:nœud 1.tar.zst");

    // Otherwise its launch would be added to a copy of the entry, which would then come first.
    let reply = node.app(&text).env("CLSTASH_MODE", "read-only").ok().reply();
    assert_eq!((reply.outcome, reply.value), (HIT, 7));
    let script = "import numpy, pyopencl as cl, pyopencl.array as array\n\
                  queue = cl.CommandQueue(cl.create_some_context(False))\n\
                  program = cl._cl._Program(queue.context, open('k.cl').read())\n\
                  program._build(options=b'')\n\
                  out = array.empty(queue, 1, numpy.int32)\n\
                  cl.Kernel(program, 'k')(queue, (1,), None, out.data)\n\
                  print(out.get()[0])";
    let mut run = node.env("CLSTASH_LOG", "info").clstash("run -- /usr/bin/python3 -c");
    let ran = run.arg(script).ok();
    assert_eq!(ran.stdout, "7\n");
    assert_has(&ran.stderr, "hit (read-only)");
    assert_eq!(node.clstash("cache warm k.cl --check --json").ok().counts(), [1, 0, 0, 0]);
    assert_has(&node.clstash("explain k.cl --options -DNEW").ok().stdout, "-DNEW");
    assert_has(&node.clstash("doctor").ok().stdout, "nœud 1.tar.zst, entries: 1");
}

#[test]
fn a_damaged_bundle_is_one_warning_and_a_source_build() {
    fake::act(|cache, _| {
        assert!(build(cache, "a").is_miss() && build(cache, "b").is_miss());
        assert_eq!(build(&Cache::from_env().unwrap(), "a"), Outcome::Hit(Tier::Local));
    });
    let sandbox = Sandbox::new();
    let bundle = export(&sandbox, &["a"], "b.tar.zst");
    sandbox.write("b.tar.zst", &bundle[..bundle.len() / 2]);
    let sandbox = sandbox.env(READ_DIRS, "b.tar.zst").env("CLSTASH_LOG", "warn");
    let said = sandbox.actor("").ok().stderr;
    assert_eq!(said.matches("warning").count(), 1, "{said}");
    assert_has(&said, "b.tar.zst: the bundle is damaged: it has been cut short");
    assert_has(&sandbox.clstash(["doctor"]).exits(1).stdout, "the bundle is damaged");
}

#[test]
fn no_changed_byte_or_cut_gives_a_wrong_binary_or_a_silent_miss() {
    let sandbox = Sandbox::new();
    for name in NAMES {
        let indexed = export(&sandbox, &["a", "b"], name);
        for whole in [without_index(&indexed), indexed] {
            let mut misses = 0;
            // The rest of a plain bundle is other objects, and zeros.
            let places = (0..whole.len()).filter(|at| *at < 2048 || whole.len() - at < 400);
            for at in places.step_by(7) {
                let mut flipped = whole.clone();
                flipped[at] ^= 0x10;
                for damaged in [flipped, whole[..at].to_vec()] {
                    let cache = embedding(&config(), damaged);
                    // The fake checks each binary.
                    if build(&cache, "a") != HIT {
                        assert_has(cache.fault().unwrap(), "the embedded bundle: ");
                        misses += 1;
                    }
                }
            }
            assert!(misses > 50, "{name}: {misses}");
            assert_eq!(build(&embedding(&config(), whole), "a"), HIT);
        }
    }
}

#[test]
fn embedded_bundles_add_up_and_nothing_of_them_is_written() {
    let sandbox = Sandbox::new();
    let first = export(&sandbox, &["a"], "b.tar.zst");
    fs::remove_dir_all(sandbox.path("ci")).unwrap();
    let second = export(&sandbox, &["b"], "b.tar");
    let one = Cache::open(sandbox.path("node")).unwrap().with_bundle(first.leak()).unwrap();
    let both = one.clone().with_bundle(second.leak()).unwrap();
    assert_eq!([build(&both, "a"), build(&both, "b")], [HIT, HIT]);
    assert!(files_below(&sandbox.path("node/v1/entries")).is_empty());
    assert_eq!(build(&one, "b"), Outcome::Miss(MissReason::Absent));
    assert_eq!((one.fault(), both.fault()), (None, None));
}

#[test]
fn signatures_and_limits_apply_as_for_an_import() {
    let sandbox = Sandbox::new();
    let unsigned = export(&sandbox, &["a"], "b.tar");
    let [signed, stranger] = ["key", "other"].map(|key| {
        sandbox.clstash(["keygen", key]).ok();
        sandbox
            .node("ci")
            .env("CLSTASH_SIGNING_KEY", key)
            .clstash("cache export")
            .arg(format!("{key}.zst"))
            .ok();
        fs::read(sandbox.path(format!("{key}.zst"))).unwrap()
    });
    let relay = sandbox.node("relay");
    relay.clstash("cache import key.zst").ok();
    let original = relay.objects().pop_first().unwrap().1;
    let altered = original.edited(|body| body[body.len() - 9] ^= 1);
    relay.put([&altered]).clstash("cache export altered.zst").ok();
    let altered = fs::read(sandbox.path("altered.zst")).unwrap();

    let mut trusting = config();
    trusting.trusted_keys = vec![sandbox.path("key.pub")];
    assert_eq!(build(&embedding(&trusting, signed.clone()), "a"), HIT);
    for (bundle, why) in
        [(unsigned, "not signed"), (stranger, "not a trusted key"), (altered, "was altered")]
    {
        let cache = embedding(&trusting, bundle);
        assert!(matches!(build(&cache, "a"), Outcome::Miss(MissReason::Untrusted(_))), "{why}");
        assert_has(cache.fault().unwrap(), why);
    }

    let mut small = config();
    small.max_size = Size(100);
    for bundle in [without_index(&signed), signed] {
        let cache = embedding(&small, bundle);
        assert!(build(&cache, "a").is_miss());
        assert_has(cache.fault().unwrap(), "more than CLSTASH_MAX_SIZE");
    }

    sandbox.command("chmod").args(["a+w", "key.zst"]).ok();
    let [trusting, unguarded] = [trusting, config()].map(|mut config| {
        config.read_dirs = vec![sandbox.path("key.zst")];
        Cache::new(config).unwrap()
    });
    assert_eq!(build(&trusting, "a"), HIT);
    assert!(build(&unguarded, "a").is_miss());
    assert_has(unguarded.fault().unwrap(), "can be written by every user");
}

/// How many bytes this thread has read from files.
fn bytes_read() -> u64 {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_serves(store: &BundleStore, object: &Object) {
    let found = store.get(object.id).unwrap().unwrap();
    assert!(signing::unmarked(object.id, found).unwrap() == object.bytes);
}

#[test]
fn a_hit_reads_one_frame_and_a_walk_reads_the_bundle_once() {
    let sandbox = Sandbox::new();
    let mut objects = Vec::from_iter((0..40).map(|n| entry(&n.to_string(), 150_000 + n)));
    objects.extend([entry("large", 1_200_000), recipe("a")]);
    objects.sort_by_key(|object| object.id);
    sandbox.node("ci").put(&objects);
    for name in NAMES {
        sandbox.node("ci").clstash(&format!("cache export {name}")).ok();
        let open = |name| BundleStore::file(&sandbox.path(name), &config()).unwrap();
        for object in &objects {
            let before = bytes_read();
            assert_serves(&open(name), object);
            assert!(bytes_read() - before < 1_500_000, "{name}");
        }
        assert_eq!(open(name).get(entry("absent", 1).id).unwrap(), None);

        sandbox.write("unindexed", without_index(&fs::read(sandbox.path(name)).unwrap()));
        let store = open("unindexed");
        assert_eq!(store.list_all().unwrap().len(), objects.len());
        let before = bytes_read();
        objects.iter().for_each(|object| assert_serves(&store, object));
        assert!(bytes_read() - before < 8_000_000, "{name}");
        assert_serves(&store, &objects[1]);
    }
}

#[test]
fn the_stored_bundle_of_the_first_release_serves_all_that_it_holds() {
    let mut trusting = config();
    trusting.trusted_keys = vec![fixture("stored/v1/signer.pub")];
    let store = BundleStore::file(&fixture("stored/v1/bundle.tar.zst"), &trusting).unwrap();
    let listed = store.list_all().unwrap();
    assert_eq!(listed.len(), 4);
    for object in listed {
        assert_eq!(store.get(object.id).unwrap().unwrap().len() as u64, object.size);
    }
}

#[test]
fn every_kind_of_object_is_in_one_archive_that_standard_tools_check() {
    let sandbox = Sandbox::new();
    let ci = sandbox.node("ci");
    let profile = Object { id: Profile::id("app"), bytes: Profile::new("app").seal() };
    ci.put(&[entry("a", 10), recipe("a"), profile]);
    for name in NAMES {
        ci.clstash(&format!("cache export {name}")).ok();
        let node = sandbox.node("node");
        node.clstash(&format!("cache import {name}")).ok();
        assert!(node.objects() == ci.objects());
        node.clstash("cache clear").ok();
        let store = BundleStore::file(&sandbox.path(name), &config()).unwrap();
        ci.objects().values().for_each(|object| assert_serves(&store, object));
    }
    let checked =
        sandbox.command("sh").args(["-c", "tar xf b.tar && sha256sum -c SHA256SUMS"]).ok();
    assert_eq!(checked.stdout.matches(": OK").count(), 3);
    assert!(sandbox.path("b.tar").metadata().unwrap().len() < 8 << 10);
}
