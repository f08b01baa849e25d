//! Medians, their geometric means, and the tables of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::Fallible;
use crate::columns::Column;
use crate::job::Job;
use crate::sample::Sample;
use crate::statistics::median;
use crate::workloads::Set;

/// One program in one column.
#[derive(Clone, Copy)]
pub struct Cell {
    pub millis: f64,
    peak_mib: f64,
    disk_kib: Option<f64>,
}

/// One program in every column.
pub struct Row {
    set: Set,
    name: String,
    pub launched: bool,
    cells: BTreeMap<Column, Cell>,
}

impl Row {
    /// Fails unless every sample computed the same result.
    pub fn new(
        job: &Job,
        columns: impl Iterator<Item = (Column, Vec<Sample>, Option<u64>)>,
    ) -> Fallible<Self> {
        let (mut cells, mut expected) = (BTreeMap::new(), None);
        for (column, samples, disk) in columns {
            let expected: f64 = *expected.get_or_insert(samples[0].checksum);
            if let Some(odd) =
                samples.iter().find(|it| (it.checksum - expected).abs() > expected.abs() * 1e-9)
            {
                return Err(format!(
                    "{}: {} gave {}, not {expected}",
                    job.name,
                    column.title(),
                    odd.checksum
                )
                .into());
            }
            let cell = Cell {
                millis: median(samples.iter().map(|it| it.millis)),
                peak_mib: median(samples.iter().map(|it| it.peak_kib as f64 / 1024.0)),
                disk_kib: disk.map(|bytes| bytes as f64 / 1024.0),
            };
            cells.insert(column, cell);
        }
        Ok(Self { set: job.set, name: job.name.clone(), launched: job.launch.is_some(), cells })
    }
}

/// The geometric mean of a figure over `rows`, if they all have it.
pub fn mean(rows: &[&Row], column: Column, figure: impl Fn(&Cell) -> Option<f64>) -> Option<f64> {
    let logs = rows.iter().map(|row| figure(row.cells.get(&column)?).map(f64::ln));
    logs.sum::<Option<f64>>()
        .filter(|_| !rows.is_empty())
        .map(|sum| (sum / rows.len() as f64).exp())
}

/// Three significant digits, or all that are before the point.
pub fn number(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 2.0) as usize)
}

type Group<'a> = (String, Vec<&'a Row>);

fn table(title: &str, groups: &[Group], figure: impl Fn(&[&Row], Column) -> Option<f64>) {
    let has_any = |column: &Column| groups.iter().any(|(_, rows)| figure(rows, *column).is_some());
    let columns: Vec<_> = Column::ALL.into_iter().filter(has_any).collect();
    if columns.is_empty() {
        return;
    }
    let line = |first: &str, cell: &dyn Fn(Column) -> String| {
        println!(
            "| {first} | {} |",
            columns.iter().map(|it| cell(*it)).collect::<Vec<_>>().join(" | ")
        );
    };
    println!();
    line(title, &|column| column.title().into());
    line("---", &|_| "--:".into());
    for (name, rows) in groups {
        line(name, &|column| figure(rows, column).map(number).unwrap_or_default());
    }
}

pub fn print(rows: &[Row]) {
    let group = |name: &str, wanted: &dyn Fn(&Row) -> bool| {
        let rows: Vec<_> = rows.iter().filter(|row| wanted(row)).collect();
        (format!("{name} ({})", rows.len()), rows)
    };
    let sets: BTreeSet<_> = rows.iter().map(|row| row.set).collect();
    let mut groups: Vec<_> =
        sets.iter().map(|set| group(&format!("{set:?}"), &|row| row.set == *set)).collect();
    groups.push(group("All launched", &|row| row.launched));
    groups.retain(|(_, rows)| !rows.is_empty());

    let millis = |rows: &[&Row], column| mean(rows, column, |cell| Some(cell.millis));
    let each: Vec<_> = rows.iter().map(|row| (row.name.clone(), vec![row])).collect();
    table("Milliseconds", &each, millis);
    table("Milliseconds", &groups, millis);
    table("Times clstash's", &groups, |rows, column| {
        Some(millis(rows, column)? / millis(rows, Column::Library)?)
    });
    table("Times the floor", &groups, |rows, column| {
        let is_hit = matches!(column, Column::Library | Column::Run);
        Some(millis(rows, column).filter(|_| is_hit)? / millis(rows, Column::Floor)?)
    });
    table("Times no cache", &groups, |rows, column| {
        let is_miss = matches!(column, Column::LibraryMiss | Column::RunMiss);
        Some(millis(rows, column).filter(|_| is_miss)? / millis(rows, Column::NoCache)?)
    });
    table("Peak memory, MiB", &groups, |rows, column| {
        mean(rows, column, |cell| Some(cell.peak_mib))
    });
    table("Disk, KiB", &groups, |rows, column| mean(rows, column, |cell| cell.disk_kib));
}
