//! The layer, `run` and `doctor`. Under Wine, loaders ignore `OPENCL_LAYERS` in every process.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clstash::testing::sys::loaders;
use serde_json::Value;

use crate::access::{elevated, open_to_everyone};
use crate::sandbox::{Run, Sandbox, Way, assert_has, source};

/// The machine's one list of layers. What a test adds to it goes when this is dropped.
struct Registry {
    before: Vec<PathBuf>,
    _turn: MutexGuard<'static, ()>,
}

impl Registry {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { before: loaders::registered_layers(), _turn }
    }

    fn added(&self) -> Vec<PathBuf> {
        loaders::registered_layers().into_iter().filter(|it| !self.before.contains(it)).collect()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.added().iter().for_each(|layer| loaders::unregister(layer).unwrap());
    }
}

fn sandbox() -> (Sandbox, Registry) {
    let mut sandbox = Sandbox::new();
    sandbox.set("CLSTASH_LAYER", "on");
    sandbox.set("ProgramFiles", sandbox.path("ProgramFiles"));
    (sandbox, Registry::take())
}

/// The doctor's check with this name.
fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name}: {report:#}"))
}

#[test]
fn a_registered_layer_caches_a_plain_application_until_it_is_uninstalled() {
    let (sandbox, registry) = sandbox();
    let text = source("", "9");
    sandbox.clstash("layer install elsewhere --register").ok();
    let path = PathBuf::from(sandbox.clstash("layer install --register").ok().stdout.trim());
    assert_eq!(registry.added(), std::slice::from_ref(&path));

    let first = sandbox.run("--require-hits", &text).ran();
    assert_eq!((first.status, first.reply().value), (1, 9), "{first:#?}");
    assert_eq!(sandbox.run("--require-hits", &text).ok().reply().value, 9);
    let without_run = || sandbox.application(Way::Plain, &text, "").env("CLSTASH_LOG", "info").ok();
    assert_has(&without_run().stderr, "hit");
    assert_eq!(sandbox.build(&text, ""), ("hit", 9));

    let report = sandbox.json("doctor");
    assert_eq!(check(&report, "layer")["status"], "ok", "{report:#}");
    assert_eq!(check(&report, "registered layer")["status"], "ok");

    // SAFETY: the layer does nothing as it loads.
    let _in_use = unsafe { libloading::Library::new(&path) }.unwrap();
    sandbox.clstash("layer install --register").ok();
    sandbox.clstash("layer uninstall").ok();
    assert!(registry.added().is_empty() && !path.exists());
    assert!(!without_run().stderr.contains("clstash"));
}

#[test]
fn enable_registers_the_layer_once_and_disable_takes_it_away() {
    let (sandbox, registry) = sandbox();
    let mut application = sandbox.application(Way::Plain, &source("", "6"), "");
    application.env("CLSTASH_LOG", "info");
    for outcome in [": miss", ": hit"] {
        assert_has(&sandbox.clstash("enable").ok().stdout, "every user, in each new process");
        assert_has(&application.ok().stderr, outcome);
    }
    let [layer] = registry.added().try_into().unwrap();

    sandbox.clstash("disable").ok();
    assert!(registry.added().is_empty() && !layer.exists());
    assert!(!application.ok().stderr.contains("clstash"));
}

#[test]
fn the_layer_in_an_elevated_process_loads_nothing_that_its_user_can_write() {
    let (sandbox, _registry) = sandbox();
    sandbox.clstash("layer install --register").ok();
    let mut application = sandbox.application(Way::Plain, &source("", "4"), "");
    application.env("CLSTASH_LOG", "info").ok();
    assert_has(&application.ok().stderr, ": hit");

    let cache = sandbox.cache();
    sandbox.write(r"APPDATA\clstash\config.toml", &format!("dir = '{}'", cache.display()));
    for (variable, value, said) in [
        ("CLSTASH_LOG", "info".as_ref(), ": miss"),
        ("CLSTASH_DIR", cache.as_path(), "nothing is cached"),
    ] {
        let ran = elevated(&application).env(variable, value).ok();
        assert_eq!(ran.reply().value, 4);
        assert_has(&ran.stderr, said);
    }
}

#[test]
fn run_install_and_doctor_say_when_the_layer_must_be_registered() {
    const ADVICE: &str = "clstash layer install --register";
    let (sandbox, _registry) = sandbox();
    let ran = sandbox.run("", &source("", "2")).ok();
    assert_eq!(ran.reply().value, 2);
    assert_has(&ran.stderr, ADVICE);
    assert_has(&sandbox.clstash("layer install").ok().stderr, ADVICE);

    let report = sandbox.json("doctor");
    assert_has(check(&report, "layer")["detail"].as_str().unwrap(), ADVICE);
    let checks = report["checks"].as_array().unwrap();
    assert_eq!(checks.iter().filter(|check| check["status"] != "ok").count(), 1, "{report:#}");
}

#[test]
fn run_names_the_layer_in_a_way_that_a_loader_can_take() {
    let (sandbox, registry) = sandbox();
    let mut echo = sandbox.clstash("run -- cmd /c echo %OPENCL_LAYERS%");
    let printed = echo.env("OPENCL_LAYERS", r"C:\users.dll").ok().stdout;
    let (own, others) = printed.trim().split_once(';').unwrap();
    assert_eq!(others, r"C:\users.dll");
    assert!(own.is_ascii(), "{own}");

    // No loader reads the variable here, so its value goes where one does look.
    loaders::register(own.as_ref()).unwrap();
    let mut application = sandbox.application(Way::Plain, &source("", "3"), "");
    assert_has(&application.env("CLSTASH_LOG", "info").ok().stderr, "miss");
    assert_eq!(registry.added().len(), 1);
}

#[test]
fn a_layer_that_others_could_replace_is_not_registered() {
    let (sandbox, registry) = sandbox();
    fs::create_dir_all(sandbox.path(r"open\below\own")).unwrap();
    open_to_everyone(&sandbox.path("open"));
    for dir in ["open", r"open\below\own"] {
        let ran = sandbox.clstash(&format!("layer install {dir} --register")).ran();
        assert_eq!(ran.status, 2);
        assert_has(&ran.stderr, "every user");
    }
    let ran = elevated(&sandbox.clstash("layer install own --register")).ran();
    assert_has(&ran.stderr, "this user without elevation");
    assert!(registry.added().is_empty());
}

#[test]
fn run_gives_all_32_bits_of_the_commands_status() {
    let (sandbox, _registry) = sandbox();
    for status in [3, 70_000, -1_073_741_819] {
        assert_eq!(sandbox.clstash(&format!("run -- cmd /c exit {status}")).ran().status, status);
    }
    assert_eq!(sandbox.clstash("run -- no-such-command").ran().status, 127);
}

#[test]
fn env_prints_lines_for_powershell() {
    let (sandbox, _registry) = sandbox();
    let printed = sandbox.clstash("env").env("OPENCL_LAYERS", r"C:\o'brien’s $a.dll").ok().stdout;
    let line = printed.lines().find(|line| line.starts_with("$env:OPENCL_LAYERS = 'C:"));
    assert!(line.is_some_and(|it| it.ends_with(r";C:\o''brien’’s $a.dll'")), "{printed}");
}
