//! Finds every file that a compiler might read for a program.
//!
//! Too many files cost a needless miss, and too few a stale hit. So every branch of a conditional
//! counts, every definition of a macro, and every place that some driver might look. Only where
//! that quick look would bypass, or tie the key to a directory, does a close one rule out what
//! no compiler can come to.
//!
//! `survey` chooses the look, and `scan` takes it: `lexer` picks out each text's directives, `reach`
//! tells which of them count, `expand` gives the names that macros make, and `finder` puts the files
//! into a `tree`. `fingerprint` hashes that, and `stage` writes it out again.
//!
//! Two things make a mistake safe: `crude` has the lexer read again what it may have overlooked,
//! and `missing` keeps a program out of the cache if it needs a header that was not found.

mod branches;
mod compiler;
mod condition;
mod crude;
mod disk;
mod expand;
mod finder;
mod fingerprint;
mod flags;
mod lexer;
mod limits;
mod location;
mod macros;
mod mirror;
mod missing;
mod own_cache;
mod pasting;
mod reach;
mod scan;
mod splice;
mod stage;
mod survey;
mod tokens;
mod tree;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

pub use self::compiler::{Compiler, Search};
pub use self::own_cache::BlindSpot;
use self::scan::Scanned;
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
    /// What the driver adds.
    pub compiler: &'a Compiler,
    /// Headers given to `clCompileProgram`.
    pub embedded: &'a [EmbeddedHeader],
}

impl<'a> Unit<'a> {
    /// The source, and then each embedded header.
    fn texts(self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::once(self.source).chain(self.embedded.iter().map(|header| &header.text[..]))
    }
}

/// The headers that a program may read, with their contents, and those it seeks in vain.
///
/// Clones share their contents.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Headers {
    tree: Arc<Tree>,
    /// What the scan found missing. A record doesn't hold this.
    #[serde(skip)]
    missing: Option<String>,
    /// The compiler that the scan was for, if it read any file. Nor does a record hold this.
    #[serde(skip)]
    compiler: Option<Compiler>,
}

impl From<Scanned> for Headers {
    fn from(scanned: Scanned) -> Self {
        Self { tree: Arc::new(scanned.tree), missing: scanned.missing, compiler: None }
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tree = Tree::deserialize(deserializer)?;
        if !tree.is_sound() {
            return Err(serde::de::Error::custom("the recorded headers are inconsistent"));
        }
        Ok(Self { tree: Arc::new(tree), ..Self::default() })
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
    /// The scan of what will be compiled, so that any edit since then shows.
    pub headers: Headers,
}

impl Headers {
    /// Follows `unit`'s includes, with `directory` as the working directory if there is one.
    pub fn scan(unit: Unit<'_>, directory: Option<&Path>) -> Result<Self, BypassReason> {
        let scanned = survey::survey(unit, directory)?;
        let compiler = (!scanned.tree.files.is_empty()).then(|| unit.compiler.clone());
        Ok(Self { compiler, ..scanned.into() })
    }

    /// An include that the compiler comes to, and that leads to no file. If the program builds all
    /// the same, the driver has read a file that the key lacks.
    pub fn missing(&self) -> Option<&str> {
        self.missing.as_deref()
    }

    /// The compiler that these were scanned for, unless they are from a record or hold no file.
    pub fn compiler(&self) -> Option<&Compiler> {
        self.compiler.as_ref()
    }

    /// These headers of `unit`, with the same fingerprint but without the text of any file that its
    /// compiler can't come to, such as a header for the host.
    pub fn for_record(&self, unit: Unit<'_>) -> Self {
        // If nothing can be ruled out, every file may be needed.
        let Ok(tree) = survey::withhold_unreachable(&self.tree, unit) else { return self.clone() };
        Self { tree: Arc::new(tree), ..Self::default() }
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
                (tree.path(node).display().to_string(), file.digest)
            }));
        }
        let sought = |(name, found)| Sought { name: lossy(name), found: Vec::from_iter(found) };
        names.into_iter().map(sought).collect()
    }

    /// Each file's path, for people to read, and its text, unless that was withheld.
    pub fn files(&self) -> Vec<(String, &[u8])> {
        let mut files = Vec::new();
        for (index, node) in self.tree.nodes.iter().enumerate() {
            let file = &self.tree.files[node.file];
            if !file.is_withheld {
                files.push((self.tree.path(index).display().to_string(), file.text()));
            }
        }
        files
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
