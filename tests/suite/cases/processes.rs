//! Many threads and processes on one cache.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::fake::{self, Fake, Running};
use crate::common::{Run, Sandbox, assert_has, files_below, wait_until};

/// Longer than any test waits, so a build that ends has not sat out a lock.
const FOREVER: &str = "1h";

fn slow() -> Fake {
    Fake::while_compiling(|| std::thread::sleep(Duration::from_millis(50)))
}

#[test]
fn sixteen_threads_compile_each_key_once_in_a_new_directory() {
    for sandbox in Sandbox::each_store() {
        let (driver, shared) = (&slow(), &sandbox.cache());
        let build = |thread: usize| {
            // Half of them share one cache, and the rest each open their own.
            let cache = if thread < 8 { shared.clone() } else { sandbox.cache() };
            (0..3).for_each(|n| drop(driver.build(&cache, &((thread + n) % 3).to_string())));
            assert_eq!(cache.fault(), None);
        };
        std::thread::scope(|scope| (0..16).for_each(|n| drop(scope.spawn(move || build(n)))));
        assert_eq!(driver.compiles(), 3, "{}", sandbox.store());
    }
}

#[test]
fn thirty_two_processes_compile_each_key_once_in_a_new_directory() {
    fake::act(|cache, first| {
        wait_until("all have started", || Path::new("go").exists());
        for n in first.parse::<usize>().unwrap()..first.parse::<usize>().unwrap() + 2 {
            println!("{}", slow().build(cache, &(n % 2).to_string()));
        }
        assert_eq!(cache.fault(), None);
    });
    for sandbox in Sandbox::each_store() {
        let all: Vec<_> = (0..32).map(|n| Running::start(&mut sandbox.actor(n))).collect();
        sandbox.write("go", "");
        let printed: String = all.into_iter().map(Running::finish).collect();
        assert_eq!([printed.matches("miss: ").count(), printed.matches("hit (").count()], [2, 62]);
    }
}

/// The role `holder` compiles `slow` without end. Any other is a source to build.
fn hold_or_build() {
    fake::act(|cache, role| {
        let endless = Fake::while_compiling(|| {
            fs::write("compiling", "").unwrap();
            std::thread::sleep(Duration::MAX);
        });
        match role {
            "holder" => drop(endless.build(cache, "slow")),
            source => println!("{}", Fake::default().build(cache, source)),
        }
    });
}

fn holder(sandbox: &Sandbox) -> Running {
    let holder = Running::start(&mut sandbox.actor("holder"));
    wait_until("it compiles", || sandbox.path("compiling").exists());
    holder
}

/// How often its threads have slept, as one does between two tries for a lock.
fn times_asleep(process: &Running) -> u32 {
    let of_thread = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"))?;
        count.trim().parse::<u32>().ok()
    };
    let threads = fs::read_dir(format!("/proc/{}/task", process.0.id())).unwrap();
    threads.flatten().filter_map(of_thread).sum()
}

fn finish(mut process: Running) -> String {
    wait_until("it ends", || process.0.try_wait().unwrap().is_some());
    process.finish()
}

#[test]
fn waiters_go_on_at_once_when_the_holder_of_a_key_is_killed() {
    hold_or_build();
    for sandbox in Sandbox::each_store().map(|it| it.env("CLSTASH_LOCK_TIMEOUT", FOREVER)) {
        let holder = holder(&sandbox);
        let mut waiter = Running::start(&mut sandbox.actor("slow"));
        let locks = || files_below(&sandbox.path("cache/v1/tmp"));
        wait_until("it waits", || times_asleep(&waiter) > 50);
        assert!(waiter.0.try_wait().unwrap().is_none());
        drop(holder);
        assert_has(&finish(waiter), "miss: ");
        assert!(sandbox.fake_build("slow").is_hit() && locks().is_empty());
    }
}

#[test]
fn waiters_go_on_after_a_bounded_wait_when_the_holder_of_a_key_is_stopped() {
    hold_or_build();
    for sandbox in Sandbox::each_store().map(|it| it.env("CLSTASH_LOCK_TIMEOUT", "200ms")) {
        let holder = holder(&sandbox);
        kill_process(Pid::from_child(&holder.0), Signal::STOP).unwrap();
        assert_has(&finish(Running::start(&mut sandbox.actor("slow"))), "miss: ");
        assert_has(&sandbox.actor("slow").ok().stdout, "hit (");
    }
}

#[test]
fn one_slow_build_holds_up_no_reader_other_key_or_command() {
    hold_or_build();
    for sandbox in Sandbox::each_store().map(|it| it.env("CLSTASH_LOCK_TIMEOUT", FOREVER)) {
        sandbox.fake_entry("warm", 0);
        sandbox.fake_entry("slow", 0);
        let refreshing = sandbox.env("CLSTASH_MODE", "refresh");
        let _holder = holder(&refreshing);
        let sandbox = refreshing.env("CLSTASH_MODE", "read-write");
        for (source, outcome) in [("warm", "hit ("), ("slow", "hit ("), ("other", "miss: ")] {
            assert_has(&finish(Running::start(&mut sandbox.actor(source))), outcome);
        }
        assert_eq!(sandbox.json("cache prune --max-size 0")["entries"], 3);
        assert_eq!(files_below(&sandbox.path("cache/v1/tmp")).len(), 1);
    }
}

#[test]
fn commands_are_safe_beside_running_applications() {
    fake::act(|cache, _| {
        for n in (0..).take_while(|_| !Path::new("stop").exists()) {
            Fake::padded(10_000).build(cache, &(n % 20).to_string());
            std::thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(cache.fault(), None);
    });
    for sandbox in Sandbox::each_store().map(|it| it.env("CLSTASH_MEMORY_SIZE", "0")) {
        let applications = [0, 1].map(|n| Running::start(&mut sandbox.actor(n)));
        wait_until("they store", || !sandbox.entries().is_empty());
        let commands = ["list", "stats", "prune --max-size 50k", "verify --repair", "clear"];
        for command in commands.repeat(3) {
            let damaged = sandbox.json(&format!("cache {command}"))["damaged"].clone();
            assert!(damaged.as_array().is_none_or(Vec::is_empty), "{damaged}");
        }
        sandbox.write("stop", "");
        applications.into_iter().for_each(|application| drop(finish(application)));
    }
}
