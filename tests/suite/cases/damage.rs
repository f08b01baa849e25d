//! Entries that are damaged, refused, or from a later release.

use clstash::{BypassReason, MissReason, Outcome};

use crate::common::app::source;
use crate::common::fake::Fake;
use crate::common::{Driver, Sandbox};

#[test]
fn no_damaged_entry_reaches_the_driver_and_each_is_replaced() {
    for sandbox in Sandbox::each_store() {
        let id = sandbox.fake_entry("a", 0);
        let (sound, other) = (sandbox.get(id).unwrap(), sandbox.get(sandbox.fake_entry("b", 0)));
        let mut flipped = sound.clone();
        flipped[sound.len() - 30] ^= 1;
        let (cut, extended) = (sound[..sound.len() / 2].to_vec(), [&sound[..], b"\n"].concat());
        for damaged in [cut, Vec::new(), extended, flipped, other.unwrap()] {
            sandbox.put(id, &damaged);
            let driver = Fake::default();
            let outcome = driver.build(&sandbox.cache(), "a");
            assert!(matches!(outcome, Outcome::Miss(MissReason::Damaged(_))), "{outcome}");
            assert_eq!(driver.loads(), 0);
            assert!(sandbox.fake_build("a").is_hit());
        }
    }
}

#[test]
fn a_cut_entry_that_would_crash_a_real_driver_is_rebuilt() {
    for driver in [Driver::Pocl, Driver::Rusticl] {
        for sandbox in Sandbox::each_store().map(|sandbox| sandbox.driver(driver)) {
            let program = source("", "5");
            sandbox.build(&program, "").missed(5, "");
            let id = sandbox.entries()[0];
            let sound = sandbox.get(id).unwrap();
            sandbox.put(id, &sound[..sound.len() - 200]);
            sandbox.build(&program, "").missed(5, "cut short");
            sandbox.build(&program, "").hit(5);
        }
    }
}

#[test]
fn an_entry_that_the_driver_refuses_once_is_replaced() {
    for refuses_at_build in [false, true] {
        for sandbox in Sandbox::each_store() {
            sandbox.fake_entry("a", 100);
            let driver = Fake { refusals: 1.into(), refuses_at_build, ..Fake::default() };
            let outcome = driver.build(&sandbox.cache(), "a");
            assert!(matches!(outcome, Outcome::Miss(MissReason::Refused(_))), "{outcome}");
            assert!(driver.build(&sandbox.cache(), "a").is_hit());
            assert_eq!(driver.compiles(), 1);
        }
    }
}

#[test]
fn a_driver_that_always_refuses_costs_one_compile_for_each_build_and_no_more_stores() {
    for sandbox in Sandbox::each_store() {
        let id = sandbox.fake_entry("a", 0);
        let driver = Fake { refusals: usize::MAX.into(), ..Fake::default() };
        driver.build(&sandbox.cache(), "a");
        let (loads, marked) = (driver.loads(), sandbox.get(id));
        for _ in 0..3 {
            let outcome = driver.build(&sandbox.cache(), "a");
            assert!(matches!(outcome, Outcome::Bypass(BypassReason::NotReloadable(_))));
        }
        assert_eq!((driver.compiles(), driver.loads(), sandbox.get(id)), (4, loads, marked));
    }
}

#[test]
fn an_entry_of_a_newer_format_misses_and_is_not_replaced() {
    for sandbox in Sandbox::each_store() {
        let id = sandbox.fake_entry("a", 0);
        let newer = sandbox.make_newer(id);
        assert_eq!(sandbox.fake_build("a"), Outcome::Miss(MissReason::NewerFormat(2)));
        assert_eq!(sandbox.get(id), Some(newer));
    }
}
