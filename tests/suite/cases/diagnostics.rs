//! The configuration file, and what the library tells.

use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has};

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}dir = 'from file'\r\nstore = 'sled'\r\nmax_size = '3 MB'\r\n";
    sandbox.write("é conf/clstash/config.toml", text);
    let stats = || {
        let mut command = sandbox.clstash(["cache", "stats", "--json"]);
        command.env("XDG_CONFIG_HOME", sandbox.path("é conf")).env_remove("CLSTASH_CONFIG");
        command
    };
    let file = stats().env_remove("CLSTASH_DIR").ok().json();
    assert_eq!(file["dir"], sandbox.path("é conf/clstash/from file").to_str().unwrap());
    assert_eq!((&file["store"], &file["max_size"]), (&"sled".into(), &3_000_000.into()));
    assert_eq!(stats().ok().json()["dir"], sandbox.path("cache").to_str().unwrap());
    let flag = stats().args(["--dir", "flag"]).ok().json();
    assert_eq!(flag["dir"], sandbox.path("flag").to_str().unwrap());
}

#[test]
fn a_wrong_setting_exits_with_2_and_says_where_it_is() {
    let sandbox = Sandbox::new();
    let stats = |name, value| sandbox.clstash(["cache", "stats"]).env(name, value).exits(2).stderr;
    sandbox.write("c.toml", "\nmax_sise = '1G'");
    assert_has(&stats("CLSTASH_CONFIG", "c.toml"), "c.toml, line 2: max_sise: unknown setting");
    assert_has(&stats("CLSTASH_MAX_SIZE", "lots"), "CLSTASH_MAX_SIZE: \"lots\" is not a size");
}

#[test]
fn every_setting_is_in_the_manual() {
    let manual = include_str!("../../../docs/configuration.md");
    for (variable, _) in clstash::Config::default().variables() {
        assert!(manual.contains(&format!("`{variable}`")), "{variable}");
    }
}

#[test]
fn the_library_prints_outcomes_only_when_asked() {
    fake::act(|cache, source| drop(Fake::default().build(cache, source)));
    let sandbox = Sandbox::new();
    let mut build = sandbox.actor("kernel void named() {}");
    let quiet = build.ok();
    assert!(quiet.stderr.is_empty() && !quiet.stdout.contains("named"), "{quiet:?}");
    assert_eq!(build.env("CLSTASH_LOG", "info").ok().stderr, "clstash: named: hit (local)\n");
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<String>>>);

impl Subscriber for Collector {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn event(&self, event: &Event<'_>) {
        let mut line = format!("{} {}", event.metadata().level(), event.metadata().target());
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!(" {value:?}");
        });
        self.0.lock().unwrap().push(line);
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn outcomes_and_faults_are_tracing_events() {
    let sandbox = Sandbox::new();
    sandbox.process(|| {
        let collector = Collector::default();
        tracing::subscriber::set_global_default(collector.clone()).unwrap();
        let homeless = sandbox.cache_with(|config| config.dir = None);
        (0..2).for_each(|_| drop(Fake::default().build(&homeless, "kernel void named() {}")));
        let events = collector.0.lock().unwrap().join("\n");
        assert_has(&events, "WARN clstash there is no home directory");
        assert_has(&events, "INFO clstash named: miss: not in the cache");
        assert_has(&events, "INFO clstash named: hit (memory)");
    });
}
