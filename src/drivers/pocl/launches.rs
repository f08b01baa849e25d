//! Finds the code that PoCL has generated for launches, in its cache, and adds that to a binary.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::unpack;
use super::variant::{self, Naming};
use crate::drivers::vendor::Vendor;
use crate::object::MAX_OBJECT_SIZE;
use crate::object::entry::Entry;
use crate::object::pocl::{Binary, File};
use crate::recipe::Launch;
use crate::sys;

/// The library that PoCL has generated for one launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaunchCode {
    /// The launch, with its work-group size.
    pub launch: Launch,
    /// The library's path, below the program's directory.
    path: String,
    #[serde(with = "serde_bytes")]
    library: Vec<u8>,
}

/// Where PoCL puts the code for one entry's launches.
pub struct LaunchWatch {
    cache: PathBuf,
    /// Below that, the directory that loads of the entry use.
    after_load: String,
    /// The one that its source builds use, and loads of a binary that the application was given.
    after_build: Option<String>,
    /// The name and the hash of the program's bitcode, which shows that a directory is its own.
    program: (String, u128),
    naming: Naming,
    /// The kernels' names, by their directories.
    kernels: BTreeMap<String, String>,
    /// The launches whose code is in the entry, or has been found already.
    found: BTreeSet<Launch>,
}

impl LaunchWatch {
    /// PoCL's cache, as this process has it.
    pub fn driver_cache() -> Option<PathBuf> {
        std::path::absolute(super::CACHE.dir()?).ok()
    }

    /// Watches PoCL's `cache`. Gives none for an entry whose launches need no code.
    pub fn new(entry: &Entry, cache: &Path) -> Option<Self> {
        let identity = &entry.meta().description.identity;
        let binary = Binary::parse(entry.binary())?;
        if binary.kernels.is_empty() || !super::Pocl.uses_launches(identity) {
            return None;
        }
        let program = binary.program()?;
        let naming = Naming::of(identity);
        let names = binary.kernels.iter().map(|kernel| kernel.name);
        Some(Self {
            cache: cache.to_owned(),
            after_load: unpack::shared_directory(&binary).into_owned(),
            after_build: Some(binary.directory.to_owned()),
            program: (program.path.to_owned(), XxHash3_128::oneshot(program.contents)),
            naming,
            kernels: names.map(|name| (naming.directory(name), name.to_owned())).collect(),
            found: launches_in(&binary),
        })
    }

    /// The same, but blind to what source builds have left.
    pub fn only_after_loads(self) -> Self {
        Self { after_build: None, ..self }
    }

    /// Whether code for `launch` has been found. Where PoCL chose the work-group size, the best that
    /// can be known is that there is code for its kernel.
    pub fn has_code_for(&self, launch: &Launch) -> bool {
        match launch.local() {
            Some(_) => self.found.contains(launch),
            None => self.found.iter().any(|found| found.kernel() == launch.kernel()),
        }
    }

    /// The code that has appeared since the last call, and is whole.
    pub fn new_code(&mut self) -> Vec<LaunchCode> {
        let mut code = Vec::new();
        for dir in self.directories() {
            let launches = self.new_launches(&dir);
            if launches.is_empty() || !self.is_own(&dir) {
                continue;
            }
            for (launch, path) in launches {
                if launch.is_new_to(&self.found)
                    && let Some(library) = read(&dir.join(&path))
                    && !(File { path: &path, contents: &library }).is_damaged()
                {
                    self.found.insert(launch.clone());
                    code.push(LaunchCode { launch, path, library });
                }
            }
        }
        code
    }

    fn directories(&self) -> Vec<PathBuf> {
        let mut dirs = unpack::directories_in_use(&self.cache, &self.after_load);
        dirs.extend(self.after_build.iter().map(|name| self.cache.join(name)));
        dirs.dedup();
        dirs
    }

    /// The launches that `dir` has a directory for, with the paths of their libraries.
    fn new_launches(&self, dir: &Path) -> Vec<(Launch, String)> {
        let mut launches = Vec::new();
        for name in unpack::names_in(dir) {
            let Some(kernel) = self.kernels.get(&name) else { continue };
            for variant in unpack::names_in(&dir.join(name)) {
                let launch = variant::launch(kernel, &variant);
                if let Some(launch) = launch.filter(|it| it.is_new_to(&self.found)) {
                    launches.push((launch, self.naming.path(kernel, &variant)));
                }
            }
        }
        launches
    }

    fn is_own(&self, dir: &Path) -> bool {
        let (name, hash) = &self.program;
        read(&dir.join(name)).is_some_and(|bytes| XxHash3_128::oneshot(&bytes) == *hash)
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    sys::read_regular(path, MAX_OBJECT_SIZE).ok().map(|(bytes, _)| bytes)
}

fn launches_in(binary: &Binary) -> BTreeSet<Launch> {
    let mut launches = BTreeSet::new();
    for kernel in &binary.kernels {
        launches.extend(variant::all_of(kernel).filter_map(|it| variant::launch(kernel.name, it)));
    }
    launches
}

/// PoCL's `binary`, with that of `code` which it lacks.
pub fn with_launch_code(binary: &[u8], code: &[LaunchCode]) -> Option<Vec<u8>> {
    let mut binary = Binary::parse(binary)?;
    let mut present = launches_in(&binary);
    for LaunchCode { launch, path, library } in code {
        let kernel = binary.kernels.iter_mut().find(|kernel| kernel.name == launch.kernel())?;
        if present.insert(launch.clone()) {
            kernel.files.push(File { path, contents: library });
        }
    }
    Some(binary.to_bytes())
}
