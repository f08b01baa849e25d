//! `cache warm` across machines: `--push`, `--shard` and `--watch`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use clstash::{Outcome, Tier};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::mock::{Mock, reply};
use super::objects::{Node, recipe};
use super::relay::Relay;
use super::remotes::of;
use super::servers::Server;
use crate::common::app::source;
use crate::common::fake::Running;
use crate::common::{Driver, Run, Sandbox, assert_has, wait_until};
use crate::warm::{endless_source, workers};

const WATCH: &str = "cache warm --recorded --watch --push --interval 10ms";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.clstash(["keygen", "ci.key"]).ok();
    sandbox
}

fn trusting<'a>(sandbox: &'a Sandbox, name: &'a str, url: &str) -> Node<'a> {
    of(sandbox.node(name), url).env("CLSTASH_TRUSTED_KEYS", "ci.key.pub")
}

fn signing<'a>(sandbox: &'a Sandbox, name: &'a str, url: &str) -> Node<'a> {
    trusting(sandbox, name, url).env("CLSTASH_SIGNING_KEY", "ci.key")
}

/// Pushes the recipes of these sources, and no entries, as a node of another kind would.
fn publish(node: &Node, sources: &[&str]) {
    node.put(&Vec::from_iter(sources.iter().map(|it| recipe(it))));
    node.clstash("cache push").ok();
}

fn entries(service: &Server) -> usize {
    service.text("/v1/entries/").matches("\"key\"").count()
}

#[track_caller]
fn assert_warm(node: &Node, value: i32) {
    let reply = node.app(&source("", &value.to_string())).ok().reply();
    assert_eq!((reply.outcome, reply.value), (Outcome::Hit(Tier::Remote), value));
}

struct Watcher {
    process: Running,
    output: PathBuf,
}

impl Watcher {
    fn start(sandbox: &Sandbox, mut command: Command) -> Self {
        let output = sandbox.path("watcher.log");
        let file = File::create(&output).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        Self { process: Running(command.spawn().unwrap()), output }
    }

    fn count(&self, text: &str) -> usize {
        fs::read_to_string(&self.output).unwrap().matches(text).count()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(&format!("it says {text:?}"), || self.count(text) > 0);
    }

    #[track_caller]
    fn stop(mut self) {
        let child = &mut self.process.0;
        kill_process(Pid::from_child(child), Signal::TERM).unwrap();
        wait_until("it ends", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }
}

impl Drop for Watcher {
    /// Shown if the test fails.
    fn drop(&mut self) {
        println!("{}", fs::read_to_string(&self.output).unwrap());
    }
}

#[test]
fn a_watcher_builds_trusted_recipes_and_outlives_its_remote() {
    let sandbox = sandbox();
    let service = Server::clstash(&sandbox.node("served"), "");
    let relay = Relay::new();
    let watcher = Watcher::start(&sandbox, signing(&sandbox, "watcher", &relay.url).clstash(WATCH));
    watcher.wait_for("it will be asked again");

    publish(&signing(&sandbox, "ci", &service.url), &[&source("", "7"), "does not compile"]);
    publish(&of(sandbox.node("stranger"), &service.url), &[&source("", "666")]);
    relay.lead_to(Some(&service));
    watcher.wait_for("giving up on does not compile");
    assert_eq!(watcher.count("FAILED"), 4);
    assert_eq!(watcher.count("it is not signed"), 1);
    assert_eq!(entries(&service), 1);
    assert_warm(&trusting(&sandbox, "first", &service.url), 7);
    let listings = |kind| relay.count(&format!("GET /v1/{kind}/ "));
    assert!(listings("entries") > 0 && listings("entries") * 10 < listings("recipes"));

    // It comes back with no entries, and with one more recipe.
    let outages = watcher.count("it will be asked again");
    relay.lead_to(None);
    drop(service);
    wait_until("it notices", || watcher.count("it will be asked again") > outages);
    let service = Server::clstash(&sandbox.node("served anew"), "");
    publish(&signing(&sandbox, "ci", &service.url), &[&source("", "8")]);
    relay.lead_to(Some(&service));
    watcher.wait_for("pushed 2 entries");
    assert_warm(&trusting(&sandbox, "second", &service.url), 7);
    assert_warm(&trusting(&sandbox, "second", &service.url), 8);
    assert_eq!([watcher.count("miss "), watcher.count("FAILED")], [2, 4]);
    watcher.stop();
}

#[test]
fn a_watcher_without_trusted_keys_starts_and_signs_only_if_told_to() {
    let sandbox = sandbox();
    let service = Server::clstash(&sandbox.node("served"), "");
    publish(&of(sandbox.node("stranger"), &service.url), &[&source("", "1")]);
    let node = of(sandbox.node("watcher"), &service.url).env("CLSTASH_SIGNING_KEY", "ci.key");
    assert_has(&node.clstash(WATCH).exits(2).stderr, "CLSTASH_TRUSTED_KEYS");

    let watcher = Watcher::start(&sandbox, node.clstash(&format!("{WATCH} --allow-untrusted")));
    watcher.wait_for("see --vouch");
    watcher.stop();
    assert_eq!(entries(&service), 0);

    let vouching = node.clstash(&format!("{WATCH} --allow-untrusted --vouch"));
    let watcher = Watcher::start(&sandbox, vouching);
    watcher.wait_for("pushed 1 entry");
    watcher.stop();
    assert_warm(&trusting(&sandbox, "new", &service.url), 1);
}

#[test]
fn a_watcher_stops_while_a_compiler_or_the_remote_hangs() {
    let sandbox = sandbox();
    let service = Server::clstash(&sandbox.node("served"), "");
    publish(&signing(&sandbox, "ci", &service.url), &[&endless_source()]);
    let watcher = Watcher::start(&sandbox, signing(&sandbox, "a", &service.url).clstash(WATCH));
    let mut running = Vec::new();
    wait_until("a worker starts", || {
        running = workers(&watcher.process.0);
        !running.is_empty()
    });
    watcher.stop();
    assert!(running.into_iter().all(|worker| test_kill_process(worker).is_err()));

    let silent = Mock::new(|_, _| {
        std::thread::sleep(Duration::from_secs(3600));
        Ok(())
    });
    let node = signing(&sandbox, "b", &silent.url).env("CLSTASH_REMOTE_TIMEOUT", "1h");
    let watcher = Watcher::start(&sandbox, node.clstash(WATCH));
    wait_until("it asks", || silent.count() > 0);
    watcher.stop();
}

#[test]
fn shards_compile_each_program_once_and_a_second_try_compiles_none() {
    let sandbox = sandbox();
    let service = Server::clstash(&sandbox.node("served"), "");
    for value in ["1", "2", "3"] {
        sandbox.write(format!("kernels/{value}.cl"), source("", value));
    }
    let warm = |name, shard| {
        let node = signing(&sandbox, name, &service.url).env("PMI_RANK", "1").env("PMI_SIZE", "2");
        let ran = node.clstash(&format!("cache warm kernels --push --json --shard {shard}")).ok();
        (ran.counts(), ran.json()["pushed"]["entries"].as_u64().unwrap())
    };
    assert_eq!(warm("a", "0/2"), ([0, 2, 0, 0], 2));
    assert_eq!(warm("b", "auto"), ([0, 1, 0, 0], 1));
    assert_eq!(warm("c", "0/2"), ([2, 0, 0, 0], 0));
    assert_eq!(warm("d", "7/8"), ([0, 0, 0, 0], 0));
    assert_eq!(service.text("/v1/recipes/").matches("\"key\"").count(), 3);
    assert_warm(&trusting(&sandbox, "new", &service.url), 2);
}

#[test]
fn a_push_that_fails_is_tried_again_and_then_fails_the_warm() {
    let sandbox = sandbox();
    sandbox.write("k.cl", source("", "1"));
    let warm =
        |remote: &Mock| of(sandbox.node("ci"), &remote.url).clstash("cache warm k.cl --push");
    let refusing_before = |number| {
        Mock::answering(move |asked| match asked.line.starts_with("PUT") {
            true if asked.number < number => reply("403 Forbidden", ""),
            true => reply("201 Created", ""),
            false => reply("404 Not Found", ""),
        })
    };
    let refused = warm(&refusing_before(usize::MAX)).exits(1);
    assert_has(&refused.stdout, "1 missed");
    assert_has(&refused.stderr, "can't write: it answered 403");
    assert_has(&warm(&refusing_before(4)).ok().stdout, "pushed 1 entry and 1 recipe");
}

#[test]
fn wrong_usage_is_refused_before_anything_is_built() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "1"));
    for (flags, cause) in [
        ("k.cl --push", "there is no remote"),
        ("--recorded --watch", "there is no remote"),
        ("--watch", "--recorded"),
        ("k.cl --recorded --watch", "cannot be used with"),
        ("k.cl --interval 1s", "--watch"),
        ("k.cl --shard 2/2", "they count from 0"),
        ("k.cl --shard 0/0", "there is no part 0 of 0"),
        ("k.cl --shard half", "write it like 0/4"),
        ("k.cl --shard auto", "give I/N"),
    ] {
        let mut command = sandbox.node("node").clstash(&format!("cache warm {flags}"));
        assert_has(&command.exits(2).stderr, cause);
    }
    assert!(sandbox.node("node").objects().is_empty());
}
