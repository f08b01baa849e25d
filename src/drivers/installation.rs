//! What a driver brings into this process beside its own library: compilers, and configuration.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::variables::Setting;
use super::vendor::Vendor;
use crate::sys::library::{self, Loaded};

/// How the names of compilers' libraries start. They are often packaged and upgraded on their own.
const COMPILERS: [&str; 8] = [
    "libLLVMSPIRVLib",
    "libLLVM",
    "libclang",
    "libcommon_clang",
    "libopencl-clang",
    "libigc",
    "libigdfcl",
    "libamd_comgr",
];

/// One driver, as this process has it.
#[derive(Default)]
pub struct Installation {
    /// What tells builds of its own library apart.
    pub build: Option<String>,
    /// The same for each of its compiler's libraries, by the start of its name.
    pub compilers: BTreeMap<&'static str, String>,
    /// Where its own library is.
    library: Option<PathBuf>,
}

impl Installation {
    /// Looks at the driver that has code at `address`.
    pub fn find(vendor: &dyn Vendor, address: usize) -> Self {
        let all = library::loaded();
        let Some(driver) = all.iter().find(|it| it.code.contains(&address)) else {
            return Self::default();
        };
        let mut compilers = BTreeMap::<_, Vec<_>>::new();
        for library in used_by(driver, vendor.facts().opened_libraries, &all) {
            if let Some(name) = compiler(library) {
                compilers
                    .entry(name)
                    .or_default()
                    .extend(library::library_build(library.code.start));
            }
        }
        let joined = |(name, mut builds): (_, Vec<String>)| {
            builds.sort();
            (name, builds.join(" "))
        };
        Self {
            build: library::library_build(address),
            compilers: compilers.into_iter().map(joined).collect(),
            library: Some(driver.path.clone()),
        }
    }

    /// What its configuration files say now.
    pub fn settings(&self, vendor: &dyn Vendor) -> Vec<Setting> {
        let files = self.library.iter().flat_map(|library| vendor.configuration_files(library));
        files.flat_map(|path| settings_in(&path, vendor)).collect()
    }
}

fn compiler(library: &Loaded) -> Option<&'static str> {
    COMPILERS.into_iter().find(|start| library.name.starts_with(start))
}

/// What `driver` is linked with, what it has `opened` by name, and what those are linked with. The
/// process may hold other copies of LLVM, for other drivers or for itself, and they don't count.
fn used_by<'a>(driver: &'a Loaded, opened: &[&str], all: &'a [Loaded]) -> Vec<&'a Loaded> {
    let is_opened = |library: &&Loaded| opened.iter().any(|it| library.name.starts_with(it));
    let mut used = vec![driver];
    used.extend(all.iter().filter(is_opened));
    let mut next = 0;
    while let Some(&library) = used.get(next) {
        for needed in all.iter().filter(|it| library.needs.contains(&it.name)) {
            if !used.iter().any(|it| it.code == needed.code) {
                used.push(needed);
            }
        }
        next += 1;
    }
    used
}

fn settings_in(path: &Path, vendor: &dyn Vendor) -> Vec<Setting> {
    // The driver, too, passes over a file that it can't read.
    let Ok(text) = fs::read(path) else { return Vec::new() };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let variables = vendor.variables();
    let mut settings = Setting::in_file(&name, &String::from_utf8_lossy(&text));
    settings.retain(|setting| !variables.is_harmless(setting));
    if settings.is_empty() {
        // It may still take the place of another file, or of the environment.
        settings.push(Setting::empty_file(&name));
    }
    settings
}
