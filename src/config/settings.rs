//! The settings, and how they are read from the configuration file and from variables.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Spanned, Value};

use super::values::{Parsed, SettingValue};
use super::{Finish, Mode, Secret, StoreKind, TomlFile};
use crate::base::error::{Error, Result};
use crate::base::log::LogLevel;
use crate::base::units::Size;

/// Declares [`Config`] from `name: Type = default`. A name is also the key in the file.
macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)*) => {
        /// How a [`Cache`](crate::Cache) behaves. Start from [`Config::from_env`] or
        /// [`Config::default`], then set fields.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Config {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        pub(super) const NAMES: &[&str] = &[$(stringify!($field)),*];

        impl Config {
            fn set(&mut self, name: &str, given: Given, base: &Path) -> Parsed<()> {
                match name {
                    $(stringify!($field) => self.$field = given.parse(base)?,)*
                    _ => return Err(format!("unknown setting; there are: {}", NAMES.join(", "))),
                }
                Ok(())
            }

            /// Each setting's name, and its value for people to read: "" if it has none.
            pub(crate) fn shown(&self) -> Vec<(&'static str, String)> {
                vec![$((stringify!($field), self.$field.shown())),*]
            }

            /// The variables that give a child process this very configuration.
            #[doc(hidden)]
            pub fn variables(&self) -> Vec<(String, OsString)> {
                let no_file = (variable("config"), OsString::from("none"));
                vec![no_file, $((variable(stringify!($field)), self.$field.text())),*]
            }
        }
    };
}

settings! {
    /// The cache directory. With none, nothing is kept on disk.
    dir: Option<PathBuf> = crate::sys::default_cache(),
    /// How the directory holds binaries.
    store: StoreKind = StoreKind::Dir,
    /// Whether the cache is read and written.
    mode: Mode = Mode::ReadWrite,
    /// What the directory may hold. The least recently used entries go first.
    max_size: Size = Size(2 << 30),
    /// What the in-memory tier may hold.
    memory_size: Size = Size(64 << 20),
    /// Further caches that are only read.
    read_dirs: Vec<PathBuf> = Vec::new(),
    /// Whether to load from directories that other users can write.
    shared: bool = false,
    /// Users, by name or id, whose caches may be read as root's are.
    trusted_owners: Vec<String> = Vec::new(),
    /// Whether a miss records its recipe, which holds its source code.
    record: bool = true,
    /// The name that the application's profile is kept under: by default its executable's, or its
    /// script's. With `none`, it has no profile.
    app: Option<String> = None,
    /// Compiler options that are left out of keys, such as `-DBUILD_ID=*`. Whoever sets this
    /// vouches that they have no effect.
    ignore_options: Vec<String> = Vec::new(),
    /// Further variables that belong in a device's identity. A final `*` matches any ending.
    key_variables: Vec<String> = Vec::new(),
    /// A driver's variables that are left out of its identity, written as for `key_variables`.
    /// Whoever sets this vouches that they have no effect.
    ignore_variables: Vec<String> = Vec::new(),
    /// Whether machine code is stored and loaded on NVIDIA and radeonsi, rather than PTX or SPIR-V alone.
    machine_code: bool = true,
    /// Whether an empty cache of NVIDIA's is given the files that its first context would assemble.
    startup_files: bool = true,
    /// Whether clstash unpacks a binary into PoCL's cache, which is quicker than leaving it to PoCL.
    unpack: bool = true,
    /// When workers may finish what an application has left unfinished.
    finish: Finish = Finish::Background,
    /// The `clstash` executable that is a worker. By default one is looked for.
    worker: Option<PathBuf> = None,
    /// How long to wait for another process that is compiling the same program.
    lock_timeout: Duration = Duration::from_secs(60),
    /// An `http(s)://` or `s3://` store, asked after the local ones. Needs the `remote` feature.
    remote: Option<Secret> = None,
    /// Whether what this process compiles is also written to the remote.
    remote_write: bool = false,
    /// How long a faulty remote may hold this process up.
    remote_timeout: Duration = Duration::from_secs(2),
    /// The bearer token for the remote.
    token: Option<Secret> = None,
    /// For `clstash serve`, a second token, which may only read.
    read_token: Option<Secret> = None,
    /// The certificates that an `https://` remote must chain to, in place of the system's.
    ca_file: Option<PathBuf> = None,
    /// The key that signs what is pushed or exported.
    signing_key: Option<PathBuf> = None,
    /// Public key files. With any, only what they signed is taken from a remote or a bundle.
    trusted_keys: Vec<PathBuf> = Vec::new(),
    /// What to print to stderr. `tracing` events are emitted regardless.
    log: Option<LogLevel> = None,
}

/// A setting's value, as it was written.
enum Given<'a> {
    Variable(&'a OsStr),
    File(&'a Value),
}

impl Given<'_> {
    fn parse<T: SettingValue>(self, base: &Path) -> Parsed<T> {
        match self {
            Self::Variable(text) => T::parse(text, base),
            Self::File(Value::Array(items)) => {
                let items: Vec<_> = items.iter().map(text_of).collect::<Parsed<_>>()?;
                T::parse(&T::join(&items)?, base)
            }
            Self::File(value) => T::parse(&text_of(value)?, base),
        }
    }
}

fn text_of(value: &Value) -> Parsed<OsString> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        Value::Float(number) => Ok(number.to_string().into()),
        Value::Boolean(flag) => Ok(flag.to_string().into()),
        _ => Err("expected text, a number, true, false or a list of paths".to_owned()),
    }
}

/// The variable of the setting `name`.
pub fn variable(name: &str) -> String {
    format!("CLSTASH_{}", name.to_ascii_uppercase())
}

/// What that variable holds. An empty one counts as unset.
pub fn read_variable(name: &str) -> Option<OsString> {
    env::var_os(variable(name)).filter(|text| !text.is_empty())
}

/// To pass over a variable in silence could lose a protection, such as the trusted keys.
fn refuse_variables() -> Result<()> {
    let mut names = NAMES.iter().filter(|name| **name != "log").chain(&["config"]);
    let Some(name) = names.find(|name| read_variable(name).is_some()) else { return Ok(()) };
    let problem = "an elevated process takes no setting from a variable; unset it, and use the \
                   machine's configuration file";
    Err(Error::invalid(variable(name), problem))
}

impl Config {
    /// The defaults, overridden by the configuration file and then by `CLSTASH_*` variables.
    ///
    /// # Errors
    /// A setting is unknown or has a wrong value. The error names its variable, or file and line.
    pub fn from_env() -> Result<Self> {
        Self::from_env_over(Self::default())
    }

    /// As [`Config::from_env`], for a command that has defaults of its own.
    #[doc(hidden)]
    pub fn from_env_over(mut config: Self) -> Result<Self> {
        if crate::sys::is_elevated() {
            refuse_variables()?;
        }
        if let Some(path) = Self::file() {
            config.apply_file(&TomlFile::read(&path)?)?;
        }
        if let Some(remote) = read_variable("remote") {
            config.replace_remote(remote.to_string_lossy().trim().into());
        }
        config.with_variables(read_variable)
    }

    /// The configuration of a process that clstash has started, and given [`Config::variables`].
    #[doc(hidden)]
    pub fn from_parent() -> Result<Self> {
        Self::default().with_variables(read_variable)
    }

    /// The configuration that gave these [variables](Config::variables).
    pub(crate) fn from_variables(variables: &[(String, OsString)]) -> Result<Self> {
        let text = |name: &str| Some(variables.iter().find(|it| it.0 == variable(name))?.1.clone());
        Self::default().with_variables(text)
    }

    fn with_variables(mut self, read: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        for name in NAMES {
            if let Some(text) = read(name) {
                let set = self.set(name, Given::Variable(&text), Path::new(""));
                set.map_err(|problem| Error::invalid(variable(name), problem))?;
            }
        }
        Ok(self)
    }

    /// Overrides the remote. A token from the configuration file is not sent to another server.
    #[doc(hidden)]
    pub fn replace_remote(&mut self, remote: Secret) {
        // The scheme and the host.
        let server = |url: &Secret| Vec::from_iter(url.expose().split('/').take(3)).join("/");
        let is_another = self.remote.as_ref().is_some_and(|old| server(old) != server(&remote));
        if is_another && read_variable("token").is_none() {
            self.token = None;
        }
        self.remote = Some(remote);
    }

    /// The configuration file that [`Config::from_env`] reads, if there is one.
    pub fn file() -> Option<PathBuf> {
        match read_variable("config") {
            Some(path) => (path != "none").then(|| path.into()),
            None => crate::sys::config_files().find(|path| path.exists()),
        }
    }

    #[doc(hidden)]
    pub fn apply_file(&mut self, file: &TomlFile) -> Result<()> {
        for (name, value) in file.parse::<BTreeMap<Spanned<String>, Value>>()? {
            let field = name.get_ref().replace('-', "_");
            self.set(&field, Given::File(&value), file.directory())
                .map_err(|why| file.error(name.span().start, format!("{name}: {why}")))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(text: &str) -> Result<Config> {
        let mut config = Config::default();
        config.apply_file(&TomlFile::new(Path::new("/etc/é d/config.toml"), text.as_bytes())?)?;
        Ok(config)
    }

    #[test]
    fn a_file_with_a_bom_and_crlf_sets_paths_relative_to_itself() {
        let config = from_file("\u{feff}dir = 'c'\r\nread-dirs = ['a', '/b']\r\nshared = true\r\n");
        let config = config.unwrap();
        assert_eq!(config.dir, Some("/etc/é d/c".into()));
        assert_eq!(config.read_dirs, [Path::new("/etc/é d/a"), Path::new("/b")]);
        assert!(config.shared);
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_line() {
        let error = |text| from_file(text).unwrap_err().to_string();
        assert!(error("\n\nmax_sise = 1").contains("line 3: max_sise: unknown setting"));
        assert!(
            error("mode = 'fast'").contains("line 1: mode: \"fast\" is not one of: read-write")
        );
    }

    #[test]
    fn variables_carry_every_setting_to_a_child() {
        let parent = from_file(
            "dir = 'c'\nstore = 'sled'\nmode = 'refresh'\nmax_size = '3MB'\nrecord = false\n\
             lock_timeout = '250ms'\ntoken = 't'\ntrusted_keys = ['a', 'b']\nlog = 'info'",
        );
        let parent = parent.unwrap();
        assert_eq!(Config::from_variables(&parent.variables()).unwrap(), parent);
    }

    #[test]
    fn options_to_ignore_are_a_list_or_one_string() {
        for value in ["['-DJOB=*', '-DAT=*:*']", "' -DJOB=*  -DAT=*:*'"] {
            let config = from_file(&format!("ignore_options = {value}")).unwrap();
            assert_eq!(config.ignore_options, ["-DJOB=*", "-DAT=*:*"]);
        }
    }

    #[test]
    fn a_list_is_refused_where_one_value_is_meant() {
        let error = from_file("signing_key = ['a', 'b']").unwrap_err().to_string();
        assert!(error.contains("line 1: signing_key: expected one value"), "{error}");
    }

    #[test]
    fn a_token_never_prints() {
        assert!(!format!("{:?}", from_file("token = 'hunter2'")).contains("hunter2"));
    }
}
