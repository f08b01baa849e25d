//! The processor time that each kind of request costs the service, from which a fleet's start can be
//! worked out. Unlike a rate, it hardly depends on what else the machine does.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use clstash::testing::object::ObjectId;

use crate::entries::Copies;
use crate::servers::Server;
use crate::wrk::Readers;
use crate::{Arguments, Fallible, clstash, output};

const UPLOADS: u32 = 500;

/// Prints a row for `work`, which says how many requests it made.
fn row(name: &str, server: &Server, work: impl FnOnce() -> Fallible<f64>) -> Fallible<()> {
    let before = server.processor_time()?;
    let count = work()?;
    let spent = server.processor_time()? - before;
    println!("| {name} | {:.0} |", spent.as_secs_f64() * 1e6 / count);
    Ok(())
}

/// Makes new connections, none resuming another's session, and counts them.
fn shake_hands(server: &Server, seconds: u32) -> Fallible<f64> {
    let address = server.url.trim_start_matches("https://");
    let mut timer = Command::new("openssl");
    timer.args(["s_time", "-new", "-connect", address, "-time", &seconds.to_string()]);
    let said = output(&mut timer)?;
    let count = said.lines().find_map(|line| line.split_once(" connections in"));
    Ok(count.ok_or("openssl made no connection")?.0.parse()?)
}

/// Prints a table for the entries of the cache `from`.
pub fn measure(from: &Path, arguments: &Arguments, scratch: &Path) -> Fallible<()> {
    let dir = scratch.join("served");
    let plain = Server::clstash("sled", from, &dir)?;
    let ids = plain.entries()?;
    let absent = Vec::from_iter(ids.iter().map(|id| ObjectId::recipe(id.key)));
    let read = |server: &Server, ids: &[ObjectId]| {
        let readers = Readers::new(ids, arguments.clients, arguments.seconds, scratch)?;
        Ok(readers.read(&server.url)?.requests)
    };
    println!("\n## What a request costs\n\n| Request | Processor, µs |\n|---|---|");
    row("A hit from memory", &plain, || read(&plain, &ids))?;
    row("A miss", &plain, || read(&plain, &absent))?;
    let mut copies = Copies::of(from, 1)?;
    let start = Instant::now();
    row("An upload", &plain, || {
        for _ in 0..UPLOADS {
            let (id, entry) = copies.next()?;
            plain.put(id, entry.bytes())?;
        }
        Ok(UPLOADS.into())
    })?;
    let upload = start.elapsed() / UPLOADS;
    drop(plain);

    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
                   -keyout key.pem -out cert.pem";
    output(Command::new("openssl").args(request.split(' ')).current_dir(scratch))?;
    let mut serve = clstash(&dir);
    serve.current_dir(scratch);
    let secure = Server::start(&mut serve, &["--tls-cert=cert.pem", "--tls-key=key.pem"])?;
    row("A hit from memory, over TLS", &secure, || read(&secure, &ids))?;
    row("A new TLS connection", &secure, || shake_hands(&secure, arguments.seconds))?;
    println!(
        "\nPeak resident MiB with {} clients over TLS: {:.0}",
        arguments.clients,
        secure.peak_memory()?
    );
    println!("An upload takes {:.1} ms, with its syncs", upload.as_secs_f64() * 1e3);
    Ok(())
}
