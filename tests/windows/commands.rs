//! The library and the commands, on both stores.

use std::io::{BufRead, BufReader};
use std::{env, fs};

use serde_json::Value;

use crate::sandbox::{Run, Running, STORES, Sandbox, Way, assert_has, files_in, source};

#[test]
fn what_is_warmed_hits_and_every_cache_command_works_on_it() {
    for store in STORES {
        let sandbox = Sandbox::with_store(store);
        let text = source("", "N");
        sandbox.write(r"kernels\seven.cl", &format!("\u{feff}{text}"));
        sandbox.clstash(r"cache warm kernels\seven.cl --options=-DN=7").ok();
        assert_eq!(sandbox.build(&text, "-DN=7"), ("hit", 7), "{store}");

        let printed = |arguments| sandbox.clstash(arguments).ok().stdout;
        assert_eq!(printed("cache dir").trim(), sandbox.cache().to_str().unwrap());
        assert_has(&printed("cache list"), "seven");
        assert_has(&printed("cache show seven.cl --source"), "out[0] = N");
        assert_has(&printed("cache stats"), "hit");
        for arguments in ["cache verify", "cache pin --program seven", "cache export all.tar.zst"] {
            printed(arguments);
        }
        printed("cache prune --max-size 1GiB");
        assert_has(&printed("cache list"), "seven");
        printed("cache remove seven.cl");
        assert!(!printed("cache list").contains("seven"));
        printed("cache import all.tar.zst");
        assert_eq!(sandbox.build(&text, "-DN=7"), ("hit", 7), "{store}");

        assert_eq!(sandbox.build(&text, "-DN=8"), ("miss", 8), "{store}");
        assert_has(&printed("explain"), "-DN=8");
        printed("cache clear");
        assert!(!printed("cache list").contains("seven"));
    }
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let sandbox = Sandbox::new();
    let text = source("", "3");
    assert_eq!(sandbox.build(&text, ""), ("miss", 3));
    let entry = files_in(&sandbox.cache().join(r"v1\entries")).remove(0);
    let mut bytes = fs::read(&entry).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&entry, bytes).unwrap();

    assert_eq!(sandbox.clstash("cache verify").ran().status, 1);
    assert_eq!(sandbox.build(&text, ""), ("miss", 3));
    assert_eq!(sandbox.build(&text, ""), ("hit", 3));
}

#[test]
fn read_only_caches_and_bundles_are_listed_with_semicolons() {
    let mut sandbox = Sandbox::new();
    sandbox.write("one.cl", &source("", "1"));
    sandbox.write("two.cl", &source("", "2"));
    sandbox.clstash("cache warm one.cl --dir first --store sled").ok();
    sandbox.clstash("cache warm two.cl --dir second").ok();
    sandbox.clstash("cache export second.tar.zst --dir second").ok();
    let list = env::join_paths([sandbox.path("first"), sandbox.path("second.tar.zst")]).unwrap();
    assert_has(list.to_str().unwrap(), ";");
    sandbox.set("CLSTASH_READ_DIRS", list);
    assert_eq!(sandbox.build(&source("", "1"), ""), ("hit", 1));
    assert_eq!(sandbox.build(&source("", "2"), ""), ("hit", 2));
}

#[test]
fn the_users_configuration_file_comes_before_the_machines() {
    let sandbox = Sandbox::new();
    let dir = || sandbox.clstash("cache dir").ok().stdout.trim().to_owned();
    sandbox.write(r"ProgramData\clstash\config.toml", r"dir = 'C:\for all'");
    assert_eq!(dir(), r"C:\for all");
    sandbox.write(r"APPDATA\clstash\config.toml", "\u{feff}# mine\r\ndir = 'a\\b'\r\n");
    assert_eq!(dir(), sandbox.path(r"APPDATA\clstash\a\b").to_str().unwrap());
}

#[test]
fn signed_entries_reach_another_machine_through_the_service() {
    let mut sandbox = Sandbox::new();
    let serve = sandbox.clstash("serve --listen 127.0.0.1:0 --dir served --json").spawn();
    let mut server = Running(serve.unwrap());
    let mut line = String::new();
    BufReader::new(server.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let started: Value = serde_json::from_str(&line).unwrap();
    sandbox.clstash("keygen ci.key").ok();
    sandbox.write("k.cl", &source("", "5"));
    sandbox.clstash("cache warm k.cl --dir builder").ok();

    sandbox.set("CLSTASH_REMOTE", started["url"].as_str().unwrap());
    sandbox.set("CLSTASH_TOKEN", started["token"].as_str().unwrap());
    sandbox.clstash("cache push --dir builder").env("CLSTASH_SIGNING_KEY", "ci.key").ok();
    sandbox.set("CLSTASH_TRUSTED_KEYS", "ci.key.pub");
    let reply = sandbox.application(Way::Library, &source("", "5"), "").ok().reply();
    assert_eq!(reply.outcome, Some(clstash::Outcome::Hit(clstash::Tier::Remote)));
    assert_eq!(reply.value, 5);
    sandbox.clstash("cache pull --dir pulled").ok();
    assert_eq!(files_in(&sandbox.path(r"pulled\v1\entries")).len(), 1);
}
