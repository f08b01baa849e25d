//! The variables that change what a driver's compiler makes.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::recipe::Options;
use crate::recipe::identity::Identity;
use crate::sys;

/// One family's variables.
#[derive(Default)]
pub struct Variables {
    /// Those whose values the driver adds to the options.
    pub options: &'static [&'static str],
    /// Others that change the compiler's output. A final `*` matches any ending.
    pub others: &'static [&'static str],
    /// One that lists directories for headers. What is found there counts, not its value.
    pub include_path: Option<&'static str>,
}

impl Variables {
    /// Adds those of `environment` that matter to this family.
    pub(super) fn add_to(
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
            } else if self.options.contains(&name) {
                options.push((name.to_owned(), bytes.to_vec()));
            } else if !self.others.iter().any(matches) {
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
        crate::drivers::of(&identity).variables().add_to(&mut identity, environment);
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
