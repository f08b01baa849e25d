//! The experiments: each is a table, with a row for each workload.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::Fallible;
use crate::case::{Case, Door, Start, Way};
use crate::machine::{Machine, Release};
use crate::table::{Samples, Table};
use crate::workloads::{Workload, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Experiment {
    /// With nothing cached, against no cache
    FirstRun,
    /// A new machine with a warmed cache, against one whose own caches are warm
    NewMachine,
    /// With a cache that was warmed for another driver, against no cache
    Upgrade,
    /// A new machine with a remote 80 ms away, against one next door
    Remote,
    /// `cache warm` of all the programs, against that of the longest
    Warm,
    /// The builds alone on a new machine, with each library's cache
    Peers,
    /// The builds alone on a new machine, against the release that `--against` names
    Hit,
}

/// A column's title, and how it is sampled.
type Column = (&'static str, Way);

fn column(title: &'static str, door: Door, start: Start) -> Column {
    (title, Way { door, start, release: Release::This })
}

impl Experiment {
    /// Prints its table. Gives the number of rows that failed.
    pub fn run(self, cases: &mut [Case]) -> usize {
        let mut titles: Vec<_> = self.columns().iter().map(|(title, _)| *title).collect();
        match self {
            Self::NewMachine | Self::Peers => titles.push("no cache, once"),
            Self::Warm => titles = vec!["the longest alone", "all"],
            _ => {}
        }
        let mut table = Table::new(&format!("{self:?}, ms"), &titles);
        let mut failures = 0;
        let needs_programs = matches!(self, Self::Warm | Self::Peers | Self::Hit);
        for case in cases {
            if needs_programs && !matches!(case.workload, Workload::Hosted(_)) {
                continue;
            }
            match self.row(case) {
                Ok(samples) => table.row(&case.workload.to_string(), &samples),
                Err(error) => {
                    eprintln!("{}: {error}", case.workload);
                    failures += 1;
                }
            }
        }
        table.end();
        failures
    }

    fn columns(self) -> Vec<Column> {
        use Door::{Boost, Layer, Library, Native, PyOpenCl, Run, RunNoWait};
        use Start::{Empty, Remote, Steady, Upgraded, Warmed};
        let other = |title, door| (title, Way { door, start: Warmed, release: Release::Other });
        match self {
            Self::FirstRun => vec![
                column("no cache", Native, Empty),
                column("library", Library, Empty),
                column("layer", Layer, Empty),
                column("run --no-wait", RunNoWait, Empty),
                column("run", Run, Empty),
            ],
            Self::NewMachine => vec![
                column("steady", Native, Steady),
                column("library", Library, Warmed),
                column("layer", Layer, Warmed),
                column("run", Run, Warmed),
            ],
            Self::Upgrade => {
                vec![column("no cache", Native, Empty), column("layer", Layer, Upgraded)]
            }
            Self::Remote => vec![
                column("next door", Layer, Remote(Duration::ZERO)),
                column("80 ms away", Layer, Remote(Duration::from_millis(80))),
            ],
            Self::Warm => Vec::new(),
            Self::Peers => vec![
                column("clstash", Library, Warmed),
                column("driver's cache", Native, Steady),
                column("Boost.Compute", Boost, Warmed),
                column("PyOpenCL", PyOpenCl, Warmed),
            ],
            Self::Hit => vec![
                other("other library", Library),
                column("library", Library, Warmed),
                other("other run", Run),
                column("run", Run, Warmed),
            ],
        }
    }

    fn row(self, case: &mut Case) -> Fallible<Vec<Samples>> {
        if self == Self::Warm {
            return warm(case);
        }
        let label = if matches!(self, Self::Peers | Self::Hit) { "millis" } else { "wall" };
        let (bench, workload) = (case.bench, case.workload);
        let wanted = |(title, way): Column| {
            let is_left_out = bench.without.iter().any(|it| it == title);
            (workload.takes(way.door) && !is_left_out).then_some(way)
        };
        let ways: Vec<_> = self.columns().into_iter().map(wanted).collect();
        if ways[0].is_none() {
            return Err("the first column can't be left out".into());
        }
        for way in ways.iter().flatten() {
            case.prepare(*way)?;
        }
        let mut samples = bench.take_turns(ways.len(), |column| {
            ways[column].map(|way| case.sample(way)?.figure(label)).transpose()
        })?;
        if matches!(self, Self::NewMachine | Self::Peers) {
            samples.push(vec![case.uncached()?.figure(label)?]);
        }
        Ok(samples)
    }
}

fn warm(case: &Case) -> Fallible<Vec<Samples>> {
    let (bench, Workload::Hosted(programs)) = (case.bench, case.workload) else {
        return Err("it has no list of programs".into());
    };
    let programs = programs.read(bench)?;
    let name = |index: usize| format!("{index}.cl");
    let warm = |names: &[String]| {
        let machine = Machine::new(bench, Release::This)?;
        for (index, program) in programs.iter().enumerate() {
            fs::write(machine.home().join(name(index)), &program.source)?;
        }
        let mut line = words![bench.clstash(Release::This)?, "cache", "warm", "--json"];
        line.extend(words!["--options", &programs[0].options]);
        line.extend(names.iter().map(Into::into));
        machine.run(&line)
    };

    let all: Vec<_> = (0..programs.len()).map(name).collect();
    let printed = warm(&all)?.0;
    let report: Value = serde_json::from_str(printed.rsplit_once("wall").ok_or("no report")?.0)?;
    let rows = report["programs"].as_array().into_iter().flatten();
    let longest = rows.max_by_key(|row| row["millis"].as_f64().map(|millis| millis as u64));
    let longest = [longest.and_then(|row| row["name"].as_str()).ok_or("no program")?.to_owned()];
    bench.take_turns(2, |column| warm([&longest[..], &all][column])?.figure("wall").map(Some))
}
