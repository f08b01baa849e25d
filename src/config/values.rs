//! The kinds of value that settings have, as text.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use super::{Finish, Mode, Secret, StoreKind};
use crate::base::log::LogLevel;
use crate::base::units::{Size, parse_duration};

pub type Parsed<T> = Result<T, String>;

/// A value that a setting can have.
pub trait SettingValue: Sized {
    /// Relative paths start from `base`.
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self>;
    /// Text that parses to this value, or is empty for "not set".
    fn text(&self) -> OsString;

    /// The text for a list in the configuration file.
    fn join(_items: &[OsString]) -> Parsed<OsString> {
        Err("expected one value, not a list".to_owned())
    }

    /// The value for people to read. It holds no secret.
    fn shown(&self) -> String {
        self.text().to_string_lossy().into_owned()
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

impl<T: Word> SettingValue for T {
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

impl<T: SettingValue> SettingValue for Option<T> {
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

impl SettingValue for PathBuf {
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

impl SettingValue for Vec<PathBuf> {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        let paths = env::split_paths(text).filter(|path| !path.as_os_str().is_empty());
        paths.map(|path| PathBuf::parse(path.as_os_str(), base)).collect()
    }

    fn text(&self) -> OsString {
        env::join_paths(self).unwrap_or_default()
    }

    fn join(items: &[OsString]) -> Parsed<OsString> {
        env::join_paths(items).map_err(|error| error.to_string())
    }
}

impl SettingValue for String {
    fn parse(text: &OsStr, _: &Path) -> Parsed<Self> {
        Ok(text.to_str().ok_or("it is not UTF-8")?.to_owned())
    }

    fn text(&self) -> OsString {
        self.into()
    }
}

/// Words, separated by white space.
impl SettingValue for Vec<String> {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        Ok(String::parse(text, base)?.split_whitespace().map(str::to_owned).collect())
    }

    fn text(&self) -> OsString {
        self[..].join(" ").into()
    }

    fn join(items: &[OsString]) -> Parsed<OsString> {
        Ok(items.join(OsStr::new(" ")))
    }
}

impl SettingValue for Size {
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

impl SettingValue for Duration {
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

impl SettingValue for Secret {
    fn parse(text: &OsStr, base: &Path) -> Parsed<Self> {
        Ok(String::parse(text, base)?.trim().into())
    }

    fn text(&self) -> OsString {
        self.expose().into()
    }

    fn shown(&self) -> String {
        "(hidden)".to_owned()
    }
}
