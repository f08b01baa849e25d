//! The remote stores, against the service, nginx and MinIO.

use std::fs;

use clstash::testing::object::entry::State;
use clstash::{MissReason, Outcome, Tier};

use super::objects::{Node, entry, entry_in, recipe};
use super::servers::{S3_KEY, S3_SECRET, Server, TOKEN, certificates};
use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has, files_below};

const DAV: &str = "dav_methods PUT; create_full_put_path on; client_max_body_size 0;";

/// A node of the remote at `url`, whose timeout no loaded machine will reach.
pub fn of<'a>(node: Node<'a>, url: &str) -> Node<'a> {
    // Not even a fault in clstash may take a test to a cloud's metadata address.
    let node = node.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:0");
    node.env("CLSTASH_REMOTE", url).env("CLSTASH_TOKEN", TOKEN).env("CLSTASH_REMOTE_TIMEOUT", "60s")
}

/// What every remote must do.
fn check(sandbox: &Sandbox, text: &str, join: impl for<'a> Fn(Node<'a>) -> Node<'a>) {
    let [ci, app, probe, node, mirror] =
        ["ci", "app", "probe", "node", "mirror"].map(|it| join(sandbox.node(it)));
    assert_eq!(mirror.clstash("cache pull --json").ok().moved(), [0; 4]);

    // An application compiles, and writes nothing to the remote.
    assert_eq!(ci.app(text).ok().reply().outcome, Outcome::Miss(MissReason::Absent));
    let large = entry("large", 12 << 20);
    ci.put([&large]);
    assert_eq!(ci.clstash("cache push --json").ok().moved(), [2, 1, 0, 0]);
    assert_eq!(ci.clstash("cache push --json").ok().moved(), [0, 0, 3, 0]);

    let reply = app.app(text).ok().reply();
    assert_eq!((reply.outcome, reply.value), (Outcome::Hit(Tier::Remote), 9));
    assert_eq!(
        app.env("CLSTASH_REMOTE", "").app(text).ok().reply().outcome,
        Outcome::Hit(Tier::Local)
    );
    sandbox.write("k.cl", text);
    assert_eq!(probe.clstash("cache warm k.cl --check --json").ok().counts(), [1, 0, 0, 0]);
    assert!(!sandbox.path("probe").exists());

    assert_eq!(node.clstash("cache pull --pin --json").ok().moved(), [1, 1, 0, 0]);
    assert_eq!(files_below(&sandbox.path("node/v1/pins")).len(), 3);
    assert_eq!(node.clstash("cache pull --json").ok().moved(), [0, 0, 2, 0]);
    assert_eq!(
        mirror.clstash("cache pull --device acme --binaries-only --json").ok().moved(),
        [1, 0, 0, 0]
    );
    assert!(mirror.has(&large));

    // A finished entry replaces an unfinished one, and never the other way round.
    let finished = entry_in(State::Finished, "large", "Acme 1", 10);
    assert_eq!(ci.put([&finished]).clstash("cache push --json").ok().moved(), [1, 0, 2, 0]);
    assert_eq!(mirror.clstash("cache push --json").ok().moved(), [0, 0, 1, 0]);
    mirror.clstash("cache pull --device all").ok();
    assert!(mirror.has(&finished) && mirror.objects().len() == 4);
}

/// A sandbox for [`check`]. The application is this test run again, so this comes first.
fn prepared(store: &str) -> (Sandbox, String) {
    (Sandbox::new().env("CLSTASH_STORE", store), source("", "9"))
}

#[test]
fn the_service_is_a_remote_over_tls() {
    let (sandbox, text) = prepared("sled");
    certificates(&sandbox);
    let served =
        sandbox.node("served").env("CLSTASH_TOKEN", "s3cret").env("CLSTASH_READ_TOKEN", "l00k");
    let server = Server::clstash(&served, "--tls-cert cert.pem --tls-key key.pem");
    let url = server.url.replace("127.0.0.1", "localhost");
    check(&sandbox, &text, |it| {
        of(it, &url).env("CLSTASH_TOKEN", "s3cret").env("CLSTASH_CA_FILE", "ca.pem")
    });

    let reader = of(sandbox.node("reader"), &url).env("CLSTASH_TOKEN", "l00k");
    assert_has(&reader.clstash("cache pull").exits(1).stderr, "set CLSTASH_CA_FILE");
    let reader = reader.env("SSL_CERT_FILE", "ca.pem");
    reader.clstash("cache pull").ok();
    assert_has(
        &of(reader.clone(), &server.url).clstash("cache pull").exits(1).stderr,
        "certificate",
    );
    let refused = reader.put([&entry("new", 5 << 20)]).clstash("cache push").exits(1);
    assert_has(&refused.stderr, "403 Forbidden (this token may only read)");
    let wrong_key =
        served.clstash("serve --listen 0 --tls-cert cert.pem --tls-key ca.key").exits(2);
    assert_has(&wrong_key.stderr, "doesn't suit the certificate");
}

#[test]
fn nginx_is_a_remote_with_a_password() {
    let (sandbox, text) = prepared("dir");
    sandbox.write("users", "ci:{PLAIN}p@ss/w0rd\n");
    let settings =
        "autoindex on; autoindex_format json; auth_basic cache; auth_basic_user_file users;";
    let server = Server::nginx(&sandbox, &format!("{DAV} {settings}"));
    let url = |password| format!("http://ci:{password}@{}/our%20team/", server.address());
    check(&sandbox, &text, |it| of(it, &url("p%40ss%2Fw0rd")));
    assert_eq!(files_below(&sandbox.path("www/our team/v1/entries")).len(), 2);

    let refused = of(sandbox.node("node"), &url("wr0ng")).clstash("cache pull").exits(1);
    assert_has(&refused.stderr, "401");
    assert!(!refused.stderr.contains("wr0ng"));
}

#[test]
fn a_stock_server_needs_a_listing_only_for_pull() {
    let sandbox = Sandbox::new();
    let server = Server::nginx(&sandbox, "dav_methods PUT; create_full_put_path on;");
    let (ci, node) = (of(sandbox.node("ci"), &server.url), sandbox.node("node"));
    assert_eq!(ci.put([&entry("a", 10)]).clstash("cache push --json").ok().moved(), [1, 0, 0, 0]);
    assert_eq!(ci.put([&recipe("a")]).clstash("cache push --json").ok().moved(), [0, 1, 1, 0]);
    assert_has(&ci.clstash("cache pull").exits(1).stderr, "autoindex on");
    assert_has(
        &ci.put([&entry("b", 2 << 20)]).clstash("cache push").exits(1).stderr,
        "client_max_body_size",
    );
    drop(server);

    let server = Server::nginx(&sandbox, "autoindex on;");
    let node = of(node, &server.url);
    assert_eq!(node.clstash("cache pull --device all --json").ok().moved(), [1, 1, 0, 0]);
}

pub fn in_bucket<'a>(node: Node<'a>, server: &Server, url: &str) -> Node<'a> {
    let node = of(node, url).env("AWS_ENDPOINT_URL", &server.url);
    node.env("AWS_ACCESS_KEY_ID", S3_KEY).env("AWS_SECRET_ACCESS_KEY", S3_SECRET)
}

#[test]
fn minio_is_a_remote_by_variables_or_by_a_profile() {
    let (sandbox, text) = prepared("dir");
    let (server, url) = (Server::minio(&sandbox, "fleet"), "s3://fleet/équipe a+b/");
    check(&sandbox, &text, |it| in_bucket(it, &server, url));

    let endpoint = &server.url;
    sandbox.write(
        "home/.aws/config",
        format!("[default]\nendpoint_url={endpoint}\n[profile ci]\nendpoint_url = {endpoint}\n"),
    );
    let keys = format!("aws_access_key_id = {S3_KEY}\r\naws_secret_access_key = {S3_SECRET}\r\n");
    sandbox.write("home/.aws/credentials", format!("\u{feff}[ci]\r\n{keys}"));
    let laptop =
        of(sandbox.node("laptop"), url).env("HOME", sandbox.path("home").to_str().unwrap());
    assert_eq!(
        laptop.env("AWS_PROFILE", "ci").clstash("cache pull --json").ok().moved(),
        [1, 1, 0, 0]
    );
    assert_has(&laptop.clstash("cache pull").exits(1).stderr, "no credentials were found");
    let absent = laptop.env("AWS_PROFILE", "cd").env("AWS_ENDPOINT_URL", endpoint);
    assert_has(&absent.clstash("cache pull").exits(2).stderr, "profile \"cd\"");

    let node = in_bucket(sandbox.node("node"), &server, url).env("CLSTASH_LOG", "debug");
    for (name, value, code) in [
        ("AWS_SECRET_ACCESS_KEY", "wr0ng-secret", "SignatureDoesNotMatch"),
        ("AWS_SESSION_TOKEN", "wr0ng-token", "Invalid"),
        ("CLSTASH_REMOTE", "s3://absent", "NoSuchBucket"),
    ] {
        let said = node.env(name, value).clstash("cache pull").exits(1).stderr;
        assert_has(&said, code);
        assert!(
            !["wr0ng", S3_KEY, S3_SECRET, "X-Amz"].iter().any(|secret| said.contains(secret)),
            "{said}"
        );
    }
}

#[test]
fn pull_reads_every_page_of_a_long_listing() {
    let sandbox = Sandbox::new();
    let many = Vec::from_iter((0..1005).map(|number| entry(&format!("n{number}"), 1)));
    let (minio, ci) = (Server::minio(&sandbox, "fleet"), sandbox.node("ci"));
    in_bucket(ci.put(&many).clone(), &minio, "s3://fleet").clstash("cache push").ok();
    let service = Server::clstash(&ci, "--store dir");
    for node in
        [in_bucket(sandbox.node("a"), &minio, "s3://fleet"), of(sandbox.node("b"), &service.url)]
    {
        assert_eq!(node.clstash("cache pull --device all --json").ok().moved(), [1005, 0, 0, 0]);
    }
}

#[test]
fn writing_through_is_asked_for_and_warm_asks_before_it_compiles() {
    let (sandbox, text) = prepared("dir");
    let server = Server::clstash(&sandbox.node("served"), "");
    let [first, second] = ["first", "second"].map(|it| of(sandbox.node(it), &server.url));
    first.clstash("keygen key").ok();
    first.env("CLSTASH_REMOTE_WRITE", "1").env("CLSTASH_SIGNING_KEY", "key").app(&text).ok();
    sandbox.write("k.cl", &text);
    let warmed =
        second.env("CLSTASH_TRUSTED_KEYS", "key.pub").clstash("cache warm k.cl --json").ok();
    assert_eq!(warmed.counts(), [1, 0, 0, 0]);
    assert_has(&server.text("/metrics"), "objects{kind=\"recipes\"} 1");
}

#[test]
fn whoever_can_write_to_the_remote_cannot_have_code_loaded() {
    let (sandbox, text) = prepared("dir");
    let server = Server::nginx(&sandbox, &format!("{DAV} autoindex on; autoindex_format json;"));
    let ci = of(sandbox.node("ci"), &server.url);
    let node = of(sandbox.node("node"), &server.url).env("CLSTASH_TRUSTED_KEYS", "ours.pub");
    ci.app(&text).ok();
    let push = |key: &str, flags| {
        ci.env("CLSTASH_SIGNING_KEY", key)
            .clstash(&format!("cache push --json{flags}"))
            .ok()
            .moved()
    };
    let outcome = || {
        let reply = node.env("CLSTASH_MODE", "read-only").app(&text).ok().reply();
        assert_eq!(reply.value, 9);
        reply.outcome
    };
    let is_refused = |why| {
        assert_has(&outcome().to_string(), why);
        assert_has(&node.clstash("cache pull --binaries-only").exits(1).stderr, why);
        assert!(node.objects().keys().all(|id| id.kind.is_extra()));
    };
    for line in ["keygen ours", "keygen theirs", "cache push"] {
        ci.clstash(line).ok();
    }
    is_refused("not signed");
    assert_eq!(push("theirs", ""), [1, 1, 0, 0]);
    is_refused("not a trusted key");
    assert_eq!(push("ours", ""), [1, 1, 0, 0]);
    assert_eq!((push("ours", ""), push("", " --compare")), ([0, 0, 2, 0], [0, 0, 2, 0]));
    assert_eq!(outcome(), Outcome::Hit(Tier::Remote));

    let mut object = ci.objects().into_values().next().unwrap();
    let file = sandbox.path(format!("www{}", object.path()));
    object.bytes = fs::read(&file).unwrap();
    fs::write(&file, object.edited(|body| body[body.len() - 20] ^= 1).bytes).unwrap();
    is_refused("altered after it was signed");

    fs::write(&file, object.newer().bytes).unwrap();
    assert_eq!(push("ours", ""), [0, 0, 2, 0]);
    assert!(node.env("CLSTASH_REMOTE_WRITE", "1").app(&text).ok().reply().outcome.is_miss());
    assert!(fs::read(&file).unwrap() == object.newer().bytes);
}

#[test]
fn a_wrong_url_is_a_configuration_error_that_quotes_no_password() {
    let sandbox = Sandbox::new();
    let node = sandbox.node("node").env("AWS_ENDPOINT_URL", "http://127.0.0.1:0");
    for url in [
        "ftp://me:hunter2@localhost",
        "me:hunter2@localhost",
        "http://me:hunter2@",
        "s3://me:hunter2@b",
        "s3://",
    ] {
        let said = node.env("CLSTASH_REMOTE", url).clstash("cache push").exits(2).stderr;
        assert!(said.contains("CLSTASH_REMOTE") && !said.contains("hunter2"), "{said}");
    }
    assert_has(&node.clstash("cache pull").exits(2).stderr, "there is no remote");
}
