//! A driver's start-up files: how they travel, and when they reach the driver.

use std::fs;
use std::path::Path;
use std::process::Command;

use clstash::testing::object::startup::Startup;
use clstash::testing::object::{Kind, envelope};
use clstash::testing::recipe::identity::Identity;

use super::objects::{Node, Object, entry_in};
use super::remotes::of;
use super::servers::Server;
use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, files_below};

/// A file that no driver makes, so that it shows a restore.
const MARKER: &str = "marker";

fn sealed(startup: &Startup) -> Object {
    Object { id: Startup::id(&startup.identity), bytes: startup.seal() }
}

fn files_of(device: &str) -> Object {
    let mut identity = Identity::default();
    identity.set(Identity::DEVICE, device);
    sealed(&Startup { identity, files: [(MARKER.to_owned(), vec![1].into())].into() })
}

fn fill(node: &Node) {
    for device in ["Acme 1", "Zed 2"] {
        let state = clstash::testing::object::entry::State::Plain;
        node.put(&[entry_in(state, "blur", device, 10), files_of(device)]);
    }
}

#[test]
fn start_up_files_travel_signed_with_the_entries_of_their_device() {
    let sandbox = Sandbox::new();
    sandbox.clstash(["keygen", "key"]).ok();
    let server = Server::clstash(&sandbox.node("served"), "");
    let ci = of(sandbox.node("ci").env("CLSTASH_SIGNING_KEY", "key"), &server.url);
    fill(&ci);
    let sets = |node: &Node, line| node.clstash(line).ok().json()["startup_files"].clone();
    assert_eq!(sets(&ci, "cache export b.tar --device acme --json"), 1);
    assert_eq!(sets(&ci, "cache push --json"), 2);

    let careful = |name| of(sandbox.node(name).env("CLSTASH_TRUSTED_KEYS", "key.pub"), &server.url);
    for (node, line) in [
        (careful("imports"), "cache import b.tar --json"),
        (careful("pulls"), "cache pull --device acme --json"),
    ] {
        assert_eq!(sets(&node, line), 1);
        let has = |device| node.objects().contains_key(&files_of(device).id);
        assert_eq!([has("Acme 1"), has("Zed 2")], [true, false]);
    }
}

#[test]
fn unsigned_or_damaged_start_up_files_are_left_out_and_fail_no_command() {
    let sandbox = Sandbox::new();
    sandbox.clstash(["keygen", "key"]).ok();
    let server = Server::clstash(&sandbox.node("served"), "");
    let stranger = of(sandbox.node("stranger"), &server.url);
    fill(&stranger);
    let mut damaged = files_of("Zed 2");
    damaged.bytes[170] ^= 1;
    let pushed = stranger.put([&damaged]).clstash("cache push --json").ok();
    assert_eq!(pushed.json()["startup_files"], 1);
    assert_has(&pushed.stderr, &format!("{} is left out", damaged.id));

    let careful = of(sandbox.node("careful").env("CLSTASH_TRUSTED_KEYS", "key.pub"), &server.url);
    careful.clstash("cache pull --device all").exits(1);
    assert!(careful.objects().is_empty());
}

/// A cache that is warm for one program, and its start-up files with the marker among them.
fn warmed_gpu() -> (Sandbox, Startup) {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    // The driver's cache has another program's files too.
    let used = sandbox.path("first machine");
    sandbox.app(&source("", "4"), "").env("CUDA_CACHE_PATH", &used).env("CLSTASH_MODE", "off").ok();
    sandbox.app(&source("", "5"), "").env("CUDA_CACHE_PATH", &used).ok();
    let mut objects = sandbox.node("cache").objects().into_values();
    let object = objects.find(|it| it.id.kind == Kind::Startup).expect("the application kept them");
    let mut startup = Startup::open(object.id, &object.bytes).unwrap();
    assert_eq!(startup.files.len(), 1, "a module, and nothing of any program");
    startup.files.insert(MARKER.to_owned(), vec![1].into());
    sandbox.node("cache").put([&sealed(&startup)]);
    (sandbox, startup)
}

/// Whether `command` restores the files to `dir`. If it does, the driver must have found no need to
/// write a module of its own.
fn restores(mut command: Command, dir: &Path, printed: &str) -> bool {
    assert_has(&command.env("CUDA_CACHE_PATH", dir).ok().stdout, printed);
    let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified());
    let Ok(restored) = modified(&dir.join(MARKER)) else { return false };
    let mut modules = files_below(dir);
    modules.retain(|path| path.parent() != Some(dir));
    assert!(modules.len() == 1 && modified(&modules[0]).unwrap() <= restored, "{modules:?}");
    true
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_door_gives_a_new_machines_driver_its_start_up_files() {
    let (sandbox, _) = warmed_gpu();
    let program = source("", "5");
    let line =
        |first| sandbox.program("app", &[first, "source", &program, "build", "", "launch", "1"]);
    let server = Server::clstash(&sandbox.node("served"), "");
    of(sandbox.node("cache"), &server.url).clstash("cache push").ok();
    sandbox.clstash(["cache", "export", "b.tar"]).ok();
    let remote = |name| of(sandbox.node(name), &server.url);

    let doors = [
        (sandbox.app(&program, ""), r#""value":5"#),
        (sandbox.under_run(&["--strict"], &line("tasks")), "value 5"),
        (sandbox.under_run(&["--strict"], &line("from-type")), "value 5"),
        (sandbox.node("imports").clstash("cache import b.tar"), "1 set of start-up files"),
        (remote("pulls").clstash("cache pull"), "1 set of start-up files"),
        (remote("fetches").app(&program), r#""value":5"#),
        (sandbox.node("reads").env("CLSTASH_READ_DIRS", "b.tar").app(&program), r#""value":5"#),
    ];
    for (index, (command, printed)) in doors.into_iter().enumerate() {
        assert!(restores(command, &sandbox.path(format!("new/{index}")), printed), "door {index}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn start_up_files_that_are_unwanted_damaged_foreign_or_untrusted_never_reach_the_driver() {
    let (sandbox, own) = warmed_gpu();
    let node = sandbox.node("cache");
    let restores = |node: &Node, name: &str| {
        restores(node.app(&source("", "5")), &sandbox.path(name), r#""value":5"#)
    };
    sandbox.write("used/notes", "");
    assert!(!restores(&node, "used"));
    assert!(!restores(&node.env("CLSTASH_STARTUP_FILES", "off"), "off"));
    fs::create_dir(sandbox.path("empty")).unwrap();
    assert!(restores(&node, "empty"));

    let Object { id, bytes } = sealed(&own);
    // The byte is the marker's, so that even a restore would give the driver nothing damaged.
    let mut damaged = bytes.clone();
    damaged[bytes.len() - 17] ^= 1;
    let mut other = own.clone();
    other.identity.set(Identity::DRIVER, "999");
    let foreign = envelope::seal(id, &[&envelope::encode(&other)]);
    let unsigned = clstash::testing::object::signing::marked(id, &bytes).unwrap();
    sandbox.clstash(["keygen", "key"]).ok();
    let careful = node.env("CLSTASH_TRUSTED_KEYS", "key.pub");
    for (name, bytes) in [("damaged", damaged), ("foreign", foreign), ("unsigned", unsigned)] {
        assert!(!restores(careful.put([&Object { id, bytes }]), name), "{name}");
    }
}
