//! Recording profiles, and compiling ahead, on real drivers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use clstash::testing::object::profile::Profile;
use clstash::{Outcome, Tier};

use crate::common::app::source;
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, files_below};
use crate::programs::Line;

/// The C application. A number builds and launches the program that writes it.
pub fn application(sandbox: &Sandbox, steps: &str) -> Line {
    let mut line = sandbox.program("app", &[]);
    for step in steps.split(' ') {
        let text = source("", step);
        let words: &[&str] = match step {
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

fn profile(sandbox: &Sandbox, app: &str) -> Option<Profile> {
    let stored = sandbox.cache().tiers().local().unwrap().get(Profile::id(app)).unwrap()?;
    Some(Profile::open(Profile::id(app), &stored).unwrap())
}

fn save(sandbox: &Sandbox, profile: &Profile) {
    sandbox
        .cache()
        .tiers()
        .local()
        .unwrap()
        .put(Profile::id(&profile.app), &profile.seal())
        .unwrap();
}

/// The values that the programs in `app`'s profile write, in its order.
fn recorded(sandbox: &Sandbox, app: &str) -> String {
    let value = |key| {
        let recipe = sandbox.cache().tiers().recipe(key).unwrap();
        let text = String::from_utf8_lossy(recipe.texts()[0].1).into_owned();
        text.split(['=', ';']).nth(1).unwrap().trim().to_owned()
    };
    Vec::from_iter(profile(sandbox, app).unwrap().recipes().map(value)).join(" ")
}

fn on_intel() -> Sandbox {
    Sandbox::new().driver(Driver::IntelCpu)
}

/// As a new driver finds the cache: with its recipes and profiles, and no entry that fits.
fn lose_entries(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path("cache/v1/entries")).unwrap();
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

/// Records `steps` as programs that are slow to compile, and then loses their entries.
pub fn after_a_driver_change(sandbox: &Sandbox, steps: &str) -> Profile {
    sandbox.layered(&application(sandbox, steps)).ok();
    let mut known = profile(sandbox, "app").unwrap();
    known.programs.iter_mut().for_each(|program| program.build_time = Duration::from_secs(20));
    save(sandbox, &known);
    lose_entries(sandbox);
    known
}

pub fn under_run(sandbox: &Sandbox, steps: &str) -> std::process::Command {
    let mut command = sandbox.under_run(&[], &application(sandbox, steps));
    command.env("CLSTASH_LOG", "info");
    command
}

fn check_compiles_ahead(sandbox: &Sandbox) {
    let known = after_a_driver_change(sandbox, "1 2 3 4 5");
    // The profile is wrong about one program, whose recipe is gone.
    let gone = known.programs[3].recipe;
    fs::remove_file(sandbox.path(format!("cache/v1/recipes/{gone}"))).unwrap();

    let ran = under_run(sandbox, "1 2 3 4 5").ok();
    assert_eq!(seen(&ran), (vec!["miss", "miss", "hit", "miss", "hit"], "1 2 3 4 5".into()));
    let stats = sandbox.clstash(["cache", "stats", "--json"]).ok().json();
    assert_eq!((&stats["hits"], &stats["misses"]), (&2.into(), &8.into()), "{stats}");
}

#[test]
fn at_the_second_miss_run_compiles_the_rest_of_the_profile() {
    check_compiles_ahead(&on_intel());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn at_the_second_miss_run_compiles_the_rest_of_the_profile_on_nvidia() {
    check_compiles_ahead(&Sandbox::new().driver(Driver::Nvidia));
}

#[test]
fn workers_that_hang_are_ended_before_the_build_goes_on() {
    let sandbox = on_intel().env("CLSTASH_LOCK_TIMEOUT", "1s");
    after_a_driver_change(&sandbox, "1 2 3 4");
    let worker = sandbox.write("worker", "#!/bin/sh\necho $$ >>workers; exec sleep 1000");
    fs::set_permissions(&worker, fs::Permissions::from_mode(0o755)).unwrap();

    let mut line = application(&sandbox, "1 2");
    let all_have_gone =
        r#"[ -s workers ] && for id in $(cat workers); do [ ! -e /proc/$id ] || exit; done"#;
    line.extend(["system", all_have_gone].map(Into::into));
    line.extend(application(&sandbox, "3").into_iter().skip(1));
    let mut run = sandbox.under_run(&[], &line);
    let ran = run.env("CLSTASH_WORKER", worker).env("CLSTASH_LOG", "info").ok();
    assert_eq!(seen(&ran), (vec!["miss"; 3], "1 2 3".into()));
}

#[test]
fn with_trusted_keys_no_untrusted_recipe_is_compiled_ahead() {
    let sandbox = on_intel();
    sandbox.clstash(["keygen", "key"]).ok();
    let known = after_a_driver_change(&sandbox, "1 2 3 4");
    let id = clstash::testing::object::ObjectId::recipe(known.programs[2].recipe);
    let path = sandbox.path(format!("cache/v1/{id}"));
    let from_elsewhere = clstash::testing::object::signing::marked(id, &fs::read(&path).unwrap());
    fs::write(path, from_elsewhere.unwrap()).unwrap();

    let ran = under_run(&sandbox, "1 2 3 4").env("CLSTASH_TRUSTED_KEYS", "key.pub").ok();
    assert_eq!(seen(&ran).0, ["miss", "miss", "miss", "hit"]);
}

#[test]
fn nothing_is_compiled_ahead_where_it_would_not_help_or_is_not_wanted() {
    let sandbox = on_intel();
    let slow = after_a_driver_change(&sandbox, "1 2 3 4");
    let mut quick = slow.clone();
    quick.programs.iter_mut().for_each(|program| program.build_time = Duration::from_millis(100));
    let with = |name, value| {
        let mut command = under_run(&sandbox, "1 2");
        command.env(name, value);
        command
    };
    for (mut command, known, builds) in [
        (under_run(&sandbox, "1"), &slow, 1),
        (under_run(&sandbox, "1 2"), &quick, 2),
        (sandbox.layered(&application(&sandbox, "1 2")), &slow, 2),
        (with("CLSTASH_FINISH", "after"), &slow, 2),
        (with("CLSTASH_APP", "another"), &slow, 2),
    ] {
        save(&sandbox, known);
        command.ok();
        assert_eq!(sandbox.stored()[0], builds, "{command:?}");
        lose_entries(&sandbox);
    }

    let on_mesa = on_intel().driver(Driver::Rusticl);
    after_a_driver_change(&on_mesa, "1 2 3 4");
    under_run(&on_mesa, "1 2").ok();
    assert_eq!(on_mesa.stored()[0], 2);
}
