//! What a service that is left running must hold to: the better copy, its health, and its turns.

use std::fs;
use std::io::Write;

use clstash::Config;
use clstash::testing::object::entry::State;
use clstash::testing::object::signing::Trust;

use crate::common::{Run, Sandbox, assert_has, files_below};
use crate::deploy::objects::{Object, entry, entry_in};
use crate::deploy::servers::{Server, TOKEN, answer};

fn signed(sandbox: &Sandbox, key: &str, object: &Object) -> Object {
    if !sandbox.path(key).exists() {
        sandbox.clstash(["keygen", key]).ok();
    }
    let mut config = Config::default();
    config.signing_key = Some(sandbox.path(key));
    let bytes = Trust::new(&config).unwrap().release(object.id, object.bytes.clone(), false);
    Object { id: object.id, bytes: bytes.unwrap() }
}

fn health(server: &Server) -> (u16, String) {
    let (status, body) = server.ask("GET", "/healthz", "", &[]);
    (status, String::from_utf8(body).unwrap())
}

#[test]
fn a_plain_or_unsigned_upload_never_replaces_a_finished_or_signed_entry() {
    for sandbox in Sandbox::each_store() {
        let server = Server::clstash(&sandbox.node("served"), "");
        // Whether each is finished, and whether it is signed.
        let kinds = [(false, false), (false, true), (true, false), (true, true)];
        for old_kind in kinds {
            for new_kind in kinds {
                let name = format!("{old_kind:?} {new_kind:?}");
                let make = |(is_finished, is_signed), size| {
                    let state = if is_finished { State::Finished } else { State::Plain };
                    let object = entry_in(state, &name, "Acme 1", size);
                    if is_signed { signed(&sandbox, "key", &object) } else { object }
                };
                let [old, new] = [make(old_kind, 100), make(new_kind, 200)];
                assert!(server.put(&old) == 201 && server.has(&old));
                let loses = (old_kind.0 && !new_kind.0) || (old_kind.1 && !new_kind.1);
                let (status, kept) = if loses { (200, &old) } else { (204, &new) };
                assert_eq!(server.put(&new), status, "{name}");
                assert!(server.has(kept), "{name}");
            }
        }
    }
}

#[test]
fn a_trusted_upload_replaces_an_entry_that_is_not_trusted_or_is_damaged() {
    let sandbox = Sandbox::new();
    let finished = |name| entry_in(State::Finished, name, "Acme 1", 100);
    let mut damaged = signed(&sandbox, "key", &finished("damaged"));
    damaged.bytes[200] ^= 1;
    let node = sandbox.node("served").env("CLSTASH_TRUSTED_KEYS", "key.pub");
    node.put([&signed(&sandbox, "retired", &finished("untrusted")), &damaged]);
    let server = Server::clstash(&node, "--store dir");
    for name in ["untrusted", "damaged"] {
        let plain = signed(&sandbox, "key", &entry(name, 50));
        assert!(server.put(&plain) == 204 && server.has(&plain), "{name}");
    }
}

#[test]
fn a_service_whose_files_are_deleted_goes_on_with_an_empty_store() {
    for sandbox in Sandbox::each_store() {
        let node = sandbox.node("served").env("CLSTASH_MEMORY_SIZE", "0");
        let server = Server::clstash(&node, "");
        let doomed: &[&str] = match sandbox.store() {
            "sled" => &["", "", "v1", "v1/sled", "v1/sled.data", "v1/sled.data"],
            _ => &["", "", "v1", "v1/entries"],
        };
        let mut kept = entry("first", 50_000);
        assert_eq!(server.put(&kept), 201);
        for (round, name) in doomed.iter().enumerate() {
            fs::remove_dir_all(sandbox.path("served").join(name)).unwrap();
            // Either a probe or an upload may be the first to notice.
            if round % 2 == 0 {
                assert_eq!(health(&server).0, 200, "{name:?}");
            }
            kept = entry(&round.to_string(), [50_000, 100][round % 2]);
            assert!(server.put(&kept) == 201 && server.has(&kept), "{name:?}");
            assert_eq!(health(&server).0, 200, "{name:?}");
        }
        assert!(server.stop().success());
        assert!(Server::clstash(&node, "").has(&kept));
    }
}

#[test]
fn a_service_is_unhealthy_until_its_store_can_be_written_again() {
    for sandbox in Sandbox::each_store() {
        let server = Server::clstash(&sandbox.node("served"), "");
        fs::remove_dir_all(sandbox.path("served")).unwrap();
        sandbox.write("served", "a file is in the way");
        assert_eq!(health(&server), (503, "the store failed; see the service's log\n".to_owned()));
        assert_eq!(server.put(&entry("a", 100)), 500);
        fs::remove_file(sandbox.path("served")).unwrap();
        assert_eq!(server.put(&entry("a", 100)), 201);
        assert_eq!(health(&server).0, 200);
    }
}

#[test]
fn a_write_that_fails_with_room_on_the_disk_is_unhealthy_and_stops_no_other() {
    let sandbox = Sandbox::new();
    let shim = sandbox.shim(
        r#"#include <errno.h>
           #include <string.h>
           #include <unistd.h>
           int openat(int, const char *, int, int);
           int open64(const char *path, int flags, int mode) {
               if ((flags & 3) && strstr(path, "/blobs/") && access("over-quota", F_OK) == 0)
                   return errno = EDQUOT, -1;
               return openat(-100, path, flags, mode);
           }"#,
    );
    let node = sandbox.node("served");
    let server = Server::clstash(&node.env("LD_PRELOAD", shim.to_str().unwrap()), "");
    let [before, after] = ["before", "after"].map(|name| entry(name, 50_000));
    assert_eq!(server.put(&before), 201);
    sandbox.write("over-quota", "");
    assert_eq!(server.put(&after), 507);
    assert_eq!(health(&server).0, 503);
    assert!(server.has(&before));

    fs::remove_file(sandbox.path("over-quota")).unwrap();
    assert_eq!(server.put(&after), 201);
    assert_eq!(health(&server).0, 200);
    assert!(server.stop().success());
    let server = Server::clstash(&node, "");
    assert!(server.has(&before) && server.has(&after));
}

#[test]
fn what_sled_has_lost_is_a_miss_and_can_be_uploaded_again() {
    let sandbox = Sandbox::new();
    let node = sandbox.node("served");
    let lost = entry("lost", 50_000);
    assert_eq!(Server::clstash(&node, "").put(&lost), 201);
    for file in files_below(&sandbox.path("served/v1/sled.data")) {
        sandbox.write(file, "garbage: ".repeat(999));
    }
    let server = Server::clstash(&node, "");
    assert_eq!(server.ask("GET", &lost.path(), TOKEN, &[]).0, 404);
    assert!(server.put(&lost) == 201 && server.has(&lost));
}

#[test]
fn more_large_transfers_than_there_is_memory_for_take_turns() {
    let sandbox = Sandbox::new();
    let node = sandbox.node("served").env("CLSTASH_MEMORY_SIZE", "0");
    let server = Server::clstash(&node, "--store dir --timeout 5m");
    let large = entry("large", 12 << 20);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(matches!(server.put(&large), 201 | 204) && server.has(&large)));
        }
    });
}

#[test]
fn connections_never_take_the_files_that_the_store_needs() {
    // The first limit can be raised, and the second can't.
    for (limit, status) in [("--nofile=100:1000", 200), ("--nofile=200:200", 503)] {
        let sandbox = Sandbox::new();
        let serve = sandbox.node("served").clstash("serve --listen 0 --json --timeout 5m");
        let server = Server::start(&mut sandbox.through(&["prlimit", limit], &serve));
        let _idle = Vec::from_iter((0..250).map(|_| server.connect()));
        let mut last = server.connect();
        if status == 200 {
            last.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        }
        assert_eq!(answer(last).0, status, "{limit}");
    }
}

#[test]
fn the_sled_store_is_refused_where_locks_hold_on_one_node_only() {
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    let object = entry("a", 100);
    sandbox.node("served").put([&object]);
    let device = std::os::unix::fs::MetadataExt::dev(&sandbox.path("").metadata().unwrap());
    let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    sandbox.write("mounts", format!("9 1 {device} / / rw - nfs h:/e rw,vers=3,nolock\n"));
    let shim = sandbox.shim(
        r#"#include <string.h>
           int openat(int, const char *, int, int);
           int open64(const char *path, int flags, int mode) {
               return openat(-100, strcmp(path, "/proc/self/mountinfo") ? path : "mounts", flags, mode);
           }"#,
    );
    let node = sandbox.node("served").env("LD_PRELOAD", shim.to_str().unwrap());
    for line in ["serve --listen 0", "cache list"] {
        let refused = node.clstash(line).output().unwrap();
        assert!(!refused.status.success());
        let said = String::from_utf8(refused.stderr).unwrap();
        assert_has(&said, "nfs mounted with `nolock`");
        assert_has(&said, "use the dir store");
    }
    assert_eq!(Server::clstash(&node, "--store dir").put(&object), 201);
    assert!(Server::clstash(&node.env("CLSTASH_MODE", "read-only"), "").has(&object));
}
