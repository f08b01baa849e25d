//! Many clients reading entries at random, from each server in turn.

use std::path::Path;
use std::process::Command;

use clstash::testing::object::entry::Entry;
use clstash::testing::object::{Kind, ObjectId};
use clstash::{Cache, Config, Size};

use crate::servers::Server;
use crate::statistics::median;
use crate::{Arguments, Fallible, output};

/// wrk counts a status of 400 or more, and any socket error or timeout, as an error.
const SCRIPT: &str = r#"
local requests = {}
function init() for i, path in ipairs(paths) do requests[i] = wrk.format("GET", path) end end
function request() return requests[math.random(#requests)] end
function done(all, latency)
  local e = all.errors
  print(all.requests * 1e6 / all.duration, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"#;

/// Adds copies of a cache's entries, as if for other devices, up to twice the memory tier.
pub fn multiply(dir: &Path) -> Fallible<()> {
    let cache = Cache::open(dir)?;
    let store = cache.local().ok_or("no store")?;
    let mut size = 0;
    for (number, object) in store.list(Kind::Entry)?.iter().cycle().enumerate() {
        let entry = Entry::open(object.id.key, store.get(object.id)?.ok_or("it has gone")?)?;
        let mut meta = entry.meta().clone();
        meta.description.identity.facts.insert("copy".to_owned(), number.to_string());
        let copy = Entry::new(&meta, &entry.artifact()?)?;
        store.put(ObjectId::entry(copy.key()), copy.bytes())?;
        size += object.size;
        if size > 2 * Config::default().memory_size.0 {
            break;
        }
    }
    Ok(())
}

struct Round {
    per_second: f64,
    slowest: f64,
    errors: f64,
    memory: f64,
}

fn round(server: &Server, script: &Path, arguments: &Arguments) -> Fallible<Round> {
    let mut wrk = Command::new("wrk");
    wrk.args(["--threads=1", "--timeout=10s", &format!("--connections={}", arguments.clients)]);
    wrk.arg(format!("--duration={}s", arguments.seconds)).arg("--script").arg(script);
    let said = output(wrk.arg(&server.url))?;
    let numbers = said.lines().last().unwrap_or_default().split_whitespace().map(str::parse);
    let [per_second, slowest, errors] = numbers.collect::<Result<Vec<f64>, _>>()?[..] else {
        return Err(format!("wrk said: {said}").into());
    };
    Ok(Round { per_second, slowest, errors, memory: server.memory()? })
}

/// Prints a table for the entries of the cache `from`.
pub fn measure(title: &str, from: &Path, arguments: &Arguments, scratch: &Path) -> Fallible<()> {
    let objects = Cache::open(from)?.local().ok_or("no store")?.list(Kind::Entry)?;
    let servers = [
        Server::nginx(from, &scratch.join("nginx"))?,
        Server::clstash("sled", from, &scratch.join("sled"))?,
        Server::clstash("dir", from, &scratch.join("dir"))?,
    ];
    let paths: String = objects.iter().map(|it| format!("'/v1/{}',", it.id)).collect();
    let script = scratch.join("script.lua");
    std::fs::write(&script, format!("local paths = {{{paths}}}{SCRIPT}"))?;
    let mut results = [const { Vec::new() }; 3];
    for _ in 0..arguments.rounds {
        for (server, rounds) in servers.iter().zip(&mut results) {
            rounds.push(round(server, &script, arguments)?);
        }
    }

    let mean = Size(objects.iter().map(|it| it.size).sum::<u64>() / objects.len() as u64);
    println!(
        "\n## {title}: {} of {mean} on average, {} clients\n",
        objects.len(),
        arguments.clients
    );
    println!(
        "| Server | Requests/s | Against nginx | 99th percentile, ms | Errors | MiB after each round |"
    );
    println!("|---|---|---|---|---|---|");
    let rate = |rounds: &[Round]| median(rounds.iter().map(|it| it.per_second));
    for (index, (server, rounds)) in servers.iter().zip(&results).enumerate() {
        // nginx's memory is in its workers and the page cache.
        let memory = rounds.iter().filter(|_| index > 0).map(|it| format!("{:.0}", it.memory));
        println!(
            "| {} | {:.0} | {:.2}x | {:.1} | {} | {} |",
            server.name,
            rate(rounds),
            rate(rounds) / rate(&results[0]),
            median(rounds.iter().map(|it| it.slowest)),
            rounds.iter().map(|it| it.errors).sum::<f64>(),
            Vec::from_iter(memory).join(", "),
        );
    }
    Ok(())
}
