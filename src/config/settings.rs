//! Settings as text: from the configuration file and variables, and back to variables.

use super::Finish;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use toml::{Spanned, Value};

use super::{Config, Mode, Secret, StoreKind, TomlFile};
use crate::base::error::{Error, Result};
use crate::base::log::LogLevel;
use crate::base::units::{Size, parse_duration};

type Parsed<T> = std::result::Result<T, String>;

/// A value that a setting can have.
trait Setting: Sized {
    /// Relative paths start from `base`.
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self>;
    /// Text that parses to this value, or is empty for "not set".
    fn text(&self) -> OsString;

    /// The value for people to read. It holds no secret.
    fn shown(&self) -> String {
        self.text().to_string_lossy().into_owned()
    }
}

/// One setting as it is in force.
pub struct Shown {
    /// Its key in the file.
    pub name: &'static str,
    /// Its variable.
    pub variable: String,
    /// Its value, or "" if it has none. Secrets are hidden.
    pub value: String,
    /// Where the value came from.
    pub source: Source,
}

/// Where a setting's value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Nothing sets it.
    Default,
    /// The configuration file.
    File,
    /// Its variable.
    Variable,
    /// The command line.
    Flag,
}

macro_rules! settings {
    ($($field:ident),*) => {
        pub(super) const NAMES: &[&str] = &[$(stringify!($field)),*];

        impl Config {
            fn set(&mut self, name: &str, text: &OsStr, base: &Path) -> Parsed<()> {
                match name {
                    $(stringify!($field) => self.$field = Setting::parse(text, base)?,)*
                    _ => return Err(format!("unknown setting; there are: {}", NAMES.join(", "))),
                }
                Ok(())
            }

            fn shown_values(&self) -> Vec<String> {
                vec![$(self.$field.shown()),*]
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
    dir, store, mode, max_size, memory_size, read_dirs, shared, record, machine_code, unpack, finish,
    worker,
    lock_timeout, remote, remote_write, remote_timeout, token, read_token, ca_file, signing_key, trusted_keys, log,
    ignore_options, key_variables, app, startup_files, ignore_variables, trusted_owners
}

fn variable(name: &str) -> String {
    format!("CLSTASH_{}", name.to_ascii_uppercase())
}

fn read_variable(name: &str) -> Option<OsString> {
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
        config.with_variables()
    }

    /// The configuration of a process that clstash has started, and given [`Config::variables`].
    #[doc(hidden)]
    pub fn from_parent() -> Result<Self> {
        Self::default().with_variables()
    }

    fn with_variables(mut self) -> Result<Self> {
        for name in NAMES {
            if let Some(text) = read_variable(name) {
                let set = self.set(name, &text, Path::new(""));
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

    /// The configuration that gave these [variables](Config::variables).
    pub(crate) fn from_variables(variables: &[(String, OsString)]) -> Result<Self> {
        let mut config = Self::default();
        for name in NAMES {
            if let Some((variable, text)) = variables.iter().find(|it| it.0 == variable(name)) {
                config.set(name, text, Path::new("")).map_err(|it| Error::invalid(variable, it))?;
            }
        }
        Ok(config)
    }

    /// Each setting of a configuration that [`Config::from_env`] gave.
    #[doc(hidden)]
    pub fn shown(&self) -> Result<Vec<Shown>> {
        let mut in_file = Vec::new();
        if let Some(path) = Self::file() {
            let keys = TomlFile::read(&path)?.parse::<BTreeMap<String, Value>>()?.into_keys();
            in_file.extend(keys.map(|key| key.replace('-', "_")));
        }
        let show = |(&name, value): (&&'static str, String)| {
            let source = if read_variable(name).is_some() {
                Source::Variable
            } else if in_file.iter().any(|key| key == name) {
                Source::File
            } else {
                Source::Default
            };
            Shown { name, variable: variable(name), value, source }
        };
        Ok(NAMES.iter().zip(self.shown_values()).map(show).collect())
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
            text_of(&field, &value)
                .and_then(|text| self.set(&field, &text, file.directory()))
                .map_err(|why| file.error(name.span().start, format!("{name}: {why}")))?;
        }
        Ok(())
    }
}

fn text_of(name: &str, value: &Value) -> Parsed<OsString> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        Value::Float(number) => Ok(number.to_string().into()),
        Value::Boolean(flag) => Ok(flag.to_string().into()),
        Value::Array(items) => {
            let items = items.iter().map(|item| text_of(name, item)).collect::<Parsed<Vec<_>>>()?;
            match name {
                "ignore_options" | "key_variables" | "ignore_variables" | "trusted_owners" => {
                    Ok(items.join(OsStr::new(" ")))
                }
                _ => env::join_paths(items).map_err(|error| error.to_string()),
            }
        }
        _ => Err("expected text, a number, true, false or a list of paths".to_owned()),
    }
}

/// A type whose values are words. Of a value's words, the first is the one that prints.
trait Word: Copy + PartialEq + 'static {
    const WORDS: &[(Self, &[&str])];

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(value, _)| *value == self).map_or("", |(_, words)| words[0])
    }
}

impl Word for bool {
    const WORDS: &[(Self, &[&str])] =
        &[(true, &["true", "1", "on", "yes"]), (false, &["false", "0", "off", "no"])];
}

impl Word for StoreKind {
    const WORDS: &[(Self, &[&str])] = &[(Self::Dir, &["dir"]), (Self::Sled, &["sled"])];
}

impl Word for Mode {
    const WORDS: &[(Self, &[&str])] = &[
        (Self::ReadWrite, &["read-write"]),
        (Self::ReadOnly, &["read-only"]),
        (Self::Refresh, &["refresh"]),
        (Self::Off, &["off"]),
    ];
}

impl Word for Finish {
    const WORDS: &[(Self, &[&str])] =
        &[(Self::Background, &["background"]), (Self::After, &["after"]), (Self::Off, &["off"])];
}

impl Word for LogLevel {
    const WORDS: &[(Self, &[&str])] = &[
        (Self::Off, &["off", "error", "clstash=off", "clstash=error"]),
        (Self::Warn, &["warn", "clstash=warn"]),
        (Self::Info, &["info", "clstash=info"]),
        (Self::Debug, &["debug", "trace", "clstash", "clstash=debug", "clstash=trace"]),
    ];
}

impl fmt::Display for StoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

impl<T: Word> Setting for T {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        let word = text.to_string_lossy().trim().to_ascii_lowercase();
        let found = Self::WORDS.iter().find(|(_, words)| words.contains(&word.as_str()));
        found.map(|(value, _)| *value).ok_or_else(|| {
            let choices: Vec<_> = Self::WORDS.iter().map(|(_, words)| words[0]).collect();
            format!("{text:?} is not one of: {}", choices.join(", "))
        })
    }

    fn text(&self) -> OsString {
        self.word().into()
    }
}

impl<T: Setting> Setting for Option<T> {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        (!text.is_empty()).then(|| T::parse(text, base)).transpose()
    }

    fn text(&self) -> OsString {
        self.as_ref().map(T::text).unwrap_or_default()
    }

    fn shown(&self) -> String {
        self.as_ref().map(T::shown).unwrap_or_default()
    }
}

impl Setting for PathBuf {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        // No shell has expanded a `~` in a file, a Dockerfile or a service unit.
        let path = match (Path::new(text).strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(text),
        };
        Ok(std::path::absolute(&path).unwrap_or(path))
    }

    fn text(&self) -> OsString {
        self.into()
    }
}

impl Setting for Vec<PathBuf> {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        let paths = env::split_paths(text).filter(|path| !path.as_os_str().is_empty());
        paths.map(|path| PathBuf::parse(path.as_os_str(), base)).collect()
    }

    fn text(&self) -> OsString {
        env::join_paths(self).unwrap_or_default()
    }
}

impl Setting for String {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        Ok(text.to_str().ok_or("it is not UTF-8")?.to_owned())
    }

    fn text(&self) -> OsString {
        self.into()
    }
}

/// Words, parted by white space.
impl Setting for Vec<String> {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        let text = text.to_str().ok_or("it is not UTF-8")?;
        Ok(text.split_whitespace().map(str::to_owned).collect())
    }

    fn text(&self) -> OsString {
        self.join(" ").into()
    }
}

impl Setting for Size {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        text.to_string_lossy().parse()
    }

    fn text(&self) -> OsString {
        self.0.to_string().into()
    }

    fn shown(&self) -> String {
        self.to_string()
    }
}

impl Setting for Duration {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        parse_duration(&text.to_string_lossy())
    }

    fn text(&self) -> OsString {
        self.as_secs_f64().to_string().into()
    }

    fn shown(&self) -> String {
        format!("{}s", self.as_secs_f64())
    }
}

impl Setting for Secret {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        Ok(text.to_str().ok_or("it is not UTF-8")?.trim().into())
    }

    fn text(&self) -> OsString {
        self.expose().into()
    }

    fn shown(&self) -> String {
        "(hidden)".to_owned()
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
    fn a_token_never_prints() {
        assert!(!format!("{:?}", from_file("token = 'hunter2'")).contains("hunter2"));
    }
}
