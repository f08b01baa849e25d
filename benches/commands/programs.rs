//! The lists of programs that the hosts build.

use std::fs;
use std::num::NonZero;
use std::path::PathBuf;

use opencl3::kernel::Kernel;
use opencl3::program::Program as ClProgram;
use serde_json::Value;

use crate::case::Case;
use crate::host::{Launch, Program};
use crate::way::{Door, Way};
use crate::workloads::{Workload, dependency};
use crate::{Bench, Fallible};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Programs {
    /// Those that darktable builds as it starts, or this many of them, evenly spread.
    Darktable(Option<NonZero<usize>>),
    /// The one that CLBlast generates for a small SGEMM.
    Clblast,
    /// The one that clFFT generates for a small FFT.
    Clfft,
    /// A kernel that does next to nothing, launched 40 times with each of 500 global sizes.
    Sizes,
}

impl Programs {
    pub fn file(self, bench: &Bench) -> PathBuf {
        match self {
            Self::Clblast | Self::Clfft => bench.built.join(format!("{self:?}.json")),
            Self::Darktable(_) | Self::Sizes => bench.scratch.path().join(format!("{self:?}.json")),
        }
    }

    pub fn read(self, bench: &Bench) -> Fallible<Vec<Program>> {
        Ok(serde_json::from_slice(&fs::read(self.file(bench))?)?)
    }

    /// Writes the list to its file, unless it is there.
    pub fn write(self, bench: &Bench) -> Fallible<()> {
        if self.file(bench).exists() {
            return Ok(());
        }
        let programs = match self {
            Self::Darktable(count) => darktable(count)?,
            Self::Clblast => vec![recorded(bench, Workload::Clblast, "XgemmDirectNN")?],
            Self::Clfft => vec![recorded(bench, Workload::Clfft, "fft_fwd")?],
            Self::Sizes => vec![sizes()],
        };
        Ok(fs::write(self.file(bench), serde_json::to_vec(&programs)?)?)
    }
}

fn darktable(count: Option<NonZero<usize>>) -> Fallible<Vec<Program>> {
    let dir = dependency("packages/usr/share/darktable/kernels")?;
    let listed = fs::read_to_string(dir.join("programs.conf"))?;
    let first_words = listed.lines().filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = first_words.filter(|word| word.ends_with(".cl")).collect();
    let count = count.map_or(names.len(), NonZero::get).min(names.len());
    let program = |index: usize| {
        let source = fs::read_to_string(dir.join(names[index * names.len() / count]))?;
        Ok(Program { source, options: format!("-w -I {}", dir.display()), launch: None })
    };
    (0..count).map(program).collect()
}

fn sizes() -> Program {
    let source = "kernel void add(global float *sum) { \
                  if (get_global_id(0) == 0) *sum += get_num_groups(0) > 0; }";
    // PoCL generates code for each local size that it chooses, and these make it choose few.
    let globals = (0..20_000).map(|turn| [4096 * (turn % 500 + 1), 1, 1]).collect();
    let launch = Launch { kernel: "add".into(), arguments: "b".into(), local: None, globals };
    Program { source: source.into(), options: String::new(), launch: Some(launch) }
}

/// The program that a library generates in a real run, with a small launch of `kernel`.
fn recorded(bench: &Bench, workload: Workload, kernel: &str) -> Fallible<Program> {
    let mut case = Case::new(bench, workload)?;
    let machine = case.machine_after(Way::first(Door::Run))?;
    let text = |value: &Value| value.as_str().map(str::to_owned).ok_or("nothing was recorded");
    let listed: Value = machine.ask(&["cache", "list"])?;
    let key = text(&listed["entries"][0]["key"])?;
    let shown: Value = machine.ask(&["cache", "show", "--source", &key])?;
    let source = text(&shown["entries"][0]["sources"][0]["text"])?;
    let options = text(&shown["entries"][0]["given_options"])?;
    let launch = Some(small_launch(&source, &options, kernel)?);
    Ok(Program { source, options, launch })
}

/// One work-group, of the size that the kernel requires.
fn small_launch(source: &str, options: &str, name: &str) -> Fallible<Launch> {
    let context = clstash::Selector::default().context()?;
    let options = format!("{options} -cl-kernel-arg-info");
    let program = ClProgram::create_and_build_from_source(&context, source, &options)?;
    let kernel = Kernel::create(&program, name)?;
    let letter = |index| {
        Ok(match kernel.get_arg_type_name(index)?.as_str() {
            pointer if pointer.ends_with('*') => 'b',
            "int" | "uint" => 'i',
            _ => 'f',
        })
    };
    let arguments = (0..kernel.num_args()?).map(letter).collect::<Fallible<_>>()?;
    let local = kernel.get_compile_work_group_size(context.default_device())?[..].try_into()?;
    Ok(Launch { kernel: name.into(), arguments, local: Some(local), globals: vec![local] })
}
