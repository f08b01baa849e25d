//! What is left of a service's store when only what was synced is.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::common::{Run, Sandbox};
use crate::deploy::objects::{Object, entry};
use crate::deploy::servers::Server;

/// Makes `to` what the directory with the inode `number` is on `disk`. See `power_cut.c`.
fn restore(disk: &Path, number: &str, to: &Path) {
    fs::create_dir(to).unwrap();
    for line in fs::read_to_string(disk.join(number)).unwrap_or_default().lines() {
        let [kind, number, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!() };
        match kind {
            "dir" => restore(disk, number, &to.join(name)),
            _ => fs::write(to.join(name), fs::read(disk.join(number)).unwrap_or_default()).unwrap(),
        }
    }
}

#[test]
fn every_acknowledged_upload_survives_a_power_cut_while_eviction_goes_on() {
    for sandbox in Sandbox::each_store() {
        let shim = sandbox.shim(include_str!("../../../programs/power_cut.c"));
        let disk = sandbox.path("disk");
        fs::create_dir(&disk).unwrap();
        fs::create_dir(sandbox.path("before")).unwrap();
        let top = sandbox.path("before").metadata().unwrap().ino().to_string();
        let node = sandbox.node("before/served").env("CLSTASH_MAX_SIZE", "1MiB");
        let node = node.env("LD_PRELOAD", shim.to_str().unwrap());
        let server = Server::clstash(&node.env("DISK", disk.to_str().unwrap()), "");

        let wanted = entry("wanted", 30_000);
        assert_eq!(server.put(&wanted), 201);
        let mut acknowledged: Vec<Object> = Vec::new();
        for number in 0..45 {
            assert!(server.has(&wanted));
            // sled keeps small values in its log, and large ones in files of their own.
            acknowledged.push(entry(&number.to_string(), [500, 40_000, 70_000][number % 3]));
            assert_eq!(server.put(&acknowledged[number]), 201);

            let _ = fs::remove_dir_all(sandbox.path("after"));
            restore(&disk, &top, &sandbox.path("after"));
            sandbox.command("chmod").args(["-R", "go-w", "after"]).ok();
            let left = sandbox.node("after/served").objects();
            for object in acknowledged.iter().rev().take(6).chain([&wanted]) {
                let is_whole = left.get(&object.id) == Some(object);
                assert!(is_whole, "{} lost one at upload {number}", sandbox.store());
            }
        }
        assert!(!server.has(&acknowledged[1]), "nothing was evicted");
    }
}
