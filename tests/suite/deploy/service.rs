//! `clstash serve`, as an HTTP client sees it.

mod limits;
mod power_cut;

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Mutex;

use clstash::testing::object::entry::State;
use rustix::process::Signal;
use serde_json::Value;

use super::objects::{Node, Object, entry, entry_in, recipe};
use super::servers::{Server, TOKEN, answer, ask};
use crate::common::fake::Running;
use crate::common::{Run, Sandbox, assert_has, files_below, wait_until};

fn common_headers() -> String {
    format!("Host: x\r\nAuthorization: Bearer {TOKEN}\r\n")
}

fn put_head(object: &Object) -> String {
    let (path, length) = (object.path(), object.bytes.len());
    format!(
        "PUT {path} HTTP/1.1\r\n{}Connection: close\r\nContent-Length: {length}\r\n\r\n",
        common_headers()
    )
}

#[test]
fn objects_come_back_as_they_were_put_and_outlast_a_clean_stop() {
    for sandbox in Sandbox::each_store() {
        let server = Server::clstash(&sandbox.node("served"), "");
        let (plain, better) = (entry("a", 300_000), entry_in(State::Finished, "a", "Acme 1", 9));
        assert_eq!(server.ask("GET", &plain.path(), TOKEN, &[]).0, 404);
        assert_eq!([&plain, &recipe("a")].map(|it| server.put(it)), [201, 201]);
        assert!(server.has(&plain) && server.has(&plain));
        assert_eq!(server.ask("HEAD", &plain.path(), TOKEN, &[]), (200, vec![]));
        assert_eq!(server.put(&better), 204);
        assert!(server.has(&better));
        assert_eq!(server.ask("DELETE", &plain.path(), TOKEN, &[]).0, 405);
        assert_eq!(server.ask("GET", "/v1/entries/../ledger", TOKEN, &[]).0, 404);
        assert_eq!(server.text("/healthz"), "ok\n");
        let metrics = server.text("/metrics");
        for line in ["hits_total 4", "misses_total 1", "objects{kind=\"recipes\"} 1"] {
            assert_has(&metrics, &format!("\nclstash_{line}\n"));
        }
        assert_has(&metrics, "clstash_requests_total{method=\"PUT\",code=\"201\"} 2");
        assert!(server.stop().success());

        let server = Server::clstash(&sandbox.node("served"), "");
        assert!(server.has(&better) && server.has(&recipe("a")));
    }
}

#[test]
fn the_store_is_sled_unless_dir_is_chosen() {
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", "store = 'dir'");
    let by_file = sandbox.node("b").env("CLSTASH_CONFIG", "config.toml");
    for (node, flags) in
        [(sandbox.node("a"), ""), (by_file, ""), (sandbox.node("c"), "--store dir")]
    {
        assert_eq!(Server::clstash(&node, flags).put(&entry("a", 10)), 201);
    }
    assert_eq!(
        ["a", "b", "c"].map(|it| sandbox.path(it).join("v1/sled").exists()),
        [true, false, false]
    );
}

#[test]
fn the_listing_comes_in_pages() {
    let sandbox = Sandbox::new();
    let mut objects = Vec::from_iter((0..6).map(|number| entry(&number.to_string(), number)));
    let node = sandbox.node("served");
    let server = Server::clstash(node.put(&objects).put([&recipe("a")]), "--store dir");
    let (mut listed, mut query, mut pages) = (Vec::new(), Some(String::new()), 0);
    while let Some(after) = query {
        let page: Value =
            serde_json::from_str(&server.text(&format!("/v1/entries?limit=2{after}"))).unwrap();
        listed.extend(page["objects"].as_array().unwrap().clone());
        (query, pages) = (page["next"].as_str().map(|key| format!("&after={key}")), pages + 1);
    }
    objects.sort_by_key(|it| it.id);
    let line =
        |it: &Object| serde_json::json!({ "key": it.id.key.to_string(), "size": it.bytes.len() });
    assert_eq!((listed, pages), (objects.iter().map(line).collect(), 3));
    assert_eq!(server.ask("GET", "/v1/entries/?limit=0", TOKEN, &[]).0, 400);
}

#[test]
fn tokens_decide_who_reads_and_who_writes() {
    let sandbox = Sandbox::new();
    let (node, object) = (sandbox.node("served"), entry("a", 10));
    let server =
        Server::clstash(&node.env("CLSTASH_TOKEN", "rw").env("CLSTASH_READ_TOKEN", "ro"), "");
    let statuses = |method, path: &str, body| {
        ["", "r", "ro", "rw"].map(|it| server.ask(method, path, it, body).0)
    };
    assert_eq!(statuses("PUT", &object.path(), &object.bytes), [401, 401, 403, 201]);
    assert_eq!(statuses("GET", &object.path(), &[]), [401, 401, 200, 200]);
    assert_eq!(statuses("GET", "/v1/entries/", &[]), [401, 401, 200, 200]);
    assert_eq!(statuses("GET", "/healthz", &[]), [200; 4]);
}

#[test]
fn with_no_token_the_service_makes_one_and_prints_no_other() {
    let sandbox = Sandbox::new();
    let start = |node: Node, flags: &str| {
        let mut server = Running::start(&mut node.clstash(&format!("serve --listen 0{flags}")));
        let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (server, line)
    };
    let (_server, line) = start(sandbox.node("a"), " --json");
    let said: Value = serde_json::from_str(&line).unwrap();
    let address = said["url"].as_str().unwrap().trim_start_matches("http://");
    let token = said["token"].as_str().unwrap();
    let object = entry("a", 10);
    let put = |token| ask(address, "PUT", &object.path(), token, &object.bytes).0;
    assert_eq!(["", "guess", token].map(put), [401, 401, 201]);
    assert_eq!(ask(address, "GET", &object.path(), "", &[]).0, 401);

    let (_, line) = start(sandbox.node("b"), "");
    let second = line.split_once(" with CLSTASH_TOKEN=").unwrap().1;
    assert!(second.len() == 64 && second != token, "{line}");
    let (_, line) = start(sandbox.node("c").env("CLSTASH_TOKEN", "given"), " --json");
    assert!(!line.contains("given"), "{line}");
}

#[test]
fn an_upload_that_is_unsound_too_large_or_untrusted_is_refused() {
    let sandbox = Sandbox::new();
    let (node, good, kept) = (sandbox.node("served"), entry("a", 100), entry("kept", 100));
    let server = Server::clstash(node.put([&kept.newer()]), "--store dir --max-body 10KB");
    for bytes in [&[][..], b"text", &good.bytes[1..], &entry("b", 100).bytes, &good.newer().bytes] {
        assert_eq!(server.ask("PUT", &good.path(), TOKEN, bytes).0, 400);
    }
    let mut stream = server.connect();
    stream.write_all(put_head(&entry("a", 20_000)).as_bytes()).unwrap();
    assert_eq!(answer(stream).0, 413);
    let mut stream = server.connect();
    let chunked =
        common_headers() + "Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n2711\r\n";
    write!(stream, "PUT {} HTTP/1.1\r\n{chunked}{}", good.path(), "x".repeat(0x2711)).unwrap();
    assert_eq!(answer(stream).0, 413);
    assert_eq!(server.put(&kept), 409);
    assert_eq!(node.objects().len(), 1);

    node.clstash("keygen key").ok();
    let wary = Server::clstash(&sandbox.node("wary").env("CLSTASH_TRUSTED_KEYS", "key.pub"), "");
    assert_eq!(wary.put(&good), 403);
    let read_only = Server::clstash(&node.env("CLSTASH_MODE", "read-only"), "--store dir");
    assert_eq!(read_only.put(&good), 403);
}

#[test]
fn slow_clients_are_dropped() {
    let sandbox = Sandbox::new();
    let (node, large) = (sandbox.node("served"), entry("large", 30 << 20));
    let server = Server::clstash(node.put([&large]), "--store dir --timeout 1s");
    let [idle, mut head, mut body, mut reader] = [(); 4].map(|()| server.connect());
    write!(reader, "GET {} HTTP/1.1\r\n{}\r\n", large.path(), common_headers()).unwrap();
    head.write_all(b"GET /healthz HTTP/1.1\r\nX: ").unwrap();
    body.write_all(put_head(&large).as_bytes()).unwrap();
    wait_until("both drips are cut off", || {
        [&mut head, &mut body].map(|it| it.write_all(b"x").is_err()) == [true; 2]
    });
    assert_eq!(answer(idle).0, 0);
    let alone = || {
        String::from_utf8_lossy(&server.ask("GET", "/metrics", "", &[]).1)
            .contains("clstash_connections 1\n")
    };
    wait_until("the reader is dropped", alone);
    assert!(answer(reader).1.len() < large.bytes.len());
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let sandbox = Sandbox::new();
    let server = Server::clstash(&sandbox.node("served"), "--max-connections 2 --timeout 5m");
    let held = [server.connect(), server.connect()];
    assert_eq!(answer(server.connect()).0, 503);
    drop(held);
    wait_until("there is room again", || server.ask("GET", "/healthz", "", &[]).0 == 200);
}

#[test]
fn sigterm_lets_an_upload_end_and_waits_for_no_idle_client() {
    let sandbox = Sandbox::new();
    let (node, object) = (sandbox.node("served"), entry("a", 1000));
    let mut server = Server::clstash(&node, "--timeout 1h");
    let (_idle, mut stream) = (server.connect(), server.connect());
    stream
        .write_all(put_head(&object).replace("Host", "Expect: 100-continue\r\nHost").as_bytes())
        .unwrap();
    stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    server.signal(Signal::TERM);
    // The listener's going shows in the process's own table of sockets.
    let port = server.address().rsplit(':').next().unwrap().parse::<u16>().unwrap();
    let listening = format!(":{port:04X} 00000000:0000 0A");
    wait_until("it stops listening", || {
        !std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening)
    });
    stream.write_all(&object.bytes).unwrap();
    assert_eq!(answer(stream).0, 201);
    wait_until("it exits", || server.child.try_wait().unwrap().is_some());
    assert!(server.child.wait().unwrap().success());
    assert!(Server::clstash(&node, "").has(&object));
}

#[test]
fn after_a_kill_under_load_every_acknowledged_entry_is_there() {
    for sandbox in Sandbox::each_store() {
        let (node, acknowledged) = (sandbox.node("served"), Mutex::new(Vec::new()));
        for round in 1..=4 {
            let server = Server::clstash(&node, "");
            std::thread::scope(|scope| {
                for writer in 0..4 {
                    let (address, acknowledged) = (server.address(), &acknowledged);
                    scope.spawn(move || {
                        let objects =
                            (1..).map(|it| entry(&format!("{round} {writer} {it}"), it % 8 * 9000));
                        let stored = |it: &Object| {
                            ask(address, "PUT", &it.path(), TOKEN, &it.bytes).0 == 201
                        };
                        objects
                            .take_while(stored)
                            .for_each(|it| acknowledged.lock().unwrap().push(it));
                    });
                }
                wait_until("enough is stored", || acknowledged.lock().unwrap().len() >= round * 25);
                server.signal(Signal::KILL);
            });
        }
        let server = Server::clstash(&node, "");
        assert!(acknowledged.into_inner().unwrap().iter().all(|it| server.has(it)));
    }
}

#[test]
fn the_size_limit_holds_on_disk_and_spares_what_is_read() {
    for sandbox in Sandbox::each_store() {
        let node = sandbox.node("served").env("CLSTASH_MAX_SIZE", "2MiB");
        let (server, wanted) = (Server::clstash(&node, ""), entry("wanted", 100_000));
        assert_eq!(server.put(&wanted), 201);
        for number in 0..100 {
            assert_eq!(server.put(&entry(&number.to_string(), 100_000)), 201);
            assert!(server.has(&wanted));
            let files = files_below(&sandbox.path("served"));
            let size: u64 = files.iter().flat_map(std::fs::metadata).map(|it| it.len()).sum();
            assert!(size < (2 << 20) * 11 / 10, "{size} bytes in {}", sandbox.store());
        }
        assert!(server.stop().success());
        assert!(node.has(&wanted) && !node.has(&entry("0", 100_000)));
    }
}

#[test]
fn a_full_disk_is_a_clear_refusal_and_reads_go_on() {
    for sandbox in Sandbox::each_store() {
        let script = "mkdir disk && mount -t tmpfs -o size=10m,mode=700 none disk && \
                      exec \"$0\" serve --listen 0 --json --dir disk";
        let flags = if rustix::process::geteuid().is_root() { "-m" } else { "-Urm" };
        let mut command = sandbox.command("unshare");
        let server = Server::start(
            command.args([flags, "sh", "-c", script]).arg(crate::common::executable()),
        );
        let object = |number: usize| entry(&number.to_string(), 500_000);
        let stored = (0..30).take_while(|number| server.put(&object(*number)) == 201).count();
        let (status, why) = server.ask("PUT", &object(99).path(), TOKEN, &object(99).bytes);
        assert_eq!((status, &why[..]), (507, &b"the service's disk is full\n"[..]));
        assert_eq!(server.ask("GET", "/healthz", "", &[]).0, 503);
        assert!(stored > 0 && (0..stored).all(|number| server.has(&object(number))));
        assert!(server.stop().success());
    }
}
