//! Recording profiles, and compiling ahead, on real drivers.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use clstash::testing::object::profile::Profile;
use clstash::testing::store::lock::KeyLock;
use clstash::{Key, Outcome, Tier};

use crate::common::app::source;
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, files_below, wait_until};
use crate::programs::Line;

/// The C application. A number builds and launches the program that writes it, and `pause` waits
/// until [`Paused::resume`].
pub fn application(sandbox: &Sandbox, steps: &str) -> Line {
    let mut line = sandbox.program("app", &[]);
    for step in steps.split(' ') {
        let text = source("", step);
        let words: &[&str] = match step {
            "pause" => &["system", "touch paused && read line && rm paused"],
            "tasks" => &["tasks"],
            _ => &["source", &text, "build", "", "launch", "1"],
        };
        line.extend(words.iter().map(Into::into));
    }
    line
}

/// Each build's outcome, as the layer's log gives it, and each value written.
pub fn seen(ran: &Ran) -> (Vec<&str>, String) {
    let outcomes = ran.stderr.lines().filter_map(|line| line.strip_prefix("clstash: k: "));
    let values = ran.stdout.lines().filter_map(|line| line.strip_prefix("value "));
    let first_word = |outcome| str::split(outcome, [' ', ':']).next().unwrap();
    (outcomes.map(first_word).collect(), Vec::from_iter(values).join(" "))
}

struct Paused(std::process::Child);

impl Paused {
    fn start(sandbox: &Sandbox, command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().unwrap();
        wait_until("the application pauses", || sandbox.path("paused").exists());
        Self(child)
    }

    fn resume(mut self) -> Ran {
        std::io::Write::write_all(self.0.stdin.as_mut().unwrap(), b"\n").unwrap();
        Ran::expect(self.0.wait_with_output().unwrap(), 0)
    }
}

fn profile(sandbox: &Sandbox, app: &str) -> Option<Profile> {
    let stored = sandbox.cache().local().unwrap().get(Profile::id(app)).unwrap()?;
    Some(Profile::open(Profile::id(app), &stored).unwrap())
}

fn save(sandbox: &Sandbox, profile: &Profile) {
    sandbox.cache().local().unwrap().put(Profile::id(&profile.app), &profile.seal()).unwrap();
}

/// The values that the programs in `app`'s profile write, in its order.
fn recorded(sandbox: &Sandbox, app: &str) -> String {
    let value = |key| {
        let recipe = sandbox.cache().recipe(key).unwrap();
        let text = String::from_utf8_lossy(recipe.texts()[0].1).into_owned();
        text.split(['=', ';']).nth(1).unwrap().trim().to_owned()
    };
    Vec::from_iter(profile(sandbox, app).unwrap().recipes().map(value)).join(" ")
}

fn on_intel() -> Sandbox {
    Sandbox::new().driver(Driver::IntelCpu).with_worker()
}

/// As a new driver finds the cache: with its recipes and profiles, and no entry that fits.
fn lose_entries(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path("cache/v1/entries")).unwrap();
}

/// Whether a supervisor has been asked to compile ahead, or for anything else.
fn has_queued(sandbox: &Sandbox) -> bool {
    sandbox.path("cache/v1/jobs").exists()
}

#[test]
fn the_layer_records_programs_in_order_and_a_known_one_costs_no_write() {
    for store in crate::common::STORES {
        let sandbox = on_intel().env("CLSTASH_STORE", store);
        sandbox.layered(&application(&sandbox, "2 1 2")).ok();
        assert_eq!(recorded(&sandbox, "app"), "2 1");
        sandbox.layered(&application(&sandbox, "1")).env("CLSTASH_APP", "autre é").ok();
        assert_eq!(recorded(&sandbox, "autre é"), "1");

        // A rewrite would put the time right.
        let mut altered = profile(&sandbox, "app").unwrap();
        altered.programs[0].build_time = Duration::from_secs(1000);
        save(&sandbox, &altered);
        sandbox.layered(&application(&sandbox, "1 2")).ok();
        assert_eq!(profile(&sandbox, "app"), Some(altered));
    }
}

#[test]
fn the_library_records_under_the_name_of_its_executable_unless_told_not_to() {
    let sandbox = on_intel();
    let text = source("", "5");
    sandbox.app(&text, "").env("CLSTASH_APP", "none").ok();
    sandbox.app(&text, "").env("CLSTASH_MODE", "read-only").ok();
    assert!(!sandbox.path("cache/v1/profiles").exists());
    let too_long = sandbox.app(&text, "").env("CLSTASH_APP", "a".repeat(256)).exits(1);
    assert_has(&too_long.stderr, "CLSTASH_APP");

    assert_eq!(sandbox.build(&text, "").outcome, Outcome::Hit(Tier::Local));
    let this = std::env::current_exe().unwrap();
    let name = this.file_name().unwrap().to_str().unwrap();
    assert_eq!(recorded(&sandbox, name), "5");

    // A damaged profile is as good as none.
    let [file] = &files_below(&sandbox.path("cache/v1/profiles"))[..] else { panic!() };
    fs::write(file, "rubbish").unwrap();
    let ran = sandbox.app(&text, "").env("CLSTASH_LOG", "warn").ok();
    assert_eq!((ran.reply().outcome, &*ran.stderr), (Outcome::Hit(Tier::Local), ""));
    assert_eq!(recorded(&sandbox, name), "5");
}

#[test]
fn warm_rebuilds_the_recipes_of_one_application() {
    let sandbox = on_intel();
    sandbox.layered(&application(&sandbox, "1")).env("CLSTASH_APP", "one").ok();
    sandbox.layered(&application(&sandbox, "2")).ok();
    assert_eq!(profile(&sandbox, "one").unwrap().programs.len(), 1);
    lose_entries(&sandbox);
    let warm = ["cache", "warm", "--recorded", "--json", "--app"];
    assert_eq!(sandbox.clstash(warm).arg("one").ok().counts(), [0, 1, 0, 0]);
    assert_eq!(seen(&sandbox.layered(&application(&sandbox, "1")).ok()).0, ["hit"]);
    assert_has(&sandbox.clstash(warm).arg("two").exits(1).stderr, "no profile of");
    // Only applications have profiles.
    assert_eq!(files_below(&sandbox.path("cache/v1/profiles")).len(), 2);
}

fn check_compiles_ahead(sandbox: &Sandbox) {
    sandbox.cached(&application(sandbox, "1 2 3 4"));
    lose_entries(sandbox);
    // The profile is wrong about one program, whose recipe is gone.
    let gone = profile(sandbox, "app").unwrap().programs[2].recipe;
    fs::remove_file(sandbox.path(format!("cache/v1/recipes/{gone}"))).unwrap();

    let mut command = sandbox.under_run(&[], &application(sandbox, "1 pause 2 3 4"));
    let app = Paused::start(sandbox, command.env("CLSTASH_LOG", "info"));
    wait_until("workers have compiled the rest", || sandbox.stored()[0] == 3);
    assert_eq!(seen(&app.resume()), (vec!["miss", "hit", "miss", "hit"], "1 2 3 4".into()));
    let stats = sandbox.clstash(["cache", "stats", "--json"]).ok().json();
    assert_eq!((&stats["hits"], &stats["misses"]), (&2.into(), &6.into()), "{stats}");
}

#[test]
fn after_one_miss_workers_compile_the_rest_of_the_profile() {
    check_compiles_ahead(&on_intel());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn after_one_miss_workers_compile_the_rest_of_the_profile_on_nvidia() {
    check_compiles_ahead(&Sandbox::new().driver(Driver::Nvidia).with_worker());
}

#[test]
fn a_program_that_another_is_compiling_is_left_to_it_and_waited_for_only_so_long() {
    let sandbox = on_intel().env("CLSTASH_LOCK_TIMEOUT", "1h");
    sandbox.layered(&application(&sandbox, "1 2 3")).ok();
    let mut known = profile(&sandbox, "app").unwrap();
    let listed = sandbox.clstash(["cache", "list", "--json"]).ok().json();
    let mut entries = listed["entries"].as_array().unwrap().iter();
    let second = entries.find(|it| it["recipe"] == known.programs[1].recipe.to_string()).unwrap();
    let second: Key = second["key"].as_str().unwrap().parse().unwrap();
    // Workers come to the second program first.
    known.programs[2].build_time = Duration::ZERO;
    save(&sandbox, &known);
    lose_entries(&sandbox);

    // This stands for a worker that has been stopped.
    let cache = sandbox.cache();
    let _lock = KeyLock::acquire(cache.root().unwrap(), second, Duration::ZERO).unwrap().unwrap();
    let app = Paused::start(&sandbox, &mut sandbox.layered(&application(&sandbox, "1 pause 2 3")));
    wait_until("a worker has compiled the third", || sandbox.stored()[0] == 2);
    let resumed = std::thread::spawn(|| app.resume());
    wait_until("the application has given up waiting", || resumed.is_finished());
    assert_eq!(seen(&resumed.join().unwrap()), (vec!["miss", "miss", "hit"], "1 2 3".into()));
}

#[test]
fn with_trusted_keys_no_untrusted_recipe_is_compiled_ahead() {
    let sandbox = on_intel();
    sandbox.clstash(["keygen", "key"]).ok();
    sandbox.layered(&application(&sandbox, "1 2 3")).ok();
    let mut known = profile(&sandbox, "app").unwrap();
    known.programs[2].build_time = Duration::ZERO;
    save(&sandbox, &known);
    lose_entries(&sandbox);
    let id = clstash::testing::object::ObjectId::recipe(known.programs[1].recipe);
    let path = sandbox.path(format!("cache/v1/{id}"));
    let from_elsewhere = clstash::testing::object::signing::marked(id, &fs::read(&path).unwrap());
    fs::write(path, from_elsewhere.unwrap()).unwrap();

    let mut command = sandbox.layered(&application(&sandbox, "1 pause 2 3"));
    let app = Paused::start(&sandbox, command.env("CLSTASH_TRUSTED_KEYS", "key.pub"));
    wait_until("a worker has compiled the third", || sandbox.stored()[0] == 2);
    assert_eq!(seen(&app.resume()).0, ["miss", "miss", "hit"]);
}

#[test]
fn nothing_is_compiled_ahead_where_it_would_not_help_or_is_not_wanted() {
    let cases = [
        (on_intel(), "CLSTASH_FINISH", "after"),
        (on_intel(), "CLSTASH_APP", "another"),
        (on_intel().driver(Driver::Rusticl), "CLSTASH_FINISH", "background"),
    ];
    for (sandbox, name, value) in cases {
        sandbox.layered(&application(&sandbox, "1 2")).ok();
        lose_entries(&sandbox);
        let ran = sandbox.layered(&application(&sandbox, "1")).env(name, value).ok();
        assert_eq!(seen(&ran).0, ["miss"]);
        assert!(!has_queued(&sandbox), "{name}={value}");
    }
}
