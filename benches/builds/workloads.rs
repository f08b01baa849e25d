//! The programs that are measured.

use std::fs;
use std::path::{Path, PathBuf};

use clstash::Cache;
use clstash::testing::cli::warm;
use clstash::testing::finish::Origin;
use clstash::testing::recipe::{Code, Launch, Options};
use serde::{Deserialize, Serialize};

use crate::Fallible;
use crate::columns::Bench;
use crate::job::{Job, JobLaunch};

const HASHCAT_OPTIONS: &str = "-D KERNEL_STATIC -D XM2S(x)=#x -D M2S(x)=XM2S(x) -D LOCAL_MEM_TYPE=2 \
    -D VENDOR_ID=64 -D CUDA_ARCH=0 -D VECT_SIZE=1 -D DEVICE_TYPE=2 -D DGST_R0=0 -D DGST_R1=3 \
    -D DGST_R2=2 -D DGST_R3=1 -D DGST_ELEM=4 -D KERN_TYPE=0 -D ATTACK_EXEC=11 -D ATTACK_KERN=0 \
    -D ATTACK_MODE=0 -w";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
pub enum Set {
    Fixtures,
    Clblast,
    Clfft,
    Darktable,
    Hashcat,
}

pub fn repository() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| std::env::current_dir().unwrap_or_default(), PathBuf::from)
}

fn package(path: &str) -> Fallible<PathBuf> {
    let deps = std::env::var_os("CLSTASH_TEST_DEPS")
        .map_or(repository().join("target/test-deps"), PathBuf::from);
    let path = deps.join("packages/usr/share").join(path);
    Ok(path
        .canonicalize()
        .map_err(|_| format!("{} is missing; scripts/bench installs it", path.display()))?)
}

impl Set {
    pub fn jobs(self, bench: &Bench) -> Fallible<Vec<Job>> {
        let from_file = |path: &Path, options: &str| -> Fallible<_> {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok(Job {
                set: self,
                name,
                source: fs::read_to_string(path)?,
                options: options.into(),
                launch: None,
            })
        };
        match self {
            Self::Fixtures => fixtures(bench),
            Self::Clblast => self.recorded(bench, &bench.record("sgemm", "-lclblast")?),
            Self::Clfft => self.recorded(bench, &bench.record("fft", "-lclFFT")?),
            Self::Darktable => {
                let dir = package("darktable/kernels")?;
                let listed = fs::read_to_string(dir.join("programs.conf"))?;
                let names = listed.lines().filter_map(|line| line.split_whitespace().next());
                let options = format!("-w -I {}", dir.display());
                names
                    .filter(|it| it.ends_with(".cl"))
                    .map(|name| from_file(&dir.join(name), &options))
                    .collect()
            }
            Self::Hashcat => {
                let dir = package("hashcat/OpenCL")?;
                let options = format!("-D INCLUDE_PATH={} {HASHCAT_OPTIONS}", dir.display());
                ["m00000_a0-pure.cl", "m00100_a0-pure.cl"]
                    .iter()
                    .map(|name| from_file(&dir.join(name), &options))
                    .collect()
            }
        }
    }

    /// Libraries generate their kernels, so these come from the recipes of a real run. Each peer
    /// can then be given the very same source.
    fn recorded(self, bench: &Bench, cache: &Cache) -> Fallible<Vec<Job>> {
        let mut jobs = Vec::new();
        for found in warm::recorded(cache)? {
            let Origin::Recorded(key) = found.origin else { continue };
            let recipe = cache.recipe(key).ok_or("a recipe is damaged")?;
            let (Code::Source(source), Some(launch)) = (&recipe.code, recipe.launches.first())
            else {
                continue;
            };
            let name = format!("{self:?} {} {key:.4}", launch.kernel());
            jobs.push(self.launched(
                bench,
                name,
                String::from_utf8(source.clone())?,
                &recipe.options,
                launch,
            )?);
        }
        Ok(jobs)
    }

    fn launched(
        self,
        bench: &Bench,
        name: String,
        source: String,
        options: &Options,
        launch: &Launch,
    ) -> Fallible<Job> {
        let options = String::from_utf8(options.as_bytes().to_vec())?;
        let context = bench.device.context()?;
        let cache = Cache::new(Default::default())?;
        let kernel = cache
            .program(&context)
            .caching(false)
            .source(&source)
            .options(&options)
            .options("-cl-kernel-arg-info")
            .kernel(launch.kernel())?;
        let letter = |at| {
            Ok(match kernel.get_arg_type_name(at)?.as_str() {
                pointer if pointer.ends_with('*') => 'b',
                "int" | "uint" => 'i',
                _ => 'f',
            })
        };
        let arguments = (0..kernel.num_args()?).map(letter).collect::<Fallible<_>>()?;
        let required = kernel.get_compile_work_group_size(bench.device.device.id())?;
        let local = launch.local().or(required.try_into().ok().filter(|it: &[usize; 3]| it[0] > 0));
        let local = local.ok_or("a launch has no work-group size")?;
        let global = local.map(|size| if size > 1 { 2 * size } else { 1 });
        let launch = Some(JobLaunch { kernel: launch.kernel().into(), global, local, arguments });
        Ok(Job { set: self, name, source, options, launch })
    }
}

fn fixtures(bench: &Bench) -> Fallible<Vec<Job>> {
    let dir = repository().join("cache-fixtures");
    let mut jobs = Vec::new();
    for program in warm::programs_in(&dir, &Options::default())? {
        let Origin::Files { paths, options, launches, .. } = program.origin else { continue };
        let Some(launch) = launches.first() else { continue };
        let source = paths
            .iter()
            .map(|path| fs::read_to_string(dir.join(path)))
            .collect::<Result<_, _>>()?;
        jobs.push(Set::Fixtures.launched(
            bench,
            program.name,
            source,
            &options.relative_to(&dir),
            launch,
        )?);
    }
    Ok(jobs)
}
