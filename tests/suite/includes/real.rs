//! darktable's kernels and a sample of hashcat's. `CLSTASH_TEST_ALL_KERNELS=1` takes all of those.

use std::fs;
use std::path::{Path, PathBuf};

use clstash::testing::recipe::includes::Search;
use tempfile::TempDir;

use super::support::{Order, Program, found, preprocess_staged};
use crate::includes::packages::{self, Package};

fn sample(mut package: Package, count: usize) -> Package {
    if std::env::var_os("CLSTASH_TEST_ALL_KERNELS").is_none() {
        fastrand::Rng::with_seed(count as u64).shuffle(&mut package.kernels);
        package.kernels.truncate(count);
    }
    package
}

fn program(kernel: &Path, options: &str) -> Program {
    let mut program = Program::new("", options, &[]);
    program.source = fs::read(kernel).unwrap();
    program
}

fn assert_all_reads_are_found(package: &Package) {
    let mut read = 0;
    for kernel in &package.kernels {
        let program = program(kernel, &package.options);
        let headers = program.scan().unwrap_or_else(|why| panic!("{}: {why}", kernel.display()));
        assert_eq!(headers.missing(), None, "{}", kernel.display());
        let listed = program.preprocess(Order::First).map(|output| output.read);
        let listed = listed.unwrap_or_else(|| panic!("{} does not preprocess", kernel.display()));
        assert!(listed.is_subset(&found(&headers)), "{}", kernel.display());
        read += listed.len();
    }
    assert!(read >= package.kernels.len());
}

/// The program with a copy of its headers, and those of them that the preprocessor reads.
fn copied(kernel: &Path, options: &str) -> (Program, Vec<PathBuf>) {
    let original = program(kernel, options);
    let copy =
        program(kernel, &options.replace(kernel.parent().unwrap().to_str().unwrap(), "$ROOT"));
    for header in found(&original.scan().unwrap()) {
        fs::copy(&header, copy.root.join(header.file_name().unwrap())).unwrap();
    }
    assert_eq!(copy.fingerprint(), original.fingerprint(), "{} moved", kernel.display());
    let read = copy.preprocess(Order::First).unwrap().read;
    (copy, Vec::from_iter(read))
}

fn assert_edits_count(package: &Package) {
    for kernel in &package.kernels {
        let (program, read) = copied(kernel, &package.options);
        let before = program.fingerprint();
        for header in read {
            let text = fs::read(&header).unwrap();
            fs::write(&header, [&text[..], b"\nint edited;"].concat()).unwrap();
            assert_ne!(program.fingerprint(), before, "{}", header.display());
            fs::write(&header, text).unwrap();
        }
    }
}

#[test]
fn darktables_headers_are_all_found() {
    assert_all_reads_are_found(&packages::darktable());
}

#[test]
fn hashcats_headers_are_all_found() {
    assert_all_reads_are_found(&sample(packages::hashcat(), 24));
}

#[test]
fn real_kernels_have_the_same_key_on_an_unknown_driver() {
    for package in [sample(packages::darktable(), 4), sample(packages::hashcat(), 1)] {
        for kernel in &package.kernels {
            let mut program = program(kernel, &package.options);
            let expected = program.fingerprint();
            program.compiler.search = Search::UNKNOWN;
            let headers = program.scan().unwrap();
            assert_eq!((headers.missing(), headers.fingerprint()), (None, expected));
        }
    }
}

#[test]
fn an_edit_to_any_of_darktables_headers_counts() {
    assert_edits_count(&packages::darktable());
}

#[test]
fn an_edit_to_any_of_hashcats_headers_counts() {
    assert_edits_count(&sample(packages::hashcat(), 3));
}

#[test]
fn hashcat_replays_with_its_include_path_gone() {
    let package = sample(packages::hashcat(), 4);
    for kernel in &package.kernels {
        let (program, _) = copied(kernel, &package.options);
        let expected = program.preprocess(Order::First).unwrap().text;
        let (headers, scratch) =
            (program.scan().unwrap().for_record(program.unit()), TempDir::new().unwrap());
        program.delete();
        let staged = headers.stage(program.unit(), scratch.path());
        let staged = staged.unwrap_or_else(|error| panic!("{}: {error}", kernel.display()));
        let same = preprocess_staged(&staged, Order::First) == Some(expected);
        assert!(same, "{}", kernel.display());
    }
}
