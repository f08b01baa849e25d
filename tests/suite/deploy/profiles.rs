//! Profiles as they travel, and `--app`.

use std::time::Duration;

use clstash::testing::object::profile::{Profile, ProfiledProgram};

use super::objects::{Node, Object, entry, recipe};
use super::remotes::{in_bucket, of};
use super::servers::Server;
use crate::common::{Ran, Run, Sandbox, assert_has};

fn profile(app: &str, programs: &[&str]) -> Object {
    let built =
        |name: &&str| ProfiledProgram { recipe: recipe(name).id.key, build_time: Duration::ZERO };
    let profile = Profile { app: app.to_owned(), programs: programs.iter().map(built).collect() };
    Object { id: Profile::id(app), bytes: profile.seal() }
}

/// Gives `node` three programs, of which `édit` builds two and `solve` one.
fn fill(node: &Node) {
    for name in ["blur", "tone", "gemm"] {
        node.put(&[entry(name, 10), recipe(name)]);
    }
    node.put(&[profile("édit", &["tone", "blur"]), profile("solve", &["gemm"])]);
}

/// The entries, recipes and profiles that were copied.
fn copied(ran: Ran) -> [u64; 3] {
    ["entries", "recipes", "profiles"].map(|name| ran.json()[name].as_u64().unwrap())
}

fn check_remote(sandbox: &Sandbox, join: impl for<'a> Fn(Node<'a>) -> Node<'a>) {
    let [ci, other, node] = ["ci", "other", "node"].map(|name| join(sandbox.node(name)));
    let push = |node: &Node, flags| copied(node.clstash(&format!("cache push --json{flags}")).ok());
    let pull = |node: &Node, flags| {
        copied(node.clstash(&format!("cache pull --device all --json{flags}")).ok())
    };
    fill(&ci);
    assert_eq!(push(&ci, " --app solve"), [1, 1, 1]);
    assert_eq!(push(&ci, ""), [2, 2, 1]);
    assert_eq!(push(&ci, ""), [0, 0, 0]);
    assert_eq!(pull(&node, " --app édit"), [2, 2, 1]);
    assert!(node.has(&profile("édit", &["tone", "blur"])) && !node.has(&entry("gemm", 10)));
    let unknown = node.clstash("cache pull --device all --app edit").exits(1);
    assert_has(&unknown.stderr, r#"no profile of "edit"; there are profiles of "solve", "édit""#);

    // On another kind of device, the application builds another program. Neither list is lost.
    other.put(&[entry("fft", 10), profile("solve", &["fft"])]);
    assert_eq!(push(&other, ""), [1, 0, 1]);
    assert_eq!([push(&other, ""), push(&ci, "")], [[0; 3]; 2]);
    assert_eq!(pull(&node, " --app solve"), [2, 1, 1]);
    assert!(node.has(&profile("solve", &["gemm", "fft"])));
    assert_eq!(pull(&node, ""), [0; 3]);
}

#[test]
fn profiles_travel_through_the_service() {
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    let server = Server::clstash(&sandbox.node("served"), "");
    check_remote(&sandbox, |node| of(node, &server.url));
}

#[test]
fn profiles_travel_through_nginx() {
    let sandbox = Sandbox::new();
    let server = Server::nginx(&sandbox, "dav_methods PUT; create_full_put_path on; autoindex on;");
    check_remote(&sandbox, |node| of(node, &server.url));
}

#[test]
fn profiles_travel_through_minio() {
    let sandbox = Sandbox::new();
    let server = Server::minio(&sandbox, "fleet");
    check_remote(&sandbox, |node| in_bucket(node, &server, "s3://fleet/kernels"));
}

#[test]
fn profiles_travel_in_bundles_and_choose_what_does() {
    for sandbox in Sandbox::each_store() {
        let (ci, node) = (sandbox.node("ci"), sandbox.node("node"));
        fill(&ci);
        let export = |flags| copied(ci.clstash(&format!("cache export b.tar --json{flags}")).ok());
        assert_eq!(export(""), [3, 3, 2]);
        assert_eq!(export(" --program gemm"), [1, 1, 0]);
        assert_eq!(export(" --app édit --program blur"), [1, 1, 1]);
        assert_eq!(export(" --app édit --app solve --device acme"), [3, 3, 2]);
        assert_has(&ci.clstash("cache export b.tar --device zed").exits(1).stderr, "nothing");
        assert_eq!(export(" --app édit --binaries-only"), [2, 0, 1]);

        node.put([&profile("édit", &["own"])]);
        assert_eq!(copied(node.clstash("cache import b.tar --json").ok()), [2, 0, 1]);
        assert!(node.has(&profile("édit", &["own", "tone", "blur"])));
        assert_eq!(copied(node.clstash("cache import b.tar --json").ok()), [0; 3]);
    }
}

#[test]
fn list_and_pin_take_an_application() {
    let sandbox = Sandbox::new();
    let node = sandbox.node("node");
    fill(&node);
    let listed = node.clstash("cache list --app solve --json").ok().json();
    assert_eq!(listed["entries"].as_array().unwrap().len(), 1);
    assert_eq!(listed["entries"][0]["name"], "gemm");
    let apps = node.clstash("cache list --apps --json").ok().json();
    let recipes = ["tone", "blur"].map(|name| recipe(name).id.key.to_string());
    assert_eq!(apps["apps"][1]["name"], "édit");
    assert_eq!(apps["apps"][1]["recipes"], serde_json::json!(recipes));
    assert_has(&node.clstash("cache list --apps").ok().stdout, "édit   2");
    assert_has(&node.clstash("cache pin --app édit").ok().stdout, "pinned 2 entries and 2 recipes");
    assert_has(&node.clstash("cache list --app nobody").exits(1).stderr, "no profile of");
    assert_eq!(node.clstash("cache stats --json").ok().json()["recipes"], 3);
}

#[test]
fn a_damaged_or_untrusted_profile_is_left_out_and_fails_no_command() {
    let sandbox = Sandbox::new();
    let server = Server::clstash(&sandbox.node("served"), "");
    let [ci, node] = ["ci", "node"].map(|name| of(sandbox.node(name), &server.url));
    ci.clstash("keygen key").ok();
    fill(&ci);
    let mut damaged = profile("solve", &["gemm"]);
    damaged.bytes.pop();
    ci.put([&damaged]);
    let pushed = ci.env("CLSTASH_SIGNING_KEY", "key").clstash("cache push --json").ok();
    assert_eq!(copied(pushed), [3, 3, 1]);

    let unsigned = profile("stranger", &["gemm"]);
    assert_eq!(server.put(&unsigned), 201);
    let node = node.env("CLSTASH_TRUSTED_KEYS", "key.pub");
    assert_eq!(copied(node.clstash("cache pull --device all --json").ok()), [3, 3, 1]);
    assert!(!node.objects().contains_key(&unsigned.id));
}
