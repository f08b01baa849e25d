//! One deadline for a whole exchange, from the name lookup to the last byte, that moves back as
//! bytes do. ureq's own limits are for single steps or are fixed, so they either let a server drip
//! for ever or cut off a large entry.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ureq::unversioned::transport::NextTimeout;
use ureq::{Error, Timeout};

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
    /// The time that moving `bytes` earns.
    fn earned(self, bytes: usize) -> Duration {
        Duration::from_secs(bytes as u64) / self.bytes_per_second
    }

    /// What is left for the next of several exchanges, of which the first began at `started`.
    pub(super) fn left_since(self, started: Instant) -> Self {
        Self { wait: self.wait.saturating_sub(started.elapsed()), ..self }
    }

    /// Holds this thread's exchanges to this pace, counted from now.
    pub(super) fn start(self) {
        EXCHANGE.set(Some(Exchange { pace: self, started: Instant::now(), moved: 0 }));
    }
}

#[derive(Clone, Copy)]
struct Exchange {
    pace: Pace,
    started: Instant,
    moved: usize,
}

// A pooled connection outlives its exchange, and ureq runs an exchange on the caller's thread.
thread_local!(static EXCHANGE: Cell<Option<Exchange>> = const { Cell::new(None) });

/// `timeout`, cut to what this thread's exchange has left.
pub(super) fn limit(timeout: NextTimeout) -> Result<NextTimeout, Error> {
    let Some(Exchange { pace, started, moved }) = EXCHANGE.get() else { return Ok(timeout) };
    let allowed = (pace.wait + pace.earned(moved)).min(pace.at_most);
    match allowed.saturating_sub(started.elapsed()).min(pace.wait) {
        Duration::ZERO => Err(Error::Timeout(Timeout::Global)),
        left if *timeout.after < left => Ok(timeout),
        left => Ok(NextTimeout { after: left.into(), reason: Timeout::Global, ..timeout }),
    }
}

/// Notes that this thread's exchange has moved so many more bytes.
pub(super) fn count(bytes: usize) {
    EXCHANGE.set(EXCHANGE.get().map(|it| Exchange { moved: it.moved + bytes, ..it }));
}
