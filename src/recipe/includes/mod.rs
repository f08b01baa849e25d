//! Finds every file that a compiler might read for a program.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Options;
use crate::key::Digest;
use crate::outcome::BypassReason;

/// A header that is handed to `clCompileProgram` rather than read from disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddedHeader {
    /// The name that the source includes it by.
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    /// Its text.
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

/// What the preprocessor is given.
#[derive(Clone, Copy, Debug)]
pub struct Unit<'a> {
    /// The program's sources, joined. Empty for IL and for a link, whose options are still checked.
    pub source: &'a [u8],
    /// The caller's options.
    pub options: &'a Options,
    /// Options that the driver adds from its environment variables.
    pub driver_options: &'a Options,
    /// Headers given to `clCompileProgram`.
    pub embedded: &'a [EmbeddedHeader],
}

/// The headers that a program may read, with their contents, and those it seeks in vain.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Headers {}

/// One name that a program includes or tests for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sought {
    /// The name as the directive gives it, after macro expansion.
    pub name: String,
    /// Where it was found, for people to read, and the digest of each file. Empty if absent.
    pub found: Vec<(String, Digest)>,
}

/// A program made ready to build from recorded headers.
#[derive(Clone, Debug)]
pub struct Staged {
    /// The source to compile.
    pub source: Vec<u8>,
    /// The options to compile it with.
    pub options: Options,
    /// The embedded headers to compile it with.
    pub embedded: Vec<EmbeddedHeader>,
    /// The working directory to compile it in.
    pub directory: PathBuf,
}

impl Headers {
    /// Follows `unit`'s includes, with `directory` as the working directory if there is one.
    pub fn scan(unit: Unit<'_>, _directory: Option<&Path>) -> Result<Self, BypassReason> {
        match memchr::memmem::find(unit.source, b"include") {
            Some(_) => Err(BypassReason::UncertainInclude("includes are not followed".into())),
            None => Ok(Self {}),
        }
    }

    /// What the key holds of the headers.
    pub fn fingerprint(&self) -> Digest {
        Digest::default()
    }

    /// Every name sought, sorted.
    pub fn sought(&self) -> Vec<Sought> {
        Vec::new()
    }

    /// The first header that is no longer as it was when scanned.
    pub fn changed(&self) -> Option<String> {
        None
    }

    /// Makes `unit` ready to build, writing below `scratch` if the recorded files are gone.
    pub fn stage(&self, unit: Unit<'_>, scratch: &Path) -> std::io::Result<Staged> {
        Ok(Staged {
            source: unit.source.to_vec(),
            options: unit.options.clone(),
            embedded: unit.embedded.to_vec(),
            directory: scratch.to_owned(),
        })
    }
}
