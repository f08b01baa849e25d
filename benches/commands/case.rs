//! One workload, the ways to run it, and the machines that it has run on.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use crate::machine::{CACHE, Counts, Machine, Printed, Release};
use crate::remote::Remote;
use crate::workloads::{Line, Workload, words};
use crate::{Bench, Fallible};

/// What caches a workload's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Door {
    /// Only the driver and the application.
    Native,
    Library,
    Layer,
    RunNoWait,
    Run,
    Boost,
    PyOpenCl,
}

impl Door {
    /// Its cache, below a home.
    fn cache(self) -> Option<&'static str> {
        match self {
            Self::Native => None,
            Self::Library | Self::Layer | Self::RunNoWait | Self::Run => Some(CACHE),
            Self::Boost => Some(".boost_compute"),
            Self::PyOpenCl => Some("pyopencl"),
        }
    }
}

/// What a machine holds as a sample starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Empty,
    /// All that two or more native runs have left.
    Steady,
    /// The door's cache from another machine.
    Warmed,
    /// The same, but made for another driver.
    Upgraded,
    /// Nothing, but that cache is in a remote with this round trip.
    Remote(Duration),
}

/// One way to run a workload.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub door: Door,
    pub start: Start,
    pub release: Release,
}

pub struct Case<'a> {
    pub bench: &'a Bench,
    pub workload: Workload,
    /// The first native run on an empty machine.
    uncached: Option<Printed>,
    /// What the first sample computed.
    result: Option<String>,
    /// Machines that have run it, for each door and release that others are warmed from.
    used: BTreeMap<(Door, Release), Machine<'a>>,
    is_steady: bool,
    remote: Option<Remote>,
}

impl<'a> Case<'a> {
    pub fn new(bench: &'a Bench, workload: Workload) -> Fallible<Self> {
        workload.prepare(bench)?;
        let used = BTreeMap::new();
        Ok(Self {
            bench,
            workload,
            uncached: None,
            result: None,
            used,
            is_steady: false,
            remote: None,
        })
    }

    /// Runs the workload once. Fails unless it ran on the device, computed what it did before, and
    /// hit or missed as it should.
    pub fn sample(&mut self, way: Way) -> Fallible<Printed> {
        let machine = self.machine(way)?;
        let before = Self::counts(way, &machine)?;
        let printed = machine.run(&self.line(way)?)?;
        self.check_result(&printed)?;
        if let (Some(before), Some(after)) = (before, Self::counts(way, &machine)?) {
            check_counts(way, before, after)?;
        }

        if (way.door, way.start) == (Door::Native, Start::Empty) {
            self.uncached.get_or_insert(printed.clone());
        }
        if matches!(way.start, Start::Empty | Start::Steady) {
            self.used.entry((way.door, way.release)).or_insert(machine);
        }
        Ok(printed)
    }

    /// A native run on an empty machine.
    pub fn uncached(&mut self) -> Fallible<&Printed> {
        self.used(Door::Native, Release::This)?;
        Ok(self.uncached.as_ref().ok_or("no native run")?)
    }

    /// Does ahead what `way` needs done once, so that it takes none of a row's time.
    pub fn prepare(&mut self, way: Way) -> Fallible<()> {
        if way.start == Start::Steady && !self.is_steady {
            self.sample(way)?;
            self.is_steady = true;
        } else if way.start != Start::Empty {
            self.source(way)?;
        }
        Ok(())
    }

    /// A machine on which the workload has run through `door`.
    pub fn used(&mut self, door: Door, release: Release) -> Fallible<&Machine<'a>> {
        if !self.used.contains_key(&(door, release)) {
            self.sample(Way { door, start: Start::Empty, release })?;
        }
        Ok(&self.used[&(door, release)])
    }

    /// The machine that `way` takes its cache from. All of clstash's doors share one.
    fn source(&mut self, way: Way) -> Fallible<&Machine<'a>> {
        let door = if way.door.cache() == Some(CACHE) { Door::Run } else { way.door };
        self.used(door, way.release)
    }

    fn machine(&mut self, way: Way) -> Fallible<Machine<'a>> {
        if way.start == Start::Steady {
            self.source(way)?;
            return Ok(self.used.remove(&(way.door, way.release)).ok_or("no machine")?);
        }
        let machine = Machine::new(self.bench, way.release)?;
        self.workload.install(machine.home())?;
        if let (Start::Warmed | Start::Upgraded, Some(cache)) = (way.start, way.door.cache()) {
            machine.copy(cache, self.source(way)?)?;
        }
        Ok(machine)
    }

    fn line(&mut self, way: Way) -> Fallible<Line> {
        let clstash = self.bench.clstash(way.release)?;
        let mut variables = Line::new();
        match way.start {
            // No driver can be upgraded here, but this changes the identity just as that would.
            Start::Upgraded => variables = words!["CLSTASH_KEY_VARIABLES=UPGRADED", "UPGRADED=1"],
            Start::Remote(round_trip) => {
                if self.remote.is_none() {
                    let bench = self.bench;
                    self.remote = Some(Remote::start(bench, self.source(way)?)?);
                }
                let url = self.remote.as_ref().ok_or("no remote")?.url(round_trip)?;
                variables = words![format!("CLSTASH_REMOTE={url}")];
            }
            Start::Empty | Start::Steady | Start::Warmed => {}
        }
        let mut launcher = Line::new();
        match way.door {
            Door::Run => launcher = words![clstash, "run", "--"],
            Door::RunNoWait => launcher = words![clstash, "run", "--no-wait", "--"],
            Door::Layer => variables.extend([self.layer()?, "PYOPENCL_NO_CACHE=1".into()]),
            Door::Native | Door::Library | Door::Boost | Door::PyOpenCl => {}
        }
        variables.push("CLSTASH_APP=workload".into());
        let application = self.workload.line(self.bench, way)?;
        Ok([words!["env"], variables, launcher, application].concat())
    }

    /// Installs the layer, and gives the variable that loads it.
    fn layer(&self) -> Fallible<OsString> {
        let path = self.bench.scratch.path().join("layer.so");
        if !path.exists() {
            let mut install = std::process::Command::new(self.bench.clstash(Release::This)?);
            crate::timer::output(install.args(["layer", "install"]).arg(&path))?;
        }
        Ok(format!("OPENCL_LAYERS={}", path.display()).into())
    }

    fn counts(way: Way, machine: &Machine) -> Fallible<Option<Counts>> {
        (way.door.cache() == Some(CACHE)).then(|| machine.counts()).transpose()
    }

    fn check_result(&mut self, Printed(printed): &Printed) -> Fallible<()> {
        if !printed.contains(self.bench.device.trim()) {
            return Err(format!("it did not run on {}: {printed}", self.bench.device).into());
        }
        // hashcat overwrites its prompt with its result.
        let mut lines = printed.split(['\r', '\n']);
        let result = lines.find(|line| line.starts_with(self.workload.result_label()));
        let result = result.ok_or_else(|| format!("it printed no result: {printed}"))?;
        let expected = self.result.get_or_insert_with(|| result.to_owned());
        if result != expected {
            return Err(format!("it gave {result}, and before {expected}").into());
        }
        Ok(())
    }
}

fn check_counts(way: Way, before: Counts, after: Counts) -> Fallible<()> {
    let has_missed = after.misses > before.misses;
    let has_only_hit = after.hits > before.hits && !has_missed && after.bypassed == before.bypassed;
    let is_right = match way.start {
        Start::Empty | Start::Upgraded => has_missed,
        Start::Steady | Start::Warmed | Start::Remote(_) => has_only_hit,
    };
    if !is_right {
        return Err(format!("{way:?} went from {before:?} to {after:?}").into());
    }
    Ok(())
}
