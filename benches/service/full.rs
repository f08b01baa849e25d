//! A full store, read at random by many clients while uploads keep it evicting.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clstash::testing::object::{ObjectId, signing};
use clstash::testing::store::{self, Root, on_disk};
use clstash::{Config, Size, StoreKind};

use crate::entries::Copies;
use crate::servers::{Server, peak_memory_of};
use crate::wrk::{Readers, Round, median};
use crate::{Arguments, Fallible, clstash};

/// Uploads come at this rate, or as fast as they are taken if that is less.
const BYTES_PER_SECOND: f64 = 16e6;

#[derive(Default)]
struct Uploads {
    ids: Vec<ObjectId>,
    slowest: Duration,
}

/// Fills a sled store to `limit` as uploads would, and `files`, if any, with the same objects.
fn fill(copies: &mut Copies, dir: &Path, files: Option<&Path>, limit: Size) -> Fallible<()> {
    let store =
        store::open_local(StoreKind::Sled, Root::new(dir, &Config::default()).into(), limit);
    let _held = store.hold()?;
    let mut size = 0;
    while size < limit.0 {
        let (id, entry) = copies.next()?;
        store.put(id, &signing::marked(id, entry.bytes())?)?;
        if let Some(files) = files {
            std::fs::write(files.join(format!("v1/{id}")), entry.bytes())?;
        }
        size += on_disk(entry.bytes().len() as u64);
    }
    // Or the first round would pay for writing it all.
    rustix::fs::syncfs(std::fs::File::open(dir)?)?;
    Ok(())
}

/// One round of `readers`, beside one client that uploads.
fn round(
    server: &Server,
    readers: &Readers,
    copies: &mut Copies,
    uploads: &mut Uploads,
) -> Fallible<Round> {
    let is_reading = AtomicBool::new(true);
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| {
            let round = readers.read(&server.url).map_err(|why| why.to_string());
            is_reading.store(false, Ordering::Relaxed);
            round
        });
        let mut due = Instant::now();
        while is_reading.load(Ordering::Relaxed) {
            let (id, entry) = copies.next()?;
            let start = Instant::now();
            server.put(id, entry.bytes())?;
            uploads.slowest = uploads.slowest.max(start.elapsed());
            uploads.ids.push(id);
            due += Duration::from_secs_f64(entry.bytes().len() as f64 / BYTES_PER_SECOND);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        Ok(reading.join().map_err(|_| "wrk's thread panicked")??)
    })
}

/// What one server did over all rounds.
#[derive(Default)]
struct Totals {
    rounds: Vec<Round>,
    uploads: Uploads,
    processor: Duration,
}

impl Totals {
    fn print(&self, name: &str, yardstick: Option<&Totals>) {
        let rate = |totals: &Totals| median(&totals.rounds, Round::hits_per_second);
        let sum = |measure: fn(&Round) -> f64| self.rounds.iter().map(measure).sum::<f64>();
        println!(
            "| {name} | {:.0} | {} | {:.0} | {:.0} | {:.0} | {:.1}% | {} | {} | {:.2} |",
            rate(self),
            yardstick.map_or(String::new(), |nginx| format!("{:.2}x", rate(self) / rate(nginx))),
            self.processor.as_secs_f64() * 1e6 / sum(|it| it.requests - it.refusals),
            median(&self.rounds, |it| it.percentile_99_ms),
            self.rounds.iter().map(|it| it.slowest_ms).fold(0.0, f64::max),
            100.0 * sum(|it| it.refusals) / sum(|it| it.requests),
            sum(|it| it.failures),
            self.uploads.ids.len(),
            self.uploads.slowest.as_secs_f64(),
        );
    }
}

/// Prints a table for a store of `limit`, made from the entries of the cache `from`.
pub fn measure(from: &Path, limit: Size, arguments: &Arguments, scratch: &Path) -> Fallible<()> {
    let [dir, files] = ["sled", "files"].map(|name| scratch.join(name));
    std::fs::create_dir_all(files.join("v1/entries"))?;
    let mut copies = Copies::of(from, arguments.scale)?;
    fill(&mut copies, &dir, (!arguments.alone).then_some(&*files), limit)?;
    if !arguments.alone {
        let peak = peak_memory_of(clstash(&dir).args(["cache", "list", "--store", "sled"]))?;
        println!("Peak resident MiB: {peak:.0} for `cache list`");
    }

    let service = Server::start(clstash(&dir).env("CLSTASH_MAX_SIZE", limit.0.to_string()), &[])?;
    let nginx =
        (!arguments.alone).then(|| Server::nginx(&files, &scratch.join("nginx"))).transpose()?;
    let at_first = service.entries()?;
    let mut totals = [Totals::default(), Totals::default()];
    for _ in 0..arguments.rounds {
        for (server, totals) in
            [Some(&service), nginx.as_ref()].into_iter().flatten().zip(&mut totals)
        {
            // nginx evicts nothing, so it is asked for what it had at first.
            let ids = if server.url == service.url { service.entries()? } else { at_first.clone() };
            let readers = Readers::new(&ids, arguments.clients, arguments.seconds, scratch)?;
            let before = server.processor_time()?;
            totals.rounds.push(round(server, &readers, &mut copies, &mut totals.uploads)?);
            totals.processor += server.processor_time()? - before;
        }
    }

    let [of_service, of_nginx] = &totals;
    let at_last = BTreeSet::from_iter(service.entries()?);
    let evicted = at_first.iter().chain(&of_service.uploads.ids).filter(|id| !at_last.contains(id));
    println!(
        "\n## A store of {limit}: {} entries, {} clients\n",
        at_first.len(),
        arguments.clients
    );
    println!(
        "| Server | Hits/s | Against nginx | Processor per hit, µs | 99th percentile, ms | Slowest, ms \
         | Misses | Errors | Uploads | Slowest upload, s |\n{}|",
        "|---".repeat(10)
    );
    let yardstick = nginx.is_some().then_some(of_nginx);
    if let Some(nginx) = yardstick {
        nginx.print("nginx", None);
    }
    of_service.print(&service.name, yardstick);
    let evicted = evicted.count();
    println!("\nEntries evicted: {evicted}");
    println!("On disk: {}", Size(store::disk_use(&dir)));
    println!("Peak resident MiB: {:.0} for the service", service.peak_memory()?);
    if evicted == 0 {
        return Err("too little was uploaded to make it evict; give more --seconds".into());
    }
    Ok(())
}
