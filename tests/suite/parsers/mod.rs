//! Runs the fuzz targets on their seeds, and on seeded mutations of them.

mod targets;

use std::fs;
use std::path::Path;

fn exercise(name: &str, target: fn(&[u8]) -> bool) {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/parsers/seeds").join(name);
    let mut paths: Vec<_> = dir.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let seeds: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    for (path, seed) in paths.iter().zip(&seeds) {
        assert!(target(seed), "{} is rejected, so it leads nowhere", path.display());
    }
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..2000 {
        let mut input = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let (donor, at) = (random.choice(&seeds).unwrap(), random.usize(..=input.len()));
            let end = input.len().min(at + random.usize(..3));
            let piece = match random.bool() {
                true => vec![random.u8(..)],
                false => donor[random.usize(..donor.len())..].iter().take(8).copied().collect(),
            };
            input.splice(at..end, piece);
        }
        accepted += usize::from(target(&input));
    }
    assert!((1..2000).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn mutated_objects_are_opened_or_rejected() {
    exercise("envelope", targets::envelope);
}

#[test]
fn mutated_options_keep_their_key_when_moved() {
    exercise("options", targets::options);
}

#[test]
fn mutated_sources_are_scanned_or_bypassed() {
    exercise("includes", targets::includes);
}

#[test]
fn mutated_manifests_and_settings_are_parsed_or_refused() {
    exercise("manifest", targets::manifest);
}
