//! What a driver brings into this process beside its own library: compilers, and configuration.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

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
    /// What its configuration files say.
    pub settings: Vec<Setting>,
}

impl Installation {
    /// Looks at the driver that has code at `address`.
    pub fn find(vendor: &dyn Vendor, address: usize) -> Self {
        let all = library::loaded();
        let Some(driver) = all.iter().find(|it| it.code.contains(&address)) else {
            return Self::default();
        };
        let mut compilers = BTreeMap::<_, Vec<_>>::new();
        for library in used_by(driver, vendor.opened_libraries(), &all) {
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
        let files = vendor.configuration_files(&driver.path);
        let mut settings: Vec<_> = files.iter().flat_map(|path| settings_in(path)).collect();
        let variables = vendor.variables();
        settings.retain(|setting| !variables.is_harmless(setting));
        Self {
            build: library::library_build(address),
            compilers: compilers.into_iter().map(joined).collect(),
            settings,
        }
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

/// The driver passes over a file that it can't read.
fn settings_in(path: &Path) -> Vec<Setting> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Setting::in_file(&name, &String::from_utf8_lossy(&fs::read(path).unwrap_or_default()))
}
