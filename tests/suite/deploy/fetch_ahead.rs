//! What a profile saves an application that asks a remote. It is counted in round trips.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clstash::testing::cache::Storing;
use clstash::testing::object::profile::{MAX_PROGRAMS, Profile};
use clstash::testing::recipe::{Code, Options, Recipe, Step};
use clstash::{Cache, Config, Finish, MissReason, Mode, Outcome, Tier};

use super::compile_ahead::{after_a_driver_change, application, seen, under_run};
use super::mock::{Mock, reply};
use super::servers::Server;
use crate::common::fake::Fake;
use crate::common::{Driver, Run, Sandbox, files_below, wait_until};

const REMOTE_HIT: Outcome = Outcome::Hit(Tier::Remote);

/// What a server of the cache in `dir` answers.
fn file(dir: &std::path::Path, line: &str) -> Vec<u8> {
    match fs::read(dir.join(line.strip_prefix("GET /").unwrap())) {
        Ok(bytes) => reply("200 OK", bytes),
        Err(_) => reply("404 Not Found", ""),
    }
}

/// Serves the cache in `dir` from far away: requests are answered together, once none has come for a
/// while. Also gives the number of such round trips.
fn distant(dir: PathBuf) -> (Mock, impl Fn() -> usize) {
    const QUIET: Duration = Duration::from_millis(500);
    let state = Arc::new(Mutex::new((0, Instant::now())));
    let shared = state.clone();
    let server = Mock::answering(move |asked| {
        let round = {
            let (round, last_request) = &mut *shared.lock().unwrap();
            *last_request = Instant::now();
            *round
        };
        wait_until("the round trip ends", || {
            let (now, last_request) = &mut *shared.lock().unwrap();
            *now += usize::from(*now == round && last_request.elapsed() > QUIET);
            *now > round
        });
        file(&dir, &asked.line)
    });
    (server, move || state.lock().unwrap().0)
}

#[test]
fn twenty_programs_take_a_few_round_trips_and_leave_no_thread() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let values = Vec::from_iter((1..=20).map(|value| value.to_string())).join(" ");
    let line = application(&sandbox, &format!("{values} tasks"));
    sandbox.layered(&line).ok();
    let from_disk = sandbox.layered(&line).ok();

    let (server, round_trips) = distant(sandbox.path("cache"));
    let mut command = sandbox.layered(&line);
    command.env("CLSTASH_DIR", sandbox.path("node")).env("CLSTASH_REMOTE", &server.url);
    let ran = command.env("CLSTASH_REMOTE_TIMEOUT", "60s").ok();
    assert_eq!(seen(&ran), (vec!["hit"; 20], values));
    assert_eq!(ran.stdout, from_disk.stdout);
    assert_eq!(server.count(), 21);
    assert!((2..=4).contains(&round_trips()), "{}", round_trips());
}

#[test]
fn a_new_kind_of_device_compiles_ahead_from_the_recipes_of_the_remote() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    after_a_driver_change(&sandbox, "1 2 3 4");
    let dir = sandbox.path("cache");
    let server = Mock::answering(move |asked| file(&dir, &asked.line));

    let mut command = under_run(&sandbox, "1 2 3 4");
    command.env("CLSTASH_DIR", sandbox.path("node")).env("CLSTASH_REMOTE", &server.url);
    assert_eq!(seen(&command.ok()), (vec!["miss", "miss", "hit", "hit"], "1 2 3 4".into()));
}

/// The settings of the application `app` on the machine `name`.
fn machine(sandbox: &Sandbox, name: &str, remote: Option<&str>) -> Config {
    let mut config = Config::default();
    config.dir = Some(sandbox.path(name));
    config.app = Some("app".into());
    config.finish = Finish::Off;
    config.token = Some(super::servers::TOKEN.into());
    config.remote = remote.map(Into::into);
    config.remote_timeout = Duration::from_secs(60);
    config
}

/// One run of an application, on the fake driver.
fn run(config: &Config, programs: impl IntoIterator<Item = usize>) -> Vec<Outcome> {
    let cache = Cache::new(config.clone()).unwrap();
    let build = |number: usize| {
        let source = number.to_string();
        let recipe =
            Recipe::new(Code::Source(source.clone().into()), Step::Build, Options::default());
        let build = cache.build(&Fake::default(), recipe, &["fake"], Storing::InApplication);
        let mut build = build.unwrap();
        assert_eq!(build.program[0].1, format!("fake{source}").as_bytes());
        build.devices.remove(0).outcome
    };
    let outcomes = programs.into_iter().map(build).collect();
    assert_eq!(cache.fault(), None);
    outcomes
}

#[test]
fn each_entry_of_a_long_profile_is_fetched_once_even_by_a_read_only_cache() {
    let sandbox = Sandbox::new();
    run(&machine(&sandbox, "ci", None), 0..50);
    for (name, mode) in [("writes", Mode::ReadWrite), ("reads", Mode::ReadOnly)] {
        let (server, round_trips) = distant(sandbox.path("ci"));
        let mut config = machine(&sandbox, name, Some(&server.url));
        config.mode = mode;
        assert_eq!(run(&config, (10..50).chain(0..10)), vec![REMOTE_HIT; 50]);
        assert_eq!(server.count(), 51);
        assert!(round_trips() <= 8, "{}", round_trips());
    }
    assert!(!sandbox.path("reads").exists());
}

#[test]
fn a_wrong_or_damaged_profile_loses_no_hit() {
    let sandbox = Sandbox::new();
    run(&machine(&sandbox, "ci", None), 10..30);
    let stale = files_below(&sandbox.path("ci/v1/entries"));
    run(&machine(&sandbox, "ci", None), 0..3);
    stale.iter().for_each(|path| fs::write(path, "rubbish").unwrap());
    let dir = sandbox.path("ci");
    let server = Mock::answering(move |asked| file(&dir, &asked.line));
    assert_eq!(run(&machine(&sandbox, "one", Some(&server.url)), 0..3), [REMOTE_HIT; 3]);
    assert_eq!(files_below(&sandbox.path("one/v1/entries")).len(), 3);

    sandbox.write(format!("ci/v1/{}", Profile::id("app")), "rubbish");
    assert_eq!(run(&machine(&sandbox, "two", Some(&server.url)), 0..3), [REMOTE_HIT; 3]);
}

#[test]
fn nothing_untrusted_is_kept_of_what_is_fetched_ahead() {
    let sandbox = Sandbox::new();
    sandbox.clstash(["keygen", "key"]).ok();
    run(&machine(&sandbox, "ci", None), 0..5);
    let dir = sandbox.path("ci");
    let server = Mock::answering(move |asked| file(&dir, &asked.line));
    let mut config = machine(&sandbox, "node", None);
    run(&config, 0..5);
    fs::remove_dir_all(sandbox.path("node/v1/entries")).unwrap();
    let first = Fake::default().build_for(&sandbox.cache(), "0", "", &["fake"]).devices[0].key();
    fs::remove_file(sandbox.path(format!("ci/v1/entries/{}", first.unwrap()))).unwrap();

    config.remote = Some(server.url.as_str().into());
    config.trusted_keys = vec![sandbox.path("key.pub")];
    assert_eq!(run(&config, [0]), [Outcome::Miss(MissReason::Absent)]);
    assert_eq!(server.count(), 5);
    assert_eq!(files_below(&sandbox.path("node/v1/entries")).len(), 1);
}

#[test]
fn an_application_that_writes_to_the_remote_adds_to_the_profile_there() {
    let sandbox = Sandbox::new();
    let server = Server::clstash(&sandbox.node("served"), "");
    for (name, programs) in [("one", 0..2), ("two", 1..4)] {
        let mut config = machine(&sandbox, name, Some(&server.url));
        config.remote_write = true;
        run(&config, programs);
    }
    assert_eq!(run(&machine(&sandbox, "node", Some(&server.url)), [3]), [REMOTE_HIT]);
    assert_eq!(files_below(&sandbox.path("node/v1/entries")).len(), 4);
}

#[test]
fn a_profile_keeps_the_first_programs_of_a_run_that_builds_too_many() {
    let sandbox = Sandbox::new();
    let mut config = machine(&sandbox, "node", None);
    config.record = false;
    let stored = || fs::read(sandbox.path(format!("node/v1/{}", Profile::id("app")))).unwrap();
    run(&config, 0..MAX_PROGRAMS);
    let full = stored();
    assert_eq!(Profile::open(Profile::id("app"), &full).unwrap().programs.len(), MAX_PROGRAMS);
    run(&config, 0..MAX_PROGRAMS + 5);
    assert_eq!(stored(), full);
}
