//! This process's latest builds, for the Python module.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::table;
use crate::base::sync::locked;
use crate::finish::report::Row;
use crate::recipe::explain::Description;

const MAX_BUILDS: usize = 4096;

/// A build on one device. If no store had its entry, with what went into the key.
pub type Record = (Row, Option<Description>);

/// Each with the id of its process, since a forked child inherits them.
static RECORDS: Mutex<VecDeque<(u32, Record)>> = Mutex::new(VecDeque::new());

/// Under the table's lock, this one can't be held across a fork.
fn with<T>(work: impl FnOnce(&mut VecDeque<(u32, Record)>) -> T) -> T {
    table::with(|_| work(&mut locked(&RECORDS)))
}

pub fn add(record: Record) {
    with(|records| {
        if records.len() == MAX_BUILDS {
            records.pop_front();
        }
        records.push_back((std::process::id(), record));
    });
}

/// Oldest first.
pub fn own() -> Vec<Record> {
    let this = std::process::id();
    with(|records| records.iter().filter(|it| it.0 == this).map(|it| it.1.clone()).collect())
}
