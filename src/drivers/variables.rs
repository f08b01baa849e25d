//! Which variables can change what a driver's compiler makes.
//!
//! A list of those that do is never complete. So every name with a driver's prefix counts, and the
//! list is of those that are known to be harmless.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::base::key::Digest;
use crate::recipe::Options;
use crate::recipe::identity::Identity;
use crate::sys;

/// Words in a name which suggest that its value should not be stored.
const SECRETS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "CREDENTIALS"];

/// The most that is read of a file that a variable names.
const MAX_NAMED_FILE: u64 = 64 << 20;

/// One family's variables. In each list of names, a final `*` matches any ending.
#[derive(Default)]
pub struct Variables {
    /// Those that count, unless they are harmless.
    pub keyed: &'static [&'static str],
    /// Whether every name in mixed case, such as `ForceL1Caching`, counts too.
    pub mixed_case: bool,
    /// Those that are known to leave its binaries as they are.
    pub harmless: &'static [&'static str],
    /// Those whose values the driver adds to the options.
    pub options: &'static [&'static str],
    /// Those that have the compiler read or write files, so that only a source build will do.
    pub uncacheable: &'static [&'static str],
    /// Those that list directories for headers. What is found there counts, not their values.
    pub include_paths: &'static [&'static str],
}

/// What a variable is to a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its value is in the identity.
    Keyed,
    /// Its value is in the identity, and the headers that it leads to are followed.
    Options,
    /// The headers that it leads to are followed.
    IncludePath,
    /// While it is on, nothing is cached.
    Uncacheable,
    /// It is known to have no effect on binaries.
    Harmless,
    /// It is not this driver's.
    Foreign,
}

/// A variable that matters, or a line of a driver's configuration file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    /// What people call it.
    pub label: String,
    /// The variable's name.
    name: String,
    value: OsString,
}

impl Setting {
    /// The variable `name`.
    pub fn variable(name: &str, value: &OsStr) -> Self {
        Self { label: name.to_owned(), name: name.to_owned(), value: value.to_owned() }
    }

    /// The lines `NAME = VALUE` of the configuration file called `file`.
    pub fn in_file(file: &str, text: &str) -> Vec<Self> {
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
        let pairs = lines.filter(|line| !line.starts_with('#')).filter_map(|it| it.split_once('='));
        let setting = |(name, value): (&str, &str)| Self {
            label: format!("{} in {file}", name.trim()),
            ..Self::variable(name.trim(), value.trim().as_ref())
        };
        pairs.map(setting).collect()
    }

    /// Stands for the configuration file called `file`, which has no line that counts.
    pub fn empty_file(file: &str) -> Self {
        Self::variable(file, "a file with no settings".as_ref())
    }

    fn is_on(&self) -> bool {
        !["", "0", "false"].iter().any(|off| self.value.eq_ignore_ascii_case(off))
    }

    /// The value as an identity holds it.
    fn fact(&self) -> String {
        let bytes = sys::bytes_of(&self.value);
        if is_secret(&self.name) {
            return format!("(hidden, {:.16})", Digest::of(bytes));
        }
        match self.named_file() {
            Some(digest) => format!("{} (holding {digest:.16})", bytes.escape_ascii()),
            None => bytes.escape_ascii().to_string(),
        }
    }

    /// The digest of the file that the value names, if any. The driver may read it.
    fn named_file(&self) -> Option<Digest> {
        // A file that happens to be called `1` is not what a number means.
        if sys::bytes_of(&self.value).iter().all(u8::is_ascii_digit) {
            return None;
        }
        let (contents, _) = sys::read_regular(Path::new(&self.value), MAX_NAMED_FILE).ok()?;
        Some(Digest::of(&contents))
    }
}

/// Whether a variable's name suggests that its value should not be stored.
pub fn is_secret(name: &str) -> bool {
    name.split('_').any(|word| SECRETS.contains(&word))
}

fn matches(pattern: &str, name: &str) -> bool {
    let pattern = sys::folded(pattern.as_bytes());
    let name = sys::folded(name.as_bytes());
    pattern.strip_suffix(b"*").map_or(name == pattern, |prefix| name.starts_with(prefix))
}

impl Variables {
    /// What `name` is to this family, where the user has asked for `further` variables to be keyed.
    pub fn role(&self, name: &str, further: &[String]) -> Role {
        let is_in = |patterns: &[&str]| patterns.iter().any(|pattern| matches(pattern, name));
        let mut further = further.iter().flat_map(|list| list.split([',', ':', ';']));
        let is_mixed_case =
            name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);

        if is_in(self.include_paths) {
            Role::IncludePath
        } else if is_in(self.options) {
            Role::Options
        } else if is_in(self.uncacheable) {
            Role::Uncacheable
        } else if further.clone().any(|asked| asked == name) {
            Role::Keyed
        } else if is_in(self.harmless) {
            Role::Harmless
        } else if is_in(self.keyed)
            || (self.mixed_case && is_mixed_case)
            || further.any(|pattern| matches(pattern, name))
        {
            Role::Keyed
        } else {
            Role::Foreign
        }
    }

    /// The variables of `environment` that matter, in order of name.
    pub fn among(&self, environment: &[(OsString, OsString)], further: &[String]) -> Vec<Setting> {
        let mut settings = Vec::new();
        for (name, value) in environment {
            let Some(name) = name.to_str() else { continue };
            if !matches!(self.role(name, further), Role::Harmless | Role::Foreign) {
                settings.push(Setting::variable(name, value));
            }
        }
        settings.sort();
        settings
    }

    /// Whether `setting`, of a configuration file, is known to have no effect.
    pub fn is_harmless(&self, setting: &Setting) -> bool {
        self.role(&setting.name, &[]) == Role::Harmless
    }

    /// Whether `setting` is among those that the user has asked to be `ignored`. One that gives the
    /// compiler options, headers or files never is.
    pub fn is_ignored(&self, setting: &Setting, ignored: &[String]) -> bool {
        let mut patterns = ignored.iter().flat_map(|list| list.split([',', ':', ';']));
        patterns.any(|pattern| matches(pattern, &setting.name))
            && self.role(&setting.name, &[]) == Role::Keyed
    }

    /// The first of `settings` under which nothing can be cached.
    pub fn uncacheable<'a>(&self, settings: &'a [Setting]) -> Option<&'a Setting> {
        settings.iter().find(|it| self.role(&it.name, &[]) == Role::Uncacheable && it.is_on())
    }

    /// Adds `settings` to `identity`.
    pub fn add_to(&self, identity: &mut Identity, settings: &[Setting]) {
        let mut options = Vec::new();
        for setting in settings {
            match self.role(&setting.name, &[]) {
                Role::IncludePath => {
                    options.push(search_options(&setting.value));
                    continue;
                }
                Role::Options => options.push(sys::bytes_of(&setting.value).to_vec()),
                _ => {}
            }
            identity.facts.insert(format!("${}", setting.label), setting.fact());
        }
        identity.driver_options = Options::new(options.join(&b' '));
    }
}

/// An `-I` for each directory in `list`.
fn search_options(list: &OsStr) -> Vec<u8> {
    let option = |dir: PathBuf| [b" -I \"", sys::bytes_of(dir.as_os_str()), b"\""].concat();
    std::env::split_paths(list).flat_map(option).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const POCL: &str = "Portable Computing Language";

    fn variables(platform: &str) -> Variables {
        crate::drivers::of_platform(platform).variables()
    }

    fn identity(platform: &str, environment: &[(&str, &str)]) -> Identity {
        let environment: Vec<_> =
            environment.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let variables = variables(platform);
        let mut identity = Identity::default();
        variables.add_to(&mut identity, &variables.among(&environment, &[]));
        identity
    }

    #[test]
    fn a_name_that_nobody_has_heard_of_counts_for_the_driver_with_its_prefix() {
        for (platform, name) in [
            (POCL, "POCL_NEW"),
            ("NVIDIA CUDA", "CUDA_NEW"),
            ("AMD Accelerated Parallel Processing", "GPU_NEW"),
            ("Intel(R) OpenCL", "CL_CONFIG_NEW"),
            ("Intel(R) OpenCL Graphics", "NEO_OCL_New"),
            ("Intel(R) OpenCL Graphics", "ONEAPI_PVC_SEND_WAR_WA"),
            ("rusticl", "RUSTICL_NEW"),
        ] {
            assert_ne!(identity(platform, &[(name, "1")]), identity(platform, &[]), "{name}");
            assert_eq!(identity("another", &[(name, "1")]), identity("another", &[]));
        }
    }

    #[test]
    fn options_from_variables_reach_the_scanner() {
        let pocl =
            identity(POCL, &[("POCL_EXTRA_BUILD_FLAGS", "-I x"), ("POCL_CACHE_DIR", "/tmp")]);
        assert_eq!(pocl.driver_options, Options::new("-I x"));
        assert_eq!(pocl.facts.len(), 1);
        let amd = identity("AMD", &[("CPATH", "/a:/b")]);
        assert_eq!(amd.driver_options, Options::new(r#" -I "/a" -I "/b""#));
        assert_eq!(amd.digest(), identity("AMD", &[]).digest());
    }

    #[test]
    fn the_users_own_name_for_a_harmless_variable_keys_it_and_a_pattern_does_not() {
        let role = |further: &str| variables(POCL).role("POCL_AFFINITY", &[further.to_owned()]);
        assert_eq!(role("OTHER,POCL_AFFINITY"), Role::Keyed);
        assert_eq!(role("POCL_*"), Role::Harmless);
    }

    #[test]
    fn a_value_that_may_be_a_secret_counts_but_is_not_kept() {
        let with = |value| identity("AMD", &[("GPU_CLOUD_TOKEN", value)]);
        assert_ne!(with("hunter2"), with("hunter3"));
        assert!(!format!("{:?}", with("hunter2")).contains("hunter2"));
    }

    #[test]
    fn a_file_that_a_variable_names_counts_by_its_contents() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let holding = |contents| {
            std::fs::write(file.path(), contents).unwrap();
            identity(POCL, &[("POCL_SOME_FILE", file.path().to_str().unwrap())])
        };
        assert_eq!(holding("a"), holding("a"));
        assert_ne!(holding("a"), holding("b"));
    }

    #[test]
    fn a_configuration_file_may_have_comments_a_bom_and_crlf() {
        let settings = Setting::in_file("f", "\u{feff}A = 1\r\n # B = 2\r\n\r\nC=-DX=3\r\n");
        let found: Vec<_> = settings.iter().map(|it| (&it.label[..], it.fact())).collect();
        assert_eq!(found, [("A in f", "1".into()), ("C in f", "-DX=3".into())]);
    }
}
