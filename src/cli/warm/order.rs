//! Starts the longest programs first, so that a warm doesn't end with one worker busy and the rest idle.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::base::key::Key;
use crate::cache::Cache;
use crate::finish::{Job, Origin};
use crate::object::{Kind, merge};

/// How many bytes of the most recently used entries are read, to learn what their builds took.
const MOST_READ: u64 = 64 << 20;

/// The indexes of `jobs`, in the order to start them in: by what a program of the same name last
/// took, and then those that were never built, by size.
pub fn longest_first(cache: &Cache, jobs: &[Job]) -> Vec<usize> {
    order(jobs, &build_times(cache), &recipe_sizes(cache))
}

fn order(
    jobs: &[Job],
    times: &BTreeMap<String, Duration>,
    recipes: &BTreeMap<Key, u64>,
) -> Vec<usize> {
    let mut indexes = Vec::from_iter(0..jobs.len());
    indexes.sort_by_cached_key(|&index| {
        let Job { device, name, origin, .. } = &jobs[index];
        // A worker serves one device, so their jobs are not mixed.
        (*device, Reverse(times.get(name)), Reverse(source_size(origin, recipes)))
    });
    indexes
}

fn source_size(origin: &Origin, recipes: &BTreeMap<Key, u64>) -> u64 {
    match origin {
        Origin::Recorded(key) => recipes.get(key).copied().unwrap_or(0),
        Origin::Files { paths, directory, .. } => {
            let directory = Path::new(directory.as_deref().unwrap_or_default());
            let files = paths.iter().filter_map(|path| fs::metadata(directory.join(path)).ok());
            files.map(|file| file.len()).sum()
        }
    }
}

fn recipe_sizes(cache: &Cache) -> BTreeMap<Key, u64> {
    let recipes = cache.tiers().on_disk().flat_map(|(store, _)| store.list(Kind::Recipe)).flatten();
    recipes.map(|recipe| (recipe.id.key, recipe.size)).collect()
}

/// By the program's name. A wrong time costs only time, so the entries are not verified.
fn build_times(cache: &Cache) -> BTreeMap<String, Duration> {
    let mut times = BTreeMap::new();
    let mut read = 0;
    for (store, _) in cache.tiers().on_disk() {
        let mut entries = store.list(Kind::Entry).unwrap_or_default();
        entries.sort_by_key(|entry| Reverse(entry.used));
        // Holding an empty store would make a database.
        let _held = (!entries.is_empty()).then(|| store.hold());
        for entry in entries {
            read += entry.size;
            if read > MOST_READ {
                return times;
            }
            let bytes = store.get(entry.id).ok().flatten().unwrap_or_default();
            if let Some(meta) = merge::meta(&bytes) {
                times.entry(meta.description.name).or_insert(meta.build_time);
            }
        }
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_each_device_an_earlier_build_outweighs_size() {
        let key = |size| Key(crate::base::key::Digest([size; 32]));
        let job = |(device, name, size)| Job {
            device: Some(device),
            ..Job::recorded(name, key(size), &Default::default())
        };
        let jobs = [(0, "quick", 90), (0, "a", 5), (0, "slow", 1), (0, "b", 9), (1, "slow", 1)];
        let times = [("quick", 1), ("slow", 9)].map(|it| (it.0.into(), Duration::from_secs(it.1)));
        let sizes = (0..100).map(|size| (key(size), size.into())).collect();
        assert_eq!(order(&jobs.map(job), &times.into(), &sizes), [2, 0, 3, 1, 4]);
    }
}
