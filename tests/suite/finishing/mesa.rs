//! On radeonsi, a new machine runs no back end. Elsewhere on Mesa, `--strict` says that it does.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, executable, files_below};
use crate::programs::Line;

/// Mesa writes its cache on threads of its own, which an exit cuts short.
const UNTIL_IDLE: &str =
    "while grep -L 'State:.S' /proc/$PPID/task/*/status | grep -q .; do sleep 0.01; done";

const FILES: (&str, &str) = ("MESA_DISK_CACHE_MULTI_FILE", "true");

/// Builds and launches each of `programs`.
fn app(sandbox: &Sandbox, programs: &[&str]) -> Line {
    let each = programs.iter().flat_map(|text| ["source", text, "build", "", "launch", "4"]);
    sandbox.program("app", &Vec::from_iter(each.chain(["system", UNTIL_IDLE])))
}

/// How many shaders Mesa itself has written to the cache below `dir`. It fills a database's parts
/// from the first on, and its files are readable by all.
fn compiled(dir: &Path) -> usize {
    if let Ok(index) = fs::read(dir.join("mesa_shader_cache_db/part0/mesa_cache.idx")) {
        return index.len() / 28;
    }
    let is_mesas = |file: &Path| file.metadata().unwrap().permissions().mode() & 0o044 != 0;
    files_below(dir).iter().filter(|file| is_mesas(file) && !file.ends_with("index")).count()
}

#[test]
fn on_radeonsi_a_new_machine_runs_no_back_end_whichever_form_its_cache_has() {
    Driver::Radeonsi.provide(|driver| {
        let sandbox = Sandbox::new().driver(driver).env("CLSTASH_FINISH", "after");
        // Mesa compiles the kernel that they share once for each process.
        let first = source("", "get_global_id(0)");
        let second = format!("{first} kernel void other(global int *out) {{ out[1] = 3; }}");
        let shared = sandbox.path("shared");
        sandbox.write("first.cl", &first);
        sandbox.write("second.cl", &second);
        sandbox.clstash(["cache", "warm", "--strict", "--jobs", "1", "first.cl", "second.cl"]).ok();

        // A check finishes nothing, so it spares the second that Mesa takes to start again.
        let mut check = vec![executable().into_os_string()];
        check.extend("cache warm --check --strict --jobs 1 .".split(' ').map(Into::into));
        sandbox.native(&sandbox.traced(&check)).ok();
        assert_eq!(sandbox.started().iter().filter(|it| it.contains("-worker-")).count(), 1);

        // A second program shows what is the program's, and what Mesa compiles for any application.
        let natively = |program: &str| {
            let mut native = sandbox.native(&app(&sandbox, &[program]));
            native.env("MESA_SHADER_CACHE_DIR", &shared).ok();
            compiled(&shared)
        };
        let (with_one, with_two) = (natively(&source("", "1")), natively(&source("", "2")));
        let for_any = with_one - (with_two - with_one);
        assert!(for_any < with_one);

        for (name, form) in [("database", None), ("files", Some(FILES))] {
            let machine = sandbox.path(name);
            let mut run = sandbox.under_run(&["--strict"], &app(&sandbox, &[&second]));
            run.env("MESA_SHADER_CACHE_DIR", &machine).envs(form).ok();
            assert_eq!(compiled(&machine), for_any, "{name}");
        }
    });
}

#[test]
fn mesas_cache_is_only_added_to_and_strict_says_when_it_can_take_nothing() {
    Driver::Radeonsi.provide(|driver| {
        let sandbox = Sandbox::new().driver(driver);
        let machine = sandbox.path("machine");
        let line = app(&sandbox, &[&source("", "1")]);
        sandbox.under_run(&[], &line).ok();

        let sandbox = sandbox.env("MESA_SHADER_CACHE_DIR", &machine);
        let sandbox = sandbox.env("MESA_DISK_CACHE_DATABASE_NUM_PARTS", "1");
        let database = || fs::read(machine.join("mesa_shader_cache_db/part0/mesa_cache.db"));
        let strict = || sandbox.under_run(&["--strict"], &line);
        sandbox.native(&app(&sandbox, &[&source("", "2")])).ok();
        let others = database().unwrap();
        strict().ok();
        let both = database().unwrap();
        assert!(both.len() > others.len() && both.starts_with(&others));
        strict().ok();
        assert!(database().unwrap() == both, "a second hit has changed the database");

        let off = strict().env("MESA_SHADER_CACHE_DISABLE", "true").exits(1);
        assert_has(&off.stderr, "not finished: Mesa's cache can't take its code: it is off");
        let full = strict().envs([FILES, ("MESA_SHADER_CACHE_MAX_SIZE", "1K")]).exits(1);
        assert_has(&full.stderr, "it is full");
    });
}

#[test]
fn on_llvmpipe_only_a_check_says_that_the_back_end_still_runs() {
    let sandbox = Sandbox::new().driver(Driver::Rusticl);
    let line = app(&sandbox, &[&source("", "1")]);
    for _ in ["miss", "hit"] {
        assert_eq!(sandbox.under_run(&[], &line).ok().stderr, "");
    }
    sandbox.under_run(&["--require-hits"], &line).ok();
    let strict = sandbox.under_run(&["--strict"], &line).exits(1);
    assert_has(&strict.stderr, "is cached, but not finished: on this device, Mesa's back end runs");
}
