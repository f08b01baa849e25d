//! How workers are found, and that the application can't tell they are there.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::Server;
use crate::common::{Run, Sandbox, executable, wait_until};

#[test]
fn the_application_gets_no_signal_child_or_file_and_the_worker_yields_and_leaves() {
    let sandbox = Sandbox::new().with_worker();
    let slots = sandbox.occupy_workers();
    let server = Server::start(&mut sandbox.layered(&sandbox.server(1, 1)), 1);
    let [supervisor] = sandbox.background()[..] else { panic!("{:?}", sandbox.background()) };
    let held = fs::read_dir(format!("/proc/{}/fd", supervisor.id)).unwrap().flatten();
    let held: Vec<_> = held.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    for descriptor in 0..3 {
        let own = fs::read_link(format!("/proc/{}/fd/{descriptor}", server.process.id())).unwrap();
        assert!(own.as_os_str() == "/dev/null" || !held.contains(&own), "it holds {own:?}");
    }
    let id = rustix::process::Pid::from_raw(supervisor.id as i32);
    wait_until("it yields", || rustix::process::getpriority_process(id).unwrap() >= 10);

    drop(slots);
    wait_until("it is idle, and gone", || sandbox.background().is_empty());
    assert_eq!(sandbox.stored(), [1, 1]);
    assert_eq!(server.end(), "signals 0 children 0 files 0\n");
}

#[test]
fn a_worker_is_found_beside_the_layer_or_on_the_path() {
    for place in ["clstash", "elsewhere/clstash"] {
        let sandbox = Sandbox::new();
        let path = format!("{}:/usr/bin:/bin", sandbox.path("elsewhere").display());
        let sandbox = sandbox.env("PATH", path);
        fs::create_dir(sandbox.path("elsewhere")).unwrap();
        symlink(executable(), sandbox.path(place)).unwrap();
        let _slots = sandbox.occupy_workers();
        sandbox.layered(&sandbox.server(2, 1)).ok();
        assert_eq!((sandbox.stored(), sandbox.background().len()), ([0, 1], 1), "{place}");
    }
}

#[test]
fn with_a_worker_of_another_release_or_with_none_allowed_the_binary_is_stored_at_once() {
    for finish in ["background", "off"] {
        let sandbox = Sandbox::new().env("CLSTASH_FINISH", finish);
        let other = sandbox.write("other", "#!/bin/sh\ntouch asked; echo unknown command; exit 2");
        fs::set_permissions(&other, fs::Permissions::from_mode(0o755)).unwrap();
        let sandbox = sandbox.env("CLSTASH_WORKER", other).env("CLSTASH_LOG", "warn");
        let mut layered = sandbox.layered(&sandbox.server(3, 1));
        let ran = layered.env("CLSTASH_LOG", "warn").ok();
        assert!(ran.stdout.starts_with("value 3\n") && ran.stderr.is_empty(), "{ran:?}");
        assert_eq!(sandbox.stored(), [1, 1]);
        assert_eq!(sandbox.path("asked").exists(), finish != "off");
    }
}

#[test]
fn with_finish_after_nothing_is_done_until_the_application_has_ended() {
    let sandbox = Sandbox::new().with_worker().env("CLSTASH_FINISH", "after");
    let server = Server::start(&mut sandbox.layered(&sandbox.server(4, 1)), 4);
    sandbox.drain();
    assert_eq!(sandbox.stats()["jobs"]["pending"], 1);
    assert!(sandbox.background().iter().all(|process| process.is_supervisor));
    assert_eq!(sandbox.stored(), [0, 1]);
    server.end();
    sandbox.drain();
    sandbox.assert_compiles_nothing(&sandbox.server(4, 1), 4);
}

#[test]
fn a_machine_has_a_bounded_number_of_supervisors_and_the_other_applications_store_for_themselves() {
    let sandbox = Sandbox::new().with_worker();
    let driver_cache = sandbox.path("driver");
    let sandbox = sandbox.env("POCL_CACHE_DIR", driver_cache);
    let _slots = sandbox.occupy_workers();
    for number in 0..9 {
        let mut layered = sandbox.layered(&sandbox.server(5, 1));
        layered.env("CLSTASH_DIR", sandbox.path(format!("cache-{number}"))).ok();
    }
    assert_eq!(sandbox.background().len(), 8);
    assert!(sandbox.path("cache-8/v1/entries").exists());
}

#[test]
fn export_and_check_wait_for_work_under_way_and_stats_and_doctor_show_it() {
    let sandbox = Sandbox::new().with_worker();
    let slots = sandbox.occupy_workers();
    sandbox.layered(&sandbox.server(6, 1)).ok();
    assert_eq!(sandbox.stats()["jobs"]["pending"], 1);
    let said = sandbox.path("said");
    let start = |arguments: &[&str]| {
        let said = fs::File::options().create(true).append(true).open(&said).unwrap();
        crate::common::fake::Running::start(sandbox.clstash(arguments).stderr(said))
    };
    let export = start(&["cache", "export", "bundle.tar", "--json"]);
    let check = start(&["cache", "warm", "--recorded", "--check"]);
    wait_until("both say so", || {
        fs::read_to_string(&said).unwrap().matches("1 to go").count() == 2
    });
    drop(slots);
    let exported: serde_json::Value = serde_json::from_str(&export.finish()).unwrap();
    assert_eq!(exported["entries"], 1, "{exported}");
    check.finish();
}

#[test]
fn warm_does_the_jobs_that_a_killed_supervisor_has_left() {
    let sandbox = Sandbox::new().with_worker();
    let slots = sandbox.occupy_workers();
    sandbox.layered(&sandbox.server(7, 1)).ok();
    super::send(rustix::process::Signal::KILL, sandbox.background()[0].id);
    wait_until("it is dead", || sandbox.stats()["jobs"]["unattended"] == 1);
    drop(slots);

    sandbox.clstash(["cache", "warm", "--recorded"]).ok();
    assert_eq!(sandbox.stats()["jobs"]["pending"], 0);
    sandbox.assert_compiles_nothing(&sandbox.server(7, 1), 7);
}
