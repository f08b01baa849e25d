//! One deadline for a whole exchange, from the name lookup to the last byte, that moves back as
//! bytes do. A limit for each step would let a server drip for ever, and a fixed one would cut off a
//! large entry.

use std::io;
use std::time::{Duration, Instant};

/// How long an exchange may take.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// What it may take if no bytes move. Also the longest silence.
    pub wait: Duration,
    /// It gets a second more for each time that this many bytes have moved.
    pub bytes_per_second: u32,
    /// What it may take however many do.
    pub at_most: Duration,
}

impl Pace {
    /// Exactly `time`, however many bytes move.
    pub(super) fn fixed(time: Duration) -> Self {
        Self { wait: time, bytes_per_second: u32::MAX, at_most: time }
    }

    /// What is left for the next of several exchanges, of which the first began at `started`.
    pub(super) fn left_since(self, started: Instant) -> Self {
        Self { wait: self.wait.saturating_sub(started.elapsed()), ..self }
    }
}

/// When an exchange that has begun must end.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pace: Pace,
    started: Instant,
    moved: u64,
    last_moved: Instant,
}

impl Deadline {
    pub fn start(pace: Pace) -> Self {
        let now = Instant::now();
        Self { pace, started: now, moved: 0, last_moved: now }
    }

    /// Notes that so many more bytes have moved.
    pub fn extend(&mut self, bytes: usize) {
        self.moved += bytes as u64;
        self.last_moved = Instant::now();
    }

    /// How long the next step may take. Fails once that is nothing.
    pub fn left(&self) -> io::Result<Duration> {
        let earned = Duration::from_secs(self.moved) / self.pace.bytes_per_second;
        let allowed = (self.pace.wait + earned).min(self.pace.at_most);
        let in_all = allowed.saturating_sub(self.started.elapsed());
        let in_silence = self.pace.wait.saturating_sub(self.last_moved.elapsed());
        match in_all.min(in_silence) {
            Duration::ZERO => Err(io::ErrorKind::TimedOut.into()),
            left => Ok(left),
        }
    }
}
