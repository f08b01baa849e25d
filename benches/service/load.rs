//! Many clients reading entries at random, from each server in turn.

use std::path::Path;

use clstash::testing::object::Kind;
use clstash::{Cache, Config, Size};

use crate::entries::Copies;
use crate::servers::Server;
use crate::wrk::{Readers, Round, median};
use crate::{Arguments, Fallible};

/// Adds copies of a cache's entries, up to twice the memory tier.
pub fn multiply(dir: &Path) -> Fallible<()> {
    let cache = Cache::open(dir)?;
    let store = cache.tiers().local().ok_or("no store")?;
    let mut copies = Copies::of(dir, 1)?;
    let mut size = 0;
    while size <= 2 * Config::default().memory_size.0 {
        let (id, entry) = copies.next()?;
        store.put(id, entry.bytes())?;
        size += entry.bytes().len() as u64;
    }
    Ok(())
}

/// Prints a table for the entries of the cache `from`.
pub fn measure(title: &str, from: &Path, arguments: &Arguments, scratch: &Path) -> Fallible<()> {
    let objects = Cache::open(from)?.tiers().local().ok_or("no store")?.list(Kind::Entry)?;
    let servers = [
        Server::nginx(from, &scratch.join("nginx"))?,
        Server::clstash("sled", from, &scratch.join("sled"))?,
        Server::clstash("dir", from, &scratch.join("dir"))?,
    ];
    let ids = Vec::from_iter(objects.iter().map(|object| object.id));
    let readers = Readers::new(&ids, arguments.clients, arguments.seconds, scratch)?;
    let mut results = [const { Vec::new() }; 3];
    for _ in 0..arguments.rounds {
        for (server, rounds) in servers.iter().zip(&mut results) {
            rounds.push(readers.read(&server.url)?);
        }
    }

    let mean = Size(objects.iter().map(|it| it.size).sum::<u64>() / objects.len() as u64);
    println!(
        "\n## {title}: {} of {mean} on average, {} clients\n",
        objects.len(),
        arguments.clients
    );
    println!("| Server | Requests/s | Against nginx | 99th percentile, ms | Errors | Peak MiB |");
    println!("|---|---|---|---|---|---|");
    let rate = |rounds: &[Round]| median(rounds, Round::hits_per_second);
    for (index, (server, rounds)) in servers.iter().zip(&results).enumerate() {
        // nginx's memory is in its workers and the page cache.
        let memory =
            if index == 0 { String::new() } else { format!("{:.0}", server.peak_memory()?) };
        println!(
            "| {} | {:.0} | {:.2}x | {:.1} | {} | {memory} |",
            server.name,
            rate(rounds),
            rate(rounds) / rate(&results[0]),
            median(rounds, |it| it.percentile_99_ms),
            rounds.iter().map(|it| it.refusals + it.failures).sum::<f64>(),
        );
    }
    Ok(())
}
