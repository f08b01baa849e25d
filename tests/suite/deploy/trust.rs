//! Keys and signatures, by way of bundles. The remotes' own are in `remotes`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use clstash::{MissReason, Outcome};

use super::objects::{entry, recipe};
use crate::common::app::{STATED, source};
use crate::common::{Run, Sandbox, assert_has};

const SIGN: &str = "CLSTASH_SIGNING_KEY";
const TRUST: &str = "CLSTASH_TRUSTED_KEYS";

#[test]
fn keygen_makes_a_private_file_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let made = sandbox.clstash(["keygen", "my key.v1", "--json"]).ok().json();
    let secret = fs::read_to_string(sandbox.path("my key.v1")).unwrap();
    let public = fs::read_to_string(sandbox.path("my key.v1.pub")).unwrap();
    assert_has(&public, made["public_key"].as_str().unwrap());
    assert_eq!(fs::metadata(sandbox.path("my key.v1")).unwrap().permissions().mode() & 0o77, 0);
    assert_has(&sandbox.clstash(["keygen", "my key.v1"]).exits(2).stderr, "never replaced");
    assert_eq!(fs::read_to_string(sandbox.path("my key.v1")).unwrap(), secret);
}

#[test]
fn a_wrong_key_file_is_a_configuration_error_that_quotes_no_secret() {
    let sandbox = Sandbox::new();
    sandbox.clstash(["keygen", "key"]).ok();
    let secret = fs::read_to_string(sandbox.path("key")).unwrap();
    sandbox.write("cut", &secret[..60]);
    sandbox.write("empty", "# none yet\n");
    for (name, file, problem) in [
        (TRUST, "key", "give the .pub file"),
        (SIGN, "key.pub", "this is a public key"),
        (SIGN, "cut", "line 1: expected"),
        (TRUST, "empty", "holds no key"),
        (TRUST, "absent", "No such file"),
    ] {
        let ran = sandbox.node("node").env(name, file).clstash("cache export b.tar").exits(2);
        assert_has(&ran.stderr, problem);
        assert!(!ran.stderr.contains(&secret[20..40]));
    }
}

#[test]
fn only_what_a_trusted_key_signed_is_imported() {
    let sandbox = Sandbox::new();
    let ci = sandbox.node("ci");
    ci.put(&[entry("a", 100), recipe("a")]).clstash("cache export unsigned").ok();
    for key in ["old", "new", "other"] {
        ci.clstash(&format!("keygen {key}.key")).ok();
        ci.env(SIGN, format!("{key}.key")).clstash(&format!("cache export {key}")).ok();
    }
    let relay = sandbox.node("relay");
    relay.clstash("cache import new").ok();
    let altered = relay.objects()[&entry("a", 100).id].edited(|body| body[body.len() - 20] ^= 1);
    relay.put([&altered]).clstash("cache export altered --binaries-only").ok();

    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap().replace('\n', " ci\r\n");
    sandbox.write(
        "both",
        format!("\u{feff}# rotation\r\n{}{}", read("old.key.pub"), read("new.key.pub")),
    );
    for keys in ["old.key.pub:new.key.pub", "both"] {
        let node = sandbox.node("node").env(TRUST, keys);
        let refusals = [
            ("unsigned", "not signed"),
            ("other", "not a trusted key"),
            ("altered", "was altered"),
        ];
        for (bundle, why) in refusals {
            assert_has(&node.clstash(&format!("cache import {bundle}")).exits(1).stderr, why);
            assert!(node.objects().is_empty());
        }
        assert_eq!(node.clstash("cache import old --json").ok().moved(), [1, 1, 0, 0]);
        assert_eq!(node.clstash("cache import new --json").ok().moved(), [0, 0, 2, 0]);
        fs::remove_dir_all(sandbox.path("node")).unwrap();
    }
}

#[test]
fn what_came_in_unsigned_is_not_loaded_built_or_signed_later() {
    for sandbox in Sandbox::each_store() {
        let (stranger, node, text) =
            (sandbox.node("stranger"), sandbox.node("node"), source("", "4"));
        stranger.app(&text).env(STATED, "8").ok();
        stranger.clstash("cache export b.tar").env("CLSTASH_FINISH", "off").ok();
        node.clstash("keygen key").ok();
        node.clstash("cache import b.tar").ok();
        // Finishing makes a new entry and a new recipe out of the stranger's.
        let before = node.objects();
        node.clstash("cache warm --recorded").ok();
        assert!(node.objects() != before);

        let (signing, wary) = (node.env(SIGN, "key"), node.env(TRUST, "key.pub"));
        assert_has(&signing.clstash("cache export out.tar").exits(1).stderr, "not signed here");
        assert!(!sandbox.path("out.tar").exists());
        assert_eq!(
            signing.clstash("cache export out.tar --vouch --json").ok().moved(),
            [1, 1, 0, 0]
        );

        assert_eq!(wary.clstash("cache warm --recorded --json").exits(1).counts(), [0, 0, 0, 1]);
        let reply = wary.app(&text).ok().reply();
        assert_eq!(reply.outcome, Outcome::Miss(MissReason::Untrusted("it is not signed".into())));
        // What the application compiled has taken their place, and is this machine's own.
        assert_eq!(wary.clstash("cache warm --recorded --json").ok().counts(), [1, 0, 0, 0]);
        assert_eq!(signing.clstash("cache export out.tar --json").ok().moved(), [1, 1, 0, 0]);
    }
}

#[test]
fn retiring_a_key_withdraws_what_it_signed_from_the_local_store() {
    let sandbox = Sandbox::new();
    let (ci, node) = (sandbox.node("ci"), sandbox.node("node"));
    sandbox.write("k.cl", source("", "1"));
    for line in ["keygen old", "keygen new", "cache warm k.cl"] {
        ci.clstash(line).ok();
    }
    ci.env(SIGN, "old").clstash("cache export b.tar").ok();
    node.env(TRUST, "old.pub").clstash("cache import b.tar").ok();
    node.env(TRUST, "old.pub").clstash("cache warm --recorded --check").ok();
    let ran = node.env(TRUST, "new.pub").clstash("cache warm k.cl --check").exits(1);
    assert_has(&ran.stdout, "which is not a trusted key");
}
