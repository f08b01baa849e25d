//! The ways to run a workload.

use std::time::Duration;

use crate::machine::CACHE;

/// What caches a workload's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Door {
    /// Only the driver and the application
    Native,
    Library,
    /// The installed layer alone
    Layer,
    Run,
    Boost,
    #[value(name = "pyopencl")]
    PyOpenCl,
}

impl Door {
    /// Its cache, below a home.
    pub fn cache(self) -> Option<&'static str> {
        match self {
            Self::Native => None,
            Self::Library | Self::Layer | Self::Run => Some(CACHE),
            Self::Boost => Some(".boost_compute"),
            Self::PyOpenCl => Some("pyopencl"),
        }
    }
}

/// What a machine holds as a sample starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    Empty,
    /// All that one run through the same door has left.
    Second,
    /// All that two have left.
    Steady,
    /// The door's cache from another machine.
    Warmed,
    /// The same, but made for another driver.
    Upgraded,
    /// Nothing, but that cache is in a remote with this round trip.
    Remote(Duration),
}

/// How much of the workload is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    Whole,
    /// Only the first in a host's list of programs.
    FirstProgram,
    /// Four copies of the whole, which start together on one machine.
    Ranks,
}

impl Load {
    pub fn ranks(self) -> usize {
        if self == Self::Ranks { 4 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Way {
    pub door: Door,
    pub start: Start,
    pub load: Load,
}

impl Way {
    /// The whole workload, on an empty machine.
    pub fn first(door: Door) -> Self {
        Self { door, start: Start::Empty, load: Load::Whole }
    }

    /// The run whose machine this one takes its caches from.
    pub fn source(self) -> Option<Self> {
        let first = Self::first(self.door);
        match self.start {
            Start::Empty => None,
            Start::Second => Some(first),
            Start::Steady => Some(Self { start: Start::Second, ..first }),
            // All of clstash's doors share one.
            _ if self.door.cache() == Some(CACHE) => Some(Self::first(Door::Run)),
            Start::Warmed | Start::Upgraded | Start::Remote(_) => Some(first),
        }
    }
}
