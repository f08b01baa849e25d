//! Reads the TOML files that people write, and says on which line they are wrong.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::base::error::{Error, IoContext, Result};

const MAX_SIZE: u64 = 4 << 20;

/// A configuration file or a manifest.
pub struct TomlFile {
    path: PathBuf,
    text: String,
}

impl TomlFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(path, &crate::sys::read_regular(path, MAX_SIZE).at("read", path)?.0)
    }

    /// Takes `bytes` as the contents of the file at `path`.
    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self> {
        match str::from_utf8(crate::base::text::without_bom(bytes)) {
            Ok(text) => Ok(Self { path: path.to_owned(), text: text.to_owned() }),
            Err(_) => Err(Error::invalid(path.display(), "it is not UTF-8; save it as UTF-8")),
        }
    }

    /// The directory that the file's relative paths start from.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Parses the whole file.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text)
            .map_err(|error| self.error(error.span().map_or(0, |it| it.start), error.message()))
    }

    /// The text in `span`, as it was written.
    pub fn text(&self, span: std::ops::Range<usize>) -> &str {
        self.text.get(span).unwrap_or_default()
    }

    /// An error about the text at byte `offset`.
    pub fn error(&self, offset: usize, problem: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::invalid(format_args!("{}, line {line}", self.path.display()), problem)
    }
}
