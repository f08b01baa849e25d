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

/// What is known of a program before it is built.
struct Signs {
    /// Which of the devices it is for. A worker serves one, so their jobs are not mixed.
    device: Option<usize>,
    /// The bytes of its source.
    size: u64,
    /// What a program of its name last took, on any device.
    took: Option<Duration>,
}

/// The indexes of `jobs`, in the order to start them in.
pub fn longest_first(cache: &Cache, jobs: &[Job]) -> Vec<usize> {
    let times = build_times(cache);
    let recipes = recipe_sizes(cache);
    let signs = jobs.iter().map(|job| Signs {
        device: job.device,
        size: source_size(&job.origin, &recipes),
        took: times.get(&job.name).copied(),
    });
    order(&Vec::from_iter(signs))
}

/// A program that was never built is taken to compile as many bytes a second as those that were.
fn order(programs: &[Signs]) -> Vec<usize> {
    let known = || programs.iter().filter_map(|it| Some((it.size as f64, it.took?.as_secs_f64())));
    let bytes: f64 = known().map(|(size, _)| size).sum();
    let seconds: f64 = known().map(|(_, took)| took).sum();
    let per_byte = if bytes > 0.0 && seconds > 0.0 { seconds / bytes } else { 1.0 };
    let cost = |it: &Signs| it.took.map_or(it.size as f64 * per_byte, |took| took.as_secs_f64());

    let mut indexes = Vec::from_iter(0..programs.len());
    indexes.sort_by(|a, b| cost(&programs[*b]).total_cmp(&cost(&programs[*a])));
    indexes.sort_by_key(|index| programs[*index].device);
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
    let recipes = cache.on_disk().flat_map(|(store, _)| store.list(Kind::Recipe)).flatten();
    recipes.map(|recipe| (recipe.id.key, recipe.size)).collect()
}

/// By the program's name. A wrong time costs only time, so the entries are not verified.
fn build_times(cache: &Cache) -> BTreeMap<String, Duration> {
    let mut times = BTreeMap::new();
    let mut read = 0;
    for (store, _) in cache.on_disk() {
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

    fn program(device: usize, size: u64, seconds: Option<u64>) -> Signs {
        Signs { device: Some(device), size, took: seconds.map(Duration::from_secs) }
    }

    #[test]
    fn with_no_earlier_build_the_largest_source_is_first_on_each_device() {
        let programs = [(0, 1), (0, 9), (0, 5), (1, 2), (1, 20)];
        assert_eq!(order(&programs.map(|(at, size)| program(at, size, None))), [1, 2, 0, 4, 3]);
    }

    #[test]
    fn an_earlier_build_outweighs_size_and_sets_the_rate_for_the_rest() {
        let programs = [(900, Some(1)), (100, Some(9)), (500, None), (50, None)];
        assert_eq!(order(&programs.map(|(size, took)| program(0, size, took))), [1, 2, 0, 3]);
    }
}
