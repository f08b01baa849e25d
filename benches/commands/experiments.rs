//! The experiments: each is a table, with a row for each workload.

use std::time::Duration;
use std::{fmt, fs};

use clap::ValueEnum;
use serde_json::Value;

use crate::Fallible;
use crate::case::Case;
use crate::machine::Machine;
use crate::table::{Samples, Table};
use crate::timer::{PROCESSOR, WALL};
use crate::way::{Door, Load, Start, Way};
use crate::workloads::{Workload, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Experiment {
    /// With nothing cached, against no cache
    FirstRun,
    /// The run after that, against a native second run
    SecondRun,
    /// Four first runs that start together on one machine, against four native ones
    Ranks,
    /// A new machine with a warmed cache, against one whose own caches are warm
    NewMachine,
    /// With a cache that was warmed for another driver, against no cache
    Upgrade,
    /// The same, but the run needs only the first of the programs that its profile lists
    UpgradeOne,
    /// A new machine with a remote 80 ms away, against one next door
    Remote,
    /// `cache warm` of all the programs, against that of the longest
    Warm,
    /// The builds alone on a new machine, with each library's cache
    Peers,
}

/// A column's title, and how it is sampled.
type Column = (&'static str, Way);

impl Experiment {
    /// Prints its table, with the columns of `doors`. Gives it, and the number of rows that failed.
    pub fn run(self, cases: &mut [Case], doors: &[Door]) -> (Table, usize) {
        let columns = self.chosen_columns(doors);
        let mut table = Table::new(self.to_string(), self.titles(&columns), self.labels());
        let mut failures = 0;
        for case in cases.iter_mut().filter(|case| self.takes(case.workload)) {
            let workload = case.workload.to_string();
            let samples = self.sample(case, &columns);
            if let Err(error) = samples.and_then(|samples| table.add(&workload, &samples)) {
                eprintln!("{workload}: {error}");
                failures += 1;
            }
        }
        (table, failures)
    }

    fn takes(self, workload: Workload) -> bool {
        match self {
            Self::UpgradeOne | Self::Warm | Self::Peers => matches!(workload, Workload::Hosted(_)),
            // It refuses to run beside itself.
            Self::Ranks => workload != Workload::Hashcat,
            _ => true,
        }
    }

    fn labels(self) -> &'static [&'static str] {
        if self == Self::Peers { &["millis"] } else { &[WALL, PROCESSOR] }
    }

    /// Whether its table ends with one native first run, for scale.
    fn shows_no_cache(self) -> bool {
        matches!(self, Self::NewMachine | Self::Peers)
    }

    fn titles(self, columns: &[Column]) -> Vec<&'static str> {
        if self == Self::Warm {
            return vec!["the longest alone", "all"];
        }
        let mut titles = Vec::from_iter(columns.iter().map(|(title, _)| *title));
        titles.extend(self.shows_no_cache().then_some("no cache, once"));
        titles
    }

    /// The first column, and the others that go through one of `doors`. With none given, all.
    fn chosen_columns(self, doors: &[Door]) -> Vec<Column> {
        let mut columns = self.columns().into_iter();
        let first = columns.next();
        let others = columns.filter(|(_, way)| doors.is_empty() || doors.contains(&way.door));
        first.into_iter().chain(others).collect()
    }

    fn columns(self) -> Vec<Column> {
        use Door::{Boost, Layer, Library, Native, PyOpenCl, Run};
        use Start::{Empty, Remote, Second, Steady, Upgraded, Warmed};
        let load = match self {
            Self::Ranks => Load::Ranks,
            Self::UpgradeOne => Load::FirstProgram,
            _ => Load::Whole,
        };
        let column = |title, door, start| (title, Way { door, start, load });
        let each_door = |base, start| {
            vec![
                base,
                column("library", Library, start),
                column("layer", Layer, start),
                column("run", Run, start),
            ]
        };
        match self {
            Self::FirstRun | Self::Ranks => each_door(column("no cache", Native, Empty), Empty),
            Self::SecondRun => each_door(column("native", Native, Second), Second),
            Self::NewMachine => each_door(column("steady", Native, Steady), Warmed),
            Self::Upgrade | Self::UpgradeOne => {
                vec![column("no cache", Native, Empty), column("run", Run, Upgraded)]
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
        }
    }

    fn sample(self, case: &mut Case, columns: &[Column]) -> Fallible<Vec<Samples>> {
        if self == Self::Warm {
            return warm(case);
        }
        let possible = |(_, way): &Column| case.workload.takes(way.door).then_some(*way);
        let ways = Vec::from_iter(columns.iter().map(possible));
        for way in ways.iter().flatten() {
            case.prepare(*way)?;
        }
        let mut samples = case.bench.take_turns(ways.len(), |column, round| {
            ways[column].map(|way| case.sample(way, round)).transpose()
        })?;
        if self.shows_no_cache() {
            samples.push(vec![case.sample(Way::first(Door::Native), 0)?]);
        }
        Ok(samples)
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

fn warm(case: &Case) -> Fallible<Vec<Samples>> {
    let (bench, Workload::Hosted(programs)) = (case.bench, case.workload) else {
        return Err("it has no list of programs".into());
    };
    let programs = programs.read(bench)?;
    let name = |index: usize| format!("{index}.cl");
    let warm = |names: &[String]| {
        let machine = Machine::new(bench)?;
        for (index, program) in programs.iter().enumerate() {
            fs::write(machine.home().join(name(index)), &program.source)?;
        }
        let mut line = words![bench.clstash()?, "cache", "warm", "--json"];
        line.extend(words!["--options", &programs[0].options]);
        line.extend(names.iter().map(Into::into));
        machine.run(1, &line)
    };

    let all: Vec<_> = (0..programs.len()).map(name).collect();
    let printed = warm(&all)?.0;
    let report: Value = serde_json::from_str(printed.rsplit_once(WALL).ok_or("no report")?.0)?;
    let rows = report["programs"].as_array().into_iter().flatten();
    let longest = rows.max_by_key(|row| row["millis"].as_f64().map(|millis| millis as u64));
    let longest = [longest.and_then(|row| row["name"].as_str()).ok_or("no program")?.to_owned()];
    bench.take_turns(2, |column, _| warm([&longest[..], &all][column]).map(Some))
}
