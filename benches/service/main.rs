//! The service beside nginx, and a fleet's start from it. All on loopback.
//!
//! Run it with `scripts/bench service`. It needs `nginx`, `wrk`, `openssl` and an OpenCL device.

mod costs;
mod entries;
mod fleet;
mod full;
mod load;
mod servers;
#[path = "../statistics/mod.rs"]
mod statistics;
mod wrk;

use std::path::Path;
use std::process::Command;

use clap::{Parser, ValueEnum};
use clstash::Size;

use crate::servers::Server;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const TOKEN: &str = "benchmark";
const AUTHORIZATION: &str = "Bearer benchmark";

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    /// New processes that start at once
    Fleet,
    /// Reads from a small store
    Reads,
    /// The processor time of each kind of request
    Costs,
    /// Reads from a full store that is evicting
    Full,
}

#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(default_values = ["fleet", "reads", "costs"])]
    tables: Vec<Table>,
    /// The limit of the full store, which takes twice as much in the temporary directory
    #[arg(long, default_value = "2GiB")]
    size: Size,
    /// Make the full store's binaries this many times as long
    #[arg(long, default_value_t = 1)]
    scale: usize,
    /// Measure the full store without nginx and `cache list`, in half the room
    #[arg(long)]
    alone: bool,
    /// How many clients read at once
    #[arg(long, default_value_t = 64)]
    clients: usize,
    /// How long each round of reading lasts
    #[arg(long, default_value_t = 3)]
    seconds: u32,
    /// How many rounds each server gets
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How many processes start at once
    #[arg(long, default_value_t = 32)]
    processes: usize,
    /// Cargo gives this
    #[arg(long, hide = true)]
    bench: bool,
}

/// `program` with no cache settings but the directory.
fn command(program: impl AsRef<std::ffi::OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("CLSTASH_") {
            command.env_remove(name);
        }
    }
    command.env("CLSTASH_CONFIG", "none").env("CLSTASH_DIR", dir).env("CLSTASH_TOKEN", TOKEN);
    command
}

fn clstash(dir: &Path) -> Command {
    command(env!("CARGO_BIN_EXE_clstash"), dir)
}

fn output(command: &mut Command) -> Fallible<String> {
    let output = command.output().map_err(|why| format!("{:?}: {why}", command.get_program()))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn main() -> Fallible<()> {
    if std::env::var_os(fleet::MEMBER).is_some() {
        return fleet::member();
    }
    let arguments = Arguments::parse();
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/cache-fixtures/clstash.toml");
    for table in &arguments.tables {
        let scratch = tempfile::tempdir()?;
        let scratch = scratch.path();
        let warmed = scratch.join("warmed");
        output(clstash(&warmed).args(["cache", "warm", manifest]))?;
        match table {
            Table::Fleet => {
                let service = Server::clstash("sled", &warmed, &scratch.join("fleet"))?;
                fleet::measure(&service, arguments.processes, scratch)?;
            }
            Table::Reads => {
                load::measure("The fixtures' entries", &warmed, &arguments, &scratch.join("few"))?;
                load::multiply(&warmed)?;
                let title = "Twice what the service keeps in memory";
                load::measure(title, &warmed, &arguments, &scratch.join("many"))?;
            }
            Table::Costs => costs::measure(&warmed, &arguments, scratch)?,
            Table::Full => full::measure(&warmed, arguments.size, &arguments, scratch)?,
        }
    }
    Ok(())
}
