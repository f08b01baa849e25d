//! The time to key a program with its headers, against reading and hashing the same files once.
//!
//! Run with `cargo bench --bench keying`, after `scripts/test` has unpacked the kernels.

#[path = "../tests/suite/includes/packages.rs"]
mod packages;
mod statistics;

use std::collections::BTreeSet;
use std::fs;
use std::hint::black_box;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clstash::testing::base::key::Digest;
use clstash::testing::recipe::Options;
use clstash::testing::recipe::includes::{Headers, Unit};
use statistics::{median, medians};

const SAMPLES: u16 = 21;

/// Text to put before each kernel, and what that makes the scanner do.
const PRELUDES: [(&str, &str); 3] = [
    ("as it is", ""),
    ("branches", "#if 0\n__DATE__\n#endif\n"),
    ("pasting", "#define JOIN(a, b) a ## _ ## b\n/* D, A, T and E */\nint JOIN(x, y);\n"),
];

fn main() {
    println!(
        "package    case      kernels  files     kB  read+hash ms  key ms  ratio  worst ratio"
    );
    report("hashcat", packages::hashcat(), 20);
    report("darktable", packages::darktable(), 1);
}

/// Measures every `step`th kernel of `package`.
fn report(name: &str, package: packages::Package, step: usize) {
    let options = Options::new(package.options);
    for (case, prelude) in PRELUDES {
        let kernels = package.kernels.iter().step_by(step);
        let rows: Vec<_> = kernels.map(|kernel| measure(prelude, kernel, &options)).collect();
        let column = |value: fn(&Row) -> f64| median(rows.iter().map(value));
        println!(
            "{name:<10} {case:<9} {:>7} {:>6} {:>6.0} {:>13.3} {:>7.3} {:>6.2} {:>12.2}",
            rows.len(),
            column(|row| row.files as f64),
            column(|row| row.bytes as f64 / 1e3),
            column(|row| row.floor),
            column(|row| row.keying),
            column(Row::ratio),
            rows.iter().map(Row::ratio).fold(0.0, f64::max),
        );
    }
}

/// One kernel's medians, in milliseconds.
struct Row {
    files: usize,
    bytes: u64,
    floor: f64,
    keying: f64,
}

impl Row {
    fn ratio(&self) -> f64 {
        self.keying / self.floor
    }
}

fn measure(prelude: &str, kernel: &Path, options: &Options) -> Row {
    let working = std::env::current_dir().unwrap();
    let key = || {
        let mut source = prelude.as_bytes().to_vec();
        fs::File::open(kernel).unwrap().read_to_end(&mut source).unwrap();
        let unit = Unit { source: &source, options, compiler: &Default::default(), embedded: &[] };
        let headers = Headers::scan(unit, Some(&working)).unwrap();
        black_box((Digest::of(&source), options.keyed(), headers.fingerprint()));
        headers
    };
    let found = key().sought().into_iter().flat_map(|sought| sought.found);
    let files: BTreeSet<PathBuf> =
        found.map(|(path, _)| path.into()).chain([kernel.into()]).collect();
    let floor = || {
        for path in &files {
            black_box(Digest::of(&fs::read(path).unwrap()));
        }
    };
    let [floor, keying] = medians(SAMPLES, || [millis(floor), millis(|| drop(key()))]);
    let bytes = files.iter().map(|path| path.metadata().unwrap().len()).sum();
    Row { files: files.len(), bytes, floor, keying }
}

fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}
