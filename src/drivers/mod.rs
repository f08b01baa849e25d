//! What is known of each vendor's driver, one file for each.

pub mod driver;
pub mod finish;
mod identify;
pub mod nvidia;
mod others;
pub mod pocl;
pub mod real;

use std::ffi::OsString;
use std::path::PathBuf;

pub use identify::identify;

use crate::recipe::Options;
use crate::recipe::identity::Identity;
use crate::sys;

/// One family of drivers.
pub struct Vendor {
    /// Text in its platforms' names.
    platforms: &'static [&'static str],
    /// Variables whose values the driver adds to the options.
    option_variables: &'static [&'static str],
    /// Other variables that change the compiler's output. A final `*` matches any ending.
    variables: &'static [&'static str],
    /// A variable that lists directories for headers. What is found there counts, not its value.
    include_path: Option<&'static str>,
    /// Where the driver keeps a cache of its own, and the variable that moves it.
    pub cache: Option<DriverCache>,
}

/// A driver's own cache directory.
pub struct DriverCache {
    /// The variable that sets it.
    pub variable: &'static str,
    /// Where it is when the variable isn't set.
    default: fn() -> Option<PathBuf>,
    /// Whether the driver runs code from it, and so can't work unless it is writable and executable.
    pub runs_code: bool,
}

impl DriverCache {
    /// Where it is in this process's environment.
    pub fn dir(&self) -> Option<PathBuf> {
        std::env::var_os(self.variable).map(PathBuf::from).or_else(self.default)
    }
}

const KNOWN: [&Vendor; 5] =
    [&pocl::VENDOR, &nvidia::VENDOR, &others::AMD, &others::INTEL, &others::MESA];

/// The family that `identity`'s platform belongs to.
pub fn of(identity: &Identity) -> &'static Vendor {
    KNOWN.into_iter().find(|vendor| vendor.makes(identity)).unwrap_or(&others::UNKNOWN)
}

impl Vendor {
    /// Whether `identity`'s platform is of this family.
    pub fn makes(&self, identity: &Identity) -> bool {
        self.platforms.iter().any(|name| identity.fact(Identity::PLATFORM).contains(name))
    }

    /// Adds those of `environment` that matter to this family.
    pub(super) fn add_variables(
        &self,
        identity: &mut Identity,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) {
        let mut options = Vec::new();
        for (name, value) in environment {
            let Some(name) = name.to_str() else { continue };
            let matches = |pattern: &&str| {
                pattern.strip_suffix('*').map_or(name == *pattern, |it| name.starts_with(it))
            };
            let bytes = sys::bytes_of(&value);
            if self.include_path == Some(name) {
                let dirs = std::env::split_paths(&value);
                let option =
                    |dir: PathBuf| [b" -I \"", sys::bytes_of(dir.as_os_str()), b"\""].concat();
                options.push((name.to_owned(), dirs.flat_map(option).collect()));
                continue;
            } else if self.option_variables.contains(&name) {
                options.push((name.to_owned(), bytes.to_vec()));
            } else if !self.variables.iter().any(matches) {
                continue;
            }
            identity.facts.insert(format!("${name}"), bytes.escape_ascii().to_string());
        }
        options.sort();
        let options: Vec<_> = options.into_iter().map(|(_, value)| value).collect();
        identity.driver_options = Options::new(options.join(&b' '));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(platform: &str, environment: &[(&str, &str)]) -> Identity {
        let mut identity = Identity::default();
        identity.facts.insert(Identity::PLATFORM.into(), platform.into());
        let environment = environment.iter().map(|(name, value)| (name.into(), value.into()));
        of(&identity).add_variables(&mut identity, environment);
        identity
    }

    #[test]
    fn a_variable_counts_only_for_its_own_driver() {
        for (platform, name) in [
            ("Portable Computing Language", "POCL_VECTORIZER_FORCE_VECTOR_WIDTH"),
            ("AMD Accelerated Parallel Processing", "GPU_ENABLE_WAVE32_MODE"),
            ("Intel(R) OpenCL Graphics", "IGC_EnableDPEmulation"),
            ("rusticl", "RUSTICL_FEATURES"),
        ] {
            assert_ne!(identity(platform, &[(name, "1")]), identity(platform, &[]), "{name}");
            assert_eq!(identity("NVIDIA CUDA", &[(name, "1")]), identity("NVIDIA CUDA", &[]));
        }
    }

    #[test]
    fn options_from_variables_reach_the_scanner() {
        let environment = [("POCL_EXTRA_BUILD_FLAGS", "-I x"), ("POCL_CACHE_DIR", "/tmp")];
        let pocl = identity("Portable Computing Language", &environment);
        assert_eq!(pocl.driver_options, Options::new("-I x"));
        assert_eq!(pocl.facts.len(), 2);
        let amd = identity("AMD", &[("CPATH", "/a:/b")]);
        assert_eq!(amd.driver_options, Options::new(r#" -I "/a" -I "/b""#));
        assert_eq!(amd.digest(), identity("AMD", &[]).digest());
    }
}
