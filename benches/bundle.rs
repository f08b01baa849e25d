//! What a new process pays to get one entry from a bundle where it lies, beside a cache directory.
//!
//! Run it with `scripts/bench bundle [ENTRIES]...`. It needs an OpenCL device, and three times the
//! entries' size in the temporary directory.

#[path = "service/entries.rs"]
mod entries;
mod statistics;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use clstash::testing::object::ObjectId;
use clstash::testing::object::entry::Entry;
use clstash::testing::store::bundle::{BundleStore, BundleWriter, Packing};
use clstash::testing::store::{self, LocalStore, Root};
use clstash::{Config, Size, StoreKind};

use crate::entries::Copies;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Makes this executable a process that gets the entry that this names, from its first argument.
const WANTED: &str = "CLSTASH_BENCH_WANTED";

const SOURCES: [&str; 3] = ["cache", "b.tar", "b.tar.zst"];

/// How many new processes each figure is taken from.
const ROUNDS: usize = 51;

fn open(path: &Path) -> Fallible<Box<dyn LocalStore>> {
    let mut config = Config::default();
    config.max_size = Size(1 << 40);
    if path.is_file() {
        return Ok(Box::new(BundleStore::file(path, &config)?));
    }
    Ok(store::open_local(StoreKind::Dir, Root::new(path, &config).into(), config.max_size))
}

/// Prints the milliseconds that one verified entry takes, and this process's peak memory in MiB.
fn get(path: &Path, id: ObjectId) -> Fallible<()> {
    let start = Instant::now();
    Entry::open(id.key, open(path)?.get(id)?.ok_or("it is not there")?)?;
    let took = start.elapsed();
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak")?;
    let peak = peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0;
    println!("{} {peak}", took.as_secs_f64() * 1e3);
    Ok(())
}

/// Makes each of [`SOURCES`] in `dir`, with the same entries. Gives those, and their size.
fn fill(dir: &Path, copies: &mut Copies, count: usize) -> Fallible<(Vec<ObjectId>, Size)> {
    let cache = open(&dir.join(SOURCES[0]))?;
    let create = |name| File::create(dir.join(name)).map(BufWriter::new);
    let mut plain = BundleWriter::new(create(SOURCES[1])?, Packing::Plain);
    let mut packed = BundleWriter::new(create(SOURCES[2])?, Packing::Zstd);
    let mut ids = Vec::new();
    let mut size = 0;
    for _ in 0..count {
        let (id, entry) = copies.next()?;
        cache.put(id, entry.bytes())?;
        plain.add(id, entry.bytes())?;
        packed.add(id, entry.bytes())?;
        ids.push(id);
        size += entry.bytes().len() as u64;
    }
    plain.finish()?.into_inner()?;
    packed.finish()?.into_inner()?;
    Ok((ids, Size(size)))
}

/// The median time and the most memory of [`ROUNDS`] new processes, as a table's cell.
fn measure(path: &Path, ids: &[ObjectId]) -> Fallible<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    let mut peak = 0.0_f64;
    for _ in 0..ROUNDS {
        let id = random.choice(ids).ok_or("there is no entry")?;
        let mut process = Command::new(std::env::current_exe()?);
        let said =
            String::from_utf8(process.arg(path).env(WANTED, id.to_string()).output()?.stdout)?;
        let (time, memory) = said.trim().split_once(' ').ok_or("a process failed")?;
        times.push(time.parse()?);
        peak = peak.max(memory.parse()?);
    }
    Ok(format!("{:.2} ms, {peak:.0} MiB", statistics::median(times)))
}

fn main() -> Fallible<()> {
    if let Ok(id) = std::env::var(WANTED) {
        return get(std::env::args().nth(1).ok_or("no path")?.as_ref(), id.parse()?);
    }
    let given = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    let counts = if given.is_empty() { vec![10, 1000, 10_000] } else { given };

    let warmed = tempfile::tempdir()?;
    let mut warm = Command::new(env!("CARGO_BIN_EXE_clstash"));
    warm.args([
        "cache",
        "warm",
        concat!(env!("CARGO_MANIFEST_DIR"), "/cache-fixtures/clstash.toml"),
    ]);
    warm.env("CLSTASH_CONFIG", "none").env("CLSTASH_DIR", warmed.path()).output()?;
    let mut copies = Copies::of(warmed.path(), 1)?;

    println!("| Entries | Unpacked | Cache directory | `.tar` | `.tar.zst` |");
    println!("|--:|--:|--:|--:|--:|");
    for count in counts {
        let dir = tempfile::tempdir()?;
        let (ids, size) = fill(dir.path(), &mut copies, count)?;
        let mut row = format!("| {count} | {size} |");
        for source in SOURCES {
            row += &format!(" {} |", measure(&dir.path().join(source), &ids)?);
        }
        println!("{row}");
    }
    Ok(())
}
