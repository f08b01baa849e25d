//! What Linux tells a process about itself. Other systems tell nothing.

use std::fs;
use std::path::PathBuf;

/// The files that this process has mapped into its memory.
pub fn mapped_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

/// How many of its threads are running or waiting for a disk, the caller included.
pub fn busy_threads() -> usize {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let statuses = threads.flat_map(|thread| fs::read_to_string(thread.path().join("status")));
    statuses.filter(|status| !status.contains("\nState:\tS")).count()
}
