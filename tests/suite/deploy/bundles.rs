//! `cache export`, `cache import` and pins.

mod in_place;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use clstash::testing::object::entry::State;
use clstash::{Outcome, Tier};

use super::objects::{entry, entry_in, recipe};
use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has};

#[test]
fn a_bundle_carries_hits_to_a_new_machine_and_says_what_fits() {
    for sandbox in Sandbox::each_store() {
        let (ci, node, text) = (sandbox.node("ci"), sandbox.node("nœud 1"), source("", "7"));
        sandbox.write("k.cl", &text);
        ci.clstash("cache warm k.cl").ok();
        ci.put([&entry("other", 100)]);
        assert_eq!(ci.clstash("cache export b.tar.zst --json").ok().moved(), [2, 1, 0, 0]);

        let imported = node.clstash("cache import b.tar.zst").ok();
        assert_has(&imported.stdout, "1 of 2 entries fit this machine's devices");
        let reply = node.app(&text).ok().reply();
        assert_eq!((reply.outcome, reply.value), (Outcome::Hit(Tier::Local), 7));
        assert_eq!(node.clstash("cache import b.tar.zst --json").ok().moved(), [0, 0, 3, 0]);
        assert_eq!(
            ci.clstash("cache export cpu.tar --device cpu --json").ok().moved(),
            [1, 1, 0, 0]
        );
    }
}

#[test]
fn the_same_objects_export_to_the_same_bytes_which_standard_tools_read() {
    let objects = [entry("a", 5000), entry("b", 10), recipe("a")];
    let mut bundles = Vec::new();
    for sandbox in Sandbox::each_store() {
        sandbox.node("one").put(&objects).clstash("cache export one.tar.zst").ok();
        let pipe = fs::File::open(sandbox.path("one.tar.zst")).unwrap();
        sandbox.node("two").clstash("cache import -").stdin(pipe).ok();
        sandbox.node("two").clstash("cache export two.tar.zst").ok();
        bundles
            .extend(["one.tar.zst", "two.tar.zst"].map(|it| fs::read(sandbox.path(it)).unwrap()));

        sandbox.node("one").clstash("cache export plain.tar").ok();
        let script = "mkdir x && cd x && tar xf ../plain.tar && sha256sum -c SHA256SUMS \
                      && tar cf ../again.tar .";
        sandbox.command("sh").args(["-c", script]).ok();
        assert_eq!(
            sandbox.node("three").clstash("cache import again.tar --json").ok().moved()[0],
            2
        );
    }
    assert!(bundles.iter().all(|bundle| *bundle == bundles[0]));
}

#[test]
fn export_filters_by_device_and_program_with_no_such_device_here() {
    let sandbox = Sandbox::new();
    let on = |name, device| entry_in(State::Plain, name, device, 10);
    let ci = sandbox.node("ci");
    ci.put(&[on("gemm N=4", "Acme 1"), on("gemm N=4", "Zed"), on("blur", "Zed")]);
    ci.put(&[recipe("gemm N=4"), recipe("blur"), recipe("gemm N=8")]);
    let export = |flags| ci.clstash(&format!("cache export b.tar --json {flags}")).ok().moved();
    assert_eq!(export("--device acme"), [1, 1, 0, 0]);
    assert_eq!(export("--program GEMM"), [2, 2, 0, 0]);
    assert_eq!(export("--program blur --program gemm --device zed --binaries-only"), [2, 0, 0, 0]);

    let before = fs::read(sandbox.path("b.tar")).unwrap();
    assert_has(
        &ci.clstash("cache export b.tar --program fft").exits(1).stderr,
        "nothing that matches",
    );
    assert_eq!(fs::read(sandbox.path("b.tar")).unwrap(), before);
}

#[test]
fn binaries_only_leaves_out_the_source_even_where_a_warning_quotes_it() {
    let sandbox = Sandbox::new();
    let (ci, node) = (sandbox.node("ci"), sandbox.node("node"));
    let text = source("#warning TRADE_SECRET_1\n// TRADE_SECRET_2", "3");
    sandbox.write("k.cl", &text);
    assert_has(&ci.clstash("cache warm k.cl --logs").ok().stderr, "TRADE_SECRET_1");
    ci.put([&entry_in(State::Kept("TRADE_SECRET_3".into()), "other", "Acme", 10)]);
    ci.clstash("keygen key").ok();
    let secrets = |line| {
        ci.env("CLSTASH_SIGNING_KEY", "key").clstash(line).ok();
        let bundle = fs::read(sandbox.path("b.tar")).unwrap();
        String::from_utf8_lossy(&bundle).matches("TRADE_SECRET").count()
    };
    assert!(secrets("cache export b.tar") >= 4);
    assert_eq!(secrets("cache export b.tar --binaries-only"), 0);

    node.env("CLSTASH_TRUSTED_KEYS", "key.pub").clstash("cache import b.tar").ok();
    let reply = node.app(&text).ok().reply();
    assert_eq!((reply.outcome, reply.value), (Outcome::Hit(Tier::Local), 3));
}

#[test]
fn a_bundle_that_is_exported_again_stays_private_and_a_link_to_it_stays_a_link() {
    let sandbox = Sandbox::new();
    let bundle = sandbox.write("b.tar", "");
    fs::set_permissions(&bundle, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&bundle, sandbox.path("latest.tar")).unwrap();
    sandbox.node("ci").put([&recipe("a")]).clstash("cache export latest.tar").ok();
    assert!(sandbox.path("latest.tar").is_symlink());
    assert_eq!(bundle.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(sandbox.node("node").clstash("cache import b.tar --json").ok().moved()[1], 1);
}

#[test]
fn import_keeps_the_better_copy_and_any_of_a_newer_format() {
    for sandbox in Sandbox::each_store() {
        let finished = |name| entry_in(State::Finished, name, "Acme 1", 20);
        let theirs = [finished("a"), entry("b", 10), entry("c", 10), entry("d", 10)];
        sandbox.node("ci").put(&theirs).clstash("cache export b.tar").ok();
        let mut damaged = entry("d", 10);
        damaged.bytes.pop();
        let ours = [entry("a", 10), finished("b"), entry("c", 10).newer(), damaged, entry("e", 10)];
        let node = sandbox.node("node");
        let ran = node.put(&ours).clstash("cache import b.tar --json").exits(1);
        assert_eq!(ran.moved(), [2, 0, 1, 1]);
        assert_has(&ran.stderr, "needs a newer clstash");
        assert!(
            [&theirs[0], &ours[1], &ours[2], &theirs[3], &ours[4]].iter().all(|it| node.has(it))
        );
    }
}

/// The bundle up to where its index says that it starts.
pub fn without_index(bundle: &[u8]) -> Vec<u8> {
    let start = u64::from_le_bytes(*bundle[bundle.len() - 56..].first_chunk().unwrap());
    bundle[..start as usize].to_vec()
}

fn archive(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    [header.as_bytes(), &[0; 2048][..]].concat()
}

#[test]
fn a_damaged_bundle_is_named_and_changes_nothing() {
    use tar::EntryType::{GNULongName, Regular, Symlink};
    let sandbox = Sandbox::new();
    let (ci, node) = (sandbox.node("ci"), sandbox.node("node"));
    ci.put(&[entry("a", 100), entry("b", 100), recipe("a")]);
    let [indexed, packed] = ["b.tar", "b.zst"].map(|name| {
        ci.clstash(&format!("cache export {name}")).ok();
        fs::read(sandbox.path(name)).unwrap()
    });
    let [plain, packed] = [&indexed, &packed].map(|bundle| without_index(bundle));
    let flipped =
        |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    let object = format!("v1/{}", entry("a", 100).id);
    let cases = [
        (vec![], "not a bundle"),
        (b"<html>404</html>".to_vec(), "not a bundle"),
        (flipped(&plain, 1024 + 700), "its checksum is wrong"),
        (flipped(&plain, 1024 + 5), "damaged"),
        (plain[..1700].to_vec(), "cut short"),
        (plain[..2048].to_vec(), "ends without SHA256SUMS"),
        (plain[1024..].to_vec(), "is missing"),
        ([&plain[..1024], &plain].concat(), "twice"),
        ([&plain[..], &plain].concat(), "follows its end"),
        (packed[..packed.len() - 2].to_vec(), "cut short"),
        (flipped(&packed, packed.len() - 1), "damaged"),
        (indexed[..indexed.len() - 2].to_vec(), "follows its end"),
        ([&indexed[..], &indexed].concat(), "not as long as its index says"),
        (flipped(&indexed, indexed.len() - 20), "its index is wrong"),
        (flipped(&indexed, indexed.len() - 100), "its index is wrong"),
        (archive("../outside", Regular, 1), "no part of a bundle"),
        (archive(&object, Symlink, 0), "not a regular file"),
        (archive("long", GNULongName, 1 << 32), "not a regular file"),
        (archive(&object, Regular, 1 << 32), "past the limit of 512 MiB"),
        (archive("v2/things", Regular, 1), "needs a newer clstash"),
    ];
    for (bytes, fault) in cases {
        sandbox.write("bad", bytes);
        assert_has(&node.clstash("cache import bad").exits(1).stderr, fault);
        assert!(!sandbox.path("node").exists() && !sandbox.path("outside").exists(), "{fault}");
    }
    let small = node.env("CLSTASH_MAX_SIZE", "600").clstash("cache import b.zst").exits(1);
    assert_has(&small.stderr, "more than CLSTASH_MAX_SIZE");
    assert_has(&node.clstash("cache import absent").exits(2).stderr, "absent: No such file");
}

#[test]
fn eviction_takes_pinned_entries_last_until_they_are_unpinned() {
    for sandbox in Sandbox::each_store() {
        let node = sandbox.node("node").env("CLSTASH_MAX_SIZE", "2MiB");
        let import = |objects: &[_], flags: &str| {
            sandbox.node("ci").put(objects).clstash("cache export b.tar").ok();
            fs::remove_dir_all(sandbox.path("ci")).unwrap();
            node.clstash(&format!("cache import b.tar{flags}")).ok();
        };
        let flood = |round: usize| {
            for batch in 0..5 {
                let one = |number| entry(&format!("{round} {batch} {number}"), 100_000);
                import(&Vec::from_iter((0..6).map(one)), "");
            }
        };
        let [imported, named, loose] = ["imported", "named", "loose"].map(|it| entry(it, 100_000));
        import(std::slice::from_ref(&imported), " --pin");
        import(&[named.clone(), loose.clone()], "");
        assert_eq!(node.clstash("cache pin --program named --json").ok().json()["entries"], 1);
        flood(1);
        assert_eq!([&imported, &named, &loose].map(|it| node.has(it)), [true, true, false]);

        assert_has(&node.clstash("cache unpin --program imported").ok().stdout, "unpinned 1 entry");
        flood(2);
        assert_eq!([&imported, &named].map(|it| node.has(it)), [false, true]);
    }
}
