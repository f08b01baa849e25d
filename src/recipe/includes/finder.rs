//! Looks for headers in every place that some driver might, and puts what it finds into a [`Tree`].

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::disk::{Disk, Snapshot};
use super::flags::Flags;
use super::tree::{CALLER_CHAINS, Lookup, Node, Spelling, Tree, TriedPath};
use super::{EmbeddedHeader, limits};
use crate::base::key::Digest;
use crate::base::outcome::BypassReason;
use crate::sys::headers::Inode;
use crate::sys::{self, headers};

/// What two paths to one directory have in common.
#[derive(PartialEq, Eq, Hash)]
enum DirectoryId {
    Present(Inode),
    Absent(Vec<u8>),
}

/// The indices in its sets and maps are those of the tree's directories, files and nodes.
#[derive(Default)]
pub struct Finder {
    pub tree: Tree,
    directories: IndexSet<DirectoryId>,
    files: IndexMap<Inode, Rc<Snapshot>>,
    /// Each node's file and directory.
    nodes: IndexSet<(usize, usize)>,
    /// The node at each path that has been tried.
    tried: HashMap<Vec<u8>, Option<usize>>,
    /// The working directory and those that options name.
    given: Range<usize>,
    /// The compiler's default directories, less those above.
    defaults: Range<usize>,
    /// Embedded headers' digests, by the last part of their names.
    embedded: HashMap<Vec<u8>, Digest>,
    header_bytes: usize,
    path_bytes: usize,
    places: usize,
}

impl Finder {
    /// Sets up the search of `working`, of each reading's `-I`, of `defaults` and of `embedded`.
    pub fn prepare(
        &mut self,
        working: &Path,
        readings: &[Flags],
        defaults: &[&str],
        embedded: &[EmbeddedHeader],
    ) -> Result<(), BypassReason> {
        self.tree.working = Some(self.directory(working, Inode::at(working)));
        for flags in readings {
            // Compilers, too, search a directory only where it first appears.
            let mut chain = IndexSet::new();
            for written in &flags.search {
                chain.insert(self.spelled_directory(working, written)?);
            }
            self.tree.chains.push(Vec::from_iter(chain));
        }
        self.given = 0..self.directories.len();
        for written in defaults {
            self.spelled_directory(working, written.as_bytes())?;
        }
        self.defaults = self.given.end..self.directories.len();
        for EmbeddedHeader { name, text } in embedded {
            self.embedded.insert(sys::folded(base_name(name)).into(), Digest::of(text));
        }
        Ok(())
    }

    fn spelled_directory(&mut self, working: &Path, written: &[u8]) -> Result<usize, BypassReason> {
        if let Some(known) = self.tree.spellings.iter().find(|it| it.path == written) {
            return Ok(known.directory);
        }
        let path = working.join(headers::path(written));
        refuse_partial(&path)?;
        let inode = Inode::at(&path);
        let directory = self.directory(&path, inode);
        self.tree.spellings.push(Spelling { path: written.to_vec().into(), directory, inode });
        Ok(directory)
    }

    /// The index of the directory at `path`, which has an inode if it exists.
    fn directory(&mut self, path: &Path, inode: Option<Inode>) -> usize {
        let path = headers::bytes(path);
        let id = inode.map_or_else(|| DirectoryId::Absent(path.to_vec()), DirectoryId::Present);
        let (index, is_new) = self.directories.insert_full(id);
        if is_new {
            self.tree.directories.push(path.to_vec().into());
        }
        index
    }

    /// Tries `beside` and every given place, even after a find: their order is up to the driver.
    pub fn look_up(
        &mut self,
        disk: &mut Disk,
        directive: usize,
        name: &[u8],
        beside: Option<usize>,
    ) -> Result<Lookup, BypassReason> {
        limits::PLACES.spend(&mut self.places, self.given.len() + 1)?;
        let mut lookup = Lookup {
            directive,
            name: name.to_vec().into(),
            embedded: self.embedded.get(&*sys::folded(base_name(name))).copied(),
            direct: None,
            searched: Vec::new(),
        };
        let name = headers::path(name);
        refuse_partial(name)?;
        if lookup.is_absolute() {
            lookup.direct = self.node(disk, name.to_owned())?;
            return Ok(lookup);
        }
        if let Some(beside) = beside {
            lookup.direct = self.node(disk, self.tree.directory(beside).join(name))?;
        }
        self.search(disk, self.given.clone(), &mut lookup)?;
        Ok(lookup)
    }

    /// Goes on to the compiler's default directories.
    pub fn search_defaults(
        &mut self,
        disk: &mut Disk,
        lookup: &mut Lookup,
    ) -> Result<(), BypassReason> {
        self.search(disk, self.defaults.clone(), lookup)
    }

    fn search(
        &mut self,
        disk: &mut Disk,
        directories: Range<usize>,
        lookup: &mut Lookup,
    ) -> Result<(), BypassReason> {
        for directory in directories {
            let path = self.tree.directory(directory).join(headers::path(&lookup.name));
            lookup.searched.extend(self.node(disk, path)?.map(|node| (directory, node)));
        }
        Ok(())
    }

    /// The node for the file at `path`, if there is one.
    fn node(&mut self, disk: &mut Disk, path: PathBuf) -> Result<Option<usize>, BypassReason> {
        let bytes = headers::bytes(&path);
        limits::PATH_BYTES.spend(&mut self.path_bytes, bytes.len())?;
        if let Some(&known) = self.tried.get(bytes) {
            return Ok(known);
        }
        let snapshot = disk.read(&path)?;
        let read = snapshot.as_ref().map(|it| (it.inode, it.stamp));
        let node = snapshot.map(|it| self.add_node(&path, it)).transpose()?;
        let file = node.map(|node| self.tree.nodes[node].file);
        self.tree.tried.push(TriedPath { path: bytes.to_vec().into(), file, read });
        self.tried.insert(bytes.to_vec(), node);
        Ok(node)
    }

    fn add_node(&mut self, path: &Path, snapshot: Rc<Snapshot>) -> Result<usize, BypassReason> {
        let (file, known) = self.files.insert_full(snapshot.inode, snapshot.clone());
        if known.is_none() {
            limits::TOTAL_BYTES.spend(&mut self.header_bytes, snapshot.file.text().len())?;
            self.tree.files.push(snapshot.file.clone());
        }
        let parent = path.parent().unwrap_or(path);
        let directory = self.directory(parent, Inode::at(parent));
        let (node, is_new) = self.nodes.insert_full((file, directory));
        if is_new {
            limits::HEADERS.check(self.nodes.len())?;
            let name = base_name(headers::bytes(path)).to_vec().into();
            self.tree.nodes.push(Node { file, directory, name, lookups: Vec::new() });
        }
        Ok(node)
    }

    /// The tree's file with this index.
    pub fn snapshot(&self, file: usize) -> &Snapshot {
        &self.files[file]
    }

    /// Puts the default directories after the driver's `-I` if any header is found in them, and
    /// says whether one is.
    pub fn add_defaults_if_used(&mut self) -> bool {
        let are_used = self.defaults.clone().any(|directory| self.tree.finds_in(directory));
        if are_used {
            for chain in &mut self.tree.chains[CALLER_CHAINS..] {
                chain.extend(self.defaults.clone());
            }
        }
        are_used
    }
}

/// On Windows, compilers differ over a path with a drive and no root, or a root and no drive.
fn refuse_partial(path: &Path) -> Result<(), BypassReason> {
    if sys::is_anchored(path) && path.is_relative() {
        let problem = format!("{} is neither relative nor absolute", path.display());
        return Err(BypassReason::UncertainInclude(problem));
    }
    Ok(())
}

fn base_name(name: &[u8]) -> &[u8] {
    let separator = name.iter().rposition(|&byte| std::path::is_separator(byte.into()));
    &name[separator.map_or(0, |at| at + 1)..]
}
