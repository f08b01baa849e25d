//! Applications, supervisors and workers are killed at seeded moments.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;

use super::send;
use crate::common::fake::Running;
use crate::common::{Run, Sandbox};

const KILLS: u32 = 500;
const PROGRAMS: u32 = 3;

/// How much of the processor's time a process has had. Unlike the clock, this says how far it has
/// got on any machine.
fn time_used(id: u32) -> Option<Duration> {
    let line = fs::read_to_string(format!("/proc/{id}/schedstat")).ok()?;
    line.split(' ').next()?.parse().ok().map(Duration::from_nanos)
}

/// Between `least` and `most` milliseconds, with each doubling as likely as the next.
fn fuse(random: &mut fastrand::Rng, least: f64, most: f64) -> Duration {
    Duration::from_secs_f64(least * (most / least).powf(random.f64()) / 1000.0)
}

/// A server with a launch of its own, and the time that it is given.
struct Application {
    process: Running,
    launch: (u32, u32),
    fuse: Duration,
}

impl Application {
    fn start(sandbox: &Sandbox, launch: (u32, u32), fuse: Duration) -> Self {
        let mut command = sandbox.layered(&sandbox.server(launch.0, launch.1));
        let output = File::create(sandbox.path("output")).unwrap();
        command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::null());
        Self { process: Running(command.spawn().unwrap()), launch, fuse }
    }
}

#[test]
fn five_hundred_kills_damage_nothing_and_lose_no_job() {
    let sandbox = Sandbox::new().with_worker();
    let driver_cache = sandbox.path("driver");
    let sandbox = sandbox.env("POCL_CACHE_DIR", &driver_cache).env("CLSTASH_LOCK_TIMEOUT", "100ms");
    let launches: Vec<_> = (0..PROGRAMS).flat_map(|program| [(program, 1), (program, 2)]).collect();
    // With the driver's cache warm, most of an application's life is clstash's.
    for (program, size) in &launches {
        sandbox.native(&sandbox.server(*program, *size)).ok();
    }

    let mut random = fastrand::Rng::with_seed(10);
    let mut kills = BTreeMap::<&str, u32>::new();
    let mut fuses = BTreeMap::new();
    let mut served = BTreeSet::new();
    let mut application: Option<Application> = None;
    while kills.values().sum::<u32>() < KILLS || served.len() < launches.len() {
        let stage = kills.values().sum::<u32>() as usize * launches.len() / KILLS as usize;
        let launch = launches[stage.min(served.len()).min(launches.len() - 1)];
        let running = application.get_or_insert_with(|| {
            Application::start(&sandbox, launch, fuse(&mut random, 20.0, 400.0))
        });
        assert_eq!(
            running.process.0.try_wait().unwrap(),
            None,
            "an application has died by itself"
        );

        let output = fs::read_to_string(sandbox.path("output")).unwrap();
        if !output.is_empty() {
            assert_eq!(output, format!("value {}\n", running.launch.0));
            served.insert(running.launch);
        }
        if !output.is_empty() || time_used(running.process.0.id()).unwrap() > running.fuse {
            application = None;
            *kills.entry("applications").or_default() += 1;
        }
        for process in sandbox.background() {
            let (kind, least, most) = match process.is_supervisor {
                true => ("supervisors", 2.0, 100.0),
                false => ("workers", 5.0, 600.0),
            };
            let fuse = *fuses.entry(process).or_insert_with(|| fuse(&mut random, least, most));
            if time_used(process.id).is_some_and(|used| used > fuse)
                && send(Signal::KILL, process.id)
            {
                fuses.insert(process, Duration::MAX);
                *kills.entry(kind).or_default() += 1;
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    drop(application);
    assert!(kills.len() == 3 && kills.values().all(|count| *count >= 10), "{kills:?}");
    crate::common::wait_until("all are dead", || {
        sandbox.background().iter().filter(|it| send(Signal::KILL, it.id)).count() == 0
    });

    // The next start, of any program, resumes what is left.
    sandbox.layered(&sandbox.server(PROGRAMS, 1)).ok();
    sandbox.drain();
    assert_eq!(
        sandbox.stats()["jobs"],
        serde_json::json!({"pending": 0, "unattended": 0, "failed": []})
    );
    sandbox.clstash(["cache", "verify"]).ok();
    let mut sandbox = sandbox;
    for (program, size) in launches {
        sandbox = sandbox.env("POCL_CACHE_DIR", driver_cache.join(format!("{program}-{size}")));
        sandbox.assert_compiles_nothing(&sandbox.server(program, size), program);
    }
}
