//! `clstash serve` on loopback, behind a relay that makes it seem far away.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::machine::Machine;
use crate::{Bench, Fallible};

/// The token of the service, which is on loopback and holds only the benchmark's programs.
pub const TOKEN: &str = "clstash-benchmark-token";

pub struct Remote {
    server: Child,
    address: String,
    _dir: TempDir,
}

impl Remote {
    /// Starts a service, and pushes `source`'s cache to it.
    pub fn start(bench: &Bench, source: &Machine) -> Fallible<Self> {
        let dir = tempfile::tempdir()?;
        let mut serve = Command::new(bench.clstash()?);
        serve.args(["serve", "--json", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
        serve.env("CLSTASH_DIR", dir.path().join("service")).env("CLSTASH_CONFIG", "none");
        serve.env("CLSTASH_TOKEN", TOKEN);
        let mut remote = Self { server: serve.spawn()?, address: String::new(), _dir: dir };

        let mut line = String::new();
        BufReader::new(remote.server.stdout.as_mut().ok_or("no pipe")?).read_line(&mut line)?;
        let started: Value = serde_json::from_str(&line)?;
        let url = started["url"].as_str().ok_or("the service named no URL")?;
        remote.address = url.trim_start_matches("http://").trim_end_matches('/').to_owned();
        source.ask::<Value>(&["cache", "push", "--remote", url])?;
        Ok(remote)
    }

    /// A URL at which connecting, and each exchange, takes `round_trip` longer.
    pub fn url(&self, round_trip: Duration) -> Fallible<String> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let address = self.address.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let address = address.clone();
                thread::spawn(move || relay(&client, &address, round_trip));
            }
        });
        Ok(url)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn relay(client: &TcpStream, address: &str, round_trip: Duration) -> io::Result<()> {
    // TCP's handshake.
    thread::sleep(round_trip);
    let server = &TcpStream::connect(address)?;
    thread::scope(|scope| {
        scope.spawn(|| copy_late(client, server, round_trip / 2));
        copy_late(server, client, round_trip / 2)
    })
}

/// Passes each piece on `delay` after it came.
fn copy_late(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
            }
        });
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Write)
    })
}
