//! Finds every file that a compiler might read for a program.
//!
//! Too many files cost a needless miss, and too few a stale hit. So every branch of a conditional
//! counts, every definition of a macro, and every place that some driver might look. Only where
//! that quick look would bypass, or tie the key to a directory, does a close one rule out what
//! no compiler can come to.

mod branches;
mod condition;
mod disk;
mod expand;
mod fingerprint;
mod flags;
mod lexer;
mod limits;
mod location;
mod macros;
mod mirror;
mod pasting;
mod scan;
mod splice;
mod stage;
mod texts;
mod tokens;
mod tree;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use self::location::Exposure;
use self::scan::{Look, scan};
use self::texts::Texts;
use self::tree::Tree;
use super::Options;
use crate::base::key::Digest;
use crate::base::outcome::BypassReason;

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
///
/// Clones share their contents.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Headers {
    tree: Arc<Tree>,
}

impl From<Tree> for Headers {
    fn from(tree: Tree) -> Self {
        Self { tree: Arc::new(tree) }
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tree = Tree::deserialize(deserializer)?;
        if !tree.is_sound() {
            return Err(serde::de::Error::custom("the recorded headers are inconsistent"));
        }
        Ok(tree.into())
    }
}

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
    /// The very scan that matched the record, so that any edit since then shows.
    pub headers: Headers,
}

impl Headers {
    /// Follows `unit`'s includes, with `directory` as the working directory if there is one.
    ///
    /// A program that includes nothing costs no system call.
    pub fn scan(unit: Unit<'_>, directory: Option<&Path>) -> Result<Self, BypassReason> {
        let mut texts = Texts::default();
        let quick = match scan(unit, directory, Look::Quick, &mut texts) {
            Ok(quick) if quick.exposure == Exposure::Macros => quick.tree,
            Ok(quick) => return Ok(quick.tree.into()),
            Err(_) => return Ok(scan(unit, directory, Look::Close, &mut texts)?.tree.into()),
        };
        match scan(unit, directory, Look::Close, &mut texts) {
            Ok(close) if !close.tree.is_tied_to_working_directory() => Ok(close.tree.into()),
            _ => Ok(quick.into()),
        }
    }

    /// What the key holds of the headers: their contents and which include leads to which, but
    /// their paths only if those can reach the binary.
    ///
    /// It stands beside the source, the embedded headers and [`Options::keyed`], not for them.
    pub fn fingerprint(&self) -> Digest {
        fingerprint::fingerprint(&self.tree)
    }

    /// Every name sought, sorted.
    pub fn sought(&self) -> Vec<Sought> {
        let tree = &self.tree;
        let mut names: BTreeMap<&[u8], BTreeSet<_>> = BTreeMap::new();
        for lookup in tree.lookups() {
            let found = names.entry(&lookup.name).or_default();
            found.extend(lookup.embedded.map(|digest| ("an embedded header".into(), digest)));
            found.extend(lookup.nodes().map(|node| {
                let file = &tree.files[tree.nodes[node].file];
                (tree.path(node).display().to_string(), file.digest())
            }));
        }
        let sought = |(name, found)| Sought { name: lossy(name), found: Vec::from_iter(found) };
        names.into_iter().map(sought).collect()
    }

    /// Each file's path, for people to read, and its text.
    pub fn files(&self) -> Vec<(String, &[u8])> {
        let tree = &self.tree;
        let file = |(index, node): (usize, &tree::Node)| {
            (tree.path(index).display().to_string(), tree.files[node.file].text())
        };
        tree.nodes.iter().enumerate().map(file).collect()
    }

    /// The first header that is no longer as it was when scanned: edited, even if put back since,
    /// or removed, or newly there. Headers that were decoded are judged by their contents alone.
    pub fn changed(&self) -> Option<String> {
        disk::changed(&self.tree)
    }

    /// Whether they may be written elsewhere, since no path of theirs can reach the binary.
    pub fn are_movable(&self) -> bool {
        self.tree.paths.is_none() || self.tree.files.is_empty()
    }

    /// Makes `unit` ready to build, writing below `scratch` if the recorded files are gone or
    /// changed. It fails, saying why, unless the result can be shown to compile the same text.
    pub fn stage(&self, unit: Unit<'_>, scratch: &Path) -> std::io::Result<Staged> {
        stage::stage(&self.tree, unit, scratch)
    }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
