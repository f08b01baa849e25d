//! What it costs to learn launches, and that the entry then has code for them.

use super::{HIT, MISS};
use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox};

/// The bytes that the calls in a log of strace's wrote.
fn bytes_written(log: &str) -> usize {
    log.lines().filter_map(|line| line.rsplit_once(" = ")?.1.parse::<usize>().ok()).sum()
}

#[test]
fn hundreds_of_global_sizes_cost_a_few_kilobytes_and_leave_room_for_the_next_launch() {
    let sandbox = Sandbox::new().env("SIZES", "520");
    let header = sandbox.write("big.h", "// a line of a long header\n".repeat(80_000));
    let include = format!("#include \"{}\"", header.display());
    let kernel = "kernel void k(global int *out) { if (!get_global_id(0)) out[0] = 7; }";
    let line = sandbox.program("server", &["k", "1", &include, "\n", kernel]);

    // Without -f, it sees only the application's main thread.
    let strace = ["strace", "-y", "-o", "writes", "-e", "trace=write,pwrite64,writev"];
    let traced: Vec<_> = strace.into_iter().map(Into::into).chain(line.clone()).collect();
    assert_eq!(sandbox.cached(&traced).counts(), MISS);
    let writes = std::fs::read_to_string(sandbox.path("writes")).unwrap();
    let own: Vec<_> = writes.lines().filter(|line| line.contains("/cache/v1/")).collect();
    let beyond_the_recipe =
        bytes_written(&own.join("\n")) - header.metadata().unwrap().len() as usize;
    assert!(beyond_the_recipe < 20_000, "{beyond_the_recipe} bytes in {own:#?}");
    sandbox.assert_compiles_nothing(&line, 7);
}

#[test]
fn a_new_size_costs_only_its_own_code() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("kernel void other(global int *x) { x[0] = 0; }", "8"));
    let manifest = |sizes: &[u32]| {
        let launch = |size| format!("{{ kernel = 'k', global = [{size}], local = [{size}] }}");
        let launches: Vec<_> = sizes.iter().map(launch).collect();
        sandbox.write(
            "m.toml",
            format!("[[program]]\nsources = ['k.cl']\nlaunches = [{}]", launches.join(",")),
        );
        [crate::common::executable().into(), "cache".into(), "warm".into(), "m.toml".into()]
    };
    sandbox.native(&manifest(&[1, 2, 3])).ok();
    sandbox.native(&sandbox.traced(&manifest(&[4]))).ok();
    let started = std::fs::read_to_string(sandbox.path("started")).unwrap();
    assert_eq!(started.lines().filter(|line| line.contains("-shared")).count(), 1, "{started}");
}

#[test]
fn a_kernel_whose_name_pocl_hashes_is_finished() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    let name = "k".repeat(60);
    let line = sandbox
        .program("server", &[&name, "4", &source("", "9").replace(" k(", &format!(" {name}("))]);
    assert_eq!(sandbox.cached(&line).counts(), MISS);

    let driver_cache = sandbox.path("driver");
    let sandbox = sandbox.env("POCL_CACHE_DIR", &driver_cache);
    assert_eq!(sandbox.cached(&line).counts(), HIT);
    let key = std::fs::read_dir(sandbox.path("cache/v1/entries")).unwrap().next().unwrap();
    let entry = String::from_utf8_lossy(&std::fs::read(key.unwrap().path()).unwrap()).into_owned();
    assert!(entry.contains("/4-1-1-goffs0-smallgrid/"));
    let sandbox = sandbox.env("POCL_CACHE_DIR", driver_cache.with_file_name("another"));
    sandbox.assert_compiles_nothing(&line, 9);
}
