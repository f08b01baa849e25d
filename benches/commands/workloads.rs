//! The applications that are timed. Each prints its device's name and a result.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use crate::programs::Programs;
use crate::timer::output;
use crate::way::{Door, Load, Way};
use crate::{Bench, Fallible, host};

/// A program with its arguments.
pub type Line = Vec<OsString>;

macro_rules! words {
    ($($word:expr),* $(,)?) => { vec![$(std::ffi::OsString::from($word)),*] };
}
pub(crate) use words;

/// The MD5 of "2468".
const HASH: &str = "e82c4b19b8151ddc25d4d93baf7b908f";

/// hashcat tries every four digits, and goes to NVIDIA's GPUs through OpenCL.
const HASHCAT_FLAGS: &str =
    "-m 0 -a 3 ?d?d?d?d -D 1,2 --backend-ignore-cuda --force --potfile-disable --hwmon-disable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    Clblast,
    Clfft,
    PyOpenCl,
    OpenCv,
    OpenMm,
    Tinygrad,
    PyFai,
    Hashcat,
    /// Programs that a [host] builds in turn, so that the library and its peers can be given them.
    Hosted(Programs),
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if let Some(count) = name.strip_prefix("darktable:") {
            let count = count.parse().map_err(|error| format!("{error}"))?;
            return Ok(Self::Hosted(Programs::Darktable(Some(count))));
        }
        Ok(match name {
            "clblast" => Self::Clblast,
            "clfft" => Self::Clfft,
            "pyopencl" => Self::PyOpenCl,
            "opencv" => Self::OpenCv,
            "openmm" => Self::OpenMm,
            "tinygrad" => Self::Tinygrad,
            "pyfai" => Self::PyFai,
            "hashcat" => Self::Hashcat,
            "darktable" => Self::Hosted(Programs::Darktable(None)),
            "clblast-program" => Self::Hosted(Programs::Clblast),
            "clfft-program" => Self::Hosted(Programs::Clfft),
            "sizes" => Self::Hosted(Programs::Sizes),
            _ => return Err("there is no such workload".into()),
        })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Clblast => "CLBlast",
            Self::Clfft => "clFFT",
            Self::PyOpenCl => "PyOpenCL",
            Self::OpenCv => "OpenCV",
            Self::OpenMm => "OpenMM",
            Self::Tinygrad => "tinygrad",
            Self::PyFai => "pyFAI",
            Self::Hashcat => "hashcat",
            Self::Hosted(Programs::Darktable(None)) => "darktable",
            Self::Hosted(Programs::Darktable(Some(count))) => {
                return write!(f, "darktable:{count}");
            }
            Self::Hosted(Programs::Clblast) => "CLBlast's program",
            Self::Hosted(Programs::Clfft) => "clFFT's program",
            Self::Hosted(Programs::Sizes) => "500 sizes",
        })
    }
}

impl Workload {
    /// Makes what its commands need, unless that has been built before.
    pub fn prepare(self, bench: &Bench) -> Fallible<()> {
        match self {
            Self::Hosted(programs) => programs.write(bench),
            _ => Ok(()),
        }
    }

    /// Puts into a new machine's home what has to lie there.
    pub fn install(self, home: &Path) -> Fallible<()> {
        if self == Self::Hashcat {
            // Unless it is installed in /usr, hashcat keeps its kernels beside its executable.
            std::fs::copy(dependency("hashcat/usr/bin/hashcat")?, home.join("hashcat"))?;
            symlink(dependency("hashcat/usr/lib/hashcat/modules")?, home.join("modules"))?;
            for name in ["OpenCL", "hashcat.hcstat2", "tunings"] {
                symlink(dependency("packages/usr/share/hashcat")?.join(name), home.join(name))?;
            }
        }
        Ok(())
    }

    /// Whether it can be run through `door`.
    pub fn takes(self, door: Door) -> bool {
        let needs_host = matches!(door, Door::Library | Door::Boost | Door::PyOpenCl);
        !needs_host || matches!(self, Self::Hosted(_))
    }

    pub fn line(self, bench: &Bench, way: Way) -> Fallible<Line> {
        Ok(match self {
            Self::Clblast => words![compiled(bench, "cc", "tests/programs/sgemm.c", "-lclblast")?],
            Self::Clfft => words![compiled(bench, "cc", "tests/programs/fft.c", "-lclFFT")?],
            Self::PyOpenCl => python("tests/programs/arrays.py")?,
            Self::OpenCv => [python("tests/programs/edges.py")?, words!["--full"]].concat(),
            Self::OpenMm => [python("tests/programs/water.py")?, words!["--full"]].concat(),
            Self::Tinygrad => python("tests/programs/training.py")?,
            Self::PyFai => python("benches/commands/diffraction.py")?,
            Self::Hashcat => {
                let flags = HASHCAT_FLAGS.split(' ').map(OsString::from);
                words![bench.home().join("hashcat"), HASH].into_iter().chain(flags).collect()
            }
            Self::Hosted(programs) => hosted(bench, &programs.file(bench), way)?,
        })
    }

    /// How the line with its result starts.
    pub fn result_label(self) -> &'static str {
        if self == Self::Hashcat { HASH } else { "checksum" }
    }
}

/// The host that builds the programs in `file` through the door of `way`.
fn hosted(bench: &Bench, file: &Path, way: Way) -> Fallible<Line> {
    Ok(match way.door {
        Door::Boost => {
            let source = "benches/commands/boost.cpp";
            words![compiled(bench, "c++", source, "-l:libboost_filesystem.a")?, file]
        }
        // Debian's PyOpenCL, since later ones leave caching to PoCL.
        Door::PyOpenCl => {
            words!["/usr/bin/python3", in_repository("benches/commands/pyopencl_peer.py")?, file]
        }
        door => {
            let how = if door == Door::Library { host::LIBRARY } else { host::NATIVE };
            let limit = if way.load == Load::FirstProgram { 1 } else { usize::MAX };
            words![std::env::current_exe()?, host::ROLE, file, how, limit.to_string()]
        }
    })
}

/// Runs `script` with PyPI's applications.
fn python(script: &str) -> Fallible<Line> {
    Ok(words![dependency("applications/bin/python3")?, in_repository(script)?])
}

/// Cargo runs benchmarks in the repository's root.
fn in_repository(path: &str) -> Fallible<PathBuf> {
    Ok(std::path::absolute(path)?)
}

/// Something that `scripts/bench` installs.
pub fn dependency(name: &str) -> Fallible<PathBuf> {
    let root = std::env::var_os("CLSTASH_TEST_DEPS").unwrap_or("target/test-deps".into());
    let path = std::path::absolute(root)?.join(name);
    if !path.exists() {
        return Err(format!("{} is missing; scripts/bench installs it", path.display()).into());
    }
    Ok(path)
}

/// Compiles `source`, unless that has been done.
fn compiled(bench: &Bench, compiler: &str, source: &str, library: &str) -> Fallible<PathBuf> {
    let program = bench.built.join(Path::new(source).file_stem().ok_or("no file name")?);
    if !program.exists() {
        let mut command = Command::new(compiler);
        command.args(["-O2", source, library, "-lOpenCL", "-o"]).arg(&program);
        output(&mut command)?;
    }
    Ok(program)
}
