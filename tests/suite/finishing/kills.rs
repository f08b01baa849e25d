//! Applications are killed at seeded moments.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use crate::common::fake::Running;
use crate::common::{Run, Sandbox, wait_until};

const KILLS_PER_LAUNCH: u32 = 25;

/// How much of the processor's time a process has had. Unlike the clock, this says how far it has
/// got on any machine.
fn time_used(id: u32) -> Duration {
    let line = fs::read_to_string(format!("/proc/{id}/schedstat")).unwrap();
    Duration::from_nanos(line.split(' ').next().unwrap().parse().unwrap())
}

#[test]
fn a_hundred_kills_damage_nothing_and_lose_no_launch_that_was_waited_for() {
    let sandbox = Sandbox::new().with_one_driver_cache();
    let mut random = fastrand::Rng::with_seed(10);
    let launches = [(1, 1), (1, 2), (2, 1), (2, 2)];
    for (value, size) in launches {
        let line = sandbox.server(value, size);
        // With the driver's cache warm, much of an application's life is clstash's.
        sandbox.native(&line).ok();
        // Between 20 and 400 ms, with each doubling as likely as the next. The last is not cut short.
        let fuses = (1..KILLS_PER_LAUNCH)
            .map(|_| Duration::from_secs_f64(0.02 * 20_f64.powf(random.f64())));
        let mut fuses = Vec::from_iter(fuses.chain([Duration::MAX]));
        fuses.sort();
        for fuse in fuses {
            let output = File::create(sandbox.path("output")).unwrap();
            let mut command = sandbox.layered(&line);
            command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::null());
            let mut server = Running(command.spawn().unwrap());
            wait_until("it has served, or its time is up", || {
                assert_eq!(server.0.try_wait().unwrap(), None, "it has died by itself");
                let output = fs::read_to_string(sandbox.path("output")).unwrap();
                assert!(output.is_empty() || output == format!("value {value}\n"), "{output}");
                !output.is_empty() || time_used(server.0.id()) > fuse
            });
        }
    }

    sandbox.clstash(["cache", "verify"]).ok();
    let nothing = serde_json::json!({"pending": 0, "unattended": 0, "failed": []});
    assert_eq!(sandbox.stats()["jobs"], nothing);
    for (value, size) in launches {
        sandbox.on_a_new_machine().assert_compiles_nothing(&sandbox.server(value, size), value);
    }
}
