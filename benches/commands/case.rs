//! One workload, and the samples and machines that its runs have left.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::machine::{CACHE, Counts, Machine, Printed};
use crate::remote::{Remote, TOKEN};
use crate::way::{Door, Load, Start, Way};
use crate::workloads::{Line, Workload, words};
use crate::{Bench, Fallible};

pub struct Case<'a> {
    pub bench: &'a Bench,
    pub workload: Workload,
    /// Experiments that have a way in common share its samples.
    samples: BTreeMap<Way, Vec<Printed>>,
    /// The machine of the first sample, for each way that others start from.
    machines: BTreeMap<Way, Machine<'a>>,
    /// What the first sample computed.
    results: BTreeMap<Load, String>,
    remote: Option<Remote>,
}

impl<'a> Case<'a> {
    pub fn new(bench: &'a Bench, workload: Workload) -> Fallible<Self> {
        workload.prepare(bench)?;
        Ok(Self {
            bench,
            workload,
            samples: BTreeMap::new(),
            machines: BTreeMap::new(),
            results: BTreeMap::new(),
            remote: None,
        })
    }

    /// The sample of `way` in `round`, which is taken unless it has been.
    pub fn sample(&mut self, way: Way, round: usize) -> Fallible<Printed> {
        if let Some(printed) = self.samples.get(&way).and_then(|samples| samples.get(round)) {
            return Ok(printed.clone());
        }
        let printed = self.run(way)?;
        self.samples.entry(way).or_default().push(printed.clone());
        Ok(printed)
    }

    /// Does ahead what `way` needs done once, so that it takes none of a row's time.
    pub fn prepare(&mut self, way: Way) -> Fallible<()> {
        if let Some(source) = way.source() {
            self.machine_after(source)?;
        }
        Ok(())
    }

    /// A machine as a first or second run has left it.
    pub fn machine_after(&mut self, way: Way) -> Fallible<&Machine<'a>> {
        self.sample(way, 0)?;
        Ok(self.machines.get(&way).ok_or("that run's machine is not kept")?)
    }

    /// Runs the workload once. Fails unless it ran on the device, computed what it did before, and
    /// hit or missed as it should.
    fn run(&mut self, way: Way) -> Fallible<Printed> {
        let machine = self.machine_before(way)?;
        let before = counts(way, &machine)?;
        let printed = machine.run(way.load.ranks(), &self.line(way)?)?;
        self.check_result(way.load, &printed)?;
        if let (Some(before), Some(after)) = (before, counts(way, &machine)?) {
            check_counts(way, before, after)?;
        }

        if matches!(way.start, Start::Empty | Start::Second) && way.load == Load::Whole {
            self.machines.entry(way).or_insert(machine);
        }
        Ok(printed)
    }

    fn machine_before(&mut self, way: Way) -> Fallible<Machine<'a>> {
        let machine = Machine::new(self.bench)?;
        match (way.start, way.source(), way.door.cache()) {
            (Start::Second | Start::Steady, Some(source), _) => {
                machine.copy(".", self.machine_after(source)?)?;
            }
            (Start::Warmed | Start::Upgraded, Some(source), Some(cache)) => {
                self.workload.install(machine.home())?;
                machine.copy(cache, self.machine_after(source)?)?;
            }
            _ => self.workload.install(machine.home())?,
        }
        Ok(machine)
    }

    fn line(&mut self, way: Way) -> Fallible<Line> {
        let mut variables = words!["CLSTASH_APP=workload"];
        match way.start {
            // No driver can be upgraded here, but this changes the identity just as that would.
            Start::Upgraded => {
                variables.extend(words!["CLSTASH_KEY_VARIABLES=UPGRADED", "UPGRADED=1"]);
            }
            Start::Remote(round_trip) => {
                let url = self.remote()?.url(round_trip)?;
                variables.push(format!("CLSTASH_REMOTE={url}").into());
                variables.push(format!("CLSTASH_TOKEN={TOKEN}").into());
            }
            Start::Empty | Start::Second | Start::Steady | Start::Warmed => {}
        }
        let mut launcher = Line::new();
        match way.door {
            Door::Run => launcher = words![self.bench.clstash()?, "run", "--"],
            Door::Layer => variables.push(self.layer()?),
            Door::Native | Door::Library | Door::Boost | Door::PyOpenCl => {}
        }
        let application = self.workload.line(self.bench, way)?;
        Ok([words!["env"], variables, launcher, application].concat())
    }

    /// A service that has the workload's programs.
    fn remote(&mut self) -> Fallible<&Remote> {
        let bench = self.bench;
        let remote = match self.remote.take() {
            Some(remote) => remote,
            None => Remote::start(bench, self.machine_after(Way::first(Door::Run))?)?,
        };
        Ok(self.remote.insert(remote))
    }

    /// Installs the layer, and gives the variable that loads it.
    fn layer(&self) -> Fallible<OsString> {
        let path = self.bench.scratch.path().join("layer.so");
        if !path.exists() {
            let mut install = std::process::Command::new(self.bench.clstash()?);
            crate::timer::output(install.args(["layer", "install"]).arg(&path))?;
        }
        Ok(format!("OPENCL_LAYERS={}", path.display()).into())
    }

    fn check_result(&mut self, load: Load, Printed(printed): &Printed) -> Fallible<()> {
        if !printed.contains(self.bench.device.trim()) {
            return Err(format!("it did not run on {}: {printed}", self.bench.device).into());
        }
        // hashcat overwrites its prompt with its result.
        let lines = printed.split(['\r', '\n']);
        let label = self.workload.result_label();
        let results = Vec::from_iter(lines.filter(|line| line.starts_with(label)));
        if results.len() < load.ranks() {
            return Err(format!("it printed no result: {printed}").into());
        }
        let work = if load == Load::Ranks { Load::Whole } else { load };
        let expected = self.results.entry(work).or_insert_with(|| results[0].to_owned());
        if let Some(result) = results.iter().find(|result| *result != expected) {
            return Err(format!("it gave {result}, and before {expected}").into());
        }
        Ok(())
    }
}

fn counts(way: Way, machine: &Machine) -> Fallible<Option<Counts>> {
    (way.door.cache() == Some(CACHE)).then(|| machine.counts()).transpose()
}

fn check_counts(way: Way, before: Counts, after: Counts) -> Fallible<()> {
    let has_compiled = after.misses > before.misses || after.bypassed > before.bypassed;
    let is_right = match way.start {
        Start::Empty => after.misses > before.misses,
        // What was compiled ahead counts as a hit.
        Start::Upgraded => after.entries > before.entries,
        // An application with a cache of its own may ask for nothing.
        Start::Second | Start::Steady => !has_compiled,
        Start::Warmed | Start::Remote(_) => after.hits > before.hits && !has_compiled,
    };
    if !is_right {
        return Err(format!("{way:?} went from {before:?} to {after:?}").into());
    }
    Ok(())
}
