//! What a scan found: the files, and where each include leads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::limits;
use crate::base::key::Digest;
use crate::recipe::options::{Options, Reading};
use crate::sys::headers::{self, Inode, Stamp};

/// How many of [`Tree::chains`] come from the caller's options.
pub const CALLER_CHAINS: usize = Reading::ALL.len();

/// The order of [`Tree::roots`]: `-include`, the source, then each embedded header.
pub const FORCED: usize = 0;
pub const SOURCE: usize = 1;

/// First among [`Tree::paths`] when the working directory has no bearing on them.
pub const ANY_WORKING_DIRECTORY: &[u8] = b"any working directory";

/// Parts refer to each other by index, which [`Tree::is_sound`] checks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tree {
    /// Absolute paths. A directory that has several is here once, under the first met.
    pub directories: Vec<ByteBuf>,
    /// The working directory.
    pub working: Option<usize>,
    /// The directory that each `-I` path leads to.
    pub spellings: Vec<Spelling>,
    /// The directories searched, in order: for each reading of the caller's options, and then of
    /// the driver's.
    pub chains: Vec<Vec<usize>>,
    pub files: Vec<HeaderFile>,
    pub nodes: Vec<Node>,
    /// The lookups of the texts that are not on disk.
    pub roots: Vec<Vec<Lookup>>,
    pub tried: Vec<TriedPath>,
    /// The paths as written, if they can reach the binary.
    pub paths: Option<Vec<ByteBuf>>,
    /// Whether a file differs from a copy of it.
    pub once: bool,
    /// Whether a search can resume where another ended.
    pub resumes: bool,
    /// The driver's options, if macros name any header.
    pub driver_options: Option<Options>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spelling {
    pub path: ByteBuf,
    pub directory: usize,
    #[serde(skip)]
    pub inode: Option<Inode>,
}

/// What a record holds in place of a file's text, before the file's digest in hex.
const WITHHELD: &[u8] = b"#error no compiler was to read this header. Its SHA-256: ";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Arc<ByteBuf>")]
pub struct HeaderFile {
    text: Arc<ByteBuf>,
    #[serde(skip)]
    pub digest: Digest,
    /// Only the digest is the file's own.
    #[serde(skip)]
    pub is_withheld: bool,
}

/// From a record.
impl From<Arc<ByteBuf>> for HeaderFile {
    fn from(text: Arc<ByteBuf>) -> Self {
        let withheld = text.strip_prefix(WITHHELD).and_then(|it| hex::FromHex::from_hex(it).ok());
        let digest = withheld.map_or_else(|| Digest::of(&text), Digest);
        Self { text, digest, is_withheld: withheld.is_some() }
    }
}

impl HeaderFile {
    pub fn new(text: Vec<u8>) -> Self {
        Self { digest: Digest::of(&text), text: Arc::new(text.into()), is_withheld: false }
    }

    /// A stand-in that has this file's digest, and a text that no compiler accepts.
    pub fn withheld(&self) -> Self {
        let text = [WITHHELD, hex::encode(self.digest.0).as_bytes()].concat();
        Arc::new(ByteBuf::from(text)).into()
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }
}

/// A file in a directory. Links can put one file in two, where its includes may lead apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub file: usize,
    pub directory: usize,
    pub name: ByteBuf,
    pub lookups: Vec<Lookup>,
}

/// A text that has lookups, by its place in [`Tree::roots`] or [`Tree::nodes`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Root(usize),
    Node(usize),
}

/// One name of one directive, and every file that it may mean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    /// Which of its text's directives this is. For `-include`, which reading of the options.
    pub directive: usize,
    pub name: ByteBuf,
    /// The digest of an embedded header that may answer to the name.
    pub embedded: Option<Digest>,
    /// The node that is found with no search: by an absolute name, or beside the includer.
    pub direct: Option<usize>,
    /// Each searched directory that has the name, and the node there.
    pub searched: Vec<(usize, usize)>,
}

impl Lookup {
    pub fn is_absolute(&self) -> bool {
        self.name.starts_with(b"/")
    }

    pub fn is_found(&self) -> bool {
        self.embedded.is_some() || self.nodes().next().is_some()
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.direct.into_iter().chain(self.searched.iter().map(|&(_, node)| node))
    }

    pub fn node_in(&self, directory: usize) -> Option<usize> {
        let found = self.searched.binary_search_by_key(&directory, |&(directory, _)| directory);
        found.ok().map(|index| self.searched[index].1)
    }
}

/// A path where a header was sought, and the file there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriedPath {
    pub path: ByteBuf,
    pub file: Option<usize>,
    /// The file as it was read. A record doesn't hold this.
    #[serde(skip)]
    pub read: Option<(Inode, Stamp)>,
}

impl Tree {
    pub fn directory(&self, index: usize) -> &Path {
        headers::path(&self.directories[index])
    }

    pub fn working_directory(&self) -> Option<&Path> {
        self.working.map(|index| self.directory(index))
    }

    /// Whether the key holds the working directory.
    pub fn is_tied_to_working_directory(&self) -> bool {
        let is_free =
            |paths: &[ByteBuf]| paths.first().is_some_and(|it| it == ANY_WORKING_DIRECTORY);
        self.paths.as_deref().is_some_and(|paths| !is_free(paths))
    }

    pub fn path(&self, node: usize) -> PathBuf {
        let node = &self.nodes[node];
        self.directory(node.directory).join(headers::path(&node.name))
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.roots.iter().chain(self.nodes.iter().map(|node| &node.lookups)).flatten()
    }

    /// Whether the search finds any header in `directory`.
    pub fn finds_in(&self, directory: usize) -> bool {
        self.lookups().any(|lookup| lookup.node_in(directory).is_some())
    }

    pub fn owners(&self) -> impl Iterator<Item = Owner> + use<> {
        (0..self.roots.len()).map(Owner::Root).chain((0..self.nodes.len()).map(Owner::Node))
    }

    pub fn lookups_of(&self, owner: Owner) -> &[Lookup] {
        match owner {
            Owner::Root(root) => self.roots.get(root).map_or(&[], Vec::as_slice),
            Owner::Node(node) => &self.nodes[node].lookups,
        }
    }

    /// # Panics
    /// If `owner` is not among [`Tree::owners`].
    pub fn lookups_mut(&mut self, owner: Owner) -> &mut Vec<Lookup> {
        match owner {
            Owner::Root(root) => &mut self.roots[root],
            Owner::Node(node) => &mut self.nodes[node].lookups,
        }
    }

    /// Whether a compiler may get to the end of the places that it was given without finding
    /// `lookup`'s name. `resumes` says that some search may start part of the way through them.
    pub fn may_fall_through(&self, lookup: &Lookup, resumes: bool) -> bool {
        let has_it = |chain: &Vec<usize>| chain.iter().any(|&it| lookup.node_in(it).is_some());
        let is_found =
            lookup.direct.is_some() || self.chains.iter().take(CALLER_CHAINS).all(has_it);
        !lookup.is_absolute() && (resumes || !is_found)
    }

    /// Whether every index is in range and every count within the limits, as after any scan.
    pub fn is_sound(&self) -> bool {
        let searched = self.chains.iter().flatten();
        let mut directories = (self.working.iter().chain(searched).copied())
            .chain(self.spellings.iter().map(|spelling| spelling.directory))
            .chain(self.nodes.iter().map(|node| node.directory))
            .chain(self.lookups().flat_map(|lookup| &lookup.searched).map(|found| found.0));
        let mut files = (self.nodes.iter().map(|node| node.file))
            .chain(self.tried.iter().filter_map(|tried| tried.file));
        let longest_chain = self.chains.iter().map(Vec::len).max().unwrap_or(0);
        let places = self.lookups().map(|lookup| lookup.searched.len().max(longest_chain).max(1));
        let sizes = || self.files.iter().map(|file| file.text.len());
        directories.all(|index| index < self.directories.len())
            && files.all(|index| index < self.files.len())
            && self.lookups().flat_map(Lookup::nodes).all(|index| index < self.nodes.len())
            && self.chains.len() <= 2 * CALLER_CHAINS
            && limits::HEADERS.check(self.nodes.len()).is_ok()
            && limits::PLACES.check(places.sum()).is_ok()
            && limits::TOTAL_BYTES.check(sizes().sum()).is_ok()
    }
}
