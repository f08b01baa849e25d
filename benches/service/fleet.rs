//! New processes, each with an empty cache and an empty driver cache, starting all at once.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use clstash::{Cache, Outcome, Selector, Tier};

use crate::servers::Server;
use crate::{Fallible, command};

/// Set in a process that is one of the fleet.
pub const MEMBER: &str = "BENCH_FLEET_MEMBER";

const SOURCE: &str = include_str!("../../cache-fixtures/kernels/reduce.cl");

/// Builds one of the fixtures, and says whether that took a compile.
pub fn member() -> Fallible<()> {
    let context = Selector::default().devices()?[0].context()?;
    let built = Cache::from_env()?.program(&context).source(SOURCE).build()?;
    built.kernel("sum")?;
    print!("{}", *built.outcome() == Outcome::Hit(Tier::Remote));
    Ok(())
}

/// Prints a table of the fleet's start with `service` as its remote, and with none.
pub fn measure(service: &Server, processes: usize, scratch: &Path) -> Fallible<()> {
    println!("## {processes} new processes at once\n");
    println!("| Remote | Hits | Compiles | Until the last has built, s |\n|---|---|---|---|");
    for (name, remote) in [(&*service.name, &*service.url), ("none", "")] {
        let (homes, start) = (tempfile::tempdir_in(scratch)?, Instant::now());
        let mut children = Vec::new();
        for number in 0..processes {
            let home = homes.path().join(number.to_string());
            let mut member = command(std::env::current_exe()?, &home.join("cache"));
            for variable in ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"] {
                member.env(variable, home.join("driver"));
            }
            member.env(MEMBER, "1").env("CLSTASH_REMOTE", remote).env("CLSTASH_LOG", "warn");
            children.push(member.stdout(Stdio::piped()).spawn()?);
        }
        let mut hits = 0;
        for child in children {
            hits +=
                usize::from(String::from_utf8(child.wait_with_output()?.stdout)?.parse::<bool>()?);
        }
        println!(
            "| {name} | {hits} | {} | {:.2} |",
            processes - hits,
            start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}
