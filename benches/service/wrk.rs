//! One round of wrk's clients, each reading paths at random.

use std::path::{Path, PathBuf};
use std::process::Command;

use clstash::testing::object::ObjectId;

use crate::{AUTHORIZATION, Fallible, output};

/// wrk counts a status of 400 or more apart from a socket's errors and timeouts.
const SCRIPT: &str = r#"
local requests = {}
function init(arguments)
  for path in io.lines(arguments[1]) do table.insert(requests, wrk.format("GET", path)) end
end
function request() return requests[math.random(#requests)] end
function done(all, latency)
  local e = all.errors
  print(all.duration / 1e6, all.requests, e.status, e.connect + e.read + e.write + e.timeout,
        latency:percentile(99) / 1e3, latency.max / 1e3)
end
"#;

/// Clients, and what they ask for.
pub struct Readers {
    script: PathBuf,
    paths: PathBuf,
    clients: usize,
    seconds: u32,
}

pub struct Round {
    pub seconds: f64,
    pub requests: f64,
    /// Answers with a status of 400 or more.
    pub refusals: f64,
    /// Requests with no answer.
    pub failures: f64,
    pub percentile_99_ms: f64,
    pub slowest_ms: f64,
}

impl Round {
    pub fn hits_per_second(&self) -> f64 {
        (self.requests - self.refusals) / self.seconds
    }
}

impl Readers {
    pub fn new(ids: &[ObjectId], clients: usize, seconds: u32, scratch: &Path) -> Fallible<Self> {
        std::fs::create_dir_all(scratch)?;
        let [script, paths] = ["script.lua", "paths"].map(|name| scratch.join(name));
        std::fs::write(&script, SCRIPT)?;
        std::fs::write(&paths, String::from_iter(ids.iter().map(|id| format!("/v1/{id}\n"))))?;
        Ok(Self { script, paths, clients, seconds })
    }

    pub fn read(&self, url: &str) -> Fallible<Round> {
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads=1", "--timeout=60s", &format!("--connections={}", self.clients)]);
        wrk.arg(format!("--header=Authorization: {AUTHORIZATION}"));
        wrk.arg(format!("--duration={}s", self.seconds)).arg("--script").arg(&self.script);
        let said = output(wrk.args([url, "--"]).arg(&self.paths))?;
        let numbers = said.lines().last().unwrap_or_default().split_whitespace().map(str::parse);
        let [seconds, requests, refusals, failures, percentile_99_ms, slowest_ms] =
            numbers.collect::<Result<Vec<f64>, _>>()?[..]
        else {
            return Err(format!("wrk said: {said}").into());
        };
        Ok(Round { seconds, requests, refusals, failures, percentile_99_ms, slowest_ms })
    }
}

/// The median of what `measure` takes from each round.
pub fn median(rounds: &[Round], measure: impl Fn(&Round) -> f64) -> f64 {
    let mut values = Vec::from_iter(rounds.iter().map(measure));
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
