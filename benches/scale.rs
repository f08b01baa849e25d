//! How clstash's own time grows with the number of entries. The driver is a fake that does nothing.
//!
//! ```text
//! cargo bench --bench scale [-- DIVISOR]
//! ```
//!
//! A divisor shrinks the larger caches. Without one they need about 5 GB in the temporary directory.

#[path = "../tests/common/mod.rs"]
mod common;
mod statistics;

use std::process::Command;
use std::time::{Duration, Instant};

use clstash::testing::object::Kind;
use clstash::testing::store::on_disk;
use clstash::{Cache, Config, Outcome, Size, StoreKind, Tier};
use common::Run;
use common::fake::Fake;
use tempfile::TempDir;

/// Makes this executable a process that times its first hit, on the source that this holds.
const FIRST_HIT: &str = "CLSTASH_BENCH_FIRST_HIT";

const SMALL: usize = 2000;
const LARGE: usize = 200_000;
const LOCAL_HIT: Outcome = Outcome::Hit(Tier::Local);

fn main() {
    if let Ok(source) = std::env::var(FIRST_HIT) {
        let took = timed(|| {
            let cache = Cache::from_env().unwrap();
            assert_eq!(Fake::padded(LARGE).build(&cache, &source), LOCAL_HIT);
        });
        return println!("{}", took.as_nanos());
    }
    let divisor = std::env::args().find_map(|it| it.parse::<usize>().ok()).unwrap_or(1);
    let shrunk = |count: usize| (count / divisor).max(100);
    growth([100, shrunk(100_000)]);
    fresh_process([100, shrunk(1000), shrunk(10_000)]);
}

/// A cache with the programs `0..count`.
struct Filled {
    config: Config,
    count: usize,
    _dir: TempDir,
}

impl Filled {
    fn new(store: StoreKind, count: usize, size: usize) -> Self {
        let (dir, mut config) = (tempfile::tempdir().unwrap(), Config::default());
        config.dir = Some(dir.path().join("cache"));
        (config.store, config.max_size, config.memory_size) = (store, Size(1 << 40), Size(0));
        let cache = Cache::new(config.clone()).unwrap();
        let _held = cache.hold().unwrap();
        (0..count)
            .for_each(|n| assert!(Fake::padded(size).build(&cache, &n.to_string()).is_miss()));
        assert_eq!(cache.fault(), None);
        Self { config, count, _dir: dir }
    }

    /// The cache, with a limit that it has just reached, so that each store evicts as much.
    fn full(&self) -> Cache {
        let (mut config, cache) = (self.config.clone(), Cache::new(self.config.clone()).unwrap());
        let objects = cache.tiers().local().unwrap().list_all().unwrap();
        config.max_size = Size(objects.iter().map(|object| on_disk(object.size)).sum());
        Cache::new(config).unwrap()
    }

    fn any_source(&self, random: &mut fastrand::Rng) -> String {
        random.usize(..self.count).to_string()
    }
}

fn timed(action: impl FnOnce()) -> Duration {
    let start = Instant::now();
    action();
    start.elapsed()
}

/// The median of each of `N` measurements, in milliseconds.
fn in_turns<const N: usize>(rounds: u16, mut measure: impl FnMut(usize) -> Duration) -> [f64; N] {
    statistics::medians(rounds, || std::array::from_fn(|at| measure(at).as_secs_f64() * 1e3))
}

fn growth(counts: [usize; 2]) {
    let filled = counts.map(|count| Filled::new(StoreKind::Dir, count, SMALL));
    let caches = filled.each_ref().map(Filled::full);
    Command::new("sync").ok();
    let (driver, mut random) = (Fake::padded(SMALL), fastrand::Rng::with_seed(1));
    let hit: [f64; 2] = in_turns(1001, |at| {
        let source = filled[at].any_source(&mut random);
        timed(|| assert_eq!(driver.build(&caches[at], &source), LOCAL_HIT))
    });
    let mut stores = 0;
    let store: [f64; 2] = in_turns(1001, |at| {
        // Else the small cache would evict files that never reached the disk, which costs less.
        stores += 1;
        if stores % counts[0] == 0 {
            Command::new("sync").ok();
        }
        let source = format!("new {}", random.u64(..));
        timed(|| assert!(driver.build(&caches[at], &source).is_miss()))
    });
    for (cache, count) in caches.iter().zip(counts) {
        let left = cache.tiers().local().unwrap().list(Kind::Entry).unwrap().len();
        assert!(cache.fault().is_none() && left.abs_diff(count) <= 2, "{left} of {count} are left");
    }
    println!("The dir store at its size limit, in ms. The target is a ratio of 1.2 or less.");
    println!("{:8}{:>10}{:>10}{:>8}", "entries", counts[0], counts[1], "ratio");
    for (name, [few, many]) in [("hit", hit), ("store", store)] {
        println!("{name:8}{few:10.4}{many:10.4}{:8.2}", many / few);
    }
}

fn fresh_process(counts: [usize; 3]) {
    println!("\nThe first hit of a new process, on entries of 200 KB, in ms.");
    println!("{:8}{:>10}{:>10}{:>8}", "entries", "dir", "sled", "ratio");
    let mut random = fastrand::Rng::with_seed(2);
    for count in counts {
        let filled = [StoreKind::Dir, StoreKind::Sled].map(|it| Filled::new(it, count, LARGE));
        Command::new("sync").ok();
        let [dir, sled] = in_turns(11, |at| {
            let mut process = Command::new(std::env::current_exe().unwrap());
            process.envs(filled[at].config.variables());
            let printed = process.env(FIRST_HIT, filled[at].any_source(&mut random)).ok().stdout;
            Duration::from_nanos(printed.trim().parse().unwrap())
        });
        println!("{count:<8}{dir:10.3}{sled:10.3}{:8.1}", sled / dir);
    }
}
